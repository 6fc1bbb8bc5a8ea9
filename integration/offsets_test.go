package integration

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestNoCommitPassesASlowRecord(t *testing.T) {
	eachManualMode(t, 3, func(t *testing.T, r *rig.Rig, cfg container.Config) {
		cfg.Handler = r.Handler(ackAllBut(0))
		r.Start(cfg)
		wantQuiet(t, r, "A0 A1 A2 C{A0+}")
		expect.NoError(t, r.Delivered()[0].Ack())
		wantTrace(t, r, "A0 A1 A2 C{A0+} C{A3}")
	})
}

func TestAckingAShareOfAPollLeavesTheRest(t *testing.T) {
	r := newRig(t, 2)
	fillAll(r, 2, 3)
	cfg := plain(r)
	cfg.AckMode, cfg.DrainTimeout = ackmode.Manual, brief
	run := r.Start(cfg)
	for _, rec := range r.WaitDelivered(6) {
		if rec.Partition == 0 && rec.Offset == 2 {
			expect.NoError(t, rec.AckThrough())
		}
	}
	r.WaitOffset(0, 3)
	run.Stop()
	expect.Equal(t, "commits", r.CommitTrace(), "C{A3}")
}

func TestAcksOverGapsReachTheEnd(t *testing.T) {
	r := newRig(t, 1)
	for i, values := range [][]string{{"0", "1"}, {"3"}, {"5"}, {"7"}} {
		tx := r.Begin()
		tx.Produce(r.Source, kafkatest.Values(0, values...)...)
		if i%2 == 0 {
			tx.Commit()
		} else {
			tx.Abort()
		}
	}
	r.Fill(r.Source, 0, 1)
	cfg := plain(r)
	cfg.AckMode = ackmode.Manual
	r.Start(cfg)
	for _, rec := range slices.Backward(r.WaitDelivered(4)) {
		expect.NoError(t, rec.Ack())
	}
	expect.Equal(t, "the commit", r.WaitOffset(0, 10).Offset, 10)
	expect.List(t, "deliveries", r.Offsets(0), 0, 1, 5, 9)
}

func TestLagReachesZeroAfterATransactionMarker(t *testing.T) {
	t.Parallel()
	for _, mode := range []ackmode.Mode{ackmode.Record, ackmode.Batch, ackmode.Count, ackmode.ManualImmediate} {
		t.Run(mode.String(), func(t *testing.T) {
			r := newRig(t, 1)
			cfg := r.Config()
			cfg.AckMode, cfg.IdleAfter = mode, brief
			setHandler(r, &cfg, false)
			run := r.Start(cfg)
			for i, end := range []func(*kafkatest.Transaction){(*kafkatest.Transaction).Commit, (*kafkatest.Transaction).Abort} {
				tx := r.Begin()
				tx.Produce(r.Source, kafkatest.Values(0, "a", "b")...)
				end(tx)
				want := int64(3 * (i + 1))
				r.WaitOffset(0, want)
				run.WaitStatus(r.Partition(0), "no lag", func(s container.PartitionStatus) bool { return s.Committed == want && s.Lag == 0 })
			}
			expect.List(t, "deliveries", r.Offsets(0), 0, 1)
		})
	}
}

func TestReadingGoesOnPastACompactedTail(t *testing.T) {
	t.Parallel()
	r := rig.On(t, testbed.InProcess(t), 1, "cleanup.policy=compact") // Kafka cannot be told to compact
	for _, keys := range []string{"abc", "bc", "c", "d"} {
		var batch []kafkatest.Record
		for _, k := range []byte(keys) {
			batch = append(batch, kafkatest.Record{Key: []byte{k}, Value: []byte{k}})
		}
		r.Produce(r.Source, batch...)
	}
	r.Compact()
	cfg := plain(r)
	cfg.Properties["max.partition.fetch.bytes"] = "1" // one batch in each fetch
	r.Start(cfg)
	r.WaitOffset(0, 7)
	expect.List(t, "deliveries", r.Offsets(0), 0, 3, 5, 6)
}

func TestRetentionDeletesUnfinishedRecords(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 100)
	g, cfg := testbed.NewGate(t), r.Config()
	cfg.MaxPollRecords, cfg.MaxInFlight, cfg.Handler = 5, 10, r.Handler(holdAt(g, 2))
	r.Start(cfg)
	r.WaitDelivered(3)
	r.DeleteRecords(r.Source, 0, 50)
	r.Fill(r.Source, 0, 1)
	r.WaitLog("level=WARN", "deleted", "topic="+r.Source, "last_offset=49")
	g.Open()
	r.WaitOffset(0, 101)
	got := r.Offsets(0)
	expect.List(t, "what the broker still has", got[len(got)-51:], testbed.Span(50, 101)...)
	wantProgress(t, r)
}

func TestAnOffsetOutOfRange(t *testing.T) {
	t.Parallel()
	for _, reset := range []string{"earliest", "latest", "error"} {
		t.Run(reset, func(t *testing.T) {
			r := newRig(t, 1)
			r.Fill(r.Source, 0, 10)
			r.SetCommitted(r.Group, r.Source, 0, 2, "")
			r.DeleteRecords(r.Source, 0, 8)
			cfg := plain(r)
			cfg.Properties["auto.offset.reset"] = reset
			run := r.Start(cfg)
			if reset == "error" {
				expect.Error(t, run.Wait(), "auto.offset.reset")
				expect.Equal(t, "trace", r.Trace(), "")
				return
			}
			wantTrace(t, r, "A8 A9 C{A10}")
			r.WaitLog("level=WARN", "deleted", "offset=2", "last_offset=7")
		})
	}
}

func TestWhereANewGroupStarts(t *testing.T) {
	t.Parallel()
	for reset, want := range map[string]string{"earliest": "A0 A1 C{A2}", "latest": "C{A2}"} {
		t.Run(reset, func(t *testing.T) {
			r := newRig(t, 2)
			fillAll(r, 2, 2)
			r.SetCommitted(r.Group, r.Source, 1, 2, "")
			cfg := plain(r)
			if reset != "earliest" { // the default
				cfg.Properties["auto.offset.reset"] = reset
			}
			r.Start(cfg)
			wantQuiet(t, r, want)
		})
	}
}

func TestANewGroupStartsSomeTimeBack(t *testing.T) {
	r := newRig(t, 1)
	r.Produce(r.Source, kafkatest.Record{Value: []byte("0"), Timestamp: time.Now().Add(-2 * time.Hour)})
	r.Fill(r.Source, 0, 2)
	cfg := plain(r)
	cfg.Properties["auto.offset.reset"] = "by_duration:PT1H"
	r.Start(cfg)
	r.WaitCommit(r.Group, r.Source, 0, 3)
	expect.List(t, "delivered", r.Offsets(0), 1, 2)
}

func TestLatestSkipsNothingAfterTheFirstAssignment(t *testing.T) {
	eachProtocol(t, 1, func(t *testing.T, r *rig.Rig) {
		r.Fill(r.Source, 0, 7)
		cfg := plain(r)
		cfg.Properties["auto.offset.reset"] = "latest"
		run := r.Start(cfg)
		wantTrace(t, r, "C{A7}")
		run.Stop()
		r.Fill(r.Source, 0, 2)
		r.Start(cfg)
		wantTrace(t, r, "C{A7} A7 A8 C{A9}")
	})
}

func TestLatestDoesNotApplyToARetryTopic(t *testing.T) {
	r := newRig(t, 1)
	retries := r.Source + "-retry"
	r.CreateTopic(retries, 1)
	t.Cleanup(func() { r.DeleteTopic(retries) })
	r.Produce(retries, kafkatest.Values(0, "waiting")...)
	cfg := r.Config()
	cfg.Handler = r.Handler(func(context.Context, *listener.Record) error { return nil })
	cfg.Properties["auto.offset.reset"] = "latest"
	cfg.ErrorHandler.RetryTopics = errorhandler.RetryTopics{Delays: []time.Duration{time.Millisecond}}
	r.Start(cfg)
	expect.Equal(t, "the retry record", string(r.WaitDelivered(1)[0].Value), "waiting")
}
