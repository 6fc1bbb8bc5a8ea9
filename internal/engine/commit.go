package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/marks"
)

// asyncPace is the least time between commits that nobody waits for. Nothing
// else would slow them, and each costs the broker a replicated write.
const asyncPace = 20 * time.Millisecond

// commits is the member's one commit in flight, and what is to follow it.
type commits struct {
	dirty     []*Partition // changed since they were last put in a commit
	wanted    bool         // a commit is due and has not been built
	flight    *Commit
	built     ticket
	notBefore Time
	lastErr   error // of the latest commit

	waits        []*wait // oldest first
	waitingSlots int
	unreported   int // Reports that the owner has not answered

	markBytes int // what the broker is believed to accept
	ranges    []marks.Range
}

// progress is what Kafka knows of one partition.
type progress struct {
	dirty       bool
	committed   int64
	marks       string
	certain     bool  // no commit with an unknown outcome has been sent since
	floor       int64 // no commit goes below it
	unconfirmed bool  // a commit must succeed before the offset store is claimed again
}

func (g *progress) learn(o driver.Offset) {
	g.committed, g.floor, g.marks, g.certain = o.Offset, max(g.floor, o.Offset), "", true
	if marks.Decode(o.Offset, o.Metadata) != nil {
		g.marks = o.Metadata
	}
}

// A Commit is one request to the broker. The owner may write the Metadata of
// its Offsets.
type Commit struct {
	Offsets []driver.Offset
	// Records are written in one transaction with Offsets.
	Records []delivery.Outgoing

	ticket ticket
	parts  []commitPart
	taken  bool
}

type commitPart struct {
	p        *Partition
	offset   driver.Offset
	units    []*unit
	confirms bool
}

func (c commitPart) gone() bool { return c.p.gone }

// touch notes that p may have something new to commit.
func (e *Engine) touch(p *Partition) {
	if !p.progress.dirty {
		p.progress.dirty = true
		e.commits.dirty = append(e.commits.dirty, p)
	}
}

// request makes everything finished due, and returns the ticket of the commit
// that will carry it.
func (e *Engine) request(now Time) ticket {
	cs := &e.commits
	if len(cs.dirty) > 0 {
		cs.wanted = true
		e.build(now)
	}
	switch {
	case cs.wanted:
		return cs.built + 1
	case cs.flight != nil:
		return cs.built
	}
	return 0
}

// build makes the commit that is wanted, if it may go now.
func (e *Engine) build(now Time) {
	cs := &e.commits
	if !cs.wanted || cs.flight != nil || now < cs.notBefore {
		return
	}
	cs.wanted = false
	cs.built++
	var parts []commitPart
	for _, p := range cs.dirty {
		p.progress.dirty = false
		if part, ok := e.partOf(p); ok {
			parts = append(parts, part)
		}
	}
	clear(cs.dirty)
	cs.dirty = cs.dirty[:0]
	if parts == nil {
		e.answer(cs.built, nil, now)
		return
	}
	cs.flight = &Commit{ticket: cs.built, parts: parts}
	if e.cfg.Async {
		cs.notBefore = now + asyncPace
	}
}

// partOf returns p's share of a commit, unless it would change nothing.
func (e *Engine) partOf(p *Partition) (commitPart, bool) {
	g, cs := &p.progress, &e.commits
	at, units := p.outbox.cut(p.r.ledger.Safe())
	o := driver.Offset{TopicPartition: p.TopicPartition, Offset: at.Offset, Epoch: at.Epoch}
	switch {
	case at.Offset < g.floor: // an offset store's row is behind Kafka
		o.Offset, o.Epoch = g.floor, driver.None
	case e.cfg.Marks:
		cs.ranges = p.r.ledger.Marks(cs.ranges[:0])
		o.Metadata = marks.Encode(o.Offset, cs.ranges, cs.markBytes)
	}
	same := g.certain && o.Offset == g.committed && o.Metadata == g.marks
	if o.Offset < 0 || same && len(units) == 0 && !g.unconfirmed {
		return commitPart{}, false
	}
	g.floor, g.certain = o.Offset, false
	return commitPart{p, o, units, g.unconfirmed}, true
}

// CommitReady reports whether TakeCommit has a commit to give.
func (e *Engine) CommitReady() bool { return e.commits.flight != nil && !e.commits.flight.taken }

// Committing reports whether a commit has been taken and not answered.
func (e *Engine) Committing() bool { return e.commits.flight != nil && e.commits.flight.taken }

// TakeCommit returns the commit to send now, or nil. The owner answers it with
// Committed, however long that takes.
func (e *Engine) TakeCommit() *Commit {
	if !e.CommitReady() {
		return nil
	}
	c := e.commits.flight
	c.taken = true
	for _, part := range c.parts {
		c.Offsets = append(c.Offsets, part.offset)
		for _, u := range part.units {
			c.Records = append(c.Records, u.sends...)
		}
	}
	return c
}

// Committed reports the result of the commit in flight. If err is a
// *driver.RefusedError, refusal is what the failure policy makes of it.
func (e *Engine) Committed(err error, refusal Outcome, now Time) {
	cs := &e.commits
	c := cs.flight
	cs.flight, cs.lastErr = nil, err
	if e.cfg.Reports {
		cs.unreported++
		e.emit(Report{c, err})
	}
	if err == nil {
		e.commitSucceeded(c)
		e.answer(c.ticket, nil, now)
	} else {
		e.commitFailed(c, err, refusal, now)
	}
	e.locate()
}

func (e *Engine) commitSucceeded(c *Commit) {
	e.cfg.CommitBackOff.Reset()
	for _, part := range c.parts {
		p, g := part.p, &part.p.progress
		if p.gone {
			continue
		}
		g.committed, g.marks, g.certain = part.offset.Offset, part.offset.Metadata, true
		if part.confirms {
			g.unconfirmed, p.place.wanted = false, true
		}
		p.outbox.remove(part.units)
		for offset := range p.troubles {
			if offset < g.committed {
				delete(p.troubles, offset)
			}
		}
		e.relieve(p)
	}
}

// commitFailed keeps c's offsets due, and ends the waits that a retry cannot serve.
func (e *Engine) commitFailed(c *Commit, err error, refusal Outcome, now Time) {
	cs := &e.commits
	for _, part := range c.parts {
		if !part.p.gone {
			e.touch(part.p)
			part.p.progress.certain = e.cfg.Sink == Transaction // a failed one has aborted
		}
	}
	cs.wanted = true
	if refused, ok := errors.AsType[*driver.RefusedError](err); ok {
		e.refuse(c, refused.Index, refusal)
		return
	}
	first := c.parts[0].offset
	e.note(Note{Kind: CommitFailed, TopicPartition: first.TopicPartition, Offset: first.Offset, Count: int64(len(c.parts)), Err: err})
	hasMarks := slices.ContainsFunc(c.parts, func(part commitPart) bool { return part.offset.Metadata != "" })
	class := driver.ClassOf(err)
	if class == driver.TooLarge && hasMarks {
		cs.markBytes /= 2
		return
	}
	cs.notBefore = after(now, e.cfg.CommitBackOff.NextBackOff())
	switch class {
	case driver.Retriable:
	case driver.Rebalancing:
		// The group settles only if its members go on, but a last commit has
		// nothing better to do than wait.
		e.endWaits(func(w *wait) bool { return !w.final }, err, now)
	case driver.Rejected:
		e.answer(cs.built+1, err, now)
	case driver.TooLarge:
		err = fmt.Errorf("the broker refused the commit metadata for its size; have CommitMetadata "+
			"return at most offset.metadata.max.bytes (%d by default): %w", marks.MaxBytes, err)
		fallthrough
	default:
		e.answer(cs.built+1, err, now)
		e.Abort(fmt.Errorf("committing offsets: %w", err), now)
	}
}

// withdrawCommits takes the partitions that are gone out of what has not been sent.
func (e *Engine) withdrawCommits(now Time) {
	cs := &e.commits
	cs.dirty = slices.DeleteFunc(cs.dirty, isGone)
	e.endRevokedAcks(now)
	if c := cs.flight; e.CommitReady() {
		if c.parts = slices.DeleteFunc(c.parts, commitPart.gone); len(c.parts) == 0 {
			cs.flight = nil
			e.answer(c.ticket, nil, now)
		}
	}
	if len(cs.dirty) == 0 {
		cs.notBefore = 0
	}
}

func (e *Engine) advanceCommits(now Time) {
	e.build(now)
	e.expireWaits(now)
}

func (e *Engine) commitDeadline() Time {
	cs, t := &e.commits, Never
	if cs.wanted && cs.flight == nil {
		t = cs.notBefore
	}
	if len(cs.waits) > 0 {
		t = min(t, cs.waits[0].deadline)
	}
	return t
}
