package telemetry_test

import (
	"context"
	"errors"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
)

func TestMetricsShowAParkAPauseASkipAndAnOpenBreaker(t *testing.T) {
	t.Parallel()
	s := newService(t, 1)
	s.kafka.Produce(s.topic, plainRecord(), plainRecord())
	up := testbed.NewGate(t)
	s.config.ErrorHandler.Recover, s.config.ErrorHandler.Breaker = errorhandler.Park(), 2
	s.config.Handler = listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
		select {
		case <-up.Opened:
			return nil
		default:
		}
		if r.Offset == 0 {
			return errorhandler.Permanent(errors.New("poison"))
		}
		return listener.Nack(0, errors.New("down"))
	})
	reaches := func(name string, want float64) {
		t.Helper()
		testbed.Eventually(t, name, func() bool { return len(s.Points(name)) == 1 && s.Sum(name) == want })
	}
	c, _ := s.start()
	reaches("harken.partition.parked", 1)
	reaches("harken.partition.paused", 0)
	reaches("harken.breaker.open", 0)

	c.Pause()
	reaches("harken.partition.paused", 1)
	expect.NoError(t, c.Skip(t.Context(), container.TopicPartition{Topic: s.topic}, 0))
	reaches("harken.records.skipped", 1)
	reaches("harken.partition.parked", 0)

	c.Resume()
	reaches("harken.breaker.open", 1)
	up.Open()
	reaches("harken.breaker.open", 0)
}
