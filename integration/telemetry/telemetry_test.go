// Package telemetry_test reads a container's spans and metrics through the
// OpenTelemetry SDK.
package telemetry_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/telemetry/telemetrytest"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// secret is in every key and value. No span or metric may hold it.
const secret = "4111111111111111"

var errDeclined = errors.New("declined")

type service struct {
	*telemetrytest.SDK
	t            *testing.T
	kafka        *testbed.Bed
	topic, group string
	config       container.Config
}

func newService(t *testing.T, partitions int) *service {
	b := testbed.New(t)
	s := &service{SDK: telemetrytest.New(t), t: t, kafka: b, topic: b.Topic(partitions), group: b.Name()}
	s.config = container.Config{
		Brokers:        b.Addrs(),
		Group:          s.group,
		Topics:         []string{s.topic},
		Properties:     kafkatest.Properties(kafkatest.Cooperative),
		Logger:         slog.New(slog.NewTextHandler(t.Output(), nil)),
		Handler:        listener.HandlerFunc(func(context.Context, *listener.Record) error { return nil }),
		ErrorHandler:   errorhandler.Policy{BackOff: func() backoff.BackOff { return backoff.NewConstantBackOff(time.Millisecond) }},
		CreateTopics:   true,
		TracerProvider: s.Tracing,
		MeterProvider:  s.Metering,
		Propagator:     s.Propagator,
	}
	t.Cleanup(func() {
		if all := s.Everything(); strings.Contains(all, secret) {
			t.Errorf("a key or value was recorded:\n%s", all)
		}
	})
	return s
}

// start runs a container until stop is called or the test ends.
func (s *service) start() (c *container.ListenerContainer, stop func()) {
	s.t.Helper()
	c, err := container.New(s.config)
	if err != nil {
		s.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := c.Run(ctx); err != nil {
			s.t.Errorf("Run: %v", err)
		}
	}()
	stop = func() {
		cancel()
		testbed.Receive(s.t, "Run returns", done)
	}
	s.t.Cleanup(stop)
	return c, stop
}

// finish runs a container until it has committed an offset of partition 0.
func (s *service) finish(offset int64) {
	s.t.Helper()
	_, stop := s.start()
	s.kafka.WaitCommit(s.group, s.topic, 0, offset)
	stop()
}

func plainRecord() kafkatest.Record {
	return kafkatest.Record{Key: []byte(secret), Value: []byte(secret)}
}

// tracedRecord returns a record as an instrumented producer would send it.
func (s *service) tracedRecord() (kafkatest.Record, trace.SpanContext) {
	ctx, span := s.Tracing.Tracer("test").Start(context.Background(), "upstream")
	span.End()
	carrier := propagation.MapCarrier{"baggage": "tenant=acme"}
	s.Propagator.Inject(ctx, carrier)
	r := plainRecord()
	for key, value := range carrier {
		r.Headers = append(r.Headers, listener.Header{Key: key, Value: []byte(value)})
	}
	return r, span.SpanContext()
}

// spanIn returns the span that a record's one traceparent header names.
func (s *service) spanIn(r kafkatest.Record) trace.SpanID {
	s.t.Helper()
	hs := slices.DeleteFunc(slices.Clone(r.Headers), func(h listener.Header) bool { return h.Key != "traceparent" })
	if len(hs) != 1 {
		s.t.Fatalf("the record has %d traceparent headers", len(hs))
	}
	ctx := s.Propagator.Extract(context.Background(), propagation.MapCarrier{"traceparent": string(hs[0].Value)})
	return trace.SpanContextFromContext(ctx).SpanID()
}

func (s *service) only(name string) sdktrace.ReadOnlySpan {
	s.t.Helper()
	spans := s.Spans(name)
	if len(spans) != 1 {
		s.t.Fatalf("%d spans are named %q, want 1, in:\n%s", len(spans), name, s.Everything())
	}
	return spans[0]
}

func (s *service) await(want float64, name string, having ...string) {
	s.t.Helper()
	testbed.Eventually(s.t, name+" has its value", func() bool { return len(s.Points(name, having...)) > 0 && s.Sum(name, having...) == want })
}

func TestATraceRunsFromProducerToSend(t *testing.T) {
	for name, transactional := range map[string]bool{"at least once": false, "in a transaction": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newService(t, 1)
			out := s.kafka.Topic(1)
			r, upstream := s.tracedRecord()
			s.kafka.Produce(s.topic, r)
			if transactional {
				s.config.TransactionalID = s.kafka.Name()
			}
			s.config.Handler = listener.HandlerFunc(func(ctx context.Context, r *listener.Record) error {
				expect.Equal(t, "baggage", baggage.FromContext(ctx).Member("tenant").Value(), "acme")
				return listener.Send(ctx, listener.Message{Topic: out, Key: r.Key, Value: r.Value, Headers: r.Headers})
			})
			s.finish(1)

			process, send, commit := s.only("process "+s.topic), s.only("send "+out), s.only("commit "+s.topic)
			expect.Equal(t, "parent of process", process.Parent().SpanID(), upstream.SpanID())
			expect.Equal(t, "parent of send", send.Parent().SpanID(), process.SpanContext().SpanID())
			expect.Equal(t, "trace of send", send.SpanContext().TraceID(), upstream.TraceID())
			expect.Equal(t, "span in the output", s.spanIn(s.kafka.WaitRecords(out, 1)[0]), send.SpanContext().SpanID())
			expect.Equal(t, "group", telemetrytest.Map(process.Attributes())["messaging.consumer.group.name"], s.group)
			expect.Equal(t, "offset processed", telemetrytest.Map(process.Attributes())["kafka.offset"], "0")
			expect.Equal(t, "offset committed", telemetrytest.Map(commit.Attributes())["kafka.offset"], "1")

			expect.Equal(t, "consumed", s.Sum("messaging.client.consumed.messages", "messaging.destination.name="+s.topic), 1)
			expect.Equal(t, "calls", s.Sum("messaging.process.duration"), 1)
			expect.Equal(t, "sent", s.Sum("messaging.client.sent.messages", "messaging.destination.name="+out), 1)
			expect.Equal(t, "sends", s.Sum("messaging.client.operation.duration", "messaging.operation.name=send"), 1)
			expect.Equal(t, "commits", s.Sum("messaging.client.operation.duration", "messaging.operation.name=commit"), 1)
		})
	}
}

func TestOneTraceFollowsARecordToItsDeadLetter(t *testing.T) {
	for name, traced := range map[string]bool{"traced producer": true, "untraced producer": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newService(t, 1)
			r := plainRecord()
			if traced {
				r, _ = s.tracedRecord()
			}
			s.kafka.Produce(s.topic, r)
			s.config.Handler = listener.HandlerFunc(func(context.Context, *listener.Record) error { return errDeclined })
			s.config.ErrorHandler.RetryTopics.Delays = []time.Duration{10 * time.Millisecond, 20 * time.Millisecond}
			s.config.ErrorHandler.Recover = errorhandler.DeadLetter{}
			_, stop := s.start()
			dead := s.kafka.WaitRecords(s.topic+"-dlt", 1)[0]
			stop()

			want := s.Spans("")[0].SpanContext().TraceID()
			topics := []string{s.topic, s.topic + "-retry-10", s.topic + "-retry-20", s.topic + "-dlt"}
			for i, topic := range topics[:3] {
				process, recovery, send := s.only("process "+topic), s.only("recover "+topic), s.only("send "+topics[i+1])
				for _, span := range []sdktrace.ReadOnlySpan{process, recovery, send} {
					expect.Equal(t, "trace of "+span.Name(), span.SpanContext().TraceID(), want)
				}
				expect.Equal(t, "status", process.Status(), sdktrace.Status{Code: codes.Error, Description: "declined"})
				expect.Equal(t, "parent of "+send.Name(), send.Parent().SpanID(), recovery.SpanContext().SpanID())
				if i > 0 {
					expect.Equal(t, "parent of "+process.Name(), process.Parent().SpanID(), s.only("send "+topic).SpanContext().SpanID())
				}
			}
			expect.Equal(t, "span in the dead letter", s.spanIn(dead), s.only("send "+topics[3]).SpanContext().SpanID())
			expect.Equal(t, "forwarded", s.Sum("harken.records.forwarded"), 2)
			expect.Equal(t, "dead letters", s.Sum("harken.records.dead_lettered"), 1)
			expect.Equal(t, "recovered", s.Sum("harken.records.recovered"), 0)
			expect.Equal(t, "retried", s.Sum("harken.records.retried"), 0)
			expect.Equal(t, "consumed", s.Sum("messaging.client.consumed.messages"), 3)
			expect.Equal(t, "by a retry group", s.Sum("messaging.client.consumed.messages", "messaging.consumer.group.name="+s.group+"-retry-10"), 1)
		})
	}
}

func TestABatchLinksToItsProducers(t *testing.T) {
	t.Parallel()
	s := newService(t, 1)
	first, firstSpan := s.tracedRecord()
	last, lastSpan := s.tracedRecord()
	s.kafka.Produce(s.topic, first, plainRecord(), last)
	s.config.Handler, s.config.MaxPollRecords, s.config.BatchWait = nil, 3, 10*time.Second
	s.config.BatchHandler = listener.BatchHandlerFunc(func(context.Context, []*listener.Record) error { return nil })
	s.finish(3)

	span := s.only("process " + s.topic)
	var linked []trace.SpanID
	for _, l := range span.Links() {
		linked = append(linked, l.SpanContext.SpanID())
	}
	if want := []trace.SpanID{firstSpan.SpanID(), lastSpan.SpanID()}; !slices.Equal(linked, want) {
		t.Errorf("links are %v, want %v", linked, want)
	}
	expect.Equal(t, "has a parent", span.Parent().IsValid(), false)
	expect.Equal(t, "size", telemetrytest.Map(span.Attributes())["messaging.batch.message_count"], "3")
	expect.Equal(t, "consumed", s.Sum("messaging.client.consumed.messages"), 3)
}

func TestFailuresAreCountedByKind(t *testing.T) {
	t.Parallel()
	s := newService(t, 1)
	undecodable := plainRecord()
	undecodable.Value = []byte(secret + ".5") // encoding/json would quote it
	s.kafka.Produce(s.topic, plainRecord(), plainRecord(), undecodable)
	var nacked atomic.Bool
	s.config.Handler = listener.JSON(func(_ context.Context, _ int64, r *listener.Record) error {
		if r.Offset == 0 {
			panic("declined")
		}
		if !nacked.Swap(true) {
			return listener.Nack(0, errDeclined)
		}
		return nil
	})
	s.config.ErrorHandler.Attempts, s.config.ErrorHandler.Recover = 3, errorhandler.Skip()
	s.finish(3)

	for errorType, want := range map[string]float64{"panic": 3, "nack": 1, "decode": 1, "": 1} {
		expect.Equal(t, "calls with error.type "+errorType, s.Sum("messaging.process.duration", "error.type="+errorType), want)
	}
	expect.Equal(t, "consumed", s.Sum("messaging.client.consumed.messages"), 3)
	expect.Equal(t, "retried", s.Sum("harken.records.retried"), 3)
	expect.Equal(t, "recovered", s.Sum("harken.records.recovered"), 2)
	expect.Equal(t, "dead letters", s.Sum("harken.records.dead_lettered"), 0)
}

func TestAFailedCommitIsReported(t *testing.T) {
	t.Parallel()
	s := newService(t, 1)
	s.kafka.Produce(s.topic, plainRecord())
	s.kafka.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Times: 1, Code: kafkatest.RebalanceInProgress})
	s.finish(1)

	expect.Equal(t, "failures", s.Sum("harken.commit.failures"), 1)
	span := s.Spans("commit " + s.topic)[0]
	expect.Equal(t, "status", span.Status().Code, codes.Error)
	expect.Equal(t, "error.type", telemetrytest.Map(span.Attributes())["error.type"], "kafka.rebalancing")
}

func TestGaugesShowAStuckPartition(t *testing.T) {
	t.Parallel()
	s := newService(t, 1)
	s.kafka.Fill(s.topic, 0, 5)
	release := make(chan struct{})
	s.config.Handler = listener.HandlerFunc(func(ctx context.Context, _ *listener.Record) error {
		select {
		case <-release:
		case <-t.Context().Done():
		}
		return ctx.Err()
	})
	s.config.Workers = 2 // so that polling goes on
	s.config.ErrorHandler.Breaker = 10
	_, stop := s.start()
	s.await(5, "harken.partition.lag", "messaging.destination.partition.id=0", "messaging.destination.name="+s.topic)
	s.await(5, "harken.partition.in_flight")
	testbed.Eventually(t, "the record ages", func() bool { return s.Sum("harken.partition.oldest_age") > 0.1 })

	close(release)
	for _, name := range []string{"lag", "in_flight", "oldest_age"} {
		s.await(0, "harken.partition."+name)
	}

	// With that, every metric but those of sends has been seen.
	manual, err := os.ReadFile("../../docs/telemetry.md")
	if err != nil {
		t.Fatal(err)
	}
	var documented []string
	for _, m := range regexp.MustCompile("(?m)^\\| `([a-z_.]+)` \\| (?:counter|histogram|gauge)").FindAllSubmatch(manual, -1) {
		documented = append(documented, string(m[1]))
	}
	s.await(0, "harken.commit.failures")
	seen := append(slices.Collect(maps.Keys(s.Metrics())), "messaging.client.sent.messages")
	slices.Sort(documented)
	slices.Sort(seen)
	expect.Equal(t, "the manual's metrics", strings.Join(documented, " "), strings.Join(seen, " "))

	stop()
	expect.Equal(t, "series after a stop", len(s.Points("harken.partition.in_flight")), 0)
}

func TestARevokedPartitionStopsReporting(t *testing.T) {
	t.Parallel()
	s := newService(t, 2)
	s.kafka.Fill(s.topic, 0, 1)
	s.kafka.Fill(s.topic, 1, 1)
	first, _ := s.start()
	s.await(2, "messaging.client.consumed.messages")
	testbed.Eventually(t, "both partitions report", func() bool { return len(s.Points("harken.partition.lag")) == 2 })
	expect.Equal(t, "assignments", s.Sum("harken.rebalances", "harken.rebalance.kind=assigned"), 1)

	s.config.MeterProvider = telemetrytest.New(t).Metering
	s.start()
	testbed.Eventually(t, "one partition is left", func() bool {
		return len(first.Status().Partitions) == 1 && len(s.Points("harken.partition.in_flight")) == 1
	})
	s.await(1, "harken.rebalances", "harken.rebalance.kind=revoked")
	gone := []string{"1", "0"}[first.Status().Partitions[0].Partition]
	for name := range s.Metrics() {
		expect.Equal(t, name+" series of the revoked partition", len(s.Points(name, "messaging.destination.partition.id="+gone)), 0)
	}
}

func TestLostPartitionsAreCounted(t *testing.T) {
	t.Parallel()
	s := newService(t, 1)
	s.start()
	s.await(1, "harken.rebalances", "harken.rebalance.kind=assigned")
	s.kafka.Inject(kafkatest.Fault{On: kafkatest.OnHeartbeat, Times: 1, Code: kafkatest.UnknownMemberID})
	s.await(1, "harken.rebalances", "harken.rebalance.kind=lost")
}

// This test sets the globals, so it runs alone.
func TestGlobalProvidersMayComeAfterRun(t *testing.T) {
	s := newService(t, 1)
	s.config.TracerProvider, s.config.MeterProvider, s.config.Propagator = nil, nil, nil
	s.kafka.Produce(s.topic, plainRecord())
	s.start()
	s.kafka.WaitCommit(s.group, s.topic, 0, 1)

	tracing, metering := otel.GetTracerProvider(), otel.GetMeterProvider()
	defer otel.SetTracerProvider(tracing)
	defer otel.SetMeterProvider(metering)
	otel.SetTextMapPropagator(s.Propagator)
	otel.SetTracerProvider(s.Tracing)
	otel.SetMeterProvider(s.Metering)
	s.await(0, "harken.partition.lag")

	r, upstream := s.tracedRecord()
	s.kafka.Produce(s.topic, r)
	s.kafka.WaitCommit(s.group, s.topic, 0, 2)
	expect.Equal(t, "parent", s.only("process "+s.topic).Parent().SpanID(), upstream.SpanID())
}
