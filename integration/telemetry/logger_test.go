package telemetry_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/cenkalti/backoff/v4"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/telemetry/telemetrytest"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// logged returns what follows the message in each of its lines.
func logged(r *rig.Rig, message string) (attrs []string) {
	for _, line := range r.Log.Lines("msg=" + message) {
		_, after, _ := strings.Cut(line, "msg="+message+" ")
		attrs = append(attrs, strings.NewReplacer(r.Group, "g", r.Source, "t").Replace(strings.TrimSpace(after)))
	}
	return attrs
}

func TestLoggerNamesTheCallAndItsTrace(t *testing.T) {
	t.Parallel()
	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	r := rig.New(t, 2)
	parent := listener.Header{Key: "traceparent", Value: []byte("00-" + traceID + "-00f067aa0ba902b7-01")}
	r.Produce(r.Source, kafkatest.Record{Partition: 1, Headers: listener.Headers{parent}})
	cfg := r.Config()
	cfg.TracerProvider, cfg.Propagator = telemetrytest.New(t).Tracing, propagation.TraceContext{}
	cfg.HandlerTimeout, cfg.TransactionalID = testbed.Patience, "tx"
	cfg.Handler = listener.HandlerFunc(func(ctx context.Context, _ *listener.Record) error {
		listener.Logger(ctx).Info("handler")
		return errDeclined
	})
	cfg.ErrorHandler = errorhandler.Policy{
		Attempts: 2,
		BackOff:  func() backoff.BackOff { return new(backoff.ZeroBackOff) },
		Recover: errorhandler.RecovererFunc(func(ctx context.Context, _ errorhandler.Failure) error {
			listener.Logger(ctx).Info("recoverer")
			return nil
		}),
	}
	cfg.Hooks.OnAssigned = func(ctx context.Context, _ []container.TopicPartition) error {
		listener.Logger(ctx).Info("hook")
		return nil
	}
	run := r.Start(cfg)
	r.WaitOffset(1, 1)
	run.Stop()

	const call = "group=g topic=t partition=1 offset=0 attempt=%d trace_id=" + traceID
	expect.List(t, "handler", logged(r, "handler"), fmt.Sprintf(call, 1), fmt.Sprintf(call, 2))
	expect.List(t, "recoverer", logged(r, "recoverer"), fmt.Sprintf(call, 2))
	expect.List(t, "hook", logged(r, "hook"), "group=g")
}

func TestAKeptContextStillNamesItsOwnRecord(t *testing.T) {
	t.Parallel()
	const n = 20
	r := rig.New(t, 1)
	var want []string
	for i := range n {
		r.Produce(r.Source, kafkatest.Record{Value: []byte(secret)})
		want = append(want, fmt.Sprintf("group=g topic=t partition=0 offset=%d attempt=1", i))
	}
	var kept testbed.List[context.Context]
	cfg := r.Config()
	cfg.Handler = listener.HandlerFunc(func(ctx context.Context, rec *listener.Record) error {
		rec.Topic, rec.Partition, rec.Offset, rec.Attempt = "changed", 9, 99, 9
		kept.Add(ctx)
		return nil
	})
	cfg.TracerProvider = noop.NewTracerProvider()
	run := r.Start(cfg)
	for _, ctx := range kept.Wait(t, "the calls", n) {
		listener.Logger(ctx).Info("later")
		if text := fmt.Sprintf("%s", ctx); strings.Contains(text, secret) {
			t.Errorf("the context prints as %s", text)
		}
	}
	run.Stop()
	expect.List(t, "lines", logged(r, "later"), want...)
}

func TestLoggerNamesABatch(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	r.Fill(r.Source, 0, 3)
	var traces testbed.List[trace.TraceID]
	cfg := r.Config()
	cfg.TracerProvider, cfg.MaxPollRecords, cfg.BatchWait = telemetrytest.New(t).Tracing, 3, testbed.Patience
	cfg.BatchHandler = listener.BatchHandlerFunc(func(ctx context.Context, rs []*listener.Record) error {
		clear(rs)
		listener.Logger(ctx).Info("batch")
		traces.Add(trace.SpanContextFromContext(ctx).TraceID())
		return nil
	})
	run := r.Start(cfg)
	r.WaitOffset(0, 3)
	run.Stop()
	expect.List(t, "lines", logged(r, "batch"), "group=g topic=t partition=0 offset=0 records=3 attempt=1 trace_id="+traces.All()[0].String())
}
