package engine

import (
	"slices"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/engine/ledger"
)

// An outbox holds what a partition's finished records sent, until a
// transaction commits their offsets. It is empty without transactions.
type outbox struct {
	units []*unit // in the order they finished, which is the order of each key
	count int     // records held
	bytes int
}

// A unit is one call's sends. They become visible together with all of that
// call's offsets.
type unit struct {
	before  ledger.Position // of its first record
	offsets []int64         // ascending
	trouble *trouble        // of its record, if it has only one
	sends   []delivery.Outgoing
	bytes   int
	sealed  bool // it predates a seek, and goes with the next commit whatever its offset
	gone    bool
}

func (u *unit) last() int64 { return u.offsets[len(u.offsets)-1] }

// hold keeps the sends of c, whose records are about to finish.
func (o *outbox) hold(c *Call, sends []delivery.Outgoing) {
	if len(sends) == 0 {
		return
	}
	first := c.Records[0]
	u := &unit{offsets: make([]int64, len(c.Records)), trouble: first.trouble, sends: sends}
	u.before, _ = first.Reading.ledger.Before(first.Offset)
	for i, en := range c.Records {
		u.offsets[i] = en.Offset
	}
	for _, m := range sends {
		u.bytes += size(m.Key, m.Value, m.Headers)
	}
	o.units = append(o.units, u)
	o.count += len(sends)
	o.bytes += u.bytes
}

// cut returns the highest position up to at that divides no unit, and the
// units before it. Batches by key interleave, so it may have to go back.
func (o *outbox) cut(at ledger.Position) (ledger.Position, []*unit) {
	for again := true; again; {
		again = false
		for _, u := range slices.Backward(o.units) {
			if !u.sealed && u.offsets[0] < at.Offset && at.Offset <= u.last() {
				at, again = u.before, true
			}
		}
	}
	var units []*unit
	for _, u := range o.units {
		if u.sealed || u.last() < at.Offset {
			units = append(units, u)
		}
	}
	return at, units
}

// keep drops every unit but those given.
func (o *outbox) keep(units []*unit) {
	*o = outbox{units: units}
	for _, u := range units {
		o.count += len(u.sends)
		o.bytes += u.bytes
	}
}

func (o *outbox) remove(units []*unit) {
	for _, u := range units {
		u.gone = true
	}
	o.keep(slices.DeleteFunc(o.units, func(u *unit) bool { return u.gone }))
}

// seal prepares for a seek: the units that a commit of safe would carry go
// with the next commit, and the rest are dropped with the finished marks.
func (o *outbox) seal(safe ledger.Position) {
	_, units := o.cut(safe)
	for _, u := range units {
		u.sealed = true
	}
	o.keep(units)
}

// refuse makes the broker's refusal of c.Records[index] a failure of the
// record that sent it. That record and the later ones are polled again.
func (e *Engine) refuse(c *Commit, index int, o Outcome) {
	for _, part := range c.parts {
		for _, u := range part.units {
			if index -= len(u.sends); index < 0 {
				e.rewind(part.p, u, o)
				return
			}
		}
	}
}

func (e *Engine) rewind(p *Partition, u *unit, o Outcome) {
	if p.gone || !p.r.live() { // its next owner will meet the failure again
		e.note(Note{Kind: Disregarded, TopicPartition: p.TopicPartition, Offset: u.offsets[0], Err: o.Err})
	}
	if p.gone {
		return
	}
	if u.sealed {
		// The seek would pass over a record that has failed, so it is undone.
		i := slices.IndexFunc(p.outbox.units, func(v *unit) bool { return !v.sealed })
		if i >= 0 {
			p.outbox.keep(p.outbox.units[:i])
		}
		for _, v := range p.outbox.units {
			v.sealed = false
		}
	}
	at, units := p.outbox.cut(u.before)
	p.outbox.keep(units)
	if p.troubles == nil {
		p.troubles = map[int64]*trouble{}
	}
	for _, offset := range u.offsets {
		p.troubles[offset] = &trouble{alone: true} // which of a batch sent it shows when each runs alone
	}
	if len(u.offsets) == 1 {
		t := p.troubles[u.offsets[0]]
		if u.trouble != nil {
			*t = *u.trouble
		}
		t.alone, t.pending = true, &o
	} else {
		e.note(Note{Kind: Splitting, TopicPartition: p.TopicPartition, Offset: u.offsets[0], Count: int64(len(u.offsets)), Err: o.Err})
	}
	p.progress.floor = min(p.progress.floor, at.Offset)
	handedOver := p.r.closed
	e.restart(p, at, nil)
	if handedOver {
		e.closeReading(p)
	}
}
