package integration

import (
	"context"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
)

func TestOnAssignedComesBeforeAnyRecord(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 1)
	entered, g, cfg := testbed.NewGate(t), testbed.NewGate(t), plain(r)
	cfg.Hooks.OnAssigned = func(context.Context, []container.TopicPartition) error {
		entered.Open()
		g.Pass()
		return nil
	}
	r.Start(cfg)
	entered.Pass()
	stays(t, "no delivery", 1500*time.Millisecond, func() bool { return r.Trace() == "" }) // longer than a rebalance waits for it
	g.Open()
	wantTrace(t, r, "A0 C{A1}")
}

func TestAFailingHookEndsRun(t *testing.T) {
	t.Parallel()
	fail := func(context.Context, []container.TopicPartition) error { return errBoom }
	for name, c := range map[string]struct {
		hooks container.Hooks
		stop  bool
		trace string
	}{
		"OnAssigned": {hooks: container.Hooks{OnAssigned: fail}},
		"OnRevoked":  {hooks: container.Hooks{OnRevoked: fail}, stop: true, trace: "A0 C{A1}"},
		"panic":      {hooks: container.Hooks{OnRevoked: func(context.Context, []container.TopicPartition) error { panic(errBoom) }}, stop: true, trace: "A0 C{A1}"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			r.Fill(r.Source, 0, 1)
			cfg := plain(r)
			cfg.AckMode, cfg.AckTime, cfg.Hooks = ackmode.Time, never, c.hooks
			run := r.Start(cfg)
			if c.stop {
				r.WaitDelivered(1)
				run.Cancel()
			}
			expect.Error(t, run.Wait(), "boom")
			expect.Equal(t, "trace", r.Trace(), c.trace)
		})
	}
}

func TestOnIdleRepeatsAndCanAck(t *testing.T) {
	r := newRig(t, 1)
	var calls testbed.List[container.TopicPartition]
	cfg := plain(r)
	cfg.AckMode, cfg.IdleAfter = ackmode.Manual, 20*time.Millisecond
	cfg.Hooks.OnIdle = func(_ context.Context, ps []container.TopicPartition) {
		for _, p := range ps {
			calls.Add(p)
		}
		if rs := r.Delivered(); len(rs) == 3 {
			if err := rs[2].AckThrough(); err != nil {
				t.Log(err) // during the stop
			}
		}
	}
	r.Start(cfg)
	expect.Equal(t, "OnIdle's partition", calls.Wait(t, "OnIdle", 3)[0], r.Partition(0))
	r.Fill(r.Source, 0, 3)
	wantTrace(t, r, "A0 A1 A2 C{A3}")
}

func TestAnAwaitedCommitWaitsForOnCommit(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 2)
	g, cfg := testbed.NewGate(t), plain(r)
	cfg.AckMode, cfg.CommitTimeout = ackmode.Record, never
	cfg.Hooks.OnCommit = func([]container.Offset, error) { g.Pass() }
	r.Start(cfg)
	wantQuiet(t, r, "A0 C{A1}")
	g.Open()
	wantTrace(t, r, "A0 C{A1} A1 C{A2}")
}
