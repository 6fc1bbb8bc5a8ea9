package commit_test

import (
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/commit"
	"github.com/harken/harken/internal/testing/expect"
)

const (
	ackTime   = 5 * time.Second
	idleAfter = time.Minute
)

func newTrigger(mode ackmode.Mode) *commit.Trigger {
	t := commit.NewTrigger(commit.TriggerConfig{Rule: commit.RuleOf(mode), AckCount: 4, AckTime: ackTime, IdleAfter: idleAfter, MaxPoll: 3})
	t.Restart(0)
	return t
}

// Nine calls take a second each, in cycles of three. After each, "." is not due,
// "c" is due if something has changed, and "N" is due now.
func TestWhenEachModeMakesACommitDue(t *testing.T) {
	for mode, want := range map[ackmode.Mode]string{
		ackmode.Record:          "NNNNNNNNN",
		ackmode.Batch:           "..c..c..c",
		ackmode.Time:            "....N....",
		ackmode.Count:           "...N...N.",
		ackmode.CountTime:       "...N...N.", // each count starts the time again
		ackmode.Manual:          "..c..c..c",
		ackmode.ManualImmediate: "NNNNNNNNN",
		ackmode.Auto:            "....N....",
	} {
		trigger, got := newTrigger(mode), ""
		for i := range 9 {
			if !trigger.InCycle() {
				trigger.BeginCycle(9 - i)
			}
			trigger.CallStarted()
			got += string(".cN"[trigger.CallEnded(1, 1, false, time.Duration(i+1)*time.Second)])
		}
		expect.Equal(t, mode.String(), got, want)
	}
}

func TestACallThatFinishesNothingIsDueOnlyIfUrgent(t *testing.T) {
	trigger := newTrigger(ackmode.Record)
	trigger.BeginCycle(1)
	expect.Equal(t, "after a failure", trigger.CallEnded(0, 0, false, 0), commit.NotDue)
	expect.Equal(t, "after an urgent call", trigger.CallEnded(0, 0, true, 0), commit.DueNow)
}

func TestAFreeWorkerEndsACycleOnceForEachPieceOfProgress(t *testing.T) {
	trigger := newTrigger(ackmode.Manual)
	trigger.BeginCycle(3)
	trigger.CallEnded(1, 1, false, 0)
	first, again := trigger.NothingToStart(), trigger.NothingToStart()
	trigger.FinishedOutsideCall()
	expect.List(t, "answers", []commit.Due{first, again, trigger.NothingToStart()}, commit.DueIfChanged, commit.NotDue, commit.DueIfChanged)
}

func TestOnlyAutoCommitsOnTimeWhileEveryWorkerIsBusy(t *testing.T) {
	for mode, want := range map[ackmode.Mode]clock.Time{ackmode.Auto: ackTime, ackmode.Time: clock.Never, ackmode.CountTime: clock.Never} {
		trigger := newTrigger(mode)
		expect.Equal(t, mode.String()+" with a free worker", trigger.Deadline(true, true), ackTime)
		expect.Equal(t, mode.String()+" with no changes", trigger.Deadline(true, false), idleAfter)
		expect.Equal(t, mode.String()+" while busy", trigger.Deadline(false, true), want)
		due, _ := trigger.Wake(false, true, ackTime)
		expect.Equal(t, mode.String()+" is due while busy", due == commit.DueNow, want == ackTime)
	}
}

func TestIdlenessCommitsWhatTheCountLeftOver(t *testing.T) {
	trigger := newTrigger(ackmode.Count)
	trigger.CallEnded(1, 1, false, time.Second)
	for _, c := range []struct {
		now     clock.Time
		changes bool
		due     commit.Due
		idle    bool
	}{
		{idleAfter, true, commit.NotDue, false},
		{idleAfter + time.Second, true, commit.DueNow, true},
		{2*idleAfter + time.Second, false, commit.NotDue, true},
	} {
		if due, idle := trigger.Wake(true, c.changes, c.now); due != c.due || idle != c.idle {
			t.Errorf("at %v: due %d, idle %v; want %d, %v", c.now, due, idle, c.due, c.idle)
		}
	}
}
