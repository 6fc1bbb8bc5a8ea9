package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/listener"
)

// A Verdict is the kind of a call's result.
type Verdict uint8

// The verdicts.
const (
	Success   Verdict = iota
	Failure           // worth another attempt
	Permanent         // not worth one
	Outage            // not the record's fault
	Fatal             // ends the member
	NotOwner          // the offset store has another owner
)

// An Outcome is a call's result, already classified.
type Outcome struct {
	Verdict Verdict
	Err     error
	Delay   time.Duration // of an Outage; 0 means the policy's back-off
	// Indexed says that Records[Index] failed, and those before it did not.
	Indexed bool
	Index   int
	// PrefixPending leaves those before Index to their acks, in a manual mode.
	PrefixPending bool
	// Sends are what a successful call sent, to be written in a transaction.
	Sends []delivery.Outgoing
}

// Done reports the end of a call, which the owner must not touch again.
func (e *Engine) Done(c *Call, o Outcome, now Time) {
	e.stopped(c)
	var t tally
	switch {
	case o.Verdict == Success:
		e.succeeded(c, o, &t)
	case c.Context.Err() != nil || e.stopping && errors.Is(o.Err, context.Canceled):
		// It was cut short, which says nothing about its records.
	default:
		e.unsuccessful(c, o, &t, now)
	}
	wait := e.await
	if t.pressing {
		wait = e.block
	}
	if !wait(e.afterCall(t, now), c, now) {
		e.proceed(c, now)
	}
}

// A tally is what one call did to the cycle.
type tally struct {
	settled  int  // records that need no further call
	finished int  // of those, the ones that it finished
	pressing bool // its partition holds as many sends as it may
}

func (e *Engine) succeeded(c *Call, o Outcome, t *tally) {
	if r := c.readings[0]; e.cfg.Sink != Kafka && !r.closed {
		r.p.place.stored = c.To
		r.p.outbox.hold(c, o.Sends)
		t.pressing = r.p.outbox.count >= e.flow.share || r.p.outbox.bytes >= e.flow.shareBytes
	}
	e.settle(c.Records, e.rule.manual && c.Failure == nil, t)
	c.Records = c.Records[:0]
}

// settle finishes records, or leaves them to their acks, and retires them.
func (e *Engine) settle(ens []*Entry, awaitAck bool, t *tally) {
	for _, en := range ens {
		switch r := en.Reading; {
		case r.closed:
		case awaitAck:
			r.ledger.AwaitAck(en.Offset)
		case r.ledger.Finish(en.Offset):
			t.finished++
			e.touch(r.p)
		}
		e.retire(en)
	}
	t.settled += len(ens)
}

func (e *Engine) unsuccessful(c *Call, o Outcome, t *tally, now Time) {
	if o.Verdict == NotOwner {
		if r := c.readings[0]; !r.closed {
			e.disown(r.p, o.Err, now)
		}
		return
	}
	o.Indexed = o.Indexed && c.Failure == nil && o.Index >= 0 && o.Index < len(c.Records)
	var prefix []*Entry
	if o.Indexed {
		prefix, c.Records = c.Records[:o.Index:o.Index], c.Records[o.Index:]
		if e.cfg.Sink == Kafka {
			e.settle(prefix, e.rule.manual && o.PrefixPending, t)
			prefix = nil
		}
	}
	if head := c.Records[0]; o.Verdict == Fatal {
		e.Fail(fmt.Errorf("%v offset %d: %w", head.TopicPartition, head.Offset, o.Err), now)
		return
	}
	e.failed(c, o, now)
	if len(prefix) > 0 { // their writes were rolled back with the call
		c.putFirst(prefix)
	}
}

// putFirst makes ens the next step of c, to run at once.
func (c *Call) putFirst(ens []*Entry) {
	if len(c.Records) > 0 {
		c.later = append(c.later, step{c.Records, c.due})
	}
	c.Records, c.due = slices.Clip(ens), 0
}

// Ack finishes records of r on the user's word. A channel, if one is returned,
// will receive the result of the commit that the caller must wait for.
func (e *Engine) Ack(r *Reading, offset int64, kind delivery.AckKind, now Time) (<-chan error, error) {
	switch {
	case !e.rule.manual && kind == delivery.AckDiscard:
		return nil, nil
	case !e.rule.manual:
		e.Fail(fmt.Errorf("%v offset %d: %w", r.p.TopicPartition, offset, listener.ErrNotManual), now)
		return nil, listener.ErrNotManual
	case kind == delivery.AckThrough && e.cfg.Ordering != ByPartition:
		return nil, listener.ErrUnordered
	case r.closed:
		return nil, listener.ErrRevoked
	}
	safe, unacked := r.ledger.Safe(), r.ledger.Unacked()
	finish := r.ledger.Finish
	if kind == delivery.AckThrough {
		finish = r.ledger.FinishThrough
	}
	if !finish(offset) {
		return nil, nil
	}
	e.touch(r.p)
	e.relieve(r.p)
	if r.ledger.Unacked() < unacked || r.running == 0 {
		e.cycle.lull = true // no call will end to carry this ack to a commit
	}
	// Under ByPartition an ack that leaves an earlier record unfinished moves
	// no offset, and its mark can wait for the end of the cycle.
	moved := r.ledger.Safe() != safe || e.cfg.Ordering != ByPartition
	if !e.rule.onAck || !moved || kind == delivery.AckDiscard {
		return nil, nil
	}
	return e.awaitAck(e.request(now), r.p, now), nil
}
