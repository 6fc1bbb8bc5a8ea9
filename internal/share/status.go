package share

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/status"
	"github.com/harken/harken/internal/logging"
	"github.com/harken/harken/internal/share/engine"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/listener"
)

// Status describes the member now. Committed and Lag are those of the whole group.
func (m *Member) Status() (s status.Member) {
	seen := m.watcher.read()
	m.mon.read(func(e *engine.Engine, now clock.Time) {
		s.Partitions, s.LastPoll = e.Status(now), m.mon.start.Add(m.heartbeat.answeredAt)
		for i := range s.Partitions {
			p := &s.Partitions[i]
			if o, ok := seen.offsets[p.TopicPartition]; ok {
				p.Committed, p.Lag = o.Start, o.Lag
			}
			// The broker locks offsets only within a window from the partition's oldest unfinished
			// record. That record holds up the group once records lie beyond the window, and at
			// least half a window's worth after it are finished.
			span, window := seen.ends[p.TopicPartition]-p.Oldest, int64(seen.window)
			if p.InFlight > 0 && p.OldestAge > watchInterval && p.Lag > 0 && span > window && span-p.Lag >= window/2 {
				p.Window = seen.window
			}
			if err := m.heartbeat.assignment.Unreadable[p.Topic]; err != nil {
				p.TopicErr = err
			}
		}
	})
	s.LastErrorAt, s.LastError = m.log.LastError()
	return s
}

func (m *Member) warnOfFullWindows() {
	for _, p := range m.Status().Partitions {
		if p.Window != 0 && m.warnedAt[p.TopicPartition] != p.Oldest+1 {
			m.warnedAt[p.TopicPartition] = p.Oldest + 1
			m.log.Limited(slog.LevelWarn, "an unfinished record holds up its partition, since the broker locks only so many offsets beyond it; see "+maxLocks,
				nil, append(logging.At(p.TopicPartition, p.Oldest), slog.Int("offsets", p.Window))...)
		}
	}
}

// gauges are those of all the container's members, since several may have one partition.
func (m *Member) gauges() telemetry.Gauges {
	var partitions []status.Partition
	for _, other := range m.watcher.members {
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

// Ready returns nil while the member is in its group and can fetch from its brokers.
func (m *Member) Ready() (err error) {
	unreachable := m.watcher.read().unreachable
	m.mon.read(func(e *engine.Engine, now clock.Time) {
		switch {
		case e.Stopping():
			err = errors.New("stopping")
		case unreachable != nil:
			err = fmt.Errorf("%w: %w", status.ErrUnreachable, unreachable)
		default:
			err = cmp.Or(m.heartbeat.outOfGroup(now), e.SessionErr(now))
		}
	})
	return err
}
