// Package engine makes the decisions of one member of a share group: which records are
// handled and when, what is acknowledged, and how much is fetched. It does no I/O, starts
// no goroutine and reads no clock.
//
// It has three parts, each of which owns its state. The scheduler has the records in
// flight, locks has what the brokers are to be told of them, and the fetcher has the
// assignment. [Engine] passes events between them.
//
// Its owner reports one event at a time. After each, it starts the calls from
// [Engine.NextCall], sends the requests from [Engine.NextRequest], and sets a timer for
// [Engine.Deadline].
package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/pace"
	"github.com/harken/harken/listener"
)

// Config is a container's settings, checked and with defaults filled in.
type Config struct {
	Mode  ackmode.Mode // Batch, Record, Manual or ManualImmediate
	Async bool         // nobody waits for the broker to confirm an ack

	Batch     bool
	MaxPoll   int
	BatchWait time.Duration
	Workers   int

	MaxInFlight      int
	MaxInFlightBytes int
	IdleWait         time.Duration // the longest that a broker keeps a fetch

	CommitTimeout time.Duration
	DrainTimeout  time.Duration

	Retries       failure.Retries
	Recoverer     Recoverer
	DeliveryLimit int // after so many deliveries the broker archives a record
	Pacer         *pace.Member

	// Context, which never ends, is the parent of the contexts of calls.
	Context context.Context
	// Note takes what is to be logged, and SkipChanged hears that a skip has been carried
	// out or spent. Neither may block.
	Note        func(note.Note)
	SkipChanged func()
}

// A Recoverer is what the policy does with a record that has no attempt left.
type Recoverer uint8

// The kinds of recoverer.
const (
	NoRecoverer Recoverer = iota // the member stops
	Keeping                      // it puts the record somewhere lasting, such as a dead-letter topic
	NotKeeping                   // it skips or parks the record
)

func (c *Config) manual() bool { return c.Mode == ackmode.Manual || c.Mode == ackmode.ManualImmediate }

// perCall returns the most records in one call.
func (c *Config) perCall() int {
	if c.Batch {
		return c.MaxPoll
	}
	return 1
}

// An Engine is the state of one member. One goroutine at a time may use it.
type Engine struct {
	cfg       Config
	calls     *scheduler
	locks     *locks
	fetcher   *fetcher
	sessions  []*session // the one that has waited longest comes first
	skips     map[listener.TopicPartition][]*wanted.Skip
	stop      *stop // nil until the member stops
	err       error
	damagedAt clock.Time // when records last could not be decoded, or 0
}

// New returns the engine of a member that has no partitions.
func New(cfg Config) *Engine {
	e := &Engine{cfg: cfg}
	e.locks = newLocks(e.lockLost)
	e.calls = newScheduler(&e.cfg, e.locks.accept, e.giveUp)
	e.fetcher = newFetcher(&e.cfg)
	return e
}

// SetWanted replaces what the program and an operator ask of the member.
func (e *Engine) SetWanted(w wanted.State, now clock.Time) {
	e.cfg.Workers = w.Workers
	e.fetcher.setWanted(w)
	e.setSkips(w.Skips)
	e.calls.setPauses(w.Pauses, now)
}

// SetDeliveryLimit takes a new value of the broker's limit.
func (e *Engine) SetDeliveryLimit(limit int) { e.cfg.DeliveryLimit = limit }

// NextCall returns a call to start, or nil.
func (e *Engine) NextCall(now clock.Time) *Call {
	count, first := e.locks.expire(now)
	e.noteLost(count, first, errExpired)
	e.advanceStop(now)
	return e.calls.next(now)
}

// Done reports the end of a call, which the owner must not touch again.
func (e *Engine) Done(c *Call, o failure.Outcome, now clock.Time) {
	if first := c.Records[0]; c.Failure != nil && e.cfg.Recoverer == NoRecoverer && e.calls.lastDelivery(first) {
		o = failure.Outcome{Verdict: failure.Parked, Err: c.Failure} // the stop would archive it
	}
	if c.Context.Err() != nil && o.Verdict != failure.Success || e.Stopping() && c.Failure == nil && errors.Is(o.Err, context.Canceled) {
		e.calls.interrupted(c, now)
	} else if e.calls.returned(c, o, now); o.Verdict == failure.Stop {
		first := c.Records[0]
		if o.Indexed && o.Index >= 0 && o.Index < len(c.Records) {
			first = c.Records[o.Index]
		}
		e.Fail(first.named(o.Err), now)
	}
	free := func(_ error, now clock.Time) {
		e.calls.freeWorker()
		e.fetcher.callTook(now - c.Started)
	}
	if e.cfg.Mode != ackmode.Record || e.cfg.Async || !e.locks.afterAccept(c.Records[0].place, free) {
		free(nil, now)
	}
}

// Ack finishes r on the user's word. A channel, if one is returned, will receive the
// broker's answer, which the caller must wait for.
func (e *Engine) Ack(r *Record, kind delivery.AckKind, now clock.Time) (<-chan error, error) {
	switch {
	case !e.cfg.manual() && kind == delivery.AckDiscard:
		return nil, nil
	case !e.cfg.manual():
		e.Fail(r.named(listener.ErrNotManual), now)
		return nil, listener.ErrNotManual
	case kind == delivery.AckThrough:
		return nil, listener.ErrUnordered
	case r.phase == finished:
		return nil, nil
	case r.phase == givenUp:
		return nil, listener.ErrRevoked
	}
	if e.calls.finish(r); e.cfg.Mode != ackmode.ManualImmediate || e.cfg.Async || kind == delivery.AckDiscard {
		return nil, nil
	}
	reply := make(chan error, 1)
	if !e.locks.afterAccept(r.place, func(err error, _ clock.Time) { reply <- err }) {
		reply <- errLost
	}
	return reply, nil
}

// acquire takes in an offset that a broker has locked for the member.
func (e *Engine) acquire(a *Arrival, r *Request, now clock.Time) {
	record := newRecord(a, now)
	wasFinished := e.locks.add(record, r.Broker, r.sentAt, now)
	switch {
	case a.Gap:
		e.locks.settle(record.place, gap)
	case wasFinished: // but its lock was lost before the broker was told
		e.locks.accept(record)
	case a.PassOver:
		e.cfg.Note(note.Note{Kind: note.PassedOver, TopicPartition: a.TopicPartition, Offset: a.Offset})
		e.locks.accept(record)
	case e.carryOutSkips(record.place):
		e.calls.skip(record.place)
		e.locks.accept(record)
	default:
		e.fetcher.acquired(a)
		e.calls.add(record, now)
	}
}

// giveUp leaves an unfinished record to its next delivery, or says that it has none.
func (e *Engine) giveUp(r *Record) {
	if !e.calls.lastDelivery(r) {
		e.locks.release(r)
		return
	}
	e.cfg.Note(r.note(note.Archived, r.history.LastError()))
	e.failStop(r.named(errors.New("it is unfinished after its last delivery, so the broker archives it; read it with `harken tail --offset`, and send it again")))
}

// HeldUp reports whether records have long waited for a worker.
func (e *Engine) HeldUp(now clock.Time) bool { return e.calls.heldUp(now) }

// ReleaseWaiting leaves the records that have long waited for a worker to other members.
func (e *Engine) ReleaseWaiting(now clock.Time) {
	if e.calls.heldUp(now) {
		e.calls.releaseFresh()
		_, age := e.OldestCall(now)
		e.fetcher.callTime = average(age) // so that it does not acquire them again
	}
}

// lockLost hears from locks that the record at a place may be another member's.
func (e *Engine) lockLost(at place, wasFinished bool, cause error) {
	if wasFinished && !errors.Is(cause, errReacquired) {
		e.failStop(fmt.Errorf("%v offset %d is finished, but the broker has not confirmed it, so it may be delivered again: %w", at.TopicPartition, at.offset, cause))
	}
	e.calls.lockLost(at)
}

// noteLost follows the loss of count locks.
func (e *Engine) noteLost(count int, first place, cause error) {
	if count > 0 {
		e.calls.sweep()
		e.cfg.Note(note.Note{Kind: note.LocksLost, TopicPartition: first.TopicPartition, Offset: first.offset, Count: int64(count), Err: cause})
	}
}

// Deadline returns when the owner must ask again for calls and requests.
func (e *Engine) Deadline(now clock.Time) clock.Time {
	return min(e.calls.deadline(), e.locks.expireAt, e.requestDeadline(now), e.stopDeadline(now))
}
