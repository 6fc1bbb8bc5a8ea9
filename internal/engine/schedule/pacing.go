package schedule

import (
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/pace"
)

// PacedUntil returns until when the rate limit or the breaker held back the call that
// the last Pick would have made, or 0.
func (s *Scheduler) PacedUntil() clock.Time { return s.pacedUntil }

// allow returns how many of so many records the handler may be called with now.
func (s *Scheduler) allow(want int, now clock.Time) (records int) {
	if s.paced = s.cfg.Pacer.Limits(); !s.paced {
		return want
	}
	records, s.pacedUntil = s.cfg.Pacer.Allow(want, now)
	return records
}

// shiftAllowed takes the first of calls, cut to what is allowed now. It returns nil if
// that is nothing.
func (s *Scheduler) shiftAllowed(calls *[]*Call, now clock.Time) *Call {
	c := (*calls)[0]
	if c.Records[0].needsHandler() {
		records := s.allow(len(c.Records), now)
		if records == 0 {
			return nil
		}
		c.cut(records)
	}
	(*calls)[0], *calls = nil, (*calls)[1:]
	return c
}

// tellPacer passes on what a call that has ended showed of the dependency.
func (s *Scheduler) tellPacer(c *Call, r pace.Result, now clock.Time) {
	if c.paced == (pace.Call{}) {
		return
	}
	switch s.cfg.Pacer.End(c.paced, r, now) {
	case pace.Opened:
		s.cfg.Note(note.Note{Kind: note.BreakerOpened, Err: r.Outage})
	case pace.Closed:
		s.cfg.Note(note.Note{Kind: note.BreakerClosed})
	case pace.NoChange:
	}
	c.paced = pace.Call{}
}
