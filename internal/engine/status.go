package engine

import (
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/status"
	"github.com/harken/harken/listener"
)

// Status describes the member's partitions.
func (e *Engine) Status(now clock.Time) []status.Partition {
	e.calls.EndRun()
	ss := make([]status.Partition, len(e.partitions))
	index := make(map[listener.TopicPartition]*status.Partition, len(ss))
	for i, p := range e.partitions {
		ss[i] = p.status(now)
		index[p.TopicPartition] = &ss[i]
	}
	for _, c := range e.calls.Running() {
		en := c.Records[0]
		if s := index[en.TopicPartition]; s != nil && now-c.Started >= s.CallAge {
			s.CallOffset, s.CallAge = en.Offset, now-c.Started
		}
	}
	for _, c := range e.calls.All() {
		if len(c.Records) == 0 || c.Records[0].Reading.Closed() {
			continue
		}
		en := c.Records[0]
		if s, err := index[en.TopicPartition], en.History.Outage(); err != nil && (s.Outage == nil || en.Offset < s.OutageOffset) {
			s.Outage, s.OutageOffset = err, en.Offset
		}
	}
	return ss
}

func (p *Partition) status(now clock.Time) status.Partition {
	s := status.Partition{
		TopicPartition: p.TopicPartition,
		Committed:      p.commits.Committed(),
		Lag:            p.lag(),
		InFlight:       p.ledger.Open(),
		ReadAhead:      p.fetches.ReadAhead(),
		Unacked:        p.ledger.Unacked(),
		Oldest:         driver.None,
		CallOffset:     driver.None,
		Paused:         p.waitsForAny(aResume),
		Full:           p.engine.fetches.HoldsBack(p.fetches, p.engine.workers(), now),
		NotDue:         p.fetches.NotDue(),
		Preparing:      p.waitsForAny(itsPosition | onAssigned),
		BehindOldCall:  p.calls.BehindOldCall(),
		Starved:        p.engine.fetches.Starved(p.fetches),
		TopicErr:       p.topicErr,
		CommitErr:      p.commits.Refused(),
	}
	if offset, polled, ok := p.ledger.Oldest(); ok {
		s.Oldest, s.OldestAge = offset, now-polled
	}
	if p.reading != nil {
		for en := range p.reading.Parked() {
			if s.Parked++; s.Parked == 1 || en.Offset < s.ParkedOffset {
				s.ParkedOffset, s.ParkedErr = en.Offset, en.History.LastError()
			}
		}
	}
	return s
}

func (p *Partition) lag() int64 {
	first, end := p.fetches.Bounds()
	from := p.commits.Committed()
	if from < 0 {
		from = max(p.ledger.Safe().Offset, first)
	}
	if p.reading == nil || end < 0 || from < 0 {
		return driver.None
	}
	return max(end-from, 0)
}

// OldestCall returns the first record of the call that has run longest, also
// if its partition has gone, and for how long it has run.
func (e *Engine) OldestCall(now clock.Time) (at driver.Offset, age time.Duration, ok bool) {
	for _, c := range e.calls.Running() {
		if en := c.Records[0]; !ok || now-c.Started > age {
			at, age, ok = driver.Offset{TopicPartition: en.TopicPartition, Offset: en.Offset}, now-c.Started, true
		}
	}
	return at, age, ok
}
