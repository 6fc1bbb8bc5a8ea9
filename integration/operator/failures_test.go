package operator

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

func constant(d time.Duration) func() backoff.BackOff {
	return func() backoff.BackOff { return backoff.NewConstantBackOff(d) }
}

func TestGivingUpIsNotCalledARequest(t *testing.T) {
	r, cfg := newRig(t, 1, decline)
	cfg.ErrorHandler.Attempts = 1
	r.Fill(r.Source, 0, 1)
	err := r.Start(cfg).Wait()
	expect.Error(t, err, "gave up after attempt 1", "ErrorHandler.Recover")
	expect.Is(t, err, errDeclined)
	if _, ok := errors.AsType[*errorhandler.StopError](err); !ok || strings.Contains(err.Error(), "request") {
		t.Errorf("got %q; want a StopError that speaks of no request", err)
	}
	wantLines(t, r, 0, "stop requested")
	wantLines(t, r, 0, "msg=stopped") // which is the sign of a clean stop
}

func TestADelayInAJSONLogHasAUnit(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]error{"retry": errDeclined, "outage": listener.Nack(0, errDeclined)} {
		t.Run(name, func(t *testing.T) {
			r, cfg := newRig(t, 1, func(context.Context, *listener.Record) error { return failure })
			cfg.Logger = slog.New(slog.NewJSONHandler(r.Log, nil))
			cfg.ErrorHandler.BackOff = constant(90 * time.Minute)
			r.Fill(r.Source, 0, 1)
			r.Start(cfg)
			r.WaitLog(`"delay"`)
			wantLines(t, r, 1, `"delay":"1h30m0s"`)
		})
	}
}

func TestAForwardToARetryTopicIsOneWarning(t *testing.T) {
	r, cfg := newRig(t, 1, decline)
	cfg.ErrorHandler.RetryTopics.Delays, cfg.CreateTopics = []time.Duration{time.Hour}, true
	t.Cleanup(func() { r.DeleteTopic(r.Source + "-retry") })
	r.Fill(r.Source, 0, 1)
	r.Start(cfg)
	r.WaitOffset(0, 1)
	r.WaitLog("sent to a retry topic")
	wantLines(t, r, 1, "level=INFO", "to="+r.Source+"-retry")
	wantLines(t, r, 1, errDeclined.Error())
	wantLines(t, r, 1, "level=WARN", "topic="+r.Source+" partition=0 offset=0")
}

// The protocol cannot carry so much, and a broker hangs up on it without an answer.
func TestFortyKilobytesOfCommitMetadataEndRunWithTheCause(t *testing.T) {
	t.Parallel()
	for name, transactional := range map[string]bool{"plain": false, "transactional": true} {
		t.Run(name, func(t *testing.T) {
			r, cfg := newRig(t, 1, nil)
			cfg.CommitMetadata = func(container.TopicPartition, int64) string { return strings.Repeat("x", 40_000) }
			if transactional {
				cfg.TransactionalID = r.Name()
			}
			r.Fill(r.Source, 0, 1)
			expect.Error(t, r.Start(cfg).Wait(), "CommitMetadata", "40000 bytes", "offset.metadata.max.bytes")
		})
	}
}
