package engine

import (
	"cmp"
	"context"
	"slices"
)

// schedule is what runs, what may run and what waits for a timer.
type schedule struct {
	ready    heap[*lane] // by the arrival of their first record
	runnable int         // records in those lanes
	seq      int64

	running  []*Call
	followUp []*Call     // go on at once: a recovery, or the parts of a split batch
	retries  []*Call     // their back-off is over
	sleeping heap[*Call] // by the end of their back-off
	parked   []*Call     // one of their partitions is gated
	retried  bool        // the latest pick was a retry, so the next is not if there is a choice

	entries pool[Entry]
	lanes   pool[lane]
	calls   pool[Call]
}

// A Call is one invocation of the handler, or of recovery. Inside the engine
// it lives on through back-offs and splits, and keeps its lanes, until each of
// its records is settled. The owner may read the exported fields until Done.
type Call struct {
	Context context.Context
	Records []*Entry
	// Failure, if not nil, makes this the recovery of Records[0].
	// Retryable says that a retry topic may still help it.
	Failure   error
	Retryable bool
	// With an offset store: our token, and the move that the call makes.
	Owner    string
	From, To int64

	due      Time   // when Records may run
	later    []step // what follows Records, last first
	lanes    []*lane
	readings []*Reading // of Records, from its start until it proceeds
	cancel   context.CancelFunc
	started  Time
	index    int // in running
}

// A step is a run of records to be delivered together.
type step struct {
	records []*Entry
	due     Time
}

func (e *Engine) freeSlots() int {
	return e.cfg.Workers - len(e.sched.running) - e.commits.waitingSlots
}

// runs reports whether a running call has a record of a reading that matches.
func (e *Engine) runs(match func(*Reading) bool) bool {
	return slices.ContainsFunc(e.sched.running, func(c *Call) bool { return slices.ContainsFunc(c.readings, match) })
}

// pick chooses the next call. Retries and new records take turns, so that
// neither a short back-off nor a backlog can starve the other.
func (e *Engine) pick(now Time) (c *Call, retry bool) {
	s := &e.sched
	if len(s.followUp) > 0 {
		return shift(&s.followUp), false
	}
	l := e.oldestLane()
	fresh := l != nil && e.batchDeadline(l) <= now
	if len(s.retries) > 0 && (!fresh || !s.retried) {
		s.retried = true
		return shift(&s.retries), true
	}
	if !fresh {
		return nil, false
	}
	s.retried = false
	e.cycle.idleAt = after(now, e.cfg.IdleAfter)
	return e.gather(l), false
}

func shift(q *[]*Call) *Call {
	c := (*q)[0]
	(*q)[0], *q = nil, (*q)[1:]
	return c
}

// batchDeadline returns when a call that starts with l stops waiting to fill.
func (e *Engine) batchDeadline(l *lane) Time {
	if e.cfg.BatchWait == 0 || e.sched.runnable >= e.cfg.MaxPoll || e.isFull(l.r.p) {
		return 0
	}
	return after(l.head.polled, e.cfg.BatchWait)
}

// gather builds a call from the oldest lanes, beginning with first.
func (e *Engine) gather(first *lane) *Call {
	c := e.sched.calls.get()
	size, lanes := 1, 1
	if e.cfg.Batch && !first.head.alone() {
		size, lanes = e.cfg.MaxPoll, len(e.sched.ready)
		if e.cfg.BatchWait == 0 { // leave lanes for the other free workers
			lanes = 1 + (lanes-1)/e.freeSlots()
		}
	}
	for l := first; ; {
		e.withdraw().busy = true
		c.lanes = append(c.lanes, l)
		c.Records = append(c.Records, l.take())
		for len(c.Records) < size && l.head != nil && !l.head.alone() {
			c.Records = append(c.Records, l.take())
		}
		if len(c.Records) == size || len(c.lanes) == lanes {
			break
		}
		// What commits with a call's writes is one partition's offset.
		if l = e.oldestLane(); l == nil || l.head.alone() || e.cfg.Sink != Kafka && l.r != first.r {
			break
		}
	}
	if e.cfg.Ordering == ByKey && len(c.lanes) > 1 {
		slices.SortFunc(c.Records, func(a, b *Entry) int { return cmp.Compare(a.seq, b.seq) })
	}
	return c
}

// start marks c as running, and reports false if it has nothing to run now.
func (e *Engine) start(c *Call, now Time) bool {
	if c.Records = e.prune(c.Records); len(c.Records) == 0 {
		e.proceed(c, now)
		return false
	}
	head := c.Records[0]
	if t := head.trouble; t != nil && t.pending != nil {
		o := *t.pending
		t.pending = nil
		e.failed(c, o, now)
		e.proceed(c, now)
		return false
	}
	for _, en := range c.Records {
		if en.Reading.p.gates&stopCalls != 0 {
			c.readings = c.readings[:0]
			e.sched.parked = append(e.sched.parked, c)
			return false
		}
		if n := len(c.readings); n == 0 || c.readings[n-1] != en.Reading && !slices.Contains(c.readings, en.Reading) {
			c.readings = append(c.readings, en.Reading)
		}
		en.delivered = true
	}
	for _, r := range c.readings {
		r.running++
		r.active++
	}
	p := head.Reading.p
	c.Context, c.cancel, c.Failure = p.ctx, nil, nil
	if len(c.readings) > 1 {
		c.Context, c.cancel = context.WithCancel(e.cfg.Context)
	}
	if head.trouble != nil {
		c.Failure, c.Retryable = head.trouble.failure, head.trouble.retryable
	}
	c.Owner, c.From, c.To = p.place.owner, p.place.stored, c.Records[len(c.Records)-1].Offset+1
	c.started, c.index = now, len(e.sched.running)
	e.sched.running = append(e.sched.running, c)
	e.openCycle(c)
	return true
}

// stopped takes c off the running list.
func (e *Engine) stopped(c *Call) {
	s := &e.sched
	last := s.running[len(s.running)-1]
	s.running[c.index], last.index = last, c.index
	s.running = s.running[:len(s.running)-1]
	for _, r := range c.readings {
		r.running--
		if !r.closed {
			continue
		}
		if p := e.byName[r.p.TopicPartition]; p != nil {
			e.checkLingering(p)
			e.locate()
		}
	}
}

// prune retires the records that have been acked or are no longer to be delivered.
func (e *Engine) prune(ens []*Entry) []*Entry {
	return slices.DeleteFunc(ens, func(en *Entry) bool {
		if en.Reading.live() && (!en.delivered || en.unfinished()) {
			return false
		}
		e.retire(en)
		return true
	})
}

func (en *Entry) unfinished() bool {
	_, ok := en.Reading.ledger.Before(en.Offset)
	return ok
}

// proceed frees the lanes that c is done with, and queues what is left of it.
func (e *Engine) proceed(c *Call, now Time) {
	c.lanes = slices.DeleteFunc(c.lanes, func(l *lane) bool {
		if l.taken > 0 {
			return false
		}
		e.release(l)
		return true
	})
	for _, r := range c.readings {
		r.active--
		e.relieve(r.p)
	}
	clear(c.readings)
	c.readings = c.readings[:0]
	if n := len(c.later); len(c.Records) == 0 && n > 0 {
		c.Records, c.due, c.later = c.later[n-1].records, c.later[n-1].due, c.later[:n-1]
	}
	s := &e.sched
	switch {
	case len(c.Records) == 0:
		c.due = 0 // start sets the rest
		s.calls.put(c)
	case c.due == 0:
		s.followUp = append(s.followUp, c)
	case c.due <= now:
		c.due = 0
		s.retries = append(s.retries, c)
	default:
		s.sleeping.push(int64(c.due), c)
	}
}

func (e *Engine) wakeCalls(now Time) {
	for s := &e.sched; len(s.sleeping) > 0 && Time(s.sleeping[0].key) <= now; {
		e.proceed(s.sleeping.pop(), now)
	}
}

func (e *Engine) unparkCalls() {
	s := &e.sched
	s.followUp, s.parked = append(s.followUp, s.parked...), nil
}

// purgeCalls lets go of the waiting records that are no longer to be
// delivered, so that no lane waits out a back-off that has lost its cause.
func (e *Engine) purgeCalls() {
	s := &e.sched
	sleeping := s.sleeping
	s.sleeping = nil
	for _, k := range sleeping {
		if c := k.value; slices.ContainsFunc(c.Records, (*Entry).wanted) {
			s.sleeping.push(k.key, c)
		} else {
			c.due = 0
			s.followUp = append(s.followUp, c)
		}
	}
	e.unparkCalls()
}

func (en *Entry) wanted() bool { return en.Reading.live() && en.unfinished() }

func (e *Engine) callDeadline() Time {
	t := Never
	if s := &e.sched; len(s.sleeping) > 0 {
		t = Time(s.sleeping[0].key)
	}
	if e.cfg.BatchWait > 0 && e.freeSlots() > 0 {
		if l := e.oldestLane(); l != nil {
			t = min(t, e.batchDeadline(l))
		}
	}
	return t
}
