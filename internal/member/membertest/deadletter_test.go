package membertest

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

// New refuses this pattern when it can see the DeadLetter.
func TestADeadLetterInsideARecovererDoesNotGoRound(t *testing.T) {
	for _, delays := range [][]time.Duration{nil, {time.Second}} {
		t.Run(strconv.Itoa(len(delays))+" retry topics", func(t *testing.T) {
			script(t, func(t *testing.T, s *scene) {
				dead := listener.TopicPartition{Topic: "b.dead"}
				s.CreateTopic(dead.Topic, 1)
				cfg := s.config(func(context.Context, *listener.Record) error {
					time.Sleep(time.Second)
					return errHandler
				})
				cfg.TopicPattern, cfg.CreateTopics = `b[.a-z]*`, true
				cfg.ErrorHandler = errorhandler.Policy{
					Attempts: 1, RetryTopics: errorhandler.RetryTopics{Delays: delays},
					Recover: errorhandler.RecovererFunc(func(ctx context.Context, f errorhandler.Failure) error {
						return errorhandler.DeadLetter{Topic: dead.Topic}.Recover(ctx, f)
					}),
				}
				want := s.fill(b0, "", 1)
				err := s.start(cfg).wait()
				expect.Error(t, err, `"b.dead"`, "TopicPattern")
				expect.Is(t, err, errHandler)
				expect.List(t, "dead letters", s.written(dead.Topic), want...)
			})
		})
	}
}
