package integration

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// Five records in polls of three, under every mode and both kinds of handler.
func TestAckModes(t *testing.T) {
	t.Parallel()
	const (
		polls   = "A0 A1 A2 C{A3} A3 A4 C{A5}"
		batches = "[A0 A1 A2] C{A3} [A3 A4] C{A5}"
		each    = "A0 C{A1} A1 C{A2} A2 C{A3} A3 C{A4} A4 C{A5}"
	)
	for _, c := range []struct {
		mode            ackmode.Mode
		count           int
		time            time.Duration
		records, inBulk string // "|" is the stop
	}{
		{mode: ackmode.Record, records: each + "|"},
		{mode: ackmode.Batch, records: polls + "|", inBulk: batches + "|"},
		{mode: ackmode.Count, count: 2, records: "A0 A1 C{A2} A2 A3 C{A4} A4| C{A5}", inBulk: batches + "|"},
		{mode: ackmode.Count, count: 4, records: "A0 A1 A2 A3 C{A4} A4| C{A5}", inBulk: "[A0 A1 A2] [A3 A4] C{A5}|"},
		{mode: ackmode.Time, time: never, records: "A0 A1 A2 A3 A4| C{A5}", inBulk: "[A0 A1 A2] [A3 A4]| C{A5}"},
		{mode: ackmode.CountTime, count: 3, time: never, records: "A0 A1 A2 C{A3} A3 A4| C{A5}", inBulk: "[A0 A1 A2] C{A3} [A3 A4]| C{A5}"},
		{mode: ackmode.Manual, records: polls + "|", inBulk: batches + "|"},
		{mode: ackmode.ManualImmediate, records: each + "|", inBulk: "[A0 A1 A2] C{A1} C{A2} C{A3} [A3 A4] C{A4} C{A5}|"},
		{mode: ackmode.Auto, time: never, records: "A0 A1 A2 A3 A4| C{A5}", inBulk: "[A0 A1 A2] [A3 A4]| C{A5}"},
	} {
		for kind, want := range map[string]string{"record": c.records, "batch": c.inBulk} {
			if want == "" {
				continue // New refuses RECORD with a BatchHandler
			}
			t.Run(fmt.Sprint(c.mode, "/", c.count, "/", kind), func(t *testing.T) {
				r := newRig(t, 1)
				r.Fill(r.Source, 0, 5)
				cfg := r.Config()
				cfg.AckMode, cfg.AckCount, cfg.AckTime, cfg.MaxPollRecords, cfg.IdleAfter = c.mode, c.count, c.time, 3, never
				setHandler(r, &cfg, kind == "batch")
				run := r.Start(cfg)
				before, after, _ := strings.Cut(want, "|")
				wantQuiet(t, r, before)
				run.Stop()
				expect.Equal(t, "after the stop", r.Trace(), before+after)
			})
		}
	}
}

// setHandler gives cfg a handler that succeeds, and acks if the mode needs it.
func setHandler(r *rig.Rig, cfg *container.Config, batch bool) {
	manual := cfg.AckMode == ackmode.Manual || cfg.AckMode == ackmode.ManualImmediate
	finish := func(_ context.Context, rs []*listener.Record) error {
		for i := 0; manual && i < len(rs); i++ {
			if err := rs[i].Ack(); err != nil {
				return err
			}
		}
		return nil
	}
	if batch {
		cfg.BatchHandler = r.BatchHandler(finish)
		return
	}
	cfg.Handler = r.Handler(func(ctx context.Context, rec *listener.Record) error { return finish(ctx, []*listener.Record{rec}) })
}

func TestTimedModesCommitOnAQuietTopic(t *testing.T) {
	t.Parallel()
	for name, set := range map[string]func(*container.Config){
		"time": func(c *container.Config) { c.AckMode, c.AckTime = ackmode.Time, 50*time.Millisecond },
		"count-time": func(c *container.Config) {
			c.AckMode, c.AckTime, c.AckCount = ackmode.CountTime, 50*time.Millisecond, 100
		},
		"auto": func(c *container.Config) { c.AckMode, c.AckTime = ackmode.Auto, 50*time.Millisecond },
		"properties": func(c *container.Config) {
			c.Properties["enable.auto.commit"], c.Properties["auto.commit.interval.ms"] = "true", "50"
		},
	} {
		for _, batch := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/batch=", batch), func(t *testing.T) {
				r := newRig(t, 1)
				r.Fill(r.Source, 0, 1)
				cfg := r.Config()
				cfg.IdleAfter = never
				set(&cfg)
				setHandler(r, &cfg, batch)
				r.Start(cfg)
				wantQuiet(t, r, map[bool]string{false: "A0 C{A1}", true: "[A0] C{A1}"}[batch])
			})
		}
	}
}

func TestCountCommitsTheRemainderWhenIdle(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 7)
	cfg := plain(r)
	cfg.AckMode, cfg.AckCount, cfg.MaxPollRecords = ackmode.Count, 3, 2
	r.Start(cfg)
	wantQuiet(t, r, "A0 A1 A2 C{A3} A3 A4 A5 C{A6} A6 C{A7}")
}

func TestTimeCommitsInMidPollAndStartsAgain(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 4)
	cfg := r.Config()
	cfg.AckMode, cfg.AckTime = ackmode.Time, 500*time.Millisecond
	var ended testbed.List[time.Time]
	cfg.Handler = r.Handler(func(_ context.Context, rec *listener.Record) error {
		if rec.Offset == 2 {
			time.Sleep(cfg.AckTime) // a slow record
			ended.Add(time.Now())
		}
		return nil
	})
	r.Start(cfg)
	r.WaitOffset(0, 4)
	if got := r.Trace(); !strings.Contains(got, "A2 C{A3} A3 C{A4}") {
		t.Errorf("got %s, want a commit after the slow A2 and one after A3", got)
	}
	commits := r.Commits(r.Group)
	if gap := commits[len(commits)-1].Time.Sub(ended.All()[0]); gap < cfg.AckTime {
		t.Errorf("the last commit came after %v, before AckTime had passed again", gap)
	}
}

func TestAutoCommitsDuringACallButNotPastIt(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 3)
	g, cfg := testbed.NewGate(t), r.Config()
	cfg.AckMode, cfg.AckTime, cfg.Handler = ackmode.Auto, 20*time.Millisecond, r.Handler(holdAt(g, 1))
	r.Start(cfg)
	r.WaitOffset(0, 1)
	stays(t, "the commit is A1", brief, func() bool { return committed(r, 0) == 1 })
	g.Open()
	r.WaitOffset(0, 3)
	wantProgress(t, r)
}

func TestAPollOf5000CommitsEvery100(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 5000)
	cfg := plain(r)
	cfg.AckMode, cfg.AckCount, cfg.MaxPollRecords, cfg.IdleAfter = ackmode.Count, 100, 5000, never
	run := r.Start(cfg)
	r.WaitOffset(0, 5000)
	run.Stop()
	var want []string
	for o := range int64(5000) {
		if want = append(want, rig.Name(0, o)); o%100 == 99 {
			want = append(want, "C{"+rig.Name(0, o+1)+"}")
		}
	}
	expect.List(t, "trace", strings.Fields(r.Trace()), want...)
}

func TestFilteredRecordsAreCommitted(t *testing.T) {
	t.Parallel()
	for mode, want := range map[ackmode.Mode]string{ackmode.Record: "C{A1} C{A2}", ackmode.Batch: "C{A2}", ackmode.Manual: "C{A2}"} {
		t.Run(mode.String(), func(t *testing.T) {
			r := newRig(t, 1)
			r.Fill(r.Source, 0, 2)
			cfg := r.Config()
			cfg.AckMode, cfg.Handler = mode, listener.Filter(func(*listener.Record) bool { return false })(r.Handler(nil))
			r.Start(cfg)
			wantQuiet(t, r, want)
		})
	}
}

// Spring's subBatchPerPartition has no counterpart: a batch spans partitions.
func TestABatchOfThreePartitionsIsOneCommit(t *testing.T) {
	r := newRig(t, 3)
	fillAll(r, 3, 2)
	cfg := r.Config()
	cfg.BatchHandler, cfg.MaxPollRecords, cfg.BatchWait = r.BatchHandler(nil), 6, never
	run := r.Start(cfg)
	waitAll(r, 3, 2)
	run.Stop()
	expect.Equal(t, "calls", len(r.Deliveries()), 1)
	expect.Equal(t, "commits", r.CommitTrace(), "C{A2,B2,C2}")
}

func TestBatchWaitEnds(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 2)
	cfg := r.Config()
	cfg.BatchHandler, cfg.BatchWait = r.BatchHandler(nil), brief
	r.Start(cfg)
	wantTrace(t, r, "[A0 A1] C{A2}")
}

func TestRecordsArriveAsWritten(t *testing.T) {
	r := newRig(t, 1)
	written := r.Produce(r.Source,
		kafkatest.Record{},
		kafkatest.Record{Key: []byte{}, Value: []byte{}},
		kafkatest.Record{Key: []byte("k"), Value: []byte{0, 0xff}, Headers: listener.Headers{{Key: "h", Value: []byte("1")}, {Key: "h"}}},
	)
	type key struct{}
	var seen atomic.Int32
	cfg := r.Config()
	cfg.Handler = r.Handler(func(ctx context.Context, _ *listener.Record) error {
		if ctx.Value(key{}) == "from Run" {
			seen.Add(1)
		}
		return nil
	})
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, "from Run"))
	defer cancel()
	cfg.Hooks.OnCommit = func(offsets []container.Offset, _ error) {
		if offsets[0].Offset == 3 {
			cancel()
		}
	}
	expect.NoError(t, r.Prepare(cfg).Run(ctx))
	expect.Equal(t, "calls with Run's values", seen.Load(), 3)
	for i, got := range r.Delivered() {
		const format = "%d %d %#v %#v %#v %d"
		w := written[i]
		expect.Equal(t, "record", fmt.Sprintf(format, got.Offset, got.Timestamp.UnixMilli(), got.Key, got.Value, got.Headers, got.Attempt),
			fmt.Sprintf(format, w.Offset, w.Timestamp.UnixMilli(), w.Key, w.Value, w.Headers, 1))
	}
}
