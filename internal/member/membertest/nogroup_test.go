package membertest

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	services "github.com/harken/harken/container/service"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/fakedriver"
	"github.com/harken/harken/listener"
)

func (s *scene) noGroup(h listener.HandlerFunc, topics ...string) container.Config {
	cfg := s.config(h, topics...)
	cfg.Group, cfg.GroupType = "", container.NoGroup
	return cfg
}

func (r *run) waitCaughtUp(limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return r.WaitCaughtUp(ctx)
}

func TestWithoutAGroupAReplacementGoesOnWhereTheOldMemberWas(t *testing.T) {
	for name, breakClient := range map[string]func(*run){
		"failed": func(r *run) { r.Fail(errClientFailed) },
		"silent": func(r *run) { r.Silence() },
	} {
		for _, start := range []container.Position{container.Beginning(), container.End()} {
			t.Run(name+" "+start.String(), func(t *testing.T) {
				script(t, func(t *testing.T, s *scene) {
					want := s.fill(a0, "old", 2)
					if start == container.End() {
						want = nil
					}
					cfg := s.noGroup(nil, "a")
					cfg.StartAt = start
					r := s.start(cfg)
					expect.NoError(t, r.waitCaughtUp(patience))
					want = append(want, s.fill(a0, "before", 3)...)
					s.within(patience, "the deliveries", func() bool { return len(s.values(a0)) == len(want) })

					breakClient(r)
					want = append(want, s.fill(a0, "after", 3)...)
					first := s.fill(a1, "", 2)
					s.within(patience, "the later deliveries", func() bool { return len(s.values(a0)) >= len(want) && len(s.values(a1)) >= 2 })
					r.stop()
					expect.List(t, "deliveries", s.values(a0), want...)
					expect.List(t, "deliveries of the partition that had none", s.values(a1), first...)
					expect.Equal(t, "clients", len(s.seen(fakedriver.Opened)), 2)
					expect.Equal(t, "commits", len(s.seen(fakedriver.Stored)), 0)
				})
			})
		}
	}
}

func TestWithoutAGroupAPatternIsFollowed(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		cfg := s.noGroup(nil)
		cfg.TopicPattern, cfg.StartAt = "late-.", container.End()
		r := s.start(cfg)
		expect.NoError(t, r.waitCaughtUp(patience))
		late := listener.TopicPartition{Topic: "late-1"}
		s.CreateTopic(late.Topic, 1)
		s.CreateTopic("late-2", 2)
		want := s.fill(late, "", 2)
		r.waitAssigned(3)
		s.DeleteTopic("late-2")
		r.waitAssigned(1)
		r.stop()
		expect.List(t, "deliveries", s.values(late), want...)
	})
}

func TestTroubleIsNeverMistakenForCatchingUp(t *testing.T) {
	type trouble struct {
		*scene
		cfg     *container.Config
		failing *atomic.Bool
	}
	for name, begin := range map[string]func(trouble) (r *run, end func()){
		"a pause": func(s trouble) (*run, func()) {
			r := s.prepare(*s.cfg)
			r.PausePartitions(a1)
			return r.start(), func() { r.ResumePartitions(a1) }
		},
		"a failing record": func(s trouble) (*run, func()) {
			s.failing.Store(true)
			return s.start(*s.cfg), func() { s.failing.Store(false) }
		},
		"an outage": func(s trouble) (r *run, end func()) {
			var once atomic.Bool
			s.cfg.Hooks.OnAssigned = func(context.Context, []container.TopicPartition) error {
				if !once.Swap(true) {
					r.Disconnect()
				}
				return nil
			}
			r = s.prepare(*s.cfg)
			return r.start(), r.Reconnect
		},
		"a missing ack": func(s trouble) (*run, func()) {
			var held atomic.Pointer[listener.Record]
			s.cfg.AckMode = ackmode.Manual
			s.cfg.Handler = s.config(func(_ context.Context, r *listener.Record) error {
				if held.CompareAndSwap(nil, r) {
					return nil
				}
				return r.Ack()
			}).Handler
			return s.start(*s.cfg), func() { _ = held.Load().Ack() }
		},
		"ends that cannot be read": func(s trouble) (*run, func()) {
			s.injectAll(fakedriver.OffsetsAt, fakedriver.Fault{Err: &driver.Error{Err: errors.New("no leader")}})
			return s.start(*s.cfg), func() { s.inject(nil) }
		},
	} {
		for _, groupType := range []container.GroupType{container.NoGroup, container.ConsumerGroup} {
			t.Run(name+" "+groupType.String(), func(t *testing.T) {
				script(t, func(t *testing.T, s *scene) {
					s.fill(a0, "", 2)
					s.fill(a1, "", 2)
					s.ProduceMarker(a1)
					var failing atomic.Bool
					cfg := s.noGroup(func(_ context.Context, r *listener.Record) error {
						if failing.Load() && r.Offset == 1 {
							return errors.New("not yet")
						}
						return nil
					}, "a")
					if cfg.GroupType, cfg.ErrorHandler.Attempts = groupType, errorhandler.Forever; groupType == container.ConsumerGroup {
						cfg.Group = group
					}
					r, end := begin(trouble{s, &cfg, &failing})
					expect.Is(t, r.waitCaughtUp(20*time.Second), context.DeadlineExceeded)
					end()
					expect.NoError(t, r.waitCaughtUp(patience))
					expect.Equal(t, "the last records are delivered", slices.Contains(s.values(a0), "1") && slices.Contains(s.values(a1), "1"), true)
					r.stop()
				})
			})
		}
	}
}

func TestALaterRecordKeepsNobodyWaiting(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		s.fill(b0, "old", 1)
		s.ProduceMarker(b0)
		cfg := s.noGroup(func(_ context.Context, r *listener.Record) error {
			if r.Offset > 0 {
				return errors.New("never")
			}
			s.fill(b0, "later", 1)
			return nil
		}, "b")
		cfg.ErrorHandler.Attempts = errorhandler.Forever
		r := s.start(cfg)
		s.within(patience, "the later record", func() bool { return len(s.values(b0)) > 1 })
		r.stop()
		expect.NoError(t, r.waitCaughtUp(0)) // although nobody waited while it ran
	})
}

func TestASeekInOnAssignedComesBeforeCatchingUp(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		s.fill(b0, "", 2)
		first := s.start(s.config(nil, "b"))
		s.caughtUp(patience, b0)
		first.stop()

		var r *run
		cfg := s.config(nil, "b")
		cfg.Hooks.OnAssigned = func(ctx context.Context, ps []container.TopicPartition) error {
			time.Sleep(5 * time.Second)
			return r.Seek(ctx, container.Beginning(), ps...)
		}
		r = s.prepare(cfg)
		expect.NoError(t, r.start().waitCaughtUp(patience))
		expect.List(t, "deliveries", s.values(b0), "0", "1", "0", "1")
		r.stop()
	})
}

func TestWithTransactionsCatchingUpWaitsForTheCommit(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		want := s.fill(b0, "", 3)
		cfg := s.config(sendTo(outputTopic), "b")
		cfg.TransactionalID, cfg.AckMode = "tx", ackmode.Time
		r := s.start(cfg)
		expect.NoError(t, r.waitCaughtUp(patience))
		expect.List(t, "the output", s.written(outputTopic), want...)
		r.stop()
	})
}

func TestAChainOfStuckListenersStopsWithinOneLimit(t *testing.T) {
	for _, cause := range []string{"a stop", "a failure"} {
		t.Run(cause, func(t *testing.T) {
			script(t, func(t *testing.T, s *scene) {
				process := s.Process("p")
				var began atomic.Int32
				listen := func(name, topic string, after ...string) services.Listener {
					cfg := s.config(func(ctx context.Context, r *listener.Record) error {
						if string(r.Value) == "bad" {
							return errors.New("bad")
						}
						began.Add(1)
						<-ctx.Done()
						return ctx.Err()
					}, topic)
					*driver.In(&cfg.Driver), cfg.Logger = process, s.journal.logger(name)
					cfg.Group, cfg.Workers, cfg.ErrorHandler.Attempts = name, 2, 1
					cfg.Properties["session.timeout.ms"] = "45000"
					return services.Listener{Config: cfg, After: after}
				}
				svc, err := services.New(listen("first", "b"), listen("second", outputTopic, "first"), listen("third", "a", "second"))
				expect.NoError(t, err)
				ctx, stop := context.WithCancel(t.Context())
				defer stop()
				done := make(chan error)
				go func() { done <- svc.Run(ctx) }()
				s.within(patience, "readiness", func() bool { return svc.Ready() == nil })
				for _, p := range []listener.TopicPartition{a0, b0, {Topic: outputTopic}} {
					s.fill(p, "", 1)
				}
				s.within(patience, "the calls", func() bool { return began.Load() == 3 })

				if cause == "a stop" {
					stop()
				} else {
					s.Produce(a1, "key", "bad")
				}
				s.within(time.Second, "the stop to begin", func() bool { return svc.Container("third").Status().State == container.Stopping })
				at := time.Now()
				process.Disconnect()
				time.Sleep(14 * time.Second)
				expect.Equal(t, "the first listener", svc.Container("first").Status().State, container.Running)
				err = <-done
				if took := time.Since(at); took > 25*time.Second {
					t.Errorf("the stop took %v on the test's clock", took)
				}
				if cause == "a failure" {
					expect.Error(t, err, `container "third"`, "bad")
				}
				process.Reconnect()
			})
		})
	}
}
