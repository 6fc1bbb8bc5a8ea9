package engine

import (
	"context"
	"slices"

	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/pace"
)

// A Call is one invocation of the handler, or of the recoverer. A worker may read the
// exported fields while it runs.
type Call struct {
	Context  context.Context
	Records  []*Record
	Attempts []int // of each record
	// Failure, if not nil, makes this the recovery of its one record.
	Failure error
	Started clock.Time

	context *callContext
	paced   pace.Call
}

// next starts a call, if a worker is free and a record may be delivered.
func (s *scheduler) next(now clock.Time) *Call {
	for records := s.queues.popDue(now); records != nil; records = s.queues.popDue(now) {
		s.wait(records, 0, now)
	}
	s.wakeAt, s.paced = clock.Never, false
	for s.busy < s.cfg.Workers {
		records := s.pick(now)
		if records == nil {
			break
		}
		if records = slices.DeleteFunc(records, notWaiting); len(records) > 0 {
			return s.start(records, now)
		}
	}
	return nil
}

// pick takes the records of the next call out of their queue. Retries and fresh records
// take turns, so that neither can starve the other.
func (s *scheduler) pick(now clock.Time) (records []*Record) {
	q, freshAt := &s.queues, s.freshAt()
	switch {
	case len(q.recoveries) > 0:
		return shift(&q.recoveries, 1)
	case len(q.retries) > 0 && (now < freshAt || !s.pickedRetry):
		if records = s.shiftAllowed(&q.retries[0], len(q.retries[0]), now); len(q.retries[0]) == 0 {
			shift(&q.retries, 1)
		}
		s.pickedRetry = s.pickedRetry || records != nil
	case now < freshAt:
		s.wakeAt = freshAt
	default:
		records = s.shiftAllowed(&q.fresh, min(len(q.fresh), s.cfg.perCall()), now)
		s.pickedRetry = s.pickedRetry && records == nil
	}
	return records
}

// freshAt returns when the fresh records make a call: at once, unless a batch is yet to fill.
func (s *scheduler) freshAt() clock.Time {
	switch fresh := s.queues.fresh; {
	case len(fresh) == 0:
		return clock.Never
	case len(fresh) < s.cfg.perCall():
		return clock.After(fresh[0].readyAt, s.cfg.BatchWait)
	}
	return 0
}

// shiftAllowed takes as many of a queue's first n records as the pacer allows now.
func (s *scheduler) shiftAllowed(queue *[]*Record, n int, now clock.Time) []*Record {
	if s.cfg.Pacer.Limits() {
		var again clock.Time
		if n, again = s.cfg.Pacer.Allow(n, now); n == 0 {
			s.wakeAt, s.paced = again, true
			return nil
		}
	}
	return shift(queue, n)
}

func (s *scheduler) start(records []*Record, now clock.Time) *Call {
	c := &Call{Records: records, Attempts: make([]int, len(records)), Started: now, context: s.contexts.get()}
	c.Context = c.context.ctx
	for i, r := range records {
		r.phase, c.Attempts[i] = running, r.attempt()
	}
	if _, c.Failure = records[0].history.Recovery(); c.Failure == nil && s.cfg.Pacer.Limits() {
		c.paced = s.cfg.Pacer.Start(len(records), now)
	}
	s.running = append(s.running, c)
	s.busy++
	return c
}

// interrupted follows a call that was cut short, which says nothing about its records.
func (s *scheduler) interrupted(c *Call, now clock.Time) {
	s.end(c, pace.Result{Interrupted: true}, now)
	s.waitEach(c.Records, now)
}

// returned applies a call's outcome. After the verdict Stop its records wait again.
func (s *scheduler) returned(c *Call, o failure.Outcome, now clock.Time) {
	var result pace.Result
	if o.Verdict == failure.Outage {
		result.Outage = o.Err
	}
	s.countOutages(c, o)
	defer s.end(c, result, now)
	records, manual := slices.Clone(c.Records), s.cfg.manual() && c.Failure == nil
	indexed := o.Indexed && c.Failure == nil && o.Index >= 0 && o.Index < len(records)
	if indexed {
		s.settle(c, records[:o.Index], manual && o.PrefixPending)
		records = records[o.Index:]
	}
	switch first := records[0]; {
	case o.Verdict == failure.Success:
		s.settle(c, records, manual)
	case o.Verdict == failure.Stop:
		s.waitEach(records, now)
	case o.Verdict == failure.Parked:
		s.park(first, o.Err)
	case indexed && o.Verdict != failure.Outage: // an outage would meet the others too
		s.waitEach(records[1:], now)
		s.fail(records[:1], o, true, now)
	default:
		s.fail(records, o, len(records) == 1, now)
	}
}

func (s *scheduler) countOutages(c *Call, o failure.Outcome) {
	switch {
	case c.Failure != nil:
	case o.Verdict != failure.Outage:
		s.outages = 0
	case c.Records[0].history == nil:
		s.outages++
	}
}

func (s *scheduler) waitEach(records []*Record, now clock.Time) {
	for _, r := range records {
		s.wait([]*Record{r}, 0, now)
	}
}

func (s *scheduler) end(c *Call, r pace.Result, now clock.Time) {
	i := slices.Index(s.running, c)
	s.running = slices.Delete(s.running, i, i+1)
	s.contexts.put(c.context)
	switch s.cfg.Pacer.End(c.paced, r, now) {
	case pace.Opened:
		s.cfg.Note(note.Note{Kind: note.BreakerOpened, Err: r.Outage})
	case pace.Closed:
		s.cfg.Note(note.Note{Kind: note.BreakerClosed})
	case pace.NoChange:
	}
}

// settle finishes records of c, or leaves them to their acks.
func (s *scheduler) settle(c *Call, records []*Record, awaitAck bool) {
	for _, r := range records {
		switch {
		case r.phase != running:
		case !awaitAck:
			s.finish(r)
		case r.locked:
			r.phase, r.context = unacked, c.context.share()
		default:
			s.leave(r, givenUp)
		}
	}
}

func (s *scheduler) park(r *Record, cause error) {
	switch {
	case r.phase != running:
	case r.locked && !s.stopping:
		r.phase = parked
		s.cfg.Note(r.note(note.Parked, cause))
	default:
		s.leave(r, givenUp)
	}
}

// fail arranges what follows a failure of suspects: a wait, a split or a recovery. alone
// says that the one suspect is known to be the cause.
func (s *scheduler) fail(suspects []*Record, o failure.Outcome, alone bool, now clock.Time) {
	first := suspects[0]
	suspects = slices.DeleteFunc(suspects, func(r *Record) bool {
		if r.phase < finished && !r.locked {
			s.leave(r, givenUp)
		}
		return r.phase >= finished
	})
	if len(suspects) == 0 {
		s.cfg.Note(first.note(note.Disregarded, o.Err))
		return
	}
	histories := make([]*failure.History, len(suspects))
	for i, r := range suspects {
		if r.history == nil {
			r.history, r.failedAt = new(failure.History), now
		}
		histories[i] = r.history
	}
	n := suspects[0].note(0, o.Err)
	action, delay := s.cfg.Retries.Next(o, histories, alone)
	n.Kind, n.Count, n.Delay = note.KindOf(action), int64(len(suspects)), delay
	s.cfg.Note(n)
	if half := (len(suspects) + 1) / 2; action == failure.Split {
		s.wait(suspects[:half:half], 0, now)
		s.wait(suspects[half:], 0, now)
	} else {
		s.wait(suspects, clock.After(now, delay), now)
	}
}
