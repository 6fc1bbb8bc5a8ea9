package membertest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/fetch"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/fakedriver"
	"github.com/harken/harken/listener"
)

func TestAPollThatRebalancesKeepsItsRecords(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		cfg := s.config(func(context.Context, *listener.Record) error { time.Sleep(time.Millisecond); return nil }, "a")
		cfg.Properties["partition.assignment.strategy"] = "cooperative-sticky"
		cfg.MaxPollRecords, cfg.MaxInFlight, cfg.MaxInFlightBytes = 5, 10, 4000 // the backlog stays on the broker
		want := s.fill(a0, "", 1000)
		first := s.start(cfg)
		first.waitAssigned(2)
		both := func(e fakedriver.Event) bool { return e.Polled > 0 }
		for !slices.ContainsFunc(s.seen(fakedriver.Assigned), both) {
			if len(s.values(a0)) >= len(want) {
				t.Fatal("no poll both rebalanced and returned records")
			}
			second := s.start(cfg)
			second.waitAssigned(1)
			second.stop()
		}
		s.caughtUp(patience, a0)
		first.stop()
		expect.List(t, "deliveries", s.values(a0), want...)
	})
}

// A record that has been polled is delivered without a broker, so the deliveries
// during an outage show how many the member held.
func TestABacklogIsPolledNoFurtherThanMaxInFlightBytes(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		release := make(chan struct{})
		cfg := s.config(func(context.Context, *listener.Record) error { <-release; return nil }, "b")
		const most = 40
		cfg.MaxPollRecords, cfg.MaxInFlight, cfg.MaxInFlightBytes, cfg.AsyncCommits = 10, 10, most*fetch.Overhead, true
		want := s.fill(b0, "", 500)
		r := s.start(cfg)
		time.Sleep(10 * time.Second)
		r.Disconnect()
		close(release)
		time.Sleep(time.Second)
		if n := len(s.values(b0)); n < cfg.MaxPollRecords || n > most {
			t.Errorf("the member held %d records, want %d to %d", n, cfg.MaxPollRecords, most)
		}
		r.Reconnect()
		s.caughtUp(patience, b0)
		r.stop()
		expect.List(t, "deliveries", s.values(b0), want...)
	})
}

// The coordinator refuses the commit until the member has joined again, which
// the member cannot do while it goes on trying.
func TestARevokeDoesNotHoldUpTheGroupForACommitThatTheRebalanceRefuses(t *testing.T) {
	script(t, func(_ *testing.T, s *scene) {
		cfg := s.config(nil, "a")
		cfg.AckMode, cfg.AckTime, cfg.CommitTimeout = ackmode.Time, time.Minute, 30*time.Second
		s.fill(a0, "", 1)
		first := s.start(cfg)
		s.within(patience, "the delivery", func() bool { return len(s.values(a0)) == 1 })
		s.injectAll(fakedriver.Commit, fakedriver.Fault{Err: fakedriver.Refusal(driver.RebalanceInProgress, "")})
		second := s.start(cfg)
		s.within(cfg.CommitTimeout/2, "the rebalance", func() bool { return len(second.Status().Partitions) == 1 })
		s.inject(nil)
		first.stop()
		second.stop()
	})
}
