// Package commit decides what a member commits, when, and who waits for it.
//
// A [Trigger] says when the ack mode makes a commit due. The [Committer] then
// builds one [Request] from the ledgers of the partitions that have changed.
//
// Three rules keep a commit from going backwards (promise 2):
//
//   - At most one request is outstanding, so none can overtake another.
//   - A failed request is never sent again. The next is built from the newest state.
//   - No offset goes below its partition's lowest (partition.go), which rises with
//     every offset that is read from Kafka or put in a request, and falls only
//     when the partition is read again from before it.
package commit

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/marks"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/listener"
)

// asyncInterval is the least time between commits that nobody waits for. Nothing
// else would slow them, and each costs the broker a replicated write.
const asyncInterval = 20 * time.Millisecond

// Config is what a Committer needs to know of a container's settings.
type Config struct {
	Async    bool
	Marks    bool // commit metadata lists the records finished out of order
	TopicIDs bool // it names the topic
	// Reports says that OnCommit sees each result, and Reported then follows.
	Reports bool
	// Aborts says that a request that fails is sure to have stored nothing.
	Aborts  bool
	Timeout time.Duration
	BackOff backoff.BackOff
	Note    func(note.Note)
}

// A Seq numbers a request. A request carries all that the ones before it failed
// to, so its success answers their numbers too. Seq 0 is no request.
type Seq uint64

// A Committer is a member's one outstanding request, and what is to follow it.
type Committer struct {
	cfg       Config
	changed   []*Partition // since they were last put in a request
	refused   []*Partition // see refused.go
	due       bool         // a request is to be built as soon as it may be
	built     Seq
	current   *Request // built, and not answered
	notBefore clock.Time
	lastErr   error // of the latest request
	waits     waits
	markBytes int // what the broker is believed to accept
}

// New returns a committer without partitions.
func New(cfg Config) *Committer { return &Committer{cfg: cfg, markBytes: marks.MaxBytes} }

// A Request is one commit for the broker. Whoever sends it may write the Metadata
// of its Offsets.
type Request struct {
	Offsets []driver.Offset
	// Records are written in one transaction with Offsets.
	Records []delivery.Outgoing

	seq   Seq // 0 for a retry of refused partitions
	parts []part
	taken bool
}

// Changed notes that p may have something new to commit.
func (c *Committer) Changed(p *Partition) {
	if !p.changed {
		if p.changed = true; p.refusal.err == nil {
			c.changed = append(c.changed, p)
		}
	}
}

// HasChanges reports whether a partition has changed since its last request.
func (c *Committer) HasChanges() bool { return len(c.changed) > 0 }

// Request makes everything that is finished due, and returns the number of the
// request that will carry it.
func (c *Committer) Request(now clock.Time) Seq {
	if len(c.changed) > 0 {
		c.due = true
		c.build(now)
	}
	switch {
	case c.due:
		return c.built + 1
	case c.current != nil:
		return c.current.seq
	}
	return 0
}

// build makes the request that is due, if it may go now.
func (c *Committer) build(now clock.Time) {
	if c.current == nil && len(c.refused) > 0 {
		c.buildRetry(now)
	}
	if !c.due || c.current != nil || now < c.notBefore {
		return
	}
	c.due = false
	c.built++
	parts := c.partsOf(c.changed)
	clear(c.changed)
	c.changed = c.changed[:0]
	if parts == nil {
		c.answerThrough(c.built, nil, now)
		return
	}
	c.current = &Request{seq: c.built, parts: parts}
	if c.cfg.Async {
		c.notBefore = now + asyncInterval
	}
}

func (c *Committer) partsOf(ps []*Partition) (parts []part) {
	for _, p := range ps {
		p.changed = false
		if part, ok := p.nextPart(c.cfg.Marks, c.markBytes); ok {
			parts = append(parts, part)
		}
	}
	return parts
}

// Ready reports whether Take has a request to give.
func (c *Committer) Ready() bool { return c.current != nil && !c.current.taken }

// Sending reports whether a request has been taken and not answered.
func (c *Committer) Sending() bool { return c.current != nil && c.current.taken }

// SendingRemoved reports whether that request is for a partition that has since
// been removed.
func (c *Committer) SendingRemoved() bool {
	return c.current != nil && slices.ContainsFunc(c.current.parts, part.removed)
}

// Take returns the request to send now, or nil. Done must follow, however long
// that takes.
func (c *Committer) Take() *Request {
	if !c.Ready() {
		return nil
	}
	r := c.current
	r.taken = true
	for _, part := range r.parts {
		r.Offsets = append(r.Offsets, part.offset)
		for _, out := range part.outputs {
			r.Records = append(r.Records, out.sends...)
		}
	}
	return r
}

// A Result is what the rest of the engine must know of an answered request.
type Result struct {
	Request *Request
	Refusal *Refusal // the broker will not take one of its records
	Fatal   error    // nothing more can be committed through this client
}

// Done reports the broker's answer to the request that was taken.
func (c *Committer) Done(err error, now clock.Time) Result {
	r, previous := c.current, c.lastErr
	c.current, c.lastErr = nil, err
	if c.cfg.Reports {
		c.waits.unreported++
	}
	partial, _ := errors.AsType[*driver.CommitError](err)
	var failed []part
	for _, part := range r.parts {
		switch {
		case err == nil || partial != nil && partial.Refused[part.p.name] == nil:
			part.stored()
			c.accepted(part.p)
		case !part.removed():
			c.Changed(part.p)
			part.p.certain = c.cfg.Aborts
			failed = append(failed, part)
		}
	}
	if refused, ok := errors.AsType[*driver.RefusedError](err); ok {
		c.due = true
		return Result{Request: r, Refusal: r.refuse(refused.Index)}
	}
	if err != nil && (previous == nil || previous.Error() != err.Error()) { // a cause that lasts is logged once
		c.noteFailure(append(failed, r.parts...)[:max(len(failed), 1)], err)
	}
	switch class := driver.ClassOf(err); {
	case err == nil:
		c.cfg.BackOff.Reset()
	case class == driver.TooLarge && slices.ContainsFunc(failed, func(p part) bool { return p.offset.Metadata != "" }):
		c.markBytes /= 2
		c.due = true
		return Result{Request: r}
	case class == driver.TooLarge || class.EndsClient():
		return Result{Request: r, Fatal: c.giveUp(err, now)}
	case r.seq == 0 || class != driver.Rebalancing && (partial != nil || aboutTopic(err)):
		c.setAside(failed, err, now)
	default:
		c.retryAll(err, now)
		return Result{Request: r}
	}
	c.answerThrough(r.seq, nil, now)
	return Result{Request: r}
}

// retryAll follows a failure of the request as a whole. It sets the time of the
// next try, and ends the waits that it cannot serve.
func (c *Committer) retryAll(err error, now clock.Time) {
	c.due, c.notBefore = true, clock.After(now, c.cfg.BackOff.NextBackOff())
	switch driver.ClassOf(err) {
	case driver.Rebalancing:
		c.answer((*Wait).givesWayToRebalance, err, now)
	case driver.Rejected:
		c.answerThrough(c.built+1, err, now)
	}
}

// giveUp ends all waits with err, and returns it with its cure.
func (c *Committer) giveUp(err error, now clock.Time) error {
	if driver.ClassOf(err) == driver.TooLarge {
		err = fmt.Errorf("the broker refused the commit metadata for its size; have CommitMetadata "+
			"return at most offset.metadata.max.bytes (%d by default): %w", marks.MaxBytes, err)
	}
	c.answerThrough(c.built+1, err, now)
	return fmt.Errorf("committing offsets: %w", err)
}

func (c *Committer) noteFailure(parts []part, err error) {
	first := parts[0].offset
	c.cfg.Note(note.Note{Kind: note.CommitFailed, TopicPartition: first.TopicPartition, Offset: first.Offset, Count: int64(len(parts)), Err: err})
}

// LastErr returns the error of the latest request, or nil.
func (c *Committer) LastErr() error { return c.lastErr }

// Remove gives up ps. Nothing more is sent for them.
func (c *Committer) Remove(ps []*Partition, now clock.Time) {
	for _, p := range ps {
		p.removed = true
	}
	removed := func(p *Partition) bool { return p.removed }
	c.changed, c.refused = slices.DeleteFunc(c.changed, removed), slices.DeleteFunc(c.refused, removed)
	c.answer(func(w *Wait) bool { return w.partition != nil && w.partition.removed }, listener.ErrRevoked, now)
	if r := c.current; c.Ready() {
		if r.parts = slices.DeleteFunc(r.parts, part.removed); len(r.parts) == 0 {
			c.current = nil
			c.answerThrough(r.seq, nil, now)
		}
	}
	if len(c.changed) == 0 {
		c.notBefore = 0
	}
}

// Wake builds a request whose time has come, and ends the waits that are out of time.
func (c *Committer) Wake(now clock.Time) {
	c.build(now)
	if c.waits.deadline() <= now {
		c.release(now)
	}
}

// Deadline returns when Wake next has something to do.
func (c *Committer) Deadline() clock.Time {
	t := c.waits.deadline()
	if c.current != nil {
		return t
	}
	if c.due {
		t = min(t, c.notBefore)
	}
	for _, p := range c.refused {
		t = min(t, p.refusal.retryAt)
	}
	return t
}
