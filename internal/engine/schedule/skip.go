package schedule

import (
	"slices"

	"github.com/harken/harken/internal/delivery"
)

// Skip keeps an unfinished record of r from the handler and the recoverer, and ends the
// context of a call that has it. It reports whether the record is now finished.
//
// With an atomic sink it is not. The sink has to move past the record, so in its turn
// the record gets a call of its own that does nothing.
func (s *Scheduler) Skip(r *Reading, offset int64) (finished bool) {
	s.EndRun()
	if _, unfinished := r.ledger.Before(offset); !unfinished {
		return false
	}
	finished = !s.cfg.Atomic && r.ledger.Finish(offset)
	en, c := r.find(offset)
	if en == nil { // it only lacked an ack
		return finished
	}
	en.skipped, en.delivered = true, true // so prune looks whether it is finished
	switch {
	case c == nil || !slices.Contains(c.Records, en): // it is found when its turn comes
	case c.context != nil && c.Skips:
	case c.context != nil:
		c.context.cancel(delivery.ErrSkipped)
	default:
		s.hurry(c)
	}
	return finished
}

// Unskip undoes a Skip that has not finished its record, unless the call that does has started.
func (r *Reading) Unskip(offset int64) {
	if en, c := r.find(offset); en != nil && en.unfinished() && (c == nil || c.context == nil || !c.Skips || c.Records[0] != en) {
		en.skipped = false
	}
}

// find returns the entry of a record that is not settled, and the call that has it, if any.
func (r *Reading) find(offset int64) (*Entry, *Call) {
	for _, q := range r.queues {
		for en := q.head; en != nil; en = en.next {
			if en.Offset == offset {
				return en, nil
			}
		}
		if q.state != inCall {
			continue
		}
		for _, step := range append(slices.Clip(q.call.later), step{records: q.call.Records}) {
			if i := slices.IndexFunc(step.records, func(en *Entry) bool { return en.Reading == r && en.Offset == offset }); i >= 0 {
				return step.records[i], q.call
			}
		}
	}
	return nil, nil
}

// hurry makes c, which is not running, the next call to be picked. If its worker still
// waits for a commit, c is picked after that.
func (s *Scheduler) hurry(c *Call) {
	waits := false
	is := func(other *Call) bool {
		waits = waits || other == c
		return other == c
	}
	for _, calls := range []*[]*Call{&s.followUp, &s.retries, &s.blocked} {
		*calls = slices.DeleteFunc(*calls, is)
	}
	s.sleeping.remove(is)
	if first := c.Records[0]; first.Reading.parked[first.Offset] == c {
		delete(first.Reading.parked, first.Offset)
		waits = true
	}
	if c.due, c.parked = 0, false; waits {
		s.followUp = slices.Insert(s.followUp, 0, c)
	}
}
