package integration

import (
	"context"
	"errors"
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

func paused(s container.PartitionStatus) bool { return s.Paused }

// Spring does this only with pauseImmediate.
func TestPauseFromAHandlerTakesEffectInMidPoll(t *testing.T) {
	t.Parallel()
	for mode, want := range map[ackmode.Mode][2]string{
		ackmode.Record: {"A0 C{A1} A1 C{A2}", " A2 C{A3} A3 C{A4}"},
		ackmode.Batch:  {"A0 A1 C{A2}", " A2 A3 C{A4}"},
	} {
		t.Run(mode.String(), func(t *testing.T) {
			r := newRig(t, 1)
			r.Fill(r.Source, 0, 4)
			var run *rig.Run
			cfg := r.Config()
			cfg.AckMode = mode
			cfg.Handler = r.Handler(func(_ context.Context, rec *listener.Record) error {
				if rec.Offset == 1 {
					run.Pause()
				}
				return nil
			})
			run = r.Prepare(cfg)
			run.Go()
			wantQuiet(t, r, want[0])
			expect.NoError(t, run.Ready())
			run.Resume()
			wantQuiet(t, r, want[0]+want[1])
		})
	}
}

func TestPauseAndPausePartitionsAreUndoneSeparately(t *testing.T) {
	r := newRig(t, 2)
	fillAll(r, 2, 1)
	var run *rig.Run
	cfg := plain(r)
	cfg.Hooks.OnAssigned = func(context.Context, []container.TopicPartition) error {
		run.PausePartitions(r.Partition(0), r.Partition(1))
		return nil
	}
	run = r.Prepare(cfg)
	run.Pause()
	run.Go().WaitStatus(r.Partition(1), "the position", func(s container.PartitionStatus) bool { return s.Waiting == "paused" })
	run.ResumePartitions(r.Partition(1))
	wantQuiet(t, r, "")
	run.Resume()
	wantQuiet(t, r, "B0 C{B1}")
	run.ResumePartitions(r.Partition(0))
	wantTrace(t, r, "B0 C{B1} A0 C{A1}")
}

func TestAPauseLastsThroughRebalances(t *testing.T) {
	eachProtocol(t, 2, func(t *testing.T, r *rig.Rig) {
		run := r.Start(plain(r))
		run.WaitAssigned(2)
		run.PausePartitions(r.Partition(0), r.Partition(1))
		second := r.Start(plain(r))
		second.WaitAssigned(1)
		second.Stop()
		fillAll(r, 2, 1)
		run.WaitAssigned(2)
		run.WaitStatus(r.Partition(0), "the pause", paused)
		run.WaitStatus(r.Partition(1), "the pause", paused)
		wantQuiet(t, r, "")
		run.ResumePartitions(r.Partition(0), r.Partition(1))
		waitAll(r, 2, 1)
	})
}

func TestAPausedPartitionsLagGrows(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 2)
	run := r.Start(plain(r))
	r.WaitOffset(0, 2)
	run.Pause()
	for _, lag := range []int64{5, 10} {
		r.Fill(r.Source, 0, 5)
		run.WaitStatus(r.Partition(0), "the lag", func(s container.PartitionStatus) bool { return s.Lag == lag && s.Paused })
	}
	expect.Equal(t, "trace", r.Trace(), "A0 A1 C{A2}")
}

func TestPauseSeekResume(t *testing.T) {
	eachProtocol(t, 1, func(t *testing.T, r *rig.Rig) {
		r.Fill(r.Source, 0, 3)
		run := r.Start(plain(r))
		wantTrace(t, r, "A0 A1 A2 C{A3}")
		run.Pause()
		r.Fill(r.Source, 0, 1)
		expect.NoError(t, run.Seek(t.Context(), container.AtOffset(1), r.Partition(0)))
		wantQuiet(t, r, "A0 A1 A2 C{A3} C{A1}")
		run.Resume()
		wantQuiet(t, r, "A0 A1 A2 C{A3} C{A1} A1 A2 A3 C{A4}")
	})
}

func TestSeekInOnAssignedSetsTheStart(t *testing.T) {
	t.Parallel()
	base := time.Now().Add(-time.Hour)
	for name, c := range map[string]struct {
		to    container.Position
		first int64
	}{
		"beginning":      {container.Beginning(), 1},
		"end":            {container.End(), 5},
		"offset":         {container.AtOffset(4), 4},
		"time":           {container.AtTime(base.Add(90 * time.Second)), 2},
		"a time to come": {container.AtTime(base.Add(never)), 5},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			for i := range 5 {
				r.Produce(r.Source, kafkatest.Record{Timestamp: base.Add(time.Duration(i) * time.Minute)})
			}
			r.DeleteRecords(r.Source, 0, 1)
			r.SetCommitted(r.Group, r.Source, 0, 3, "")
			var run *rig.Run
			cfg := plain(r)
			cfg.Hooks.OnAssigned = func(ctx context.Context, ps []container.TopicPartition) error { return run.Seek(ctx, c.to, ps...) }
			run = r.Prepare(cfg)
			run.Go()
			r.WaitOffset(0, 5)
			expect.List(t, "deliveries", r.Offsets(0), testbed.Span(c.first, 5)...)
		})
	}
}

func TestSeekFromAHandler(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		to   int64
		want []int64
	}{"back": {1, []int64{0, 1, 2, 1, 2, 3, 4, 5}}, "forward": {5, []int64{0, 1, 2, 5}}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			r.Fill(r.Source, 0, 6)
			var run *rig.Run
			var sought atomic.Bool
			cfg := r.Config()
			cfg.ErrorHandler.Attempts = 1
			cfg.Handler = r.Handler(func(ctx context.Context, rec *listener.Record) error {
				if rec.Offset != 2 || sought.Swap(true) {
					return nil
				}
				// The result of this call is ignored.
				return errors.Join(errBoom, run.Seek(ctx, container.AtOffset(c.to), rec.TopicPartition()))
			})
			run = r.Prepare(cfg)
			run.Go()
			r.WaitOffset(0, 6)
			run.Stop()
			expect.List(t, "deliveries", r.Offsets(0), c.want...)
			expect.Equal(t, "commits", r.CommitTrace(), "C{"+rig.Name(0, c.to)+"} C{A6}")
		})
	}
}

func TestSeekDoesNotWaitForAHandler(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 4)
	g, cfg := testbed.NewGate(t), r.Config()
	cfg.Handler = r.Handler(holdAt(g, 0))
	run := r.Start(cfg)
	r.WaitDelivered(1)
	expect.NoError(t, run.Seek(t.Context(), container.AtOffset(3), r.Partition(0)))
	stays(t, "the call ends first", brief, func() bool { return r.Count() == 1 })
	g.Open()
	r.WaitOffset(0, 4)
	expect.List(t, "deliveries", r.Offsets(0), 0, 3)
}

func TestSeekFromOnCommitAndOnRevoked(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 2)
	var run *rig.Run
	var results testbed.List[error]
	cfg := plain(r)
	cfg.Hooks.OnCommit = func([]container.Offset, error) {
		if len(results.All()) == 0 {
			results.Add(run.Seek(t.Context(), container.AtOffset(1), r.Partition(0)))
		}
	}
	cfg.Hooks.OnRevoked = func(ctx context.Context, ps []container.TopicPartition) error {
		results.Add(run.Seek(ctx, container.Beginning(), ps...))
		return nil
	}
	run = r.Prepare(cfg)
	run.Go().WaitAssigned(1)
	r.WaitDelivered(3)
	run.Stop()
	expect.NoError(t, results.All()[0])
	expect.Is(t, results.All()[1], container.ErrNotAssigned) // the partition is being given up
	expect.List(t, "deliveries", r.Offsets(0), 0, 1, 1)
	expect.Equal(t, "commits", r.CommitTrace(), "C{A2} C{A1} C{A2}")
}

func TestSeekRefusesWhatItCannotDo(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 2)
	ctx, a := t.Context(), r.Partition(0)
	run := r.Prepare(plain(r))
	expect.Is(t, run.Seek(ctx, container.End(), a), container.ErrNotAssigned)
	run.Go()
	r.WaitOffset(0, 2)
	expect.Error(t, run.Seek(ctx, container.Beginning()), "no partition")
	expect.Error(t, run.Seek(ctx, container.Position{}, a), "Position is zero")
	expect.Error(t, run.Seek(ctx, container.AtOffset(3), a), "want 0 to 2")
	expect.Error(t, run.Seek(ctx, container.AtOffset(-1), a), "want 0 to 2")
	expect.Is(t, run.Seek(ctx, container.Beginning(), a, r.Partition(1)), container.ErrNotAssigned)
	wantQuiet(t, r, "A0 A1 C{A2}")
	run.Stop()
	expect.Is(t, run.Seek(ctx, container.End(), a), container.ErrNotAssigned)
}
