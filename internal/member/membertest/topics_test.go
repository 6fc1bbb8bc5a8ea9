package membertest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/fakedriver"
	"github.com/harken/harken/listener"
)

// recreate deletes the topic "b" and makes it again with n records, whose values it returns.
func (s *scene) recreate(n int) []string {
	s.DeleteTopic("b")
	s.CreateTopic("b", 1)
	return s.fill(b0, "new", n)
}

// expectNew waits for the last of the new topic's records, and expects each once.
func (s *scene) expectNew(want []string) {
	s.t.Helper()
	s.within(30*time.Second, "the new topic's last record", func() bool { return slices.Contains(s.values(b0), want[len(want)-1]) })
	s.caughtUp(patience, b0)
	expect.List(s.t, "the new topic's records", slices.DeleteFunc(s.values(b0), func(v string) bool { return v[:3] != "new" }), want...)
}

// eachSink runs test with offsets in Kafka, in transactions and in an offset store.
func eachSink(t *testing.T, test func(t *testing.T, s *scene, keepOffsets func(*container.Config))) {
	for _, sink := range []string{"Kafka", "transactions", "store"} {
		t.Run(sink, func(t *testing.T) {
			script(t, func(t *testing.T, s *scene) {
				db := newDatabase()
				test(t, s, func(cfg *container.Config) {
					switch sink {
					case "transactions":
						cfg.TransactionalID = "t"
					case "store":
						cfg.OffsetStore = store{db, func() bool { return false }}
					}
				})
			})
		})
	}
}

func TestARecreatedTopicIsReadFromItsStart(t *testing.T) {
	for name, n := range map[string]int{"shorter": 4, "as long": 10, "longer": 25} {
		t.Run(name, func(t *testing.T) {
			eachSink(t, func(t *testing.T, s *scene, keepOffsets func(*container.Config)) {
				cfg := s.config(nil, "b")
				keepOffsets(&cfg)
				s.fill(b0, "old", 10)
				r := s.start(cfg)
				s.caughtUp(patience, b0)
				s.expectNew(s.recreate(n))
				if len(s.journal.matching("logs WARN", "created again", "topic=b")) == 0 {
					t.Error("no warning names the topic")
				}

				r.Pause()
				time.Sleep(time.Second)
				s.forget(b0)
				want := s.recreate(2 * n)
				time.Sleep(time.Second)
				r.Resume()
				s.expectNew(want)

				r.stop()
				s.forget(b0)
				want = s.recreate(3 * n)
				r = s.start(cfg)
				s.expectNew(want)
				r.stop()
			})
		})
	}
}

func (s *scene) forget(p listener.TopicPartition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.delivered, p)
}

func TestACallThatOutlivesItsTopicFinishesNothingOfTheNewOne(t *testing.T) {
	eachSink(t, func(_ *testing.T, s *scene, keepOffsets func(*container.Config)) {
		cfg := s.config(func(_ context.Context, r *listener.Record) error {
			if string(r.Value) == "old9" {
				time.Sleep(5 * time.Second)
			}
			return nil
		}, "b")
		keepOffsets(&cfg)
		s.fill(b0, "old", 10)
		r := s.start(cfg)
		s.within(patience, "the last call", func() bool { return len(s.values(b0)) == 10 })
		s.expectNew(s.recreate(25))
		r.stop()
	})
}

// Kafka stores a commit under the topic's name, so one that comes late lands on
// the new topic. Its sender is gone, and cannot put that right.
func TestALateCommitBeforeACrashSkipsNothingOfTheNewTopic(t *testing.T) {
	for name, adjust := range map[string]func(*container.Config){
		"plain": func(*container.Config) {},
		"with marks": func(cfg *container.Config) {
			cfg.AckMode, cfg.Handler = ackmode.Manual, listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
				if r.Offset == 3 {
					return nil
				}
				return r.Ack()
			})
		},
		"with transactions": func(cfg *container.Config) { cfg.TransactionalID = "t" },
	} {
		t.Run(name, func(t *testing.T) {
			script(t, func(_ *testing.T, s *scene) {
				s.inject(func(r fakedriver.Request) (f fakedriver.Fault) {
					if r.Offsets != nil {
						f.Delay = time.Second
					}
					return f
				})
				cfg := s.config(nil, "b")
				adjust(&cfg)
				s.fill(b0, "old", 10)
				r := s.start(cfg)
				s.within(patience, "a commit", func() bool { return len(s.journal.matching(" sends ")) > 0 })
				r.crash()
				s.inject(nil)
				want := s.recreate(25)
				s.within(patience, "the late commit", func() bool { return len(s.seen(fakedriver.Stored)) > 0 })
				r = s.start(s.config(nil, "b"))
				s.expectNew(want)
				r.stop()
			})
		})
	}
}

func TestADeletedTopicHoldsUpNoOther(t *testing.T) {
	eachSink(t, func(t *testing.T, s *scene, keepOffsets func(*container.Config)) {
		cfg := s.config(func(_ context.Context, r *listener.Record) error {
			if r.Topic == "b" {
				s.DeleteTopic("b")
			}
			return nil
		}, "a", "b")
		keepOffsets(&cfg)
		s.fill(b0, "", 1)
		r := s.start(cfg)
		s.within(patience, "the deletion", func() bool { return len(s.values(b0)) == 1 })
		want := s.fill(a0, "", 20)
		s.caughtUp(5*time.Second, a0)
		r.stop()
		expect.List(t, "deliveries", s.values(a0), want...)
	})
}

func TestAForbiddenTopicIsNamedAndHoldsUpNoOther(t *testing.T) {
	eachSink(t, func(t *testing.T, s *scene, keepOffsets func(*container.Config)) {
		cfg := s.config(nil)
		cfg.TopicPattern = "a|classified"
		keepOffsets(&cfg)
		r := s.start(cfg)
		r.waitAssigned(2)
		forbidden := listener.TopicPartition{Topic: "classified"}
		s.Forbid(forbidden.Topic, true)
		s.CreateTopic(forbidden.Topic, 1)
		want := s.fill(forbidden, "", 3)
		s.within(patience, "a line that names the topic", func() bool { return len(s.journal.matching(" logs ", "error=", forbidden.Topic)) > 0 })
		s.fill(a0, "", 20)
		s.caughtUp(5*time.Second, a0)
		s.Forbid(forbidden.Topic, false)
		s.caughtUp(patience, forbidden)
		r.stop()
		expect.List(t, "deliveries", s.values(forbidden), want...)
	})
}

func TestRunWaitsStartTimeoutForATopic(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		late := listener.TopicPartition{Topic: "late"}
		r := s.start(s.config(nil, late.Topic))
		time.Sleep(time.Second)
		s.CreateTopic(late.Topic, 1)
		s.fill(late, "", 1)
		s.caughtUp(patience, late)
		r.stop()

		start := time.Now()
		expect.Error(t, s.start(s.config(nil, "never")).wait(), `"never"`, "does not exist")
		expect.Equal(t, "the wait", time.Since(start).Round(2*time.Second), 10*time.Second)
	})
}

// A client may report a forbidden topic only once, so the error can outlast its cause.
func TestAnOldTopicErrorDoesNotHideASilentClientForEver(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		r := s.start(s.config(nil, a0.Topic))
		r.waitAssigned(2)
		s.Forbid(a0.Topic, true)
		s.within(patience, "the error", func() bool { return len(s.journal.matching(" logs ", "error code 29")) > 0 })
		r.Silence()
		s.Forbid(a0.Topic, false)
		s.fill(a0, "", 3)
		time.Sleep(9 * time.Minute)
		expect.Equal(t, "clients while the error may still be the cause", len(s.seen(fakedriver.Opened)), 1)
		s.caughtUp(2*time.Minute, a0)
		r.stop()
	})
}
