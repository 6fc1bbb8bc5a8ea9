package membertest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/fakedriver"
	"github.com/harken/harken/listener"
)

var control0 = listener.TopicPartition{Topic: "control"}

// controlled is scene.config with a ControlTopic.
func (s *scene) controlled(h listener.HandlerFunc, topics ...string) container.Config {
	s.CreateTopic(control0.Topic, 1)
	cfg := s.config(h, topics...)
	cfg.ControlTopic = control0.Topic
	return cfg
}

// give writes an order to the test's group, and returns it as written.
func (s *scene) give(o control.Order) control.Order {
	o.Key.Group, o.ID = group, fmt.Sprint("order", len(s.Records(control0.Topic)))
	s.Produce(control0, string(o.Key.Encode()), string(o.Encode()))
	return o
}

func (s *scene) withdraw(o control.Order) {
	sender := s.Process("operator").NewSender(driver.Settings{})
	defer sender.Close()
	expect.NoError(s.t, sender.Send(s.t.Context(), []delivery.Outgoing{{Topic: control0.Topic, Key: o.Key.Encode()}}))
}

// controlState returns what the control topic adds up to.
func (s *scene) controlState() *control.State {
	state := control.NewState(group)
	for _, m := range s.Records(control0.Topic) {
		expect.NoError(s.t, state.Apply(&listener.Record{Offset: m.Offset, Key: m.Key, Value: m.Value}))
	}
	return state
}

var pauseAll = control.Order{Key: control.Key{Kind: control.Pause}}

func TestOrdersAreReadBeforeTheFirstDeliveryAndThenFollowed(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		cfg := s.controlled(nil, "a", "b")
		s.withdraw(s.give(pauseAll))
		partition := s.give(control.Order{Key: control.Key{Kind: control.Pause, Topic: "a", Partition: new(int32(1))}})
		topic := s.give(control.Order{Key: control.Key{Kind: control.Pause, Topic: "b"}})
		workers := s.give(control.Order{Key: control.Key{Kind: control.Workers}, Workers: 7})
		for _, p := range []listener.TopicPartition{a0, a1, b0} {
			s.fill(p, "", 1)
		}
		r := s.start(cfg)
		s.caughtUp(patience, a0)
		r.Resume()
		r.ResumePartitions(a1, b0)
		expect.NoError(t, r.SetWorkers(2))
		time.Sleep(10 * time.Second)
		expect.Equal(t, "deliveries of what is paused", len(s.values(a1))+len(s.values(b0)), 0)
		expect.Equal(t, "Workers", r.Status().Workers, 7)
		expect.List(t, "orders carried out", s.controlState().Reports()[0].Orders, partition.ID, topic.ID, workers.ID)

		for _, o := range []control.Order{partition, topic, workers} {
			s.withdraw(o)
		}
		s.caughtUp(2*time.Second, a1, b0)
		s.within(2*time.Second, "the report's withdrawal", func() bool { return len(s.controlState().Reports()) == 0 })
		expect.Equal(t, "Workers", r.Status().Workers, 2)
		r.stop()
	})
}

func TestNothingIsWrittenWhileAllIsWell(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		r := s.start(s.controlled(nil, "b"))
		s.fill(b0, "", 50)
		time.Sleep(2 * time.Minute)
		r.stop()
		expect.Equal(t, "deliveries", len(s.values(b0)), 50)
		expect.List(t, "the control topic", s.written(control0.Topic))
	})
}

func TestAnOrderThatCannotBeFollowedIsLoggedAndPassedOver(t *testing.T) {
	script(t, func(_ *testing.T, s *scene) {
		r := s.start(s.controlled(nil, "b"))
		key := func(kind control.Kind) string { return string(control.Key{Group: group, Kind: kind}.Encode()) }
		for _, bad := range []struct{ key, value, why string }{
			{"pause", "{}", "its key is not"},
			{key(control.Pause), "yes", "its value is not"},
			{key(control.Pause), `{"version":2,"id":"a"}`, "upgrade"},
			{key("reboot"), `{"version":1,"id":"a"}`, "later release"},
			{key(control.Workers), `{"version":1,"id":"a","workers":0}`, "out of range"},
			{key(control.RateLimit), `{"version":1,"id":"a","rate_limit":-1}`, "out of range"},
		} {
			before := len(s.journal.matching("passing over", bad.why))
			s.Produce(control0, bad.key, bad.value)
			s.within(time.Minute, "a line with "+bad.why, func() bool { return len(s.journal.matching("passing over", bad.why)) > before })
		}
		s.Produce(control0, `{"group":"another","kind":"pause"}`, `{"version":1,"id":"a"}`)
		s.give(control.Order{Key: control.Key{Kind: control.RateLimit}, RateLimit: new(50.0)})
		s.within(time.Second, "the sound order", func() bool { return r.Status().RateLimit == 50 })
		s.fill(b0, "", 5)
		s.caughtUp(time.Second, b0)
		r.stop()
	})
}

func TestAnOutageOfTheControlTopicKeepsTheLastOrders(t *testing.T) {
	for name, outage := range map[string]func(s *scene, on bool){
		"forbidden": func(s *scene, on bool) { s.Forbid(control0.Topic, on) },
		"deleted": func(s *scene, on bool) {
			if on {
				s.DeleteTopic(control0.Topic)
			} else {
				s.CreateTopic(control0.Topic, 1)
			}
		},
		"refusing writes": func(s *scene, on bool) {
			if s.inject(nil); on {
				s.injectAll(fakedriver.Send, fakedriver.Fault{Err: fakedriver.Failure(driver.Retriable, "timed out")})
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			script(t, func(t *testing.T, s *scene) {
				cfg := s.controlled(nil, "a", "b")
				pause := s.give(control.Order{Key: control.Key{Kind: control.Pause, Topic: "b"}})
				r := s.start(cfg)
				r.waitAssigned(3)
				outage(s, true)
				time.Sleep(time.Minute)
				s.fill(a0, "", 1)
				s.fill(b0, "", 1)
				time.Sleep(time.Minute)
				expect.List(t, "deliveries of the paused topic", s.values(b0))
				expect.List(t, "deliveries of the other", s.values(a0), "0")
				expect.NoError(t, r.Ready())
				if len(s.journal.matching("logs WARN", "control"))+len(s.journal.matching("logs ERROR", "control")) == 0 {
					t.Error("the outage is not logged")
				}
				outage(s, false)
				s.withdraw(pause)
				s.caughtUp(patience, b0)
				r.stop()
			})
		})
	}
}

func TestRunDoesNotStartWithoutItsOrders(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		s.fill(b0, "", 1)
		cfg := s.config(nil, "b")
		cfg.ControlTopic = control0.Topic
		expect.Error(t, s.start(cfg).wait(), `ControlTopic "control" does not exist`, "CreateTopics")

		s.CreateTopic(control0.Topic, 1)
		s.give(pauseAll)
		s.Forbid(control0.Topic, true)
		expect.Error(t, s.start(cfg).wait(), `ControlTopic "control"`)
		expect.List(t, "deliveries", s.values(b0))

		cfg.ControlTopic, cfg.CreateTopics = "created", true
		r := s.start(cfg)
		s.caughtUp(patience, b0)
		r.stop()
	})
}

func TestASkipByOrderReachesTheNextOwnerAndIsThenSpent(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		cfg := s.controlled(func(_ context.Context, r *listener.Record) error {
			if r.Offset == 1 {
				return fmt.Errorf("no account %s for %q", r.Key, r.Value)
			}
			return nil
		}, "b")
		cfg.ErrorHandler = parkAtOnce
		s.Produce(b0, "k", "first")
		s.Produce(b0, "secret-key", "secret\nvalue")
		s.Produce(b0, "k", "last")
		first := s.start(cfg)
		s.within(patience, "a report", func() bool { return len(s.controlState().Reports()) == 1 })
		hold := s.controlState().Reports()[0].Holds[0]
		expect.Equal(t, "the hold", hold, control.Hold{Topic: "b", Offset: 1, Reason: control.Parked, Since: hold.Since, Error: `no account [key] for "[value]"`})
		first.crash()

		s.give(control.Order{Key: control.Key{Kind: control.Skip, Topic: "b", Partition: new(int32(0)), Offset: new(int64(1))}})
		second := s.start(cfg)
		s.caughtUp(patience, b0)
		s.within(2*time.Second, "the skip to be spent", func() bool { return len(s.controlState().Orders()) == 0 })
		expect.Equal(t, "carried out", s.controlState().Spent()[0].Spent.CarriedOut, true)
		expect.List(t, "deliveries", s.values(b0), "first", "secret\nvalue", "last")
		second.stop()

		third := s.start(cfg)
		third.waitAssigned(1)
		expect.NoError(t, third.Seek(t.Context(), container.Beginning(), b0))
		s.within(patience, "the record to be parked again", func() bool { return third.Status().Partitions[0].Parked == 1 })
		third.stop()
		_ = first.wait()
		if all := strings.Join(s.written(control0.Topic), "\n"); strings.Contains(all, "secret") {
			t.Errorf("the control topic holds a key or a value:\n%s", all)
		}
	})
}

func TestNoKeyOrValueOfABatchIsReported(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		cfg := s.controlled(nil, "b")
		cfg.Handler, cfg.BatchWait = nil, time.Second
		cfg.BatchHandler = listener.BatchHandlerFunc(func(_ context.Context, rs []*listener.Record) error {
			return listener.Nack(time.Minute, fmt.Errorf("storing %s = %s", rs[1].Key, rs[1].Value))
		})
		s.Produce(b0, "k", "first")
		s.Produce(b0, "secret-key", "secret-value")
		r := s.start(cfg)
		s.within(patience, "a report", func() bool { return len(s.controlState().Reports()) == 1 })
		expect.Equal(t, "the error", s.controlState().Reports()[0].Holds[0].Error, "nack: storing [key] = [value]")
		r.stop()
	})
}

// With transactions, a skip takes effect only when its record's turn comes.
func TestASkipThatIsWithdrawnInTimeDropsNothing(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		cfg := s.controlled(func(context.Context, *listener.Record) error {
			time.Sleep(10 * time.Second)
			return nil
		}, "b")
		cfg.TransactionalID = "t"
		s.fill(b0, "", 3)
		r := s.start(cfg)
		s.within(patience, "the first call", func() bool { return len(s.values(b0)) == 1 })
		skip := s.give(control.Order{Key: control.Key{Kind: control.Skip, Topic: "b", Partition: new(int32(0)), Offset: new(int64(1))}})
		s.within(time.Second, "the order", func() bool { return len(s.journal.matching("order in force")) == 1 })
		s.withdraw(skip)
		s.caughtUp(patience, b0)
		r.stop()
		expect.List(t, "deliveries", s.values(b0), "0", "1", "2")
	})
}
