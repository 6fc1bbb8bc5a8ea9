package fetch

import (
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/internal/engine/note"
)

// MaxSpan is how far a partition's finished records may run ahead of its first
// unfinished one, in offsets, before the partition waits.
const MaxSpan = 1_000_000

// A Load is what a member has in flight of one partition.
type Load interface {
	// Admit puts a message in flight, and reports whether it takes up room there.
	Admit(a *Arrival, now clock.Time) bool
	// Ledger returns the partition's unfinished records, to be read only.
	Ledger() *ledger.Ledger
	// Sends returns what waits for a transaction.
	Sends() (records, bytes int)
	// Idle reports whether no worker has, or is about to get, any of its records.
	Idle() bool
	// Blocked reports whether its calls are kept from starting.
	Blocked() bool
}

// admission is the state of a partition's way from its read-ahead into flight.
type admission struct {
	pending bool       // it is in Controller.pending
	lastAt  clock.Time // when a record was last admitted
	noted   bool       // it has been noted as full since then
	notDue  bool       // the first record of its read-ahead
	// The records below seenBelow fall due no later than seenDue.
	seenBelow int64
	seenDue   clock.Time
}

// NotDue reports whether p waits for its next record to fall due.
func (p *Partition) NotDue() bool { return p.admission.notDue }

// ReadAhead returns how many messages of p wait to be admitted.
func (p *Partition) ReadAhead() int { return p.ahead.length }

func (p *Partition) inFlight() (records, bytes int) {
	l := p.load.Ledger()
	records, bytes = p.load.Sends()
	return records + l.Open(), bytes + l.Bytes()
}

// Divide sets the quota again, after partitions were added or removed.
func (c *Controller) Divide() {
	c.partitions = slices.DeleteFunc(c.partitions, func(p *Partition) bool { return p.removed })
	n := max(len(c.partitions), 1)
	c.quota = driver.Room{Records: max(c.cfg.MaxInFlight/n, c.cfg.MaxPoll), Bytes: max(c.cfg.MaxInFlightBytes/n, 1)}
	for _, p := range c.partitions {
		c.Shrunk(p)
	}
}

// FillsQuota reports whether so many records or bytes use up a partition's quota.
func (c *Controller) FillsQuota(records, bytes int) bool {
	return records >= c.quota.Records || bytes >= c.quota.Bytes
}

// restOfQuota returns how much more of p may be in flight.
func (c *Controller) restOfQuota(p *Partition) driver.Room {
	records, bytes := p.inFlight()
	if c.FillsQuota(records, bytes) || p.load.Ledger().Span() >= MaxSpan {
		return driver.Room{}
	}
	return driver.Room{Records: c.quota.Records - records, Bytes: c.quota.Bytes - bytes}
}

// Full reports whether p has used up its quota.
func (c *Controller) Full(p *Partition) bool { return c.restOfQuota(p).Records == 0 }

// staysFull reports whether p is full and has admitted nothing for a while.
func (c *Controller) staysFull(p *Partition, now clock.Time) bool {
	return now-p.admission.lastAt >= longWait && c.Full(p)
}

// HoldsBack reports whether p's quota keeps records waiting: from a free worker, or
// for a while.
func (c *Controller) HoldsBack(p *Partition, w Workers, now clock.Time) bool {
	return c.staysFull(p, now) || w.Free > 0 && c.Full(p) && (!p.ahead.empty() || p.limit != belowLimit)
}

// Receive takes in consecutive messages of p, which must accept them.
func (c *Controller) Receive(p *Partition, as []Arrival, now clock.Time) {
	c.Heard(p)
	rest := c.restOfQuota(p)
	for i := range as {
		a := &as[i]
		if a.End {
			p.end = max(p.end, a.Offset)
		} else if a.Due > now {
			c.limitDelay(p, a, now)
		}
		if !p.ahead.empty() || !c.admit(p, a, &rest, now) {
			p.ahead.push(a, &c.spare)
		}
	}
	c.recount(p)
	c.trimToPool()
	c.checkLimit(p)
}

// limitDelay sees that no header makes a record wait longer than MaxDelay from when
// it was first known to exist.
func (c *Controller) limitDelay(p *Partition, a *Arrival, now clock.Time) {
	ad := &p.admission
	if a.Offset >= ad.seenBelow {
		ad.seenBelow, ad.seenDue = max(p.end, a.Offset+1), clock.After(now, c.cfg.MaxDelay)
	}
	a.Due = min(a.Due, ad.seenDue)
}

// admit puts p's next message in flight if it is due and rest has room for it, and
// reports whether it did.
func (c *Controller) admit(p *Partition, a *Arrival, rest *driver.Room, now clock.Time) bool {
	ad := &p.admission
	if ad.notDue = a.Due > now && !a.PassOver; ad.notDue {
		c.dueAt = min(c.dueAt, a.Due)
		return false
	}
	if !a.End && (rest.Records <= 0 || rest.Bytes <= 0) {
		return false
	}
	if p.load.Admit(a, now) {
		rest.Records, rest.Bytes = rest.Records-1, rest.Bytes-a.Size()
		ad.lastAt, ad.noted = now, false
	}
	return true
}

// Shrunk is called when p may have less in flight than it had. Wake must follow.
func (c *Controller) Shrunk(p *Partition) {
	if !p.admission.pending {
		p.admission.pending = true
		c.pending = append(c.pending, p)
	}
}

// Wake admits the records that have found room or fallen due, and resumes the
// partitions that have drained.
func (c *Controller) Wake(now clock.Time) {
	if now >= c.dueAt {
		c.dueAt = clock.Never
		for _, p := range c.partitions {
			if p.NotDue() {
				c.Shrunk(p)
			}
		}
	}
	for i := 0; i < len(c.pending); i++ { // a record that is skipped as it is admitted adds to them
		p := c.pending[i]
		p.admission.pending, c.pending[i] = false, nil
		if !p.ahead.empty() {
			for rest := c.restOfQuota(p); !p.ahead.empty() && c.admit(p, &p.ahead.head.Arrival, &rest, now); {
				p.ahead.pop(&c.spare)
			}
		}
		c.recount(p)
		c.resumeIfDrained(p)
	}
	c.pending = c.pending[:0]
}

// Deadline returns when Wake next has something to do.
func (c *Controller) Deadline() clock.Time {
	if len(c.pending) > 0 {
		return 0
	}
	return c.dueAt
}

// noteFull notes, once each time, the partitions that are full and not draining.
func (c *Controller) noteFull(now clock.Time) {
	if now < c.noteAt {
		return
	}
	c.noteAt = now + longWait
	for _, p := range c.partitions {
		if p.admission.noted || !c.staysFull(p, now) || !p.load.Idle() || p.load.Blocked() {
			continue
		}
		l := p.load.Ledger()
		if offset, _, ok := l.Oldest(); ok {
			p.admission.noted = true
			n := note.Note{Kind: note.Full, TopicPartition: p.name, Offset: offset, Count: int64(l.Open())}
			if l.Unacked() == l.Open() {
				n.Kind = note.FullOfUnacked
			}
			c.cfg.Note(n)
		}
	}
}
