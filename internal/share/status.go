package share

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/status"
	"github.com/harken/harken/internal/share/engine"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/listener"
)

// Status describes the member now. Committed and Lag are those of the whole group.
func (m *Member) Status() (s status.Member) {
	m.mon.read(func(e *engine.Engine, now clock.Time) {
		s.Partitions, s.LastPoll = e.Status(now), m.mon.start.Add(m.heartbeat.answeredAt)
		for i := range s.Partitions {
			p := &s.Partitions[i]
			if o, ok := m.watcher.offsets[p.TopicPartition]; ok {
				p.Committed, p.Lag = o.Start, o.Lag
			}
			if err := m.heartbeat.assignment.Unreadable[p.Topic]; err != nil {
				p.TopicErr = err
			}
		}
	})
	s.LastErrorAt, s.LastError = m.log.LastError()
	return s
}

func (m *Member) gauges() telemetry.Gauges {
	var partitions []status.Partition
	for _, other := range m.speaksFor {
		partitions = append(partitions, other.Status().Partitions...)
	}
	return telemetry.Gauges{Partitions: status.Merge(partitions), HasBreaker: m.cfg.Plan.Policy.Breaker > 0, BreakerOpen: m.cfg.Pacer.Outage() != nil}
}

// Owns reports whether the member may get, or has, records of a partition.
func (m *Member) Owns(p listener.TopicPartition) (owns bool) {
	m.mon.read(func(e *engine.Engine, _ clock.Time) { owns = slices.Contains(e.Partitions(), p) })
	return owns
}

// Holds returns what the member's records wait for, and the time that their Since counts from.
func (m *Member) Holds() (holds []status.Hold, start time.Time) {
	m.mon.read(func(e *engine.Engine, _ clock.Time) { holds = e.Holds() })
	return holds, m.mon.start
}

// Live returns an error if a call or OnIdle is stuck.
func (m *Member) Live() (err error) {
	limit := m.cfg.StuckAfter
	m.mon.read(func(e *engine.Engine, now clock.Time) {
		if r, age := e.OldestCall(now); r != nil && age >= limit {
			err = status.Stuck(fmt.Sprintf("the call for %v offset %d", r.TopicPartition, r.Offset), age, limit)
		} else if since := m.idle.since; since != 0 && now-since >= limit {
			err = status.Stuck("OnIdle", now-since, limit)
		}
	})
	return err
}

// Ready returns nil while the member is in its group and in touch with a broker.
func (m *Member) Ready() (err error) {
	m.mon.read(func(e *engine.Engine, now clock.Time) {
		switch {
		case e.Stopping():
			err = errors.New("stopping")
		case m.watcher.unreachable != nil:
			err = fmt.Errorf("%w: %w", status.ErrUnreachable, m.watcher.unreachable)
		default:
			err = m.heartbeat.outOfGroup(now)
		}
	})
	return err
}
