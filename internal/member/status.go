package member

import (
	"errors"
	"fmt"
	"time"

	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/status"
	"github.com/harken/harken/internal/telemetry"
)

// stallMargin is how much longer than a revoke may take the poller may go
// without a turn.
const stallMargin = 30 * time.Second

func (m *member) status() (s status.Member) {
	m.mon.read(func(e *engine.Engine, now clock.Time) {
		s.Partitions, s.LastPoll = e.Status(now), m.mon.start.Add(m.poller.lastTurn)
	})
	s.LastErrorAt, s.LastError = m.log.LastError()
	return s
}

func (m *member) gauges() telemetry.Gauges {
	return telemetry.Gauges{Partitions: m.status().Partitions, HasBreaker: m.cfg.Plan.Policy.Breaker > 0, BreakerOpen: m.cfg.Pacer.Outage() != nil}
}

// live returns an error if a call or hook is stuck, or polling has stalled.
func (m *member) live() (err error) {
	limit, ec := m.cfg.StuckAfter, &m.cfg.Engine
	m.mon.read(func(e *engine.Engine, now clock.Time) {
		if at, age, ok := e.OldestCall(now); ok && age >= limit {
			err = status.Stuck(fmt.Sprintf("the call for %v offset %d", at.TopicPartition, at.Offset), age, limit)
		} else if name, age := m.hooks.oldest(now); name != "" && age >= limit {
			err = status.Stuck(name, age, limit)
		} else if age := now - m.poller.lastTurn; age >= max(limit, ec.DrainTimeout+ec.CommitTimeout+stallMargin) && !e.Stopping() {
			err = fmt.Errorf("the poll loop%s has stalled for %v", m.ofGroup(), age.Round(time.Second))
		}
	})
	return err
}

// ready returns nil while the member is in its group, in touch with a broker and
// getting the records that there are.
func (m *member) ready() (err error) {
	m.mon.read(func(e *engine.Engine, _ clock.Time) {
		starved, waited := e.Starved()
		switch {
		case e.Stopping():
			err = errors.New("stopping")
		case m.watcher.unreachable != nil:
			err = fmt.Errorf("%w: %w", status.ErrUnreachable, m.watcher.unreachable)
		case m.poller.membership == joining && m.cfg.Reads != nil:
			err = errors.New("looking up its partitions")
		case m.poller.membership == joining:
			err = fmt.Errorf("waiting to join group %q; after a crash or a long outage, that may last until "+
				"the session of a member that has gone times out", m.cfg.Group)
		case waited >= status.StarvedAfter+m.cfg.FetchWait:
			err = fmt.Errorf("the broker has records for %v, but the client delivers none", starved)
		}
	})
	return err
}
