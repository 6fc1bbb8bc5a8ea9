package member

import (
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/listener"
)

// Subscribe has the member read these source topics, or their retry topics.
func (m *Member) Subscribe(sources []string) {
	if len(sources) == 0 {
		return
	}
	topics := make([]string, len(sources))
	for i, t := range sources {
		if topics[i] = t; m.cfg.Level != nil {
			topics[i] += m.cfg.Level.Suffix
		}
	}
	m.do(func(engine.Time) { m.topics, m.health.subscribed = topics, true })
}

// Cluster returns the member's connection to the brokers.
func (m *Member) Cluster() driver.Cluster { return m.cfg.Consumer }

// SetPauses replaces the user's pauses. Their map must not change afterwards.
func (m *Member) SetPauses(ps engine.Pauses) { m.do(func(engine.Time) { m.eng.SetPauses(ps) }) }

// Owns reports whether the member has a partition and is not giving it up.
func (m *Member) Owns(p listener.TopicPartition) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.eng.Owns(p)
}

// Seek moves all of the partitions or, if it does not own them all, none, and
// reports which.
func (m *Member) Seek(to []driver.Offset) bool {
	m.lock()
	defer m.unlock()
	for _, o := range to {
		if !m.eng.Owns(o.TopicPartition) {
			return false
		}
	}
	m.eng.Seek(to, m.now)
	return true
}

// Err returns what is ending the member, if anything has gone wrong.
func (m *Member) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.eng.Err()
}

// A Status is a member's share of the container's.
type Status struct {
	Partitions  []engine.Status
	LastPoll    time.Time
	LastError   error
	LastErrorAt time.Time
}

// Status describes the member now.
func (m *Member) Status() Status {
	m.lock()
	s := Status{Partitions: m.eng.Status(m.now), LastPoll: m.start.Add(m.health.polled)}
	m.unlock()
	s.LastErrorAt, s.LastError = m.log.last()
	return s
}

func (m *Member) gauges() []telemetry.Partition {
	var ps []telemetry.Partition
	for _, s := range m.Status().Partitions {
		ps = append(ps, telemetry.Partition{TopicPartition: s.TopicPartition, Lag: s.Lag, InFlight: s.InFlight, OldestAge: s.OldestAge})
	}
	return ps
}
