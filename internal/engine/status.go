package engine

import (
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A Status describes one partition. An offset or lag that is unknown is None.
type Status struct {
	listener.TopicPartition
	Committed, Lag int64
	InFlight       int
	Unacked        int
	Oldest         int64 // the first unfinished offset
	OldestAge      time.Duration
	CallOffset     int64 // the first offset of the call that has run longest
	CallAge        time.Duration

	Paused, Full, NotDue, Preparing bool
}

// Status describes the member's partitions.
func (e *Engine) Status(now Time) []Status {
	ss := make([]Status, len(e.parts))
	for i, p := range e.parts {
		s := Status{
			TopicPartition: p.TopicPartition,
			Committed:      p.progress.committed,
			Lag:            p.lag(),
			Oldest:         driver.None,
			CallOffset:     driver.None,
			Paused:         p.gates&paused != 0,
			Full:           p.gates&full != 0,
			NotDue:         p.gates&notDue != 0,
			Preparing:      p.gates&(locating|greeting) != 0,
		}
		if p.r != nil {
			l := &p.r.ledger
			s.InFlight, s.Unacked = l.Open(), l.Unacked()
			if offset, polled, ok := l.Oldest(); ok {
				s.Oldest, s.OldestAge = offset, now-polled
			}
		}
		ss[i] = s
	}
	index := make(map[listener.TopicPartition]*Status, len(ss))
	for i := range ss {
		index[ss[i].TopicPartition] = &ss[i]
	}
	for _, c := range e.sched.running {
		en := c.Records[0]
		if s := index[en.TopicPartition]; s != nil && now-c.started >= s.CallAge {
			s.CallOffset, s.CallAge = en.Offset, now-c.started
		}
	}
	return ss
}

func (p *Partition) lag() int64 {
	if p.r == nil || p.fetch.end < 0 {
		return driver.None
	}
	from := p.progress.committed
	if from < 0 {
		from = max(p.r.ledger.Safe().Offset, p.fetch.first)
	}
	if from < 0 {
		return driver.None
	}
	return max(p.fetch.end-from, 0)
}

// OldestCall returns the first record of the call that has run longest, also
// if its partition has gone, and for how long it has run.
func (e *Engine) OldestCall(now Time) (at driver.Offset, age time.Duration, ok bool) {
	for _, c := range e.sched.running {
		if en := c.Records[0]; !ok || now-c.started > age {
			at, age, ok = driver.Offset{TopicPartition: en.TopicPartition, Offset: en.Offset}, now-c.started, true
		}
	}
	return at, age, ok
}

// Unfetched returns the partitions whose end offset no fetch keeps up to date.
func (e *Engine) Unfetched() []listener.TopicPartition {
	var names []listener.TopicPartition
	for _, p := range e.parts {
		if p.gates&leaving == 0 && (p.fetch.paused || p.fetch.end < 0 || len(e.flow.brim) > 0) {
			names = append(names, p.TopicPartition)
		}
	}
	return names
}
