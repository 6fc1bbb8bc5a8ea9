package membertest

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/fakedriver"
	"github.com/harken/harken/listener"
)

func TestAReplacedClientKeepsThePausesAndTheSubscription(t *testing.T) {
	for name, breakClient := range map[string]func(*run){
		"failed": func(r *run) { r.Fail(errClientFailed) },
		"silent": func(r *run) { r.Silence() },
		"fenced after an outage": func(r *run) {
			r.Disconnect()
			time.Sleep(10 * time.Second)
			r.Reconnect()
			r.Fail(fakedriver.Refusal(driver.FencedInstanceID, ""))
		},
	} {
		t.Run(name, func(t *testing.T) {
			script(t, func(t *testing.T, s *scene) {
				cfg := s.config(nil)
				cfg.TopicPattern, cfg.Properties["group.instance.id"] = "a|late", "pod"
				r := s.start(cfg)
				r.waitAssigned(2)
				late := listener.TopicPartition{Topic: "late"}
				s.CreateTopic(late.Topic, 1)
				r.waitAssigned(3)
				r.PausePartitions(a1)
				want := s.fill(a0, "before", 3)
				s.caughtUp(patience, a0)

				breakClient(r)
				want = append(want, s.fill(a0, "after", 3)...)
				s.fill(late, "", 1)
				held := s.fill(a1, "", 3)
				s.caughtUp(patience, a0, late)
				expect.List(t, "deliveries", s.values(a0), want...)
				expect.List(t, "deliveries of the paused partition", s.values(a1))
				expect.NoError(t, r.Ready())
				r.ResumePartitions(a1)
				s.caughtUp(patience, a1)
				r.stop()
				expect.List(t, "deliveries after the pause", s.values(a1), held...)
				expect.Equal(t, "closed consumers", len(s.seen(fakedriver.Closed)), len(s.seen(fakedriver.Opened)))
			})
		})
	}
}

func TestAReplacementWaitsForTheOldMembersCalls(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		var running atomic.Int32
		cfg := s.config(func(context.Context, *listener.Record) error {
			expect.Equal(t, "calls at a time", running.Add(1), 1)
			defer running.Add(-1)
			time.Sleep(10 * time.Second) // within DrainTimeout
			return nil
		}, "b")
		want := s.fill(b0, "", 3)
		r := s.start(cfg)
		s.within(patience, "the first call", func() bool { return running.Load() == 1 })
		r.Fail(errClientFailed)
		s.caughtUp(patience, b0)
		r.stop()
		expect.List(t, "deliveries", slices.Compact(s.values(b0)), want...)
	})
}

func TestAFailedTransactionalProducerIsReplacedAndRepeatsNoOutput(t *testing.T) {
	for name, fault := range map[string]fakedriver.Fault{
		"outcome unknown":     {LoseAnswer: true},
		"fenced by a timeout": {Delay: 15 * time.Second, Err: fakedriver.Refusal(driver.ProducerFenced, "")},
	} {
		t.Run(name, func(t *testing.T) {
			script(t, func(t *testing.T, s *scene) {
				transactions := 0
				s.inject(func(r fakedriver.Request) fakedriver.Fault {
					if r.Kind == fakedriver.Transact {
						if transactions++; transactions%3 == 0 {
							return fault
						}
					}
					return fakedriver.Fault{}
				})
				cfg := s.config(sendTo(outputTopic), "b")
				cfg.TransactionalID, cfg.MaxPollRecords, cfg.Properties["group.instance.id"] = "t", 2, "pod"
				want := s.fill(b0, "", 20)
				r := s.start(cfg)
				s.caughtUp(patience, b0)
				s.inject(nil)
				r.stop()
				expect.List(t, "output", s.written(outputTopic), want...)
			})
		})
	}
}

func TestClientsThatKeepFailingAreReplacedWithBackOff(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		r := s.start(s.config(nil, "b"))
		r.waitAssigned(1)
		for range 600 {
			r.Fail(errClientFailed)
			time.Sleep(100 * time.Millisecond)
		}
		if n := len(s.seen(fakedriver.Opened)); n < 3 || n > 60 {
			t.Errorf("%d consumers were made in a minute, want 3 to 60", n)
		}
		s.fill(b0, "", 1)
		s.caughtUp(patience, b0)
		r.stop()
	})
}

func TestAnIdleOrPausedMemberIsNotReplaced(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		release := make(chan struct{})
		cfg := s.config(func(context.Context, *listener.Record) error { <-release; return nil }, "a", "b")
		cfg.MaxPollRecords, cfg.MaxInFlight = 2, 2
		s.fill(a0, "full", 50)
		s.fill(a1, "paused", 50)
		r := s.prepare(cfg)
		r.PausePartitions(a1)
		r.start()
		time.Sleep(patience)
		close(release)
		s.caughtUp(patience, a0)
		r.stop()
		expect.Equal(t, "consumers made", len(s.seen(fakedriver.Opened)), 1)
	})
}

func TestASecondProcessWithTheSameInstanceIDEndsRun(t *testing.T) {
	for name, transactionalID := range map[string]string{"plain": "", "with transactions": "t"} {
		t.Run(name, func(t *testing.T) {
			script(t, func(t *testing.T, s *scene) {
				cfg := s.config(nil, "b")
				cfg.TransactionalID, cfg.Properties["group.instance.id"] = transactionalID, "pod"
				first := s.start(cfg)
				first.waitAssigned(1)
				second := s.start(cfg)
				for range 100 {
					s.fill(b0, "", 1)
					time.Sleep(time.Second)
				}
				expect.Error(t, first.wait(), "group.instance.id")
				s.caughtUp(patience, b0)
				second.stop()
			})
		})
	}
}

// The stop ends the transaction's context, which leaves its outcome unknown.
// That is no failure of the stop, since the partition was not the member's.
func TestAStopIsCleanWhileATransactionOfALostPartitionIsUnanswered(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		cfg := s.config(sendTo(outputTopic), "b")
		cfg.TransactionalID, cfg.CommitTimeout = "t", time.Second
		s.injectAll(fakedriver.Transact, fakedriver.Fault{Delay: 20 * time.Second})
		want := s.fill(b0, "", 1)
		r := s.start(cfg)
		s.within(patience, "the transaction", func() bool { return len(s.journal.matching("sends Transact")) > 0 })
		s.inject(nil)
		r.Expel()
		r.waitAssigned(0)
		other := s.start(cfg)
		s.caughtUp(patience, b0)
		r.stop()
		time.Sleep(20 * time.Second)
		other.stop()
		expect.List(t, "output", s.written(outputTopic), want...)
	})
}

func TestUnreadableRecordsEndRunOnlyIfANewClientMeetsThemToo(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		damaged := &driver.Error{Class: driver.Unreadable, Err: errors.New("wrong checksum")}
		r := s.start(s.config(nil, "a"))
		r.waitAssigned(2)
		r.Fail(damaged)
		want := s.fill(a0, "", 3)
		s.caughtUp(patience, a0)
		expect.List(t, "deliveries", s.values(a0), want...)
		r.Fail(damaged)
		expect.Is(t, r.wait(), damaged)
	})
}
