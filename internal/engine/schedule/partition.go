package schedule

import (
	"context"
	"slices"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/listener"
)

// An Owner is told what becomes of one partition's records.
type Owner interface {
	// Finished is called when a call has finished a record in the ledger.
	Finished()
	// Released is called when a worker is done with a call for the partition.
	Released()
	// Full reports whether no more of the partition will be polled for now, so
	// that a batch need not wait to fill.
	Full() bool
}

// A Partition is one partition for the length of one assignment.
type Partition struct {
	name    listener.TopicPartition
	owner   Owner
	ctx     context.Context
	cancel  context.CancelFunc
	reading *Reading // nil before the first

	contexts    contexts
	callContext context.Context // their parent; a child of ctx, replaced when old calls are cancelled
	cancelCalls context.CancelFunc
	cancelAt    clock.Time // when that happens; 0 if it is not set yet

	suspended     bool
	draining      bool
	behindOldCall bool
	blockedQueues []*queue
}

// Context returns a context that ends when the partition is cancelled. Any goroutine may call it.
func (p *Partition) Context() context.Context { return p.ctx }

// Blocked reports whether no call may start for the partition.
func (p *Partition) Blocked() bool { return p.suspended || p.draining || p.behindOldCall }

// BehindOldCall reports whether a call from before a seek or a rebalance still
// runs. No new call starts before it has returned, so that order holds.
func (p *Partition) BehindOldCall() bool { return p.behindOldCall }

// A Reading is an unbroken pass over a partition. A seek starts a new one.
type Reading struct {
	// Source is where the reading's records send their acks.
	Source delivery.Source

	partition   *Partition
	ledger      *ledger.Ledger
	queues      map[uint64]*queue
	lastQueue   *queue          // that a record was added to, or nil; it saves most lookups
	parked      map[int64]*Call // by offset
	readyQueues int
	running     int // calls
	unreleased  int // the same, and those whose worker waits for a commit
	closed      bool
}

// Name returns what is being read. Any goroutine may call it.
func (r *Reading) Name() listener.TopicPartition { return r.partition.name }

// Closed reports whether the reading's results and acks no longer count.
func (r *Reading) Closed() bool { return r.closed }

// Delivering reports whether the reading's records may still be delivered.
func (r *Reading) Delivering() bool { return !r.closed && !r.partition.draining }

// Running reports whether a call for the reading has started and not returned.
func (r *Reading) Running() bool { return r.running > 0 }

// Idle reports whether no worker has, or is about to get, any of its records.
func (r *Reading) Idle() bool { return r.readyQueues+r.unreleased == 0 }

// Add returns a new partition, which is suspended and has no reading.
func (s *Scheduler) Add(name listener.TopicPartition, owner Owner) *Partition {
	p := &Partition{name: name, owner: owner, suspended: true}
	p.ctx, p.cancel = context.WithCancel(s.cfg.Context)
	p.callContext, p.cancelCalls = context.WithCancel(p.ctx)
	s.partitions[name] = p
	s.checkOldCalls(p)
	return p
}

// Remove cancels and forgets p.
func (s *Scheduler) Remove(p *Partition) {
	s.Cancel(p)
	delete(s.partitions, p.name)
}

// Open closes p's reading, and starts one that keeps its records in l.
func (s *Scheduler) Open(p *Partition, l *ledger.Ledger) *Reading {
	s.Close(p)
	p.reading = &Reading{partition: p, ledger: l, queues: map[uint64]*queue{}, parked: map[int64]*Call{}}
	return p.reading
}

// Close drops the waiting records of p's reading, and makes the results of its
// running calls void.
func (s *Scheduler) Close(p *Partition) {
	s.EndRun()
	if r := p.reading; r != nil && !r.closed {
		r.closed, r.queues, r.lastQueue, r.parked, p.blockedQueues = true, nil, nil, nil, nil
		s.checkOldCalls(p)
		s.dropUnwanted()
	}
}

// Enqueue adds a polled record to r and its ledger. key is the hash of what
// ByKey keeps in order.
func (s *Scheduler) Enqueue(r *Reading, m *driver.Message, key uint64, deliveries int, h *failure.History, now clock.Time) {
	r.ledger.Add(m.Offset, m.Epoch, m.Size(), now)
	en := s.queues.add(r, s.cfg.Ordering, key)
	en.Message, en.Deliveries, en.History, en.polled = *m, deliveries, h, now
}

// Suspend keeps p's calls from starting, or lets them start again.
func (s *Scheduler) Suspend(p *Partition, suspended bool) {
	s.EndRun()
	s.setBlock(p, &p.suspended, suspended)
}

// Drain starts no further call for ps. The results of running calls still count.
func (s *Scheduler) Drain(ps ...*Partition) {
	s.EndRun()
	for _, p := range ps {
		p.draining = true
	}
	s.dropUnwanted()
}

// Cancel closes p's reading and ends the contexts of its calls.
func (s *Scheduler) Cancel(p *Partition) {
	s.Close(p)
	p.cancel()
	s.contexts.cancel(p, s.running)
}

// Busy reports whether a call that started during p's assignment is running.
func (s *Scheduler) Busy(p *Partition) bool {
	return p.reading != nil && p.reading.Running() ||
		p.behindOldCall && s.runs(func(r *Reading) bool { return r.partition == p })
}

func (s *Scheduler) checkOldCalls(p *Partition) {
	behind := s.runs(func(r *Reading) bool { return r.closed && r.Name() == p.name })
	if behind != p.behindOldCall {
		if s.behind = slices.DeleteFunc(s.behind, func(q *Partition) bool { return q == p }); behind {
			s.behind, p.cancelAt = append(s.behind, p), 0
		}
	}
	s.setBlock(p, &p.behindOldCall, behind)
}

// cancelOldCalls ends the contexts of calls that have kept a partition waiting
// for DrainTimeout. No newer call has started for it meanwhile.
func (s *Scheduler) cancelOldCalls(now clock.Time) {
	s.behind = slices.DeleteFunc(s.behind, func(p *Partition) bool {
		if p.cancelAt == 0 {
			p.cancelAt = clock.After(now, s.cfg.DrainTimeout)
		}
		if now < p.cancelAt {
			return false
		}
		p.cancelCalls()
		p.callContext, p.cancelCalls = context.WithCancel(p.ctx)
		s.contexts.cancel(p, s.running)
		return true
	})
}

// runs reports whether a running call has a record of a reading that matches.
func (s *Scheduler) runs(match func(*Reading) bool) bool {
	return slices.ContainsFunc(s.running, func(c *Call) bool { return slices.ContainsFunc(c.readings, match) })
}

// setBlock sets one of the reasons why p is blocked. When the last goes, what
// waited for p can be picked again.
func (s *Scheduler) setBlock(p *Partition, reason *bool, set bool) {
	was := p.Blocked()
	if *reason = set; !was || p.Blocked() {
		return
	}
	for _, q := range p.blockedQueues {
		s.queues.makeReady(q)
	}
	p.blockedQueues = nil
	s.unblockCalls()
}
