package engine

import (
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/status"
	"github.com/harken/harken/listener"
)

// Partitions returns the partitions that the member is assigned, and after them any
// others of which it still has records.
func (e *Engine) Partitions() (ps []listener.TopicPartition) {
	seen := map[listener.TopicPartition]bool{}
	add := func(p listener.TopicPartition) {
		if !seen[p] {
			seen[p], ps = true, append(ps, p)
		}
	}
	if e.Stopped() {
		return nil
	}
	for _, p := range e.fetcher.assigned {
		add(p.TopicPartition)
	}
	for at := range e.calls.inFlight {
		add(at.TopicPartition)
	}
	return ps
}

// Status describes the member's partitions, without Committed and Lag.
func (e *Engine) Status(now clock.Time) []status.Partition {
	names := e.Partitions()
	all, byName := make([]status.Partition, len(names)), map[listener.TopicPartition]*status.Partition{}
	load := e.calls.load()
	for i, name := range names {
		all[i] = status.Partition{
			TopicPartition: name, Committed: driver.None, Lag: driver.None, Oldest: driver.None, CallOffset: driver.None,
			Paused: e.fetcher.pauses.Has(name), Full: load.records >= e.cfg.MaxInFlight || load.bytes >= e.cfg.MaxInFlightBytes,
		}
		byName[name] = &all[i]
	}
	for p, wait := range e.fetcher.waits {
		if s := byName[p.TopicPartition]; s != nil {
			s.TopicErr = wait.err
		}
	}
	for _, s := range e.sessions {
		if err := e.lastingErr(s, now); err != nil && !e.Stopped() {
			for _, p := range e.fetcher.byLeader[s.broker] {
				byName[p.TopicPartition].TopicErr = err
			}
		}
	}
	for _, r := range e.calls.records() {
		describe(byName[r.TopicPartition], r, now)
	}
	for _, c := range e.calls.running {
		if first := c.Records[0]; byName[first.TopicPartition] != nil && now-c.Started >= byName[first.TopicPartition].CallAge {
			byName[first.TopicPartition].CallOffset, byName[first.TopicPartition].CallAge = first.offset, now-c.Started
		}
	}
	return all
}

// describe adds r to its partition's status. Records must come in order.
func describe(s *status.Partition, r *Record, now clock.Time) {
	if s.InFlight++; s.InFlight == 1 {
		s.Oldest, s.OldestAge, s.NotDue = r.offset, now-r.acquiredAt, r.phase == waiting && r.history == nil && r.due > now
	}
	switch {
	case r.phase == unacked:
		s.Unacked++
	case r.phase == parked:
		if s.Parked++; s.Parked == 1 {
			s.ParkedOffset, s.ParkedErr = r.offset, r.history.LastError()
		}
	case s.Outage == nil && r.history.Outage() != nil:
		s.Outage, s.OutageOffset = r.history.Outage(), r.offset
	}
}

// Holds returns every call and record that keeps the group's offsets from moving,
// however briefly it has.
func (e *Engine) Holds() (holds []status.Hold) {
	for p, wait := range e.fetcher.waits {
		if wait.err != nil {
			holds = append(holds, status.Hold{TopicPartition: p.TopicPartition, Reason: status.Refused, Offset: driver.None, Err: wait.err})
		}
	}
	for _, c := range e.calls.running {
		holds = append(holds, status.Hold{TopicPartition: c.Records[0].TopicPartition, Reason: status.Running, Offset: c.Records[0].offset, Since: c.Started})
	}
	records := e.calls.records()
	var keys, values [][]byte // the error of a batch may quote any of its records
	for _, r := range records {
		if r.history != nil {
			keys, values = append(keys, r.Message.Key), append(values, r.Message.Value)
		}
	}
	for i, r := range records {
		h := status.Hold{TopicPartition: r.TopicPartition, Reason: status.Failing, Offset: r.offset, Since: r.failedAt, Err: r.history.LastError(), Keys: keys, Values: values}
		if !e.cfg.Batch {
			h.Keys, h.Values = [][]byte{r.Message.Key}, [][]byte{r.Message.Value}
		}
		switch {
		case r.phase == unacked && (i == 0 || records[i-1].SharePartition != r.SharePartition):
			holds = append(holds, status.Hold{TopicPartition: r.TopicPartition, Reason: status.Unacked, Offset: r.offset, Since: r.acquiredAt})
		case r.phase == parked:
			h.Reason = status.Parked
			holds = append(holds, h)
		case r.phase != unacked && h.Err != nil:
			holds = append(holds, h)
		}
	}
	return holds
}

// OldestCall returns the first record of the call that has run longest, and for how long
// it has run. The record is nil if no call is running.
func (e *Engine) OldestCall(now clock.Time) (*driver.Message, time.Duration) {
	if len(e.calls.running) == 0 {
		return nil, 0
	}
	c := e.calls.running[0]
	return &c.Records[0].Message, now - c.Started
}

// Idle reports whether the member has no call to run or to start.
func (e *Engine) Idle() bool { return len(e.calls.running) == 0 && !e.calls.queues.ready() }
