package member

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
)

const (
	watchInterval = time.Second
	pingAfter     = 3 * time.Second // without word from a broker
	watchTimeout  = 4 * time.Second
	stallMargin   = 30 * time.Second // beyond what a revoke may take inside a poll
)

// health is what Live and Ready are answered from.
type health struct {
	polled      engine.Time
	heard       engine.Time // from a broker
	subscribed  bool
	joined      bool
	unreachable error
}

// watch is the goroutine that does a member's slow chores, from Run's start
// until the stop is complete.
func (m *Member) watch() {
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	for {
		suspect := false
		select {
		case <-m.background.Done():
			return
		case <-m.probe:
			suspect = true
		case <-tick.C:
		}
		m.cfg.Telemetry.Refresh()
		m.log.flush(false)
		m.askBrokers(suspect)
	}
}

// askBrokers checks that a broker answers, and reads the end offsets that no
// fetch brings, so that the lag of a paused partition goes on growing.
func (m *Member) askBrokers(suspect bool) {
	ctx, cancel := context.WithTimeout(m.background, watchTimeout)
	defer cancel()
	m.lock()
	names := m.eng.Unfetched()
	suspect = suspect || m.health.unreachable != nil || m.now-m.health.heard >= pingAfter
	m.unlock()
	if suspect {
		err := m.cfg.Consumer.Ping(ctx)
		m.do(func(now engine.Time) { m.health.heard, m.health.unreachable = now, err })
		if err != nil {
			return
		}
	}
	if names == nil {
		return
	}
	if ends, err := m.cfg.Consumer.OffsetsAt(ctx, driver.Latest, names); err == nil { // else the lag is a round older
		m.do(func(engine.Time) {
			for i, name := range names {
				m.eng.Bounds(name, driver.None, ends[i])
			}
		})
	}
}

// Live returns an error if a call or hook is stuck, or polling has stalled.
func (m *Member) Live() error {
	m.lock()
	defer m.unlock()
	limit := m.cfg.StuckAfter
	if at, age, ok := m.eng.OldestCall(m.now); ok && age >= limit {
		return fmt.Errorf("the call for %v offset %d has not returned in %v (StuckAfter is %v)",
			at.TopicPartition, at.Offset, age.Round(time.Millisecond), limit)
	}
	for _, q := range []*queue{&m.hooks, &m.reports} {
		if age := m.now - q.since; len(q.jobs) > 0 && age >= limit {
			return fmt.Errorf("%s has not returned in %v (StuckAfter is %v)", q.jobs[0].name, age.Round(time.Millisecond), limit)
		}
	}
	ec := &m.cfg.Engine
	if age := m.now - m.health.polled; age >= max(limit, ec.DrainTimeout+ec.CommitTimeout+stallMargin) && !m.eng.Stopping() {
		return fmt.Errorf("the poll loop of group %q has stalled for %v", m.cfg.Group, age.Round(time.Second))
	}
	return nil
}

// Ready returns nil while the member is in its group and in touch with a broker.
func (m *Member) Ready() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch h := &m.health; {
	case m.eng.Stopping():
		return errors.New("stopping")
	case h.unreachable != nil:
		return fmt.Errorf("no broker answers: %w", h.unreachable)
	case h.subscribed && !h.joined:
		return fmt.Errorf("waiting to join group %q", m.cfg.Group)
	}
	return nil
}
