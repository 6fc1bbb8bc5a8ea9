package schedule

import (
	"iter"
	"maps"
	"slices"
)

// park has c, whose one record has been parked, wait in its reading without a time to
// wake. It keeps only that record's queue: what c was to deliver next is put back.
func (c *Call) park() {
	for _, step := range c.later {
		for _, en := range slices.Backward(step.records) {
			en.queue.putBack(en)
		}
	}
	c.later, c.parked = nil, true
}

// Acked is called after an ack of offset in r, which may have finished a parked record.
func (s *Scheduler) Acked(r *Reading, offset int64) {
	if len(r.parked) == 0 {
		return
	}
	if s.cfg.Ordering == ByPartition { // an ack can reach back, and there is only one
		for offset = range r.parked {
			break
		}
	}
	if c := r.parked[offset]; c != nil && !c.Records[0].unfinished() {
		s.hurry(c)
	}
}

// Parked returns r's parked records, in no order.
func (r *Reading) Parked() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for c := range maps.Values(r.parked) {
			if !yield(c.Records[0]) {
				return
			}
		}
	}
}
