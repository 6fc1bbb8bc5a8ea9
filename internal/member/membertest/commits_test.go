package membertest

import (
	"context"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/fakedriver"
	"github.com/harken/harken/listener"
)

func TestDeliveriesGoOnWhileEveryCommitIsRefusedSlowly(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		const latency = 1200 * time.Millisecond
		s.injectAll(fakedriver.Commit, fakedriver.Fault{Delay: latency, Err: fakedriver.Refusal(driver.GroupAuthorizationFailed, "")})
		cfg := s.config(nil, "b")
		cfg.AckMode = ackmode.Record
		want := s.fill(b0, "", 10)
		r := s.start(cfg)
		// A record may wait for the commit under way, a back-off and its own commit.
		s.within(10*(2*latency+2*time.Second), "the deliveries", func() bool { return len(s.values(b0)) == 10 })
		s.inject(nil)
		s.caughtUp(patience, b0)
		r.stop()
		expect.List(t, "deliveries", s.values(b0), want...)
	})
}

func TestOnePartitionsRefusalFailsNoOthersCommit(t *testing.T) {
	for name, refusal := range map[string]error{
		"rejected":  fakedriver.Refusal(driver.TopicAuthorizationFailed, "b"),
		"retriable": fakedriver.Failure(driver.Retriable, "the partition is not known yet"),
	} {
		t.Run(name, func(t *testing.T) {
			script(t, func(t *testing.T, s *scene) {
				s.injectAll(fakedriver.Commit, fakedriver.Fault{Refused: map[listener.TopicPartition]error{b0: refusal}})
				cfg := s.config(func(_ context.Context, r *listener.Record) error {
					if err := r.Ack(); (err != nil) != (r.Topic == "b") {
						t.Errorf("the ack of %v@%d returned %v", r.TopicPartition(), r.Offset, err)
					}
					return nil
				}, "a", "b")
				cfg.AckMode, cfg.CommitTimeout = ackmode.ManualImmediate, 2*time.Second
				s.fill(b0, "", 1)
				r := s.start(cfg)
				time.Sleep(2 * cfg.CommitTimeout)
				s.fill(a0, "", 50)
				s.caughtUp(cfg.CommitTimeout, a0)
				for _, p := range r.Status().Partitions {
					if p.TopicPartition == a0 {
						expect.Equal(t, "the committed offset in Status", p.Committed, 50)
					}
				}
				s.inject(nil)
				s.caughtUp(patience, b0)
				r.stop()
				expect.List(t, "deliveries", s.values(b0), "0")
			})
		})
	}
}

func TestAStopWaitsOutARebalanceForAPartitionThatWasRefused(t *testing.T) {
	script(t, func(_ *testing.T, s *scene) {
		s.injectAll(fakedriver.Commit, fakedriver.Fault{Err: fakedriver.Refusal(driver.TopicAuthorizationFailed, "b")})
		s.fill(b0, "", 1)
		r := s.start(s.config(nil, "b"))
		s.within(patience, "the refusal", func() bool { return len(s.journal.matching("commit failed")) > 0 })
		s.injectAll(fakedriver.Commit, fakedriver.Fault{Err: fakedriver.Refusal(driver.IllegalGeneration, "")})
		time.AfterFunc(10*time.Millisecond, func() { s.inject(nil) })
		r.stop()
		s.caughtUp(time.Second, b0)
	})
}

func TestNothingIsSentForAPartitionThatWasGivenUpDuringCommitMetadata(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		cfg := s.config(nil, "b")
		cfg.CommitMetadata = func(listener.TopicPartition, int64) string {
			time.Sleep(time.Second)
			return "note"
		}
		s.fill(b0, "", 1)
		r := s.start(cfg)
		s.within(patience, "the call", func() bool { return len(s.values(b0)) == 1 })
		time.Sleep(100 * time.Millisecond)
		r.Pause()
		r.Expel()
		time.Sleep(5 * time.Second)
		r.stop()
		expect.List(t, "commits", s.journal.matching("sends Commit"))
	})
}
