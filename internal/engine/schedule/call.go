package schedule

import (
	"context"
	"slices"

	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/pace"
)

// A Call is one invocation of the handler, or of recovery. Inside the scheduler
// it lives on through back-offs and splits, until each of its records is
// settled. A worker may read the exported fields while the call runs, but Records
// only through [Call.First] unless the call is a batch.
//
// Its way is Pick, Start, Returned and Release.
type Call struct {
	Context context.Context
	Records []*Entry
	// Failure, if not nil, makes this the recovery of Records[0].
	// Retryable says that a retry topic may still help it.
	Failure   error
	Retryable bool
	// Skips says that the call is to do nothing but move the sink past Records[0].
	Skips   bool
	Started clock.Time

	due      clock.Time // when Records may run; 0 makes them a follow-up
	later    []step     // what follows Records, last first
	queues   []*queue
	readings []*Reading   // of Records, from Start to Release
	context  *callContext // nil unless it is running
	paced    pace.Call
	parked   bool
	index    int // in Scheduler.running
	first    *Entry
	run      run
	earlier  Progress // of the records of its run before Records
}

// First returns the record that the call started with. It needs no lock.
func (c *Call) First() *Entry { return c.first }

// Unsettled returns every record that c has yet to settle.
func (c *Call) Unsettled() []*Entry {
	all := slices.Clone(c.Records)
	for _, step := range c.later {
		all = append(all, step.records...)
	}
	return all
}

// A step is some records to be delivered together.
type step struct {
	records []*Entry
	due     clock.Time
}

// Start marks c as running. It reports false, and takes c back, if c has nothing
// to run now.
func (s *Scheduler) Start(c *Call, now clock.Time) bool {
	if s.prune(c); len(c.Records) == 0 {
		s.Release(c, now)
		return false
	}
	if s.cfg.Atomic {
		if i := slices.IndexFunc(c.Records, func(en *Entry) bool { return en.skipped }); i >= 0 {
			c.cut(max(i, 1))
		}
	}
	first := c.Records[0]
	// Pick did not ask the pacer if the first record needed no handler. That one has now been
	// pruned, so the call must be picked again.
	if !s.paced && first.needsHandler() && s.cfg.Pacer.Limits() {
		s.Release(c, now)
		return false
	}
	if o := first.History.TakePending(); o != nil && !first.skipped {
		s.planRetry(c, *o, now)
		s.Release(c, now)
		return false
	}
	for _, en := range c.Records {
		if p := en.Reading.partition; p.Blocked() && !en.skipped {
			c.readings = c.readings[:0]
			s.blocked = append(s.blocked, c)
			return false
		}
		if n := len(c.readings); n == 0 || c.readings[n-1] != en.Reading && !slices.Contains(c.readings, en.Reading) {
			c.readings = append(c.readings, en.Reading)
		}
		en.delivered = true
	}
	for _, r := range c.readings {
		r.running++
		r.unreleased++
	}
	if p := first.Reading.partition; len(c.readings) == 1 {
		c.context = p.contexts.get(p.callContext)
	} else {
		c.context = s.contexts.get(s.cfg.Context)
	}
	if s.paced && first.needsHandler() {
		c.paced = s.cfg.Pacer.Start(len(c.Records), now)
	}
	c.Context, c.Skips = c.context.ctx, first.skipped
	c.Retryable, c.Failure = first.History.Recovery()
	c.Started, c.index, c.first = now, len(s.running), first
	s.running = append(s.running, c)
	return true
}

// Progress is what one call did for its records.
type Progress struct {
	Settled  int // records that need no further call
	Finished int // those of them that it finished; the others wait for an ack
	// Late says that one of its readings had been closed, so that a partition may
	// have stopped being BehindOldCall.
	Late bool
}

// Returned applies c's outcome. With the verdicts Stop and NotOwner the records
// that failed stay as they are. c keeps its queues until Release.
func (s *Scheduler) Returned(c *Call, o failure.Outcome, now clock.Time) (p Progress) {
	result := pace.Result{Interrupted: o.Verdict == failure.NotOwner}
	if o.Verdict == failure.Outage {
		result.Outage = o.Err
	}
	s.tellPacer(c, result, now)
	p = s.stopRunning(c)
	defer c.giveContextBack()
	if o.Verdict == failure.Success {
		s.settle(c, c.Records, s.cfg.Manual && c.Failure == nil, &p)
		c.Records = c.Records[:0]
		return p
	}
	if o.Verdict == failure.NotOwner {
		return p
	}
	if o.Verdict == failure.Parked && c.Records[0].wanted() {
		n := noteOf(c.Records[0], o.Err)
		n.Kind = note.Parked
		s.cfg.Note(n)
		c.park()
		return p
	}
	o.Indexed = o.Indexed && c.Failure == nil && o.Index >= 0 && o.Index < len(c.Records)
	var prefix []*Entry
	if o.Indexed {
		prefix, c.Records = c.Records[:o.Index:o.Index], c.Records[o.Index:]
		if !s.cfg.Atomic {
			s.settle(c, prefix, s.cfg.Manual && o.PrefixPending, &p)
			prefix = nil
		}
	}
	if o.Verdict == failure.Stop {
		return p
	}
	s.planRetry(c, o, now)
	if len(prefix) > 0 { // their writes were rolled back with the call
		c.putFirst(prefix)
	}
	return p
}

// Interrupted is Returned for a call that failed because it was cut short,
// which says nothing about its records.
func (s *Scheduler) Interrupted(c *Call, now clock.Time) Progress {
	s.tellPacer(c, pace.Result{Interrupted: true}, now)
	defer c.giveContextBack()
	return s.stopRunning(c)
}

func (c *Call) giveContextBack() {
	c.context.giveBack()
	c.context = nil
}

func (s *Scheduler) stopRunning(c *Call) (progress Progress) {
	s.EndRun()
	progress, c.earlier, c.run.entries = c.earlier, Progress{}, c.run.entries[:0]
	last := s.running[len(s.running)-1]
	s.running[c.index], last.index = last, c.index
	s.running = s.running[:len(s.running)-1]
	for _, r := range c.readings {
		if r.running--; !r.closed {
			continue
		}
		if p := s.partitions[r.Name()]; p != nil {
			s.checkOldCalls(p)
			progress.Late = true
		}
	}
	return progress
}

// settle finishes records, or leaves them to their acks, and forgets them.
func (s *Scheduler) settle(c *Call, ens []*Entry, awaitAck bool, p *Progress) {
	for _, en := range ens {
		switch r := en.Reading; {
		case r.closed:
		case awaitAck:
			if r.ledger.AwaitAck(en.Offset) {
				c.context.unacked = append(c.context.unacked, unacked{r, en.Offset})
			}
		case r.ledger.Finish(en.Offset):
			p.Finished++
			r.partition.owner.Finished()
		}
		s.queues.forget(en)
	}
	p.Settled += len(ens)
}

// prune forgets those of c's records that have been acked or are no longer to be delivered.
func (s *Scheduler) prune(c *Call) {
	c.Records = slices.DeleteFunc(c.Records, func(en *Entry) bool {
		if en.Reading.Delivering() && (!en.delivered || en.unfinished()) {
			return false
		}
		s.queues.forget(en)
		return true
	})
}

// planRetry arranges what follows a failure of c.Records, or of the first of
// them if o is Indexed: a wait, a split or a recovery.
func (s *Scheduler) planRetry(c *Call, o failure.Outcome, now clock.Time) {
	n := noteOf(c.Records[0], o.Err)
	failedIsUnwanted := o.Indexed && !c.Records[0].wanted()
	alone := o.Indexed || len(c.Records) == 1 // before pruning: the last one left of a batch has not failed alone
	if s.prune(c); failedIsUnwanted || len(c.Records) == 0 {
		n.Kind = note.Disregarded
		s.cfg.Note(n)
		return
	}
	suspects := c.Records
	if o.Indexed {
		suspects = c.Records[:1]
		c.keepQueueOfFirst()
	}
	histories := make([]*failure.History, len(suspects))
	for i, en := range suspects {
		if en.History == nil {
			en.History = new(failure.History)
		}
		histories[i] = en.History
	}
	if suspects[0].History.LastError() == nil {
		suspects[0].failedAt = now
	}
	if suspects[0].skipped { // it was the sink that failed, so no attempt is used
		o.Verdict = failure.Outage
	}
	n = noteOf(suspects[0], o.Err)
	action, delay := s.cfg.Retries.Next(o, histories, alone)
	n.Kind, n.Count, n.Delay = note.KindOf(action), int64(len(suspects)), delay
	s.cfg.Note(n)
	if action == failure.Split || action == failure.Recover {
		c.cut((len(suspects) + 1) / 2)
	} else {
		c.due = max(clock.After(now, delay), 1)
	}
}

func noteOf(en *Entry, err error) note.Note {
	return note.Note{TopicPartition: en.TopicPartition, Offset: en.Offset, Attempt: en.Attempt(), Err: err}
}

// cut leaves c with its first n records, and makes the rest its next step.
func (c *Call) cut(n int) {
	if front := c.Records[:n]; n < len(c.Records) {
		c.Records = c.Records[n:]
		c.putFirst(front)
	}
}

// putFirst makes ens the next step of c, to run at once.
func (c *Call) putFirst(ens []*Entry) {
	if len(c.Records) > 0 {
		c.later = append(c.later, step{c.Records, c.due})
	}
	c.Records, c.due = slices.Clip(ens), 0
}

// keepQueueOfFirst puts back the records that need not stay behind the first.
// In the midst of a split they stay, because later steps hold their successors.
func (c *Call) keepQueueOfFirst() {
	if len(c.later) > 0 {
		return
	}
	keep := c.Records[0].queue
	for _, en := range slices.Backward(c.Records) {
		if en.queue != keep {
			en.queue.putBack(en)
		}
	}
	c.Records = slices.DeleteFunc(c.Records, func(en *Entry) bool { return en.queue != keep })
}

// Release takes c back from its worker. It frees the queues that c is done with,
// and has what is left of c picked again when it is due.
func (s *Scheduler) Release(c *Call, now clock.Time) {
	c.queues = slices.DeleteFunc(c.queues, func(q *queue) bool {
		if q.taken > 0 {
			return false
		}
		s.queues.giveBack(q)
		return true
	})
	for _, r := range c.readings {
		r.unreleased--
		r.partition.owner.Released()
	}
	clear(c.readings)
	c.readings = c.readings[:0]
	if n := len(c.later); len(c.Records) == 0 && n > 0 {
		c.Records, c.due, c.later = c.later[n-1].records, c.later[n-1].due, c.later[:n-1]
	}
	switch {
	case len(c.Records) == 0:
		c.due = 0 // Start sets the rest
		s.pool.put(c)
	case c.parked && c.Records[0].wanted():
		c.Records[0].Reading.parked[c.Records[0].Offset] = c
	case c.due == 0 && !c.Records[0].needsHandler(): // so that it waits for no call that is paced
		c.parked, s.followUp = false, slices.Insert(s.followUp, 0, c)
	case c.due == 0:
		s.followUp = append(s.followUp, c)
	case c.due <= now:
		c.due = 0
		s.retries = append(s.retries, c)
	default:
		s.sleeping.push(int64(c.due), c)
	}
}
