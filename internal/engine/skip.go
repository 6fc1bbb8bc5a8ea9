package engine

import (
	"slices"
	"sync/atomic"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/commit"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/listener"
)

// A Skip is an order to finish one record without handler or recoverer. It stands, through
// seeks and rebalances, until a commit has passed the record. It is then spent.
//
// A container's members share it, so that what one has spent no other applies. Any
// goroutine may call its methods, and its fields must not change.
type Skip struct {
	listener.TopicPartition
	Offset  int64
	TopicID string // "" matches any topic of that name

	carriedOut, spent atomic.Bool
}

// CarriedOut reports whether the skip has finished its record.
func (s *Skip) CarriedOut() bool { return s.carriedOut.Load() }

// Spent reports whether the skip no longer applies. If it was never carried out, its
// record was finished in another way or belonged to an earlier topic.
func (s *Skip) Spent() bool { return s.spent.Load() }

func (s *Skip) isFor(topic driver.TopicID) bool {
	return s.TopicID == "" || topic == driver.TopicID{} || s.TopicID == topic.String()
}

// SetSkips replaces the skips, which may be for any member's partitions.
func (e *Engine) SetSkips(skips []*Skip, now clock.Time) {
	e.skips = map[listener.TopicPartition][]*Skip{}
	for _, s := range skips {
		e.skips[s.TopicPartition] = append(e.skips[s.TopicPartition], s)
	}
	due := commit.NotDue
	for _, p := range e.partitions {
		old := p.skips
		if p.skips = e.skips[p.TopicPartition]; p.reading == nil || p.reading.Closed() {
			continue
		}
		for _, s := range old {
			if !slices.Contains(p.skips, s) { // it has been withdrawn
				p.reading.Unskip(s.Offset)
			}
		}
		for _, s := range p.skips {
			if p.applies(s, s.Offset) && p.skip(s.Offset) {
				due = commit.DueNow
			}
		}
		p.spendSkips()
	}
	e.request(due, now)
}

// applies reports whether s is an order to skip p's record at offset.
func (p *Partition) applies(s *Skip, offset int64) bool {
	return s.Offset == offset && !s.Spent() && s.isFor(p.topicID)
}

// skip skips a record if it is in flight, and reports whether that has finished it. With
// an atomic sink, a call that does nothing finishes it later.
func (p *Partition) skip(offset int64) (finished bool) {
	e := p.engine
	if !e.calls.Skip(p.reading, offset) {
		return false
	}
	p.skipped(offset)
	e.commits.Changed(p.commits)
	e.fetches.Shrunk(p.fetches)
	e.trigger.FinishedOutsideCall()
	return true
}

// skipped notes that a skip has finished the record at offset.
func (p *Partition) skipped(offset int64) {
	for _, s := range p.skips {
		if p.applies(s, offset) {
			s.carriedOut.Store(true)
		}
	}
	p.engine.note(note.Note{Kind: note.Skipped, TopicPartition: p.TopicPartition, Offset: offset})
	p.engine.emit(SkipChanged{})
}

// spendSkips spends the skips that the commit has passed. After a seek back, the commit
// lies beyond records that are still to come, and their skips stand.
func (p *Partition) spendSkips() {
	for _, s := range p.skips {
		if s.isFor(p.topicID) && s.Offset < p.commits.Committed() && (s.CarriedOut() || s.Offset < p.ledger.Safe().Offset) {
			p.spend(s)
		}
	}
}

// spendSkipsOfEarlierTopic follows the finding of p's position, when its topic id is fresh.
func (p *Partition) spendSkipsOfEarlierTopic() {
	for _, s := range p.skips {
		if !s.isFor(p.topicID) {
			p.spend(s)
		}
	}
}

func (p *Partition) spend(s *Skip) {
	if !s.spent.Swap(true) {
		p.engine.emit(SkipChanged{})
	}
}
