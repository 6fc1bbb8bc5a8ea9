// Package engine makes every decision of one group member: what may run, what
// follows a failure, what to commit and when, and which partitions to fetch.
//
// An [Engine] does no I/O, starts no goroutine, reads no clock and takes no
// lock. Its owner reports one event at a time, and after each one starts the
// calls from [Engine.Next], carries out [Engine.Effects] and arranges to come
// back by [Engine.Deadline]. Package member is that owner in production, and
// package sim in the simulation.
package engine

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/engine/marks"
	"github.com/harken/harken/listener"
)

// A Time is a reading of a monotonic clock that starts with the member.
type Time = time.Duration

// Never is later than every Time.
const Never Time = math.MaxInt64

// after returns now+d, or Never if that would overflow.
func after(now Time, d time.Duration) Time { return now + min(d, Never-now) }

// An Ordering says which records share a lane.
type Ordering uint8

// The orderings.
const (
	ByPartition Ordering = iota
	ByKey
	Unordered
)

// A Sink is where a finished offset becomes durable.
type Sink uint8

// The sinks.
const (
	Kafka       Sink = iota // a plain offset commit
	Transaction             // a Kafka transaction, with what the records sent
	Store                   // a database row moved by each call; Kafka is told afterwards
)

// Config is a container's settings, checked and with defaults filled in.
type Config struct {
	Mode     ackmode.Mode
	AckCount int
	AckTime  time.Duration
	Async    bool
	Sink     Sink
	Marks    bool // commit metadata is ours to write finished marks in
	Reports  bool // emit a Report for each commit

	Batch     bool
	MaxPoll   int
	BatchWait time.Duration
	Workers   int
	Ordering  Ordering

	MaxInFlight      int
	MaxInFlightBytes int

	CommitTimeout time.Duration
	DrainTimeout  time.Duration
	IdleAfter     time.Duration

	Attempts      int // negative: for ever
	BackOff       func() backoff.BackOff
	CommitBackOff backoff.BackOff
	MaxDelay      time.Duration // the longest that a record may be not yet due
	NeedOffset    bool          // a partition with no offset to start at is an error

	// Context, which never ends, is the parent of the calls' contexts.
	Context context.Context
	// NewSource makes what a reading's records send their acks to.
	NewSource func(*Reading) delivery.Source
}

// An Engine is the state of one group member.
type Engine struct {
	cfg  Config
	rule rule

	parts     []*Partition // in the order assigned
	byName    map[listener.TopicPartition]*Partition
	pauses    Pauses
	handovers []*Handover

	sched   schedule
	cycle   cycle
	commits commits
	flow    flow

	effects  []Effect
	stopping bool
	err      error
}

// New returns the engine of a member that owns nothing yet.
func New(cfg Config) *Engine {
	return &Engine{
		cfg:     cfg,
		rule:    ruleOf(cfg.Mode),
		byName:  map[listener.TopicPartition]*Partition{},
		cycle:   cycle{idleAt: Never},
		commits: commits{markBytes: marks.MaxBytes},
		flow:    flow{dueAt: Never},
	}
}

// Next brings the engine up to now and returns a call to start, or nil. The
// owner calls it after every event, until it returns nil.
func (e *Engine) Next(now Time) *Call {
	e.wakeCalls(now)
	e.wakePartitions(now)
	e.advanceCommits(now)
	e.advanceHandovers(now)
	e.checkClocks(now)
	for e.freeSlots() > 0 {
		c, retry := e.pick(now)
		switch {
		case c == nil:
			if e.cycle.lull {
				e.cycle.lull = false
				e.await(e.endCycle(now), nil, now)
			}
			return nil
		case retry && e.cycle.budget > 0 && e.await(e.endCycle(now), c, now):
			// A retry belongs to the next cycle, and waits for this one's commit.
		case e.start(c, now):
			return c
		}
	}
	return nil
}

// Deadline returns when Next must be called if no event comes first.
func (e *Engine) Deadline() Time {
	if e.Stopped() {
		return Never
	}
	t := min(e.flow.dueAt, e.callDeadline(), e.commitDeadline(), e.clockDeadline())
	for _, h := range e.handovers {
		t = min(t, h.deadline)
	}
	return t
}

// Fail ends the member with err, after a drain and a last commit.
func (e *Engine) Fail(err error, now Time) {
	if e.err == nil {
		e.err = err
	} else if !errors.Is(e.err, err) {
		e.note(Note{Kind: AlsoFailed, Err: err})
	}
	e.Stop(now)
}

// Stopping reports whether Stop or Fail has been called.
func (e *Engine) Stopping() bool { return e.stopping }

// Stopped reports whether the stop is complete, so that the member may leave.
func (e *Engine) Stopped() bool { return e.stopping && len(e.handovers) == 0 }

// Err returns what ended the member, or nil after a clean stop.
func (e *Engine) Err() error { return e.err }
