package engine

import (
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/listener"
)

// leastHold keeps a busy retry topic from being fetched anew for each record.
const leastHold = 50 * time.Millisecond

// An Arrival is one thing that was polled, with what its key and headers say.
type Arrival struct {
	driver.Message

	Lane       uint64 // the hash of its key, under ByKey
	PassOver   bool   // it is meant for another group
	Due        Time   // it is not delivered before
	Deliveries int    // made before it came to this topic
	Poison     error  // it has failed already, for good
}

// Size returns what a record counts towards MaxInFlightBytes.
func Size(m *driver.Message) int { return size(m.Key, m.Value, m.Headers) }

func size[H listener.Header | delivery.Header](key, value []byte, headers []H) int {
	n := len(key) + len(value)
	for _, h := range headers {
		n += len(listener.Header(h).Key) + len(listener.Header(h).Value)
	}
	return n
}

// Polled takes in what the client has delivered, in order.
func (e *Engine) Polled(as []Arrival, now Time) {
	var p *Partition
	for i := range as {
		a := &as[i]
		if p == nil || p.TopicPartition != a.TopicPartition {
			p = e.byName[a.TopicPartition]
		}
		if p.accepts() {
			e.admit(p, a, now)
			e.watchBrim(p, now)
		}
	}
}

// accepts reports whether what the client delivers for p continues its reading.
func (p *Partition) accepts() bool {
	return p != nil && p.gates&(locating|leaving) == 0 && !p.fetch.seeking
}

func (e *Engine) admit(p *Partition, a *Arrival, now Time) {
	end := p.r.ledger.End().Offset
	if a.Offset < end {
		// The position was out of range, or the log was truncated.
		e.note(Note{Kind: Rewound, TopicPartition: p.TopicPartition, Offset: a.Offset, Count: end - a.Offset})
		if safe := p.r.ledger.Safe().Offset; safe < a.Offset {
			e.jump(p, safe) // unfinished records before the cut are still in the log
			return
		}
		e.jump(p, a.Offset)
		p.fetch.seeking, e.cycle.lull, end = false, true, a.Offset
	}
	l := &p.r.ledger
	switch {
	case a.End:
		p.fetch.end = max(p.fetch.end, a.Offset)
		if a.Offset > max(end, 0) { // transaction markers, or records that are gone
			e.skip(p, ledger.Position{Offset: a.Offset, Epoch: a.Epoch})
		}
	case a.PassOver || l.Inherited(a.Offset):
		if a.PassOver {
			e.note(Note{Kind: PassedOver, TopicPartition: p.TopicPartition, Offset: a.Offset})
		}
		e.skip(p, ledger.Position{Offset: a.Offset + 1, Epoch: a.Epoch})
	case a.Due > now && e.holdUntilDue(p, a, now):
	default:
		l.Add(a.Offset, a.Epoch, Size(&a.Message), now)
		en := e.sched.entries.get()
		en.Message, en.Reading, en.polled, en.Attempt = a.Message, p.r, now, a.Deliveries+1
		if t := p.troubles[a.Offset]; t != nil {
			en.trouble = t
			en.Attempt += t.retries
		} else if a.Poison != nil {
			en.trouble = &trouble{alone: true, pending: &Outcome{Verdict: Permanent, Err: a.Poison}}
		}
		e.enqueue(en, a.Lane)
	}
}

func (e *Engine) skip(p *Partition, to ledger.Position) {
	p.r.ledger.Skip(to)
	if p.r.ledger.Open() == 0 { // else the commit moves when those finish
		e.touch(p)
		e.cycle.lull = true
	}
}

// holdUntilDue leaves a record on the broker until its time, and reports false
// if that has come. No header can make a record wait longer than MaxDelay from
// when it was first known to exist.
func (e *Engine) holdUntilDue(p *Partition, a *Arrival, now Time) bool {
	f := &p.fetch
	if a.Offset >= f.seenBelow {
		f.seenBelow, f.seenDue = max(f.end, a.Offset+1), after(now, e.cfg.MaxDelay)
	}
	due := min(a.Due, f.seenDue)
	if due <= now {
		return false
	}
	f.dueAt = max(due, now+leastHold)
	e.flow.dueAt = min(e.flow.dueAt, f.dueAt)
	e.raise(p, notDue)
	e.refetch(p, ledger.Position{Offset: a.Offset, Epoch: driver.None})
	return true
}

func (e *Engine) wakePartitions(now Time) {
	if now < e.flow.dueAt {
		return
	}
	e.flow.dueAt = Never
	for _, p := range e.parts {
		switch {
		case p.gates&notDue == 0:
		case p.fetch.dueAt <= now:
			e.lower(p, notDue)
		default:
			e.flow.dueAt = min(e.flow.dueAt, p.fetch.dueAt)
		}
	}
}

// Bounds notes a partition's first and end offsets. Either may be None.
func (e *Engine) Bounds(name listener.TopicPartition, first, end int64) {
	p := e.byName[name]
	if p == nil {
		return
	}
	if end >= 0 {
		p.fetch.end = end
	}
	if first <= p.fetch.first || !p.accepts() {
		return
	}
	safe := p.r.ledger.Safe().Offset
	if from := max(safe, p.fetch.first); safe >= 0 && first > from {
		e.note(Note{Kind: Deleted, TopicPartition: name, Offset: from, Count: first - from})
	}
	p.fetch.first = first
}
