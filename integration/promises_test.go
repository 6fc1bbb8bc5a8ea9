package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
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

var allModes = []ackmode.Mode{
	ackmode.Record, ackmode.Batch, ackmode.Time, ackmode.Count, ackmode.CountTime, ackmode.Manual, ackmode.ManualImmediate, ackmode.Auto,
}

func finish(mode ackmode.Mode, r *listener.Record) error {
	if mode == ackmode.Manual || mode == ackmode.ManualImmediate {
		return r.Ack()
	}
	return nil
}

func TestNothingIsLostWhenARecordFailsForGood(t *testing.T) {
	t.Parallel()
	for _, mode := range allModes {
		t.Run(mode.String(), func(t *testing.T) {
			r := newRig(t, 1)
			r.Fill(r.Source, 0, 4)
			cfg := r.Config()
			cfg.AckMode, cfg.ErrorHandler = mode, errorhandler.Policy{Attempts: 2, BackOff: every(time.Millisecond)}
			cfg.Handler = r.Handler(func(_ context.Context, rec *listener.Record) error {
				if rec.Offset == 2 {
					return errBoom
				}
				return finish(mode, rec)
			})
			expect.Is(t, r.Start(cfg).Wait(), errBoom)
			expect.Equal(t, "the commit", committed(r, 0), 2)

			setHandler(r, &cfg, false)
			run := r.Start(cfg)
			r.WaitDelivered(6)
			run.Stop()
			expect.List(t, "deliveries", r.Offsets(0), 0, 1, 2, 2, 2, 3)
			expect.Equal(t, "the commit", committed(r, 0), 4)
			wantProgress(t, r)
		})
	}
}

func TestNothingIsLostWhileTheRecovererFails(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 1)
	var tries atomic.Int32
	var mended atomic.Bool
	cfg := r.Config()
	cfg.Handler = r.Handler(func(context.Context, *listener.Record) error { return errorhandler.Permanent(errBoom) })
	cfg.ErrorHandler.BackOff = every(time.Millisecond)
	cfg.ErrorHandler.Recover = errorhandler.RecovererFunc(func(context.Context, errorhandler.Failure) error {
		if tries.Add(1); !mended.Load() {
			return errBoom
		}
		return nil
	})
	r.Start(cfg)
	testbed.Eventually(t, "three recoveries", func() bool { return tries.Load() >= 3 })
	if got := committed(r, 0); got > 0 {
		t.Fatalf("committed %d before the record was recovered", got)
	}
	mended.Store(true)
	r.WaitOffset(0, 1)
	expect.List(t, "deliveries", r.Offsets(0), 0)
}

func TestOrderHoldsAcrossRetries(t *testing.T) {
	r := newRig(t, 3)
	fillAll(r, 3, 30)
	cfg := r.Config()
	cfg.MaxPollRecords, cfg.ErrorHandler.BackOff = 7, every(2*time.Millisecond)
	cfg.Handler = r.Handler(func(_ context.Context, rec *listener.Record) error {
		if rec.Attempt <= int(rec.Offset%3) {
			return errBoom
		}
		return nil
	})
	r.Start(cfg)
	waitAll(r, 3, 30)
	var want []int64
	for o := range int64(30) {
		want = append(want, slices.Repeat([]int64{o}, int(o%3)+1)...)
	}
	for p := range int32(3) {
		expect.List(t, "deliveries", r.Offsets(p), want...)
	}
	wantProgress(t, r)
}

// Members join and leave while records flow. No record is repeated or out of
// order, and no commit goes backwards or stands still.
func TestRebalancesAndStopsRepeatNothing(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		mode  ackmode.Mode
		async bool
	}{{ackmode.Batch, false}, {ackmode.Record, true}, {ackmode.Time, false}, {ackmode.Manual, false}} {
		t.Run(fmt.Sprint(c.mode, "/async=", c.async), func(t *testing.T) {
			eachProtocol(t, 4, func(t *testing.T, r *rig.Rig) {
				const n = 600
				fillAll(r, 4, n)
				var hurry atomic.Bool
				start := func() *rig.Run {
					var calls atomic.Int32
					cfg := r.Config()
					cfg.AckMode, cfg.AsyncCommits, cfg.MaxPollRecords = c.mode, c.async, 100
					cfg.Handler = r.Handler(func(_ context.Context, rec *listener.Record) error {
						if calls.Add(1); !hurry.Load() {
							time.Sleep(5 * time.Millisecond) // so that the backlog outlasts the rebalances
						}
						return finish(c.mode, rec)
					})
					run := r.Start(cfg)
					testbed.Eventually(t, "the new member to work", func() bool { return calls.Load() >= 5 || r.Count() >= 4*n })
					return run
				}
				first, second := start(), start()
				first.Stop()
				third := start()
				second.Stop()
				hurry.Store(true)
				testbed.Eventually(t, "every last record", func() bool {
					return !slices.ContainsFunc([]int32{0, 1, 2, 3}, func(p int32) bool { return !slices.Contains(r.Offsets(p), n-1) })
				})
				third.Stop()
				for p := range int32(4) {
					expect.List(t, "deliveries", r.Offsets(p), testbed.Span(0, n)...)
					expect.Equal(t, "the commit", committed(r, p), n)
				}
				wantProgress(t, r)
			})
		})
	}
}

func TestWaitingNeverCostsMembership(t *testing.T) {
	t.Parallel()
	const interval, wait = 2 * time.Second, 3 * time.Second
	for _, cause := range []string{"handler", "back-off", "pause", "commit", "hook"} {
		t.Run(cause, func(t *testing.T) {
			r := newRig(t, 1)
			r.Fill(r.Source, 0, 20)
			g, cfg := testbed.NewGate(t), r.Config()
			cfg.MaxPollRecords, cfg.MaxInFlight = 5, 5
			cfg.Properties["max.poll.interval.ms"] = fmt.Sprint(interval.Milliseconds())
			cfg.Properties["session.timeout.ms"] = fmt.Sprint(interval.Milliseconds())
			events := watchRebalances(&cfg)
			var run *rig.Run
			cfg.ErrorHandler.BackOff = every(wait)
			cfg.Handler = r.Handler(func(_ context.Context, rec *listener.Record) error {
				switch first := rec.Offset == 0 && rec.Attempt == 1; {
				case first && cause == "handler":
					g.Pass()
				case first && cause == "back-off":
					return errBoom
				case first && cause == "pause":
					run.Pause()
				}
				return nil
			})
			if cause == "commit" {
				r.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Times: 1, Delay: wait})
			}
			if cause == "hook" {
				cfg.Hooks.OnCommit = func([]container.Offset, error) { g.Pass() }
			}
			run = r.Prepare(cfg)
			run.Go()
			r.WaitDelivered(1)
			stays(t, "no rebalance", wait, func() bool { return len(events.All()) == 1 })
			g.Open()
			run.Resume()
			r.WaitOffset(0, 20)
			expect.List(t, "rebalances", events.All(), "assigned A")
			expect.List(t, "deliveries", slices.Compact(r.Offsets(0)), testbed.Span(0, 20)...)
		})
	}
}

func TestRecordsInFlightAreBounded(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ records, bytes, most int }{
		"by count": {records: 100, most: 100},
		"by bytes": {bytes: 50_000, most: 51},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			r.Produce(r.Source, slices.Repeat([]kafkatest.Record{{Value: make([]byte, 1000)}}, 1000)...)
			g, cfg := testbed.NewGate(t), r.Config()
			cfg.MaxPollRecords, cfg.MaxInFlight, cfg.MaxInFlightBytes, cfg.Handler = 20, c.records, c.bytes, r.Handler(holdAt(g, 0))
			cfg.AsyncCommits = true
			run := r.Start(cfg)
			r.WaitDelivered(1)
			stays(t, "the bound", 3*brief, func() bool {
				n := run.Status().Partitions[0].InFlight
				return n > 0 && n <= c.most
			})
			g.Open()
			r.WaitOffset(0, 1000)
			expect.List(t, "deliveries", r.Offsets(0), testbed.Span(0, 1000)...)
		})
	}
}

func TestFailuresAreLoggedWithoutAFloodOrAPayload(t *testing.T) {
	r := newRig(t, 1)
	r.Produce(r.Source, kafkatest.Record{Key: []byte("secret-key"), Value: []byte("secret-value")})
	cfg := r.Config()
	cfg.ErrorHandler = errorhandler.Policy{Attempts: 200, BackOff: every(0)}
	cfg.Handler = r.Handler(func(context.Context, *listener.Record) error { return errBoom })
	err := r.Start(cfg).Wait()
	expect.Is(t, err, errBoom)
	expect.Error(t, err, r.Source)
	expect.Equal(t, "deliveries", r.Count(), 200)
	if n := len(r.Log.Lines("retrying", "topic="+r.Source, "partition=0", "offset=0", "boom")); n == 0 || n > 60 {
		t.Errorf("199 retries made %d lines", n)
	}
	r.WaitLog("left out of the log")
	if strings.Contains(r.Log.String()+err.Error(), "secret") {
		t.Error("the key or value is in the log or the error")
	}
}

func TestAPanicIsAFailureWithItsStack(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 1)
	cfg := r.Config()
	cfg.ErrorHandler.Attempts = 1
	cfg.Handler = r.Handler(func(context.Context, *listener.Record) error { panic("oops") })
	expect.Error(t, r.Start(cfg).Wait(), "oops")
	r.WaitLog("oops", "offset=0", "promises_test.go")
	if got := committed(r, 0); got > 0 {
		t.Errorf("committed %d", got)
	}
}
