package schedule

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/harken/harken/internal/engine/clock"
)

// longestRun is how long a run may last. Until it ends, nothing else in the engine
// knows of the records that it has finished.
const longestRun = 10 * time.Millisecond

// A run lets a worker go on from a call that succeeds to the next records of the same
// queue, one call each, without an event for every one. The records stay in their
// queue meanwhile.
//
// A stop, a pause, a seek or a revoke first calls EndRun. That settles the records that
// have succeeded, and leaves the one that is running as an ordinary Call.
type run struct {
	entries []*Entry // those after the Call's own record; unchanged until it returns
	// state is the number of entries that the worker has started. Its top bit,
	// ended, is set once the run is over. It is the only thing in the engine that
	// two goroutines use at once.
	state atomic.Uint32
}

const ended = 1 << 31

// Continue is for a worker whose record has succeeded. It returns the next record
// to call the handler for, or nil if the worker must report the Call as done. It
// needs no lock.
func (c *Call) Continue() *Entry {
	r := &c.run
	if n := r.state.Load(); n < uint32(len(r.entries)) && r.state.CompareAndSwap(n, n+1) {
		return r.entries[n]
	}
	return nil
}

// StartRun gives c, which has just started with fresh records and is the only call
// that can run, up to so many further records. They are those that Pick would choose
// next. The run ends by until.
func (s *Scheduler) StartRun(c *Call, most int, until, now clock.Time) {
	if s.cfg.Batch || s.cfg.Manual || s.cfg.Atomic || s.paced || c.Records[0].History != nil || len(s.retries)+len(s.followUp) > 0 {
		return
	}
	before := int64(math.MaxInt64)
	if q := s.queues.oldest(); q != nil {
		before = q.head.seq
	}
	r := &c.run
	for en := c.queues[0].head; en != nil && len(r.entries) < most && en.seq < before && en.History == nil && !en.skipped; en = en.next {
		r.entries = append(r.entries, en)
	}
	if len(r.entries) > 0 {
		r.state.Store(0)
		s.run, s.runEndsAt = c, min(until, now+longestRun)
	}
}

// EndRun ends the run, if there is one.
func (s *Scheduler) EndRun() {
	c := s.run
	if c == nil {
		return
	}
	s.run = nil
	started := int(c.run.state.Or(ended))
	if started == 0 {
		return
	}
	q, r := c.queues[0], c.readings[0]
	for range started {
		if r.ledger.Finish(c.Records[0].Offset) {
			c.earlier.Finished++
		}
		s.queues.forget(c.Records[0])
		c.Records[0] = q.pop()
	}
	c.Records[0].delivered = true
	c.earlier.Settled += started
	r.partition.owner.Finished()
}
