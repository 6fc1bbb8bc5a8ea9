// Package schedule decides which records a free worker is given, and when.
//
// A polled record waits in a queue with the records that it must stay in order
// with (queue.go). [Scheduler.Pick] makes a [Call] from the oldest queues, once
// the rate limit and the breaker allow it (pacing.go). A call keeps its queues until
// each of its records is settled, also while it waits to be tried again (call.go) or
// is parked (park.go), which is what keeps order across retries. A lone worker is
// given a run of records at a time (run.go).
package schedule

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/pace"
	"github.com/harken/harken/listener"
)

// Config is what a Scheduler needs to know of a container's settings.
type Config struct {
	Ordering  Ordering
	Batch     bool
	MaxBatch  int
	BatchWait time.Duration
	// Manual leaves a record that was handled unfinished, until it is acked.
	Manual bool
	// Atomic says that a call's writes commit with its offsets. A batch then
	// holds one partition, and a failure undoes all of it.
	Atomic  bool
	Retries failure.Retries
	Pacer   *pace.Member // may be nil
	// DrainTimeout is how long a call from before a seek may keep its context.
	DrainTimeout time.Duration
	// Context, which never ends, is the parent of the calls' contexts.
	Context context.Context
	Note    func(note.Note)
}

// A Scheduler holds the records of one member from their poll until their last call.
type Scheduler struct {
	cfg        Config
	partitions map[listener.TopicPartition]*Partition
	queues     queues
	contexts   contexts     // of calls with records of several partitions
	behind     []*Partition // those that are BehindOldCall, until its context has ended

	running  []*Call
	followUp []*Call     // go on at once: a recovery, or the parts of a split batch
	retries  []*Call     // their back-off is over
	sleeping heap[*Call] // by the end of their back-off
	blocked  []*Call     // one of their partitions is blocked
	pool     pool[Call]

	run       *Call // the one that has a run which has not ended, or nil
	runEndsAt clock.Time

	pickedRetry bool       // so the next pick is of new records, if there is a choice
	batchAt     clock.Time // when the batch that the last pick left to fill is due
	paced       bool       // the pacer was asked about the call that was last picked
	pacedUntil  clock.Time
}

// New returns a scheduler without partitions.
func New(cfg Config) *Scheduler {
	return &Scheduler{cfg: cfg, partitions: map[listener.TopicPartition]*Partition{}, batchAt: clock.Never}
}

// Running returns the calls that have started and not returned. The caller must
// not change the slice.
func (s *Scheduler) Running() []*Call { return s.running }

// All returns every call that is running or is waiting to run again.
func (s *Scheduler) All() []*Call {
	all := slices.Concat(s.running, s.followUp, s.retries, s.blocked)
	for _, k := range s.sleeping {
		all = append(all, k.value)
	}
	return all
}

// HasWork reports whether a record waits only for a worker, or for its batch to fill.
func (s *Scheduler) HasWork() bool {
	return len(s.followUp)+len(s.retries) > 0 || s.queues.oldest() != nil
}

// Ready returns how many records could run now, counting those in c's queues.
func (s *Scheduler) Ready(c *Call) int {
	n := s.queues.records
	for _, q := range c.queues {
		n += q.taken + q.length
	}
	return n
}

// A Kind says where a picked call comes from.
type Kind uint8

// The kinds of pick.
const (
	FollowUp Kind = iota // a recovery, a part of a split batch, or a call that was blocked
	Retry                // its back-off is over
	Fresh                // records that have not been in a call
)

// Pick returns the call for one of so many free workers, or nil. The caller
// passes it to Start, or keeps it a while and passes it to Release.
//
// Retries and fresh records take turns, so that neither a short back-off nor a
// backlog can starve the other.
func (s *Scheduler) Pick(freeWorkers int, now clock.Time) (*Call, Kind) {
	s.paced, s.pacedUntil, s.batchAt = false, 0, clock.Never
	if len(s.followUp) > 0 {
		return s.shiftAllowed(&s.followUp, now), FollowUp
	}
	q := s.queues.oldest()
	s.batchAt = s.batchDue(q)
	fresh := s.batchAt <= now
	if len(s.retries) > 0 && (!fresh || !s.pickedRetry) {
		c := s.shiftAllowed(&s.retries, now)
		s.pickedRetry = s.pickedRetry || c != nil
		return c, Retry
	}
	if !fresh {
		return nil, Fresh
	}
	records := 1
	if q.head.needsHandler() {
		if s.cfg.Batch && !q.head.History.Alone() {
			records = min(s.cfg.MaxBatch, s.queues.records)
		}
		if records = s.allow(records, now); records == 0 {
			return nil, Fresh
		}
	}
	s.pickedRetry = false
	return s.gather(q, records, freeWorkers), Fresh
}

// batchDue returns when a call that starts with q stops waiting to fill.
func (s *Scheduler) batchDue(q *queue) clock.Time {
	switch {
	case q == nil:
		return clock.Never
	case s.cfg.BatchWait == 0 || s.queues.records >= s.cfg.MaxBatch || q.reading.partition.owner.Full():
		return 0
	}
	return clock.After(q.head.polled, s.cfg.BatchWait)
}

// gather builds a call from the oldest queues, beginning with first.
func (s *Scheduler) gather(first *queue, maxRecords, freeWorkers int) *Call {
	c := s.pool.get()
	maxQueues := len(s.queues.ready)
	if maxRecords > 1 && s.cfg.BatchWait == 0 { // leave queues for the other free workers
		maxQueues = 1 + (maxQueues-1)/freeWorkers
	}
	for {
		q := s.queues.take()
		c.queues, q.call = append(c.queues, q), c
		c.Records = append(c.Records, q.pop())
		for len(c.Records) < maxRecords && q.head != nil && !q.head.History.Alone() {
			c.Records = append(c.Records, q.pop())
		}
		if len(c.Records) == maxRecords || len(c.queues) == maxQueues {
			break
		}
		if q = s.queues.oldest(); q == nil || q.head.History.Alone() || s.cfg.Atomic && q.reading != first.reading {
			break
		}
	}
	if s.cfg.Ordering == ByKey && len(c.queues) > 1 {
		slices.SortFunc(c.Records, func(a, b *Entry) int { return cmp.Compare(a.seq, b.seq) })
	}
	return c
}

// Wake makes the calls whose back-off is over ready to be picked, and ends a run,
// and the contexts of old calls, that have had their time.
func (s *Scheduler) Wake(now clock.Time) {
	if now >= s.runEndsAt {
		s.EndRun()
	}
	if len(s.behind) > 0 {
		s.cancelOldCalls(now)
	}
	for len(s.sleeping) > 0 && clock.Time(s.sleeping[0].key) <= now {
		s.Release(s.sleeping.pop(), now)
	}
}

// Deadline returns when Wake or Pick next has something new. If a worker is
// free, the last Pick must have returned nil.
func (s *Scheduler) Deadline(freeWorker bool) clock.Time {
	t := clock.Never
	if len(s.sleeping) > 0 {
		t = clock.Time(s.sleeping[0].key)
	}
	if s.run != nil {
		t = min(t, s.runEndsAt)
	}
	for _, p := range s.behind {
		t = min(t, p.cancelAt)
	}
	if freeWorker {
		t = min(t, cmp.Or(s.pacedUntil, s.batchAt))
	}
	return t
}

// unblockCalls has the blocked calls looked at again.
func (s *Scheduler) unblockCalls() { s.followUp, s.blocked = append(s.followUp, s.blocked...), nil }

// dropUnwanted wakes the calls that have no record left to deliver, so that no
// queue waits out a back-off that has lost its cause.
func (s *Scheduler) dropUnwanted() {
	s.sleeping.remove(func(c *Call) bool {
		if slices.ContainsFunc(c.Records, (*Entry).wanted) {
			return false
		}
		c.due, s.followUp = 0, append(s.followUp, c)
		return true
	})
	s.unblockCalls()
}
