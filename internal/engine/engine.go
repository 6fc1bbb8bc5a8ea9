// Package engine makes every decision of one group member. Three parts each own
// their state and know nothing of the others:
//
//   - package schedule: which records run, and when;
//   - package commit: what is committed, and who waits for it;
//   - package fetch: what the client fetches.
//
// An [Engine] passes events to them and between them. Its own state is the
// assignment: each partition's way from its position being found (position.go)
// to its handover (handover.go).
//
// The engine does no I/O, starts no goroutine, reads no clock and takes no
// lock. Its owner reports one event at a time, and after each one starts the
// calls from [Engine.Next], carries out [Engine.Effects] and arranges to come
// back by [Engine.Deadline]. Package member is that owner in production, and
// package sim in the simulation.
package engine

import (
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/commit"
	"github.com/harken/harken/internal/engine/fetch"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/listener"
)

// An Engine is the state of one group member.
type Engine struct {
	cfg  Config
	rule commit.Rule
	sink sinkTraits

	calls   *schedule.Scheduler
	trigger *commit.Trigger
	commits *commit.Committer
	fetches *fetch.Controller

	partitions []*Partition // in the order assigned
	byName     map[listener.TopicPartition]*Partition
	pauses     wanted.Pauses
	skips      map[listener.TopicPartition][]*wanted.Skip
	handovers  []*Handover

	effects  []Effect
	stopping bool
	ending   Ending
}

// New returns the engine of a member that owns nothing yet.
func New(cfg Config) *Engine {
	e := &Engine{cfg: cfg, rule: commit.RuleOf(cfg.Mode), sink: traitsOf[cfg.Sink], byName: map[listener.TopicPartition]*Partition{}}
	e.calls = schedule.New(schedule.Config{
		Ordering: cfg.Ordering, Batch: cfg.Batch, MaxBatch: cfg.MaxPoll, BatchWait: cfg.BatchWait,
		Manual: e.rule.Manual, Atomic: e.sink.atomic, Retries: cfg.Retries, Pacer: cfg.Pacer, DrainTimeout: cfg.DrainTimeout,
		Context: cfg.Context, Note: e.note,
	})
	e.trigger = commit.NewTrigger(commit.TriggerConfig{
		Rule: e.rule, AckCount: cfg.AckCount, AckTime: cfg.AckTime, IdleAfter: cfg.IdleAfter, MaxPoll: cfg.MaxPoll, Batch: cfg.Batch,
	})
	e.commits = commit.New(commit.Config{
		Async: cfg.Async, Marks: cfg.Marks, TopicIDs: cfg.TopicIDs, Reports: cfg.Reports, Aborts: e.sink.aborts,
		Timeout: cfg.CommitTimeout, BackOff: cfg.CommitBackOff, Note: e.note,
	})
	e.fetches = fetch.New(fetch.Config{
		MaxPoll: cfg.MaxPoll, MaxInFlight: cfg.MaxInFlight, MaxInFlightBytes: cfg.MaxInFlightBytes, MaxDelay: cfg.MaxDelay,
		Workers: cfg.Workers, OneAtATime: cfg.Ordering == schedule.ByPartition && !cfg.Batch, Note: e.note,
		AwaitsCycles: e.rule.OnCycle && e.awaitsCommits(),
	})
	return e
}

// Next brings the engine up to now and returns a call to start, or nil. The
// owner calls it after every event, until it returns nil.
func (e *Engine) Next(now clock.Time) *schedule.Call {
	e.calls.Wake(now)
	e.commits.Wake(now)
	e.fetches.Wake(now)
	e.advanceHandovers(now)
	e.wakeTrigger(now)
	return e.startCall(now)
}

// Deadline returns when Next must be called if no event comes first.
func (e *Engine) Deadline() clock.Time {
	if e.Stopped() {
		return clock.Never
	}
	free := e.freeWorkers() > 0
	t := min(e.calls.Deadline(free), e.fetches.Deadline(), e.commits.Deadline(), e.trigger.Deadline(free, e.commits.HasChanges()))
	for _, h := range e.handovers {
		t = min(t, h.deadline)
	}
	return t
}

// SetWorkers changes how many calls may run at a time. Those that are running go on.
func (e *Engine) SetWorkers(n int) {
	e.calls.EndRun()
	e.cfg.Workers = n
	e.fetches.SetWorkers(n)
}

func (e *Engine) freeWorkers() int {
	return e.cfg.Workers - len(e.calls.Running()) - e.commits.WaitingWorkers()
}
