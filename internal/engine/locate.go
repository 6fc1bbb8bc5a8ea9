package engine

import (
	"fmt"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/internal/engine/marks"
	"github.com/harken/harken/listener"
)

// place is the state of the search for where a partition is read from.
type place struct {
	wanted bool  // a Query is to be sent
	asked  bool  // one is unanswered
	seek   int64 // the user's seek, until it has taken effect; else None

	owner  string // our token in the offset store
	stored int64  // and the offset in its row
}

// A Query asks where one partition starts.
type Query struct {
	Partition *Partition
	// Seek, unless None, is the answer, and an offset store's row must be
	// moved there.
	Seek int64
}

// A Location answers a Query.
type Location struct {
	Query
	Committed driver.Offset // Kafka's
	Start     int64         // None: the earliest record
	Owner     string        // the token written to the offset store
}

// locate sends the queries that can go now.
func (e *Engine) locate() {
	if e.commits.flight != nil && slices.ContainsFunc(e.commits.flight.parts, commitPart.gone) {
		return // that commit may yet change the answer
	}
	var qs []Query
	for _, p := range e.parts {
		// A row is claimed only once our own calls can no longer move it.
		if !p.place.wanted || p.place.asked || e.cfg.Sink == Store && p.gates&lingering != 0 {
			continue
		}
		p.place.wanted, p.place.asked = false, true
		qs = append(qs, Query{p, p.place.seek})
	}
	if qs != nil {
		e.emit(Locate{qs})
	}
}

// Located answers the queries of one Locate.
func (e *Engine) Located(ls []Location, now Time) {
	var greet []*Partition
	moved := false
	for _, l := range ls {
		p := l.Partition
		p.place.asked = false
		if p.ctx.Err() != nil {
			continue
		}
		if p.place.seek != l.Seek {
			p.place.wanted = true // a seek has overtaken the question
			continue
		}
		p.place = place{seek: driver.None, owner: l.Owner, stored: l.Start}
		moved = e.begin(p, l) || moved
		if !p.greeted && p.gates&leaving == 0 {
			p.greeted = true
			greet = append(greet, p)
		}
	}
	if moved {
		e.await(e.request(now), nil, now)
	}
	if greet != nil {
		e.emit(Greet{greet})
	}
	e.locate()
}

// begin starts reading p, and reports whether Kafka must be told where.
func (e *Engine) begin(p *Partition, l Location) (moved bool) {
	p.progress.learn(l.Committed)
	from := ledger.Position{Offset: l.Start, Epoch: driver.None}
	var done []marks.Range
	switch {
	case l.Seek != driver.None:
		p.progress.floor, moved = driver.None, true
	case l.Start == l.Committed.Offset:
		from.Epoch, done = l.Committed.Epoch, marks.Decode(l.Start, l.Committed.Metadata)
	default:
		moved = true
	}
	e.restart(p, from, done)
	e.lower(p, locating)
	if moved {
		e.touch(p)
	}
	return moved
}

// Greeted reports that OnAssigned has returned nil for ps.
func (e *Engine) Greeted(ps []*Partition, now Time) {
	for _, p := range ps {
		if p.gone {
			continue
		}
		if e.cfg.NeedOffset && p.place.seek == driver.None && p.r.ledger.End().Offset == driver.None {
			e.Fail(fmt.Errorf("%v has no committed offset and auto.offset.reset is error; "+
				"set one with `harken offsets reset`, or Seek in OnAssigned", p.TopicPartition), now)
		}
		e.lower(p, greeting)
	}
}

// Preparing reports whether any of the named partitions still waits for its
// position or for OnAssigned.
func (e *Engine) Preparing(names []listener.TopicPartition) bool {
	return !e.stopping && slices.ContainsFunc(names, func(name listener.TopicPartition) bool {
		p := e.byName[name]
		return p != nil && p.gates&(locating|greeting) != 0
	})
}

// Owns reports whether the partition is the member's and is not on its way out.
func (e *Engine) Owns(name listener.TopicPartition) bool {
	p := e.byName[name]
	return p != nil && p.gates&leaving == 0
}

// Seek moves partitions that the member [Engine.Owns] and commits the new positions.
func (e *Engine) Seek(to []driver.Offset, now Time) {
	for _, o := range to {
		p := e.byName[o.TopicPartition]
		if e.cfg.Sink == Store || p.gates&locating != 0 {
			e.closeReading(p)
			e.raise(p, locating)
			p.place.seek = o.Offset
			p.place.wanted = !p.progress.unconfirmed
			continue
		}
		e.jump(p, o.Offset)
	}
	e.cycle.budget = 0 // it counted the records that were dropped, and this commit ends it
	e.await(e.request(now), nil, now)
	e.locate()
}

// jump restarts p at an offset that may lie before what was committed.
func (e *Engine) jump(p *Partition, offset int64) {
	p.outbox.seal(p.r.ledger.Safe())
	p.progress.floor, p.troubles = driver.None, nil
	e.restart(p, ledger.Position{Offset: offset, Epoch: driver.None}, nil)
	e.touch(p)
}

// disown drops p's work because the offset store has another owner. It is
// claimed again once Kafka has accepted a commit for it, which Kafka does only
// from a member of the current generation.
func (e *Engine) disown(p *Partition, err error, now Time) {
	e.note(Note{Kind: Stale, TopicPartition: p.TopicPartition, Offset: p.r.ledger.Safe().Offset, Err: err})
	e.closeReading(p)
	e.raise(p, locating)
	p.progress.unconfirmed = true
	e.touch(p)
	e.request(now)
}
