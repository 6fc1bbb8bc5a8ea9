package engine

import (
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/fetch"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/listener"
)

// An Arrival is one message of a poll.
type Arrival = fetch.Arrival

// Plan returns what to do with the client before the next poll, and takes it as done.
func (e *Engine) Plan(now clock.Time) fetch.Plan { return e.fetches.Plan(e.workers(), now) }

// PlanChanged reports whether a poll under way should end, for a new Plan.
func (e *Engine) PlanChanged() bool { return e.fetches.Changed() }

// CanPoll reports whether the last Plan's wait has lost its reason.
func (e *Engine) CanPoll() bool { return e.fetches.CanPoll(e.workers()) }

func (e *Engine) workers() fetch.Workers {
	w := fetch.Workers{Free: e.freeWorkers(), AwaitingCommit: e.commits.WaitingWorkers()}
	if e.calls.PacedUntil() != 0 {
		w.Free = 0 // more records would not occupy them
	}
	return w
}

// SeekFailed puts a seek of the last Plan into the next.
func (e *Engine) SeekFailed(name listener.TopicPartition) {
	if p := e.byName[name]; p != nil {
		e.fetches.SeekAgain(p.fetches)
	}
}

// Starts returns where the client is to start partitions just assigned.
func (e *Engine) Starts(names []listener.TopicPartition) []driver.Offset {
	starts := make([]driver.Offset, len(names))
	for i, name := range names {
		starts[i] = driver.Offset{TopicPartition: name, Offset: driver.None, Epoch: driver.None}
		if p := e.byName[name]; p != nil {
			starts[i] = p.fetches.Start()
		}
	}
	return starts
}

// Room returns how much more of a partition one poll may take.
func (e *Engine) Room(name listener.TopicPartition) driver.Room {
	if p := e.byName[name]; p != nil {
		return e.fetches.Room(p.fetches, e.workers())
	}
	return e.fetches.Room(nil, e.workers())
}

// Polled takes in what the client has delivered, in order.
func (e *Engine) Polled(as []Arrival, now clock.Time) {
	for len(as) > 0 {
		first, n := &as[0], 1
		for n < len(as) && as[n].TopicPartition == first.TopicPartition && as[n].Offset >= as[n-1].After().Offset {
			n++
		}
		if p := e.byName[first.TopicPartition]; p != nil {
			p.topicErr = nil
			if p.fetches.Accepts() && (first.Offset >= p.fetches.Next() || p.followRewind(first.Offset)) {
				e.fetches.Receive(p.fetches, as[:n], now)
			}
		}
		as = as[n:]
	}
}

// Admit gives a record to the scheduler, or passes over a message that needs no call.
func (p link) Admit(a *Arrival, now clock.Time) bool {
	switch {
	case a.End:
		if a.Offset > max(p.ledger.End().Offset, 0) { // transaction markers, or records that are gone
			p.skipTo(a.After())
		}
		return false
	case a.PassOver || p.ledger.Inherited(a.Offset):
		if a.PassOver {
			p.engine.note(note.Note{Kind: note.PassedOver, TopicPartition: p.TopicPartition, Offset: a.Offset})
		}
		p.skipTo(a.After())
		return false
	}
	history := p.histories[a.Offset]
	if history == nil && a.Poison != nil {
		history = history.Isolated(&failure.Outcome{Verdict: failure.Permanent, Err: a.Poison})
	}
	p.engine.calls.Enqueue(p.reading, a.Message, a.OrderHash, a.Deliveries, history, now)
	if len(p.skips) > 0 && slices.ContainsFunc(p.skips, func(s *wanted.Skip) bool { return s.Applies(p.topicID, a.Offset) }) {
		p.skip(a.Offset)
	}
	return true
}

// followRewind deals with a client that has gone back to offset, because the
// position was out of range or the log was truncated. It reports whether reading
// goes on from there.
func (p *Partition) followRewind(offset int64) bool {
	e := p.engine
	e.note(note.Note{Kind: note.Rewound, TopicPartition: p.TopicPartition, Offset: offset, Count: p.fetches.Next() - offset})
	e.calls.EndRun()
	if from := p.commits.Committable(); from < offset {
		p.jump(from) // the records from there to offset are still in the log
		return false
	}
	p.jump(offset)
	p.fetches.ClientMoved()
	e.trigger.FinishedOutsideCall()
	return true
}

// skipTo passes over offsets that need no handling.
func (p *Partition) skipTo(to ledger.Position) {
	p.ledger.Skip(to)
	if p.ledger.Open() == 0 { // else the commit moves when those finish
		p.engine.commits.Changed(p.commits)
		p.engine.trigger.FinishedOutsideCall()
	}
}

// Bounds notes a partition's first and end offsets. Either may be None.
func (e *Engine) Bounds(name listener.TopicPartition, first, end int64) {
	p := e.byName[name]
	if p == nil {
		return
	}
	oldFirst, oldEnd := p.fetches.Bounds()
	if end < 0 {
		end = oldEnd
	}
	if first <= oldFirst || !p.fetches.Accepts() {
		first = oldFirst
	} else if safe := p.ledger.Safe().Offset; safe >= 0 && first > safe {
		from := max(safe, oldFirst)
		e.note(note.Note{Kind: note.Deleted, TopicPartition: name, Offset: from, Count: first - from})
	}
	e.fetches.SetBounds(p.fetches, first, end)
}
