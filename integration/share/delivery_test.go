package share

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/failure/headers"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestEachRecordIsHandledOnce(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*rig.Rig, *container.Config){
		"one worker":      func(*rig.Rig, *container.Config) {},
		"workers":         func(_ *rig.Rig, c *container.Config) { c.Workers, c.Ordering = 32, container.Unordered },
		"members":         func(_ *rig.Rig, c *container.Config) { c.Concurrency = 5 },
		"ack mode Record": func(_ *rig.Rig, c *container.Config) { c.Workers, c.AckMode = 8, ackmode.Record },
		"little room":     func(_ *rig.Rig, c *container.Config) { c.Workers, c.MaxInFlight, c.MaxInFlightBytes = 8, 5, 10 },
		"batches": func(r *rig.Rig, c *container.Config) {
			c.Handler, c.BatchHandler, c.MaxPollRecords = nil, r.BatchHandler(nil), 7
		},
		"a pattern": func(r *rig.Rig, c *container.Config) { c.Topics, c.TopicPattern = nil, r.Source },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const each = 100
			r := rig.New(t, 2)
			r.Fill(r.Source, 0, each)
			r.Fill(r.Source, 1, each)
			cfg := config(r, nil)
			cfg.ErrorHandler.Recover = errorhandler.DeadLetter{Topic: r.Topic(1)}
			change(r, &cfg)
			run := r.Start(cfg)
			r.WaitOffset(0, each)
			r.WaitOffset(1, each)
			run.Stop()
			for p := range int32(2) {
				offsets := r.Offsets(p)
				expect.Equal(t, "deliveries", len(offsets), each)
				expect.Equal(t, "records", len(slices.Compact(slices.Sorted(slices.Values(offsets)))), each)
			}
			for _, d := range r.Deliveries() {
				rec := d.Records[0]
				if len(d.Records) > 7 || rec.Attempt != 1 || string(rec.Value) != strconv.FormatInt(rec.Offset, 10) {
					t.Fatalf("a call has %d records, the first of them %+v", len(d.Records), rec)
				}
			}
			expect.List(t, "warnings", r.Log.Lines("level=WARN"))
		})
	}
}

func TestMembersWorkOnOnePartitionAtOnce(t *testing.T) {
	t.Parallel()
	const members = 3
	r := rig.New(t, 1)
	var together sync.WaitGroup
	together.Add(members)
	cfg := config(r, func(context.Context, *listener.Record) error {
		together.Done()
		together.Wait()
		return nil
	})
	for range members {
		r.Start(cfg).WaitAssigned(1)
	}
	r.Fill(r.Source, 0, members)
	r.WaitOffset(0, members)
}

func TestASlowRecordHoldsUpNoOtherAndIsNotAcceptedEarly(t *testing.T) {
	t.Parallel()
	const records = 500
	r := rig.New(t, 1)
	r.Fill(r.Source, 0, records)
	handler, release := blockOn(t, 0)
	cfg := config(r, handler)
	cfg.Workers = 2
	run := r.Start(cfg)
	waitAcked(t, r, kafkatest.Accept, records-1)
	expect.Equal(t, "the first accepted offset", acked(r, kafkatest.Accept)[0], 1)
	s := run.WaitStatus(r.Partition(0), "a lag of 1", func(s container.PartitionStatus) bool { return s.Lag == 1 })
	expect.Equal(t, "status", [3]int64{s.Committed, s.OldestOffset, int64(s.InFlight)}, [3]int64{0, 0, 1})
	release()
	run.WaitStatus(r.Partition(0), "no lag", func(s container.PartitionStatus) bool { return s.Lag == 0 && s.Committed == records })
}

func TestAbortedRecordsAndMarkersAreNotDelivered(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	for i, value := range []string{"kept", "aborted", "kept"} {
		tx := r.Begin()
		if tx.Produce(r.Source, kafkatest.Values(0, value, value)...); i == 1 {
			tx.Abort()
		} else {
			tx.Commit()
		}
	}
	run := r.Start(config(r, nil))
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	expect.NoError(t, run.WaitCaughtUp(ctx))
	expect.List(t, "deliveries", r.Offsets(0), 0, 1, 6, 7)
	r.WaitOffset(0, 9)
}

func TestAReplayForAnotherGroupIsPassedOver(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	r.Produce(r.Source, kafkatest.Record{Headers: headers.Replay(listener.Headers{}, r.Source, "other")}, kafkatest.Record{Headers: headers.Replay(listener.Headers{}, r.Source, r.Group)})
	r.Start(config(r, nil))
	r.WaitOffset(0, 2)
	expect.List(t, "deliveries", r.Offsets(0), 1)
}

func TestManualAcks(t *testing.T) {
	t.Parallel()
	for _, mode := range []ackmode.Mode{ackmode.Manual, ackmode.ManualImmediate} {
		t.Run(mode.String(), func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 1)
			r.Fill(r.Source, 0, 3)
			cfg := config(r, nil)
			cfg.AckMode, cfg.DrainTimeout = mode, 100*time.Millisecond
			run := r.Start(cfg)
			records := r.WaitDelivered(3)
			run.WaitStatus(r.Partition(0), "three unacked records", func(s container.PartitionStatus) bool { return s.Unacked == 3 })
			expect.List(t, "accepted", acked(r, kafkatest.Accept))
			expect.Is(t, records[2].AckThrough(), listener.ErrUnordered)
			expect.NoError(t, records[2].Ack())
			expect.NoError(t, records[2].Ack())
			if mode == ackmode.ManualImmediate {
				expect.List(t, "accepted when Ack returns", acked(r, kafkatest.Accept), 2)
			}
			expect.NoError(t, records[0].Ack())
			run.Stop()
			expect.List(t, "accepted", acked(r, kafkatest.Accept), 0, 2)
			expect.Is(t, records[1].Ack(), listener.ErrRevoked)

			r.Start(config(r, nil))
			r.WaitOffset(0, 3)
			expect.List(t, "deliveries", r.Offsets(0), 0, 1, 2, 1)
		})
	}
}

func TestAnAckOutsideTheManualModesEndsRun(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	r.Fill(r.Source, 0, 1)
	run := r.Start(config(r, func(_ context.Context, rec *listener.Record) error { return rec.Ack() }))
	expect.Is(t, run.Wait(), listener.ErrNotManual)
	expect.List(t, "accepted", acked(r, kafkatest.Accept))
}

func TestBatchWaitFillsABatch(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	cfg := config(r, nil)
	cfg.Handler, cfg.BatchHandler, cfg.MaxPollRecords, cfg.BatchWait = nil, r.BatchHandler(nil), 3, time.Hour
	run := r.Start(cfg)
	r.Fill(r.Source, 0, 2)
	run.WaitStatus(r.Partition(0), "two waiting records", func(s container.PartitionStatus) bool { return s.InFlight == 2 })
	r.Fill(r.Source, 0, 1)
	r.WaitOffset(0, 3)
	expect.Equal(t, "trace", r.Trace(), "[A0 A1 A2]")
}

func TestDelayAndRateLimit(t *testing.T) {
	t.Parallel()
	const records, rate, delay = 11, 20, 500 * time.Millisecond
	r := rig.New(t, 1)
	cfg := config(r, nil)
	cfg.Workers, cfg.Delay, cfg.RateLimit = 8, delay, rate
	r.Start(cfg).WaitAssigned(1)
	start := time.Now().Truncate(time.Millisecond)
	r.Fill(r.Source, 0, records)
	r.WaitOffset(0, records)
	ds := r.Deliveries()
	if first, all := ds[0].Time.Sub(start), ds[records-1].Time.Sub(start); first < delay || all < delay+(records-2)*time.Second/rate {
		t.Errorf("the first call came after %v, and the last after %v", first, all)
	}
}

func TestTroubleWithOneTopicHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	other := r.Name()
	r.CreateTopic(other, 1)
	r.Fill(other, 0, 3)
	cfg := config(r, nil)
	cfg.Topics = append(cfg.Topics, other)
	run := r.Start(cfg)
	r.WaitCommit(r.Group, other, 0, 3)

	r.DeleteTopic(other)
	r.WaitLog("level=WARN", other, "does not exist")
	r.Fill(r.Source, 0, 2)
	r.WaitOffset(0, 2)
	expect.NoError(t, run.Ready())

	r.CreateTopic(other, 1)
	t.Cleanup(func() { r.DeleteTopic(other) })
	r.Produce(other, kafkatest.Values(0, "new")...)
	expect.Equal(t, "the new topic's record", string(r.WaitDelivered(6)[5].Value), "new")
	run.Stop() // the last ack must be confirmed before the cleanup deletes its topic
}
