package member

import (
	"errors"
	"fmt"
	"time"

	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/telemetry"
)

// stallMargin is how much longer than a revoke may take the poller may go
// without a turn.
const stallMargin = 30 * time.Second

// A Status is a member's share of the container's.
type Status struct {
	Partitions  []engine.Status
	LastPoll    time.Time
	LastError   error
	LastErrorAt time.Time
}

// Status describes the member now.
func (m *Member) Status() (s Status) {
	m.mon.read(func(e *engine.Engine, now clock.Time) {
		s.Partitions, s.LastPoll = e.Status(now), m.mon.start.Add(m.poller.lastTurn)
	})
	s.LastErrorAt, s.LastError = m.log.LastError()
	return s
}

func (m *Member) gauges() []telemetry.Partition {
	var ps []telemetry.Partition
	for _, s := range m.Status().Partitions {
		ps = append(ps, telemetry.Partition{TopicPartition: s.TopicPartition, Lag: s.Lag, InFlight: s.InFlight, OldestAge: s.OldestAge})
	}
	return ps
}

// Live returns an error if a call or hook is stuck, or polling has stalled.
func (m *Member) Live() (err error) {
	limit, ec := m.cfg.StuckAfter, &m.cfg.Engine
	stuck := func(what string, age time.Duration) error {
		return fmt.Errorf("%s has not returned in %v (StuckAfter is %v)", what, age.Round(time.Millisecond), limit)
	}
	m.mon.read(func(e *engine.Engine, now clock.Time) {
		if at, age, ok := e.OldestCall(now); ok && age >= limit {
			err = stuck(fmt.Sprintf("the call for %v offset %d", at.TopicPartition, at.Offset), age)
		} else if name, age := m.hooks.oldest(now); name != "" && age >= limit {
			err = stuck(name, age)
		} else if age := now - m.poller.lastTurn; age >= max(limit, ec.DrainTimeout+ec.CommitTimeout+stallMargin) && !e.Stopping() {
			err = fmt.Errorf("the poll loop of group %q has stalled for %v", m.cfg.Group, age.Round(time.Second))
		}
	})
	return err
}

// Ready returns nil while the member is in its group and in touch with a broker.
func (m *Member) Ready() (err error) {
	m.mon.read(func(e *engine.Engine, _ clock.Time) {
		switch {
		case e.Stopping():
			err = errors.New("stopping")
		case m.watcher.unreachable != nil:
			err = fmt.Errorf("no broker answers: %w", m.watcher.unreachable)
		case m.poller.membership == joining:
			err = fmt.Errorf("waiting to join group %q", m.cfg.Group)
		}
	})
	return err
}
