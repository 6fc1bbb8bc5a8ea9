package engine

import (
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/engine/wanted"
)

// setSkips replaces the skips, and carries out those whose records are in flight.
func (e *Engine) setSkips(skips []*wanted.Skip) {
	e.skips = wanted.ByPartition(skips)
	if len(skips) == 0 {
		return
	}
	for _, r := range e.calls.records() {
		if e.carryOutSkips(r.place) {
			e.calls.skip(r.place)
		}
	}
}

// carryOutSkips reports whether the record at a place is to be skipped, and notes that it is.
func (e *Engine) carryOutSkips(at place) (skipped bool) {
	for _, s := range e.skips[at.TopicPartition] {
		if s.Applies(at.TopicID, at.offset) {
			s.CarryOut()
			skipped = true
		}
	}
	if skipped {
		e.cfg.Note(note.Note{Kind: note.Skipped, TopicPartition: at.TopicPartition, Offset: at.offset})
		e.cfg.SkipChanged()
	}
	return skipped
}

// SpendSkips spends the skips that the group has passed, and those of an earlier topic of
// the same name. offsets must have been read after those skips were given.
func (e *Engine) SpendSkips(skips []*wanted.Skip, offsets []driver.ShareOffset) {
	for _, s := range skips {
		for _, o := range offsets {
			if o.TopicPartition == s.TopicPartition && (s.Offset < o.Start || !s.IsFor(o.TopicID)) && s.Spend() {
				e.cfg.SkipChanged()
			}
		}
	}
}
