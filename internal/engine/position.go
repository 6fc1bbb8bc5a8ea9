package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/commit"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/internal/engine/marks"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/listener"
)

// ErrNotAssigned is the error of a seek for a partition that the member does not own.
var ErrNotAssigned = errors.New("the partition is not assigned to this container")

// A search is the state of the search for where a partition is read from.
type search struct {
	wanted bool  // a Query is to be sent
	asked  bool  // one is unanswered
	seek   int64 // the user's seek, until it has taken effect; else None
}

// A Query asks where one partition starts.
type Query struct {
	Partition *Partition
	Seek      int64          // the start, if it is not None
	TopicID   driver.TopicID // of the topic that was being read, if any
}

// A Position answers a Query.
type Position struct {
	Query
	Topic     driver.Topic
	Committed driver.Offset // Kafka's
	Start     int64         // None: the earliest record
	// Overrides says that Start wins over the position in a sink, which must move there.
	Overrides bool
	// Recreated says that an offset of an earlier topic of that name was set aside.
	Recreated bool
}

// Answer returns the position that follows from the topic as it is now, and from
// the commit that was read after that. Nothing that belongs to an earlier topic of
// the same name applies: the new one is read from its start.
func (q Query) Answer(topic driver.Topic, committed driver.Offset) Position {
	at := Position{Query: q, Topic: topic, Committed: committed, Start: committed.Offset}
	at.Overrides = q.TopicID.Differs(topic.ID)
	if at.Overrides || marks.NewTopic(topic.ClusterID, topic.ID.String()).Replaces(marks.TopicOf(committed.Offset, committed.Metadata)) {
		at.Recreated, at.Start = true, 0
		at.Committed = driver.Offset{TopicPartition: committed.TopicPartition, Offset: driver.None, Epoch: driver.None}
	}
	if q.Seek != driver.None && !at.Overrides {
		at.Start, at.Overrides = q.Seek, true
	}
	return at
}

// findPositions sends the queries that can go now.
func (e *Engine) findPositions() {
	if e.commits.SendingRemoved() {
		return // that commit may yet change the answer
	}
	var qs []Query
	for _, p := range e.partitions {
		// A sink is asked only once our own calls can no longer move its position.
		if !p.search.wanted || p.search.asked || p.commits.Forced() || e.sink.keepsPosition && p.calls.BehindOldCall() {
			continue
		}
		p.search.wanted, p.search.asked = false, true
		qs = append(qs, Query{p, p.search.seek, p.topicID})
	}
	if qs != nil {
		e.emit(FindPositions{qs})
	}
}

// PositionsFound answers some or all of the queries of one FindPositions.
func (e *Engine) PositionsFound(found []Position, now clock.Time) {
	var assigned []*Partition
	moved := false
	for _, at := range found {
		p := at.Partition
		p.search.asked = false
		if p.Context().Err() != nil {
			continue
		}
		if p.search.wanted = p.search.seek != at.Seek; p.search.wanted {
			continue // a seek has overtaken the query
		}
		moved = p.begin(at) || moved
		if !p.owedHook && !p.waitsForAny(itsHandover) {
			assigned = append(assigned, p)
		}
	}
	if moved {
		e.commit(commit.DueNow, nil, now)
	}
	e.runOnAssigned(assigned)
	e.findPositions()
}

// begin starts reading p, and reports whether Kafka must be told where.
func (p *Partition) begin(at Position) (moved bool) {
	e := p.engine
	if at.Recreated {
		e.note(note.Note{Kind: note.Recreated, TopicPartition: p.TopicPartition, Offset: at.Start})
	}
	e.commits.Learn(p.commits, at.Topic, at.Committed)
	from := ledger.Position{Offset: at.Start, Epoch: driver.None}
	var done []marks.Range
	switch {
	case at.Overrides:
		p.commits.AllowSeek()
		p.histories, moved = nil, true
	case at.Start == at.Committed.Offset:
		from.Epoch, done = at.Committed.Epoch, marks.Decode(at.Start, at.Committed.Metadata)
	default:
		moved = true
	}
	p.search.seek, p.topicID, p.topicErr = driver.None, at.Topic.ID, nil
	p.startReading(from, done)
	p.setWaiting(itsPosition, false)
	p.spendSkipsOfEarlierTopic()
	p.spendSkips()
	if moved {
		e.commits.Changed(p.commits)
	}
	return moved
}

func (e *Engine) runOnAssigned(ps []*Partition) {
	if len(ps) == 0 {
		return
	}
	run := RunOnAssigned{Partitions: names(ps), partitions: ps}
	run.Context, ps[0].cancelHook = context.WithCancel(e.cfg.Context)
	for _, p := range ps {
		p.owedHook, p.cancelHook = true, ps[0].cancelHook
	}
	e.emit(run)
}

// OnAssignedDone reports what the hook returned. An error ends the member,
// unless it came of a revoke or a stop: the hook then runs again for the
// partitions that remain.
func (e *Engine) OnAssignedDone(run RunOnAssigned, err error, now clock.Time) {
	staying := slices.DeleteFunc(slices.Clone(run.partitions), func(p *Partition) bool { return p.gone || p.waitsForAny(itsHandover) })
	if err != nil && len(staying) < len(run.partitions) && (run.Context.Err() != nil || errors.Is(err, ErrNotAssigned)) {
		e.note(note.Note{Kind: note.HookCutShort, Err: err})
		e.runOnAssigned(staying)
		return
	}
	if err != nil {
		e.Fail(err, now)
		return
	}
	for _, p := range staying {
		if e.cfg.NeedOffset && p.search.seek == driver.None && p.ledger.End().Offset == driver.None {
			e.Fail(fmt.Errorf("%v has no committed offset and auto.offset.reset is error; "+
				"set one with `harken offsets reset`, or Seek in OnAssigned", p.TopicPartition), now)
		}
		p.setWaiting(onAssigned, false)
	}
}

// Preparing reports whether any of the named partitions still waits for its
// position or for OnAssigned.
func (e *Engine) Preparing(names []listener.TopicPartition) bool {
	return !e.stopping && slices.ContainsFunc(names, func(name listener.TopicPartition) bool {
		p := e.byName[name]
		return p != nil && p.waitsForAny(itsPosition|onAssigned)
	})
}

// Seek moves partitions that the member [Engine.Owns] and commits the new positions.
func (e *Engine) Seek(to []driver.Offset, now clock.Time) {
	e.calls.EndRun()
	for _, o := range to {
		p := e.byName[o.TopicPartition]
		sought := note.Note{Kind: note.Sought, TopicPartition: o.TopicPartition, Offset: o.Offset}
		if from := p.ledger.Safe().Offset; p.reading != nil && from >= 0 {
			sought.Count = o.Offset - from
		}
		e.note(sought)
		if e.sink.keepsPosition || p.waitsForAny(itsPosition) {
			p.forgetPosition()
			p.search.seek = o.Offset
		} else {
			p.jump(o.Offset)
		}
	}
	e.trigger.EndCycle() // it counted the records that were dropped
	e.commit(commit.DueNow, nil, now)
	e.findPositions()
}

// forgetPosition drops p's work until its position has been found again.
func (p *Partition) forgetPosition() {
	p.engine.calls.Close(p.calls)
	p.setWaiting(itsPosition, true)
	p.search.wanted = true
}

// jump reads p from an offset that may lie before what was committed.
func (p *Partition) jump(offset int64) {
	p.commits.AllowSeek()
	p.histories = nil
	p.startReading(ledger.Position{Offset: offset, Epoch: driver.None}, nil)
	p.engine.commits.Changed(p.commits)
}

// disown drops p's work because the offset store has another owner. It is
// claimed again once Kafka has accepted a commit for it, which Kafka does only
// from a member of the current generation.
func (p *Partition) disown(err error, now clock.Time) {
	e := p.engine
	e.note(note.Note{Kind: note.Stale, TopicPartition: p.TopicPartition, Offset: p.ledger.Safe().Offset, Err: err})
	p.forgetPosition()
	e.commits.Force(p.commits)
	e.commits.Request(now)
}
