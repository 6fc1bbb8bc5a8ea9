package engine

import (
	"slices"

	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/commit"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/engine/wanted"
)

// SetSkips replaces the skips, which may be for any member's partitions.
func (e *Engine) SetSkips(skips []*wanted.Skip, now clock.Time) {
	e.skips = wanted.ByPartition(skips)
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
			if s.Applies(p.topicID, s.Offset) && p.skip(s.Offset) {
				due = commit.DueNow
			}
		}
		p.spendSkips()
	}
	e.request(due, now)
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
		if s.Applies(p.topicID, offset) {
			s.CarryOut()
		}
	}
	p.engine.note(note.Note{Kind: note.Skipped, TopicPartition: p.TopicPartition, Offset: offset})
	p.engine.emit(SkipChanged{})
}

// spendSkips spends the skips that the commit has passed. After a seek back, the commit
// lies beyond records that are still to come, and their skips stand.
func (p *Partition) spendSkips() {
	for _, s := range p.skips {
		if s.IsFor(p.topicID) && s.Offset < p.commits.Committed() && (s.CarriedOut() || s.Offset < p.ledger.Safe().Offset) {
			p.spend(s)
		}
	}
}

// spendSkipsOfEarlierTopic follows the finding of p's position, when its topic id is fresh.
func (p *Partition) spendSkipsOfEarlierTopic() {
	for _, s := range p.skips {
		if !s.IsFor(p.topicID) {
			p.spend(s)
		}
	}
}

func (p *Partition) spend(s *wanted.Skip) {
	if s.Spend() {
		p.engine.emit(SkipChanged{})
	}
}
