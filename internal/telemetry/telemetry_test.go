package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/goleak"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
	"github.com/harken/harken/internal/engine/status"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/internal/telemetry/telemetrytest"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	producerTrace = "0af7651916cd43dd8448eb211c80319c"
	producerSpan  = "b7ad6b7169203331"
	traceparent   = "00-" + producerTrace + "-" + producerSpan + "-01"
)

var errDeclined = errors.New("declined")

func setup(t *testing.T) (*telemetry.Telemetry, *telemetrytest.SDK) {
	sdk := telemetrytest.New(t)
	return telemetry.New(telemetry.Config{TracerProvider: sdk.Tracing, MeterProvider: sdk.Metering, Propagator: sdk.Propagator, Group: "billing"}), sdk
}

func record(topic string, offset int64, headers ...string) *listener.Record {
	r := &listener.Record{Topic: topic, Partition: 3, Offset: offset, Key: []byte("secret key"), Value: []byte("secret value"), Attempt: 1}
	for pair := range slices.Chunk(headers, 2) {
		r.Headers = append(r.Headers, listener.Header{Key: pair[0], Value: []byte(pair[1])})
	}
	return r
}

func handle(tel *telemetry.Telemetry, err error, rs ...*listener.Record) trace.SpanContext {
	ctx, call := tel.StartCall(context.Background(), rs, len(rs) > 1)
	call.End(err)
	return trace.SpanContextFromContext(ctx)
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

type senderFunc func([]delivery.Outgoing) error

func (f senderFunc) Send(_ context.Context, ms []delivery.Outgoing) error { return f(ms) }

func accept([]delivery.Outgoing) error { return nil }

func TestWithoutAProviderNothingIsDone(t *testing.T) {
	for name, c := range map[string]telemetry.Config{
		"globals":        {},
		"noop":           {TracerProvider: tracenoop.NewTracerProvider(), MeterProvider: metricnoop.NewMeterProvider()},
		"noop, pointers": {TracerProvider: &tracenoop.TracerProvider{}, MeterProvider: &metricnoop.MeterProvider{}},
		"the older noop": {TracerProvider: trace.NewNoopTracerProvider()}, //nolint:staticcheck // services still use it
	} {
		tel := telemetry.New(c)
		equal(t, name+": active", tel.Active(), false)
		defer tel.Observe(nil)()
		ctx, sender := t.Context(), tel.Sender(senderFunc(accept))
		rs, offsets, ms := []*listener.Record{record("orders", 0)}, make([]driver.Offset, 1), make([]delivery.Outgoing, 1)
		equal(t, name+": allocations", testing.AllocsPerRun(100, func() {
			_, call := tel.StartCall(ctx, rs, false)
			call.End(errDeclined)
			_, call = tel.StartRecovery(ctx, rs[0])
			call.End(nil)
			tel.StartCommit(ctx, offsets).End(nil)
			tel.Count(telemetry.Retried, "orders", 1)
			tel.Rebalanced(telemetry.Lost)
			_ = sender.Send(ctx, ms)
		}), 0)
	}
}

func TestGlobalsInstalledLaterAreTakenUp(t *testing.T) {
	tp, mp := otel.GetTracerProvider(), otel.GetMeterProvider()
	t.Cleanup(func() {
		otel.SetTracerProvider(tp)
		otel.SetMeterProvider(mp)
		otel.SetTextMapPropagator(propagation.NewCompositeTextMapPropagator())
	})
	tel := telemetry.New(telemetry.Config{TracerProvider: tp, Group: "billing"})
	defer tel.Observe(func() telemetry.Gauges { return telemetry.Gauges{Partitions: []status.Partition{{Lag: 7}}} })()
	sdk := telemetrytest.New(t)

	otel.SetMeterProvider(sdk.Metering)
	tel.Refresh()
	equal(t, "active", tel.Active(), true)
	equal(t, "traced with metrics alone", handle(tel, nil, record("orders", 0, "traceparent", traceparent)).IsValid(), false)
	equal(t, "lag", sdk.Sum("harken.partition.lag"), 7)

	otel.SetTracerProvider(sdk.Tracing)
	otel.SetTextMapPropagator(sdk.Propagator)
	otel.SetMeterProvider(metricnoop.NewMeterProvider())
	tel.Refresh()
	equal(t, "trace", handle(tel, nil, record("orders", 1, "traceparent", traceparent)).TraceID().String(), producerTrace)
	equal(t, "consumed while metrics were on", sdk.Sum("messaging.client.consumed.messages"), 1)
	equal(t, "gauges", len(sdk.Points("harken.partition.lag")), 0)

	otel.SetTracerProvider(tracenoop.NewTracerProvider())
	tel.Refresh()
	equal(t, "active", tel.Active(), false)
}

func TestAProviderThatCannotBeCompared(t *testing.T) {
	type provider struct {
		trace.TracerProvider
		_ []int
	}
	tel := telemetry.New(telemetry.Config{TracerProvider: provider{TracerProvider: telemetrytest.New(t).Tracing}})
	tel.Refresh()
	equal(t, "traced", handle(tel, nil, record("orders", 0)).IsValid(), true)
}

func TestARecordsSpanContinuesItsTrace(t *testing.T) {
	tel, sdk := setup(t)
	r := record("orders", 41, "traceparent", "stale", "traceparent", traceparent, "baggage", "tenant=acme")
	ctx, call := tel.StartCall(t.Context(), []*listener.Record{r}, false)
	equal(t, "baggage", baggage.FromContext(ctx).Member("tenant").Value(), "acme")
	call.End(nil)

	span := sdk.Spans("process orders")[0]
	equal(t, "the context's span", trace.SpanContextFromContext(ctx), span.SpanContext())
	equal(t, "parent", span.Parent().SpanID().String(), producerSpan)
	equal(t, "link", span.Links()[0].SpanContext.SpanID().String(), producerSpan)
	equal(t, "kind", span.SpanKind(), trace.SpanKindConsumer)
	equal(t, "status", span.Status().Code, codes.Unset)
	equal(t, "schema", span.InstrumentationScope().SchemaURL, "https://opentelemetry.io/schemas/1.45.0")
	want := map[string]string{
		"messaging.system.name": "kafka", "messaging.consumer.group.name": "billing", "messaging.destination.name": "orders",
		"messaging.operation.name": "process", "messaging.operation.type": "process",
	}
	equal(t, "consumed", sdk.Points("messaging.client.consumed.messages"), []telemetrytest.Point{{Attributes: want, Value: 1}})
	equal(t, "duration", sdk.Points("messaging.process.duration"), []telemetrytest.Point{{Attributes: want, Value: 1}})
	want["messaging.client.id"] = shared.DefaultClientID()
	want["messaging.destination.partition.id"], want["kafka.offset"], want["harken.attempt"] = "3", "41", "1"
	equal(t, "attributes", telemetrytest.Map(span.Attributes()), want)
}

func TestTheSpanOfRunIsNobodysParent(t *testing.T) {
	tel, sdk := setup(t)
	ctx, startup := sdk.Tracing.Tracer("test").Start(t.Context(), "startup")
	defer startup.End()
	for _, batch := range []bool{false, true} {
		_, call := tel.StartCall(ctx, []*listener.Record{record("orders", 0, "traceparent", "\xffnonsense")}, batch)
		call.End(nil)
	}
	tel.StartCommit(ctx, make([]driver.Offset, 1)).End(nil)
	equal(t, "spans", len(sdk.Spans("")), 3)
	for _, span := range sdk.Spans("") {
		equal(t, span.Name()+" has a parent", span.Parent().IsValid(), false)
	}
}

func TestABatchLinksToItsRecords(t *testing.T) {
	tel, sdk := setup(t)
	rs := []*listener.Record{record("refunds", 0), record("refunds", 1, "traceparent", "nonsense")}
	for i := range 300 {
		rs = append(rs, record("orders", int64(i), "traceparent", traceparent))
	}
	handle(tel, nil, rs...)

	span := sdk.Spans("process")[0]
	equal(t, "links", [2]int{len(span.Links()), span.DroppedLinks()}, [2]int{128, 0})
	equal(t, "link", span.Links()[5].SpanContext.SpanID().String(), producerSpan)
	equal(t, "its offset", telemetrytest.Map(span.Links()[5].Attributes)["kafka.offset"], "5")
	equal(t, "count", telemetrytest.Map(span.Attributes())["messaging.batch.message_count"], "302")
	equal(t, "refunds", sdk.Sum("messaging.client.consumed.messages", "messaging.destination.name=refunds"), 2)
	equal(t, "orders", sdk.Sum("messaging.client.consumed.messages", "messaging.destination.name=orders"), 300)
}

func TestARedeliveryIsNotConsumedAgain(t *testing.T) {
	tel, sdk := setup(t)
	rs := []*listener.Record{record("orders", 0), record("orders", 1), record("orders", 2)}
	_, call := tel.StartCall(t.Context(), rs, true)
	clear(rs) // the slice is the handler's
	call.End(listener.Nack(0, nil))
	handle(tel, errDeclined, record("orders", 1), record("orders", 2), record("orders", 3))
	handle(tel, nil, record("orders", 3))
	equal(t, "consumed", sdk.Sum("messaging.client.consumed.messages"), 4)
	equal(t, "calls", sdk.Sum("messaging.process.duration"), 3)

	handle(tel, nil, record("orders", 3)) // after a seek
	equal(t, "consumed", sdk.Sum("messaging.client.consumed.messages"), 5)
}

func TestFailedRecordsAreNotRememberedForEver(t *testing.T) {
	tel, sdk := setup(t)
	const n = 40_000
	rs := make([]*listener.Record, n)
	for i := range rs {
		rs[i] = record("orders", int64(i))
	}
	handle(tel, errDeclined, rs...)
	handle(tel, nil, rs[n-10_000:]...)
	handle(tel, nil, rs[0])
	equal(t, "consumed", sdk.Sum("messaging.client.consumed.messages"), n+1)
}

func TestRecoveryStaysInTheRecordsTrace(t *testing.T) {
	for name, r := range map[string]*listener.Record{
		"traced":   record("orders", 0, "traceparent", traceparent),
		"untraced": record("orders", 0),
	} {
		tel, sdk := setup(t)
		first := handle(tel, errDeclined, r)
		handle(tel, errDeclined, r)
		for _, err := range []error{errDeclined, nil} {
			ctx, call := tel.StartRecovery(t.Context(), r)
			equal(t, "send", tel.Sender(senderFunc(accept)).Send(ctx, []delivery.Outgoing{{Topic: "orders-dlt"}}), nil)
			call.End(err)
		}
		equal(t, name+": spans", len(sdk.Spans("")), 6)
		for _, span := range sdk.Spans("") {
			equal(t, name+": trace of "+span.Name(), span.SpanContext().TraceID(), first.TraceID())
		}
		equal(t, "calls", sdk.Sum("messaging.process.duration"), 2)
	}
}

type namedError string

func (e namedError) Error() string     { return string(e) }
func (e namedError) ErrorType() string { return string(e) }

func TestErrorsAreRecorded(t *testing.T) {
	path := &fs.PathError{Err: errDeclined}
	for _, c := range []struct {
		err  error
		want string
	}{
		{fmt.Errorf("charge: %w", path), "*fs.PathError"},
		{listener.FailedAt(1, fmt.Errorf("charge: %w", errorhandler.Permanent(path))), "*fs.PathError"},
		{errorhandler.Stop(nil), "*errorhandler.StopError"},
		{listener.Nack(0, context.DeadlineExceeded), "nack"},
		{&listener.DecodeError{Err: errDeclined}, "decode"},
		{&listener.PanicError{Value: 1}, "panic"},
		{fmt.Errorf("charge: %w", context.DeadlineExceeded), "timeout"},
		{context.Canceled, "canceled"},
		{&driver.Error{Class: driver.TooLarge, Err: errDeclined}, "kafka.too_large"},
		{namedError("card_declined"), "card_declined"},
	} {
		tel, sdk := setup(t)
		handle(tel, c.err, record("orders", 0))
		span := sdk.Spans("")[0]
		equal(t, "status", span.Status().Code, codes.Error)
		equal(t, "error.type", telemetrytest.Map(span.Attributes())["error.type"], c.want)
		equal(t, "message", telemetrytest.Map(span.Events()[0].Attributes)["exception.message"], c.err.Error())
		equal(t, "failed calls", sdk.Sum("messaging.process.duration", "error.type="+c.want), 1)
	}
}

func TestErrorTextIsSafeToExport(t *testing.T) {
	tel, sdk := setup(t)
	handle(tel, errors.New("\xff"+strings.Repeat("é", 1<<20)), record("orders", 0))
	if text := sdk.Spans("")[0].Status().Description; !utf8.ValidString(text) || len(text) > 2048 || len(text) < 2000 {
		t.Errorf("the description has %d bytes, valid=%t", len(text), utf8.ValidString(text))
	}
}

func TestCardinalityIsBounded(t *testing.T) {
	tel, sdk := setup(t)
	for i := range 400 {
		handle(tel, namedError(fmt.Sprint(i)), record("orders", int64(i)))
		tel.Count(telemetry.Forwarded, fmt.Sprint("topic-", i), 1)
	}
	equal(t, "error types", len(sdk.Points("messaging.process.duration")), 32+1)
	equal(t, "other errors", sdk.Sum("messaging.process.duration", "error.type=_OTHER"), 400-32)
	equal(t, "topics", len(sdk.Points("harken.records.forwarded")), 256+1)
	equal(t, "forwarded", sdk.Sum("harken.records.forwarded"), 400)
}

func TestCommits(t *testing.T) {
	tel, sdk := setup(t)
	at := func(topic string, offset int64) driver.Offset {
		return driver.Offset{TopicPartition: listener.TopicPartition{Topic: topic, Partition: 2}, Offset: offset, Metadata: "secret"}
	}
	tel.StartCommit(t.Context(), []driver.Offset{at("orders", 9)}).End(nil)
	equal(t, "failures start at zero", len(sdk.Points("harken.commit.failures")), 1)
	tel.StartCommit(t.Context(), []driver.Offset{at("orders", 10), at("refunds", 1)}).End(&driver.Error{Class: driver.Rebalancing, Err: errDeclined})

	span := sdk.Spans("commit orders")[0]
	equal(t, "kind", span.SpanKind(), trace.SpanKindClient)
	equal(t, "offset", telemetrytest.Map(span.Attributes())["kafka.offset"], "9")
	equal(t, "status", sdk.Spans("commit")[0].Status().Code, codes.Error)
	equal(t, "commits", sdk.Sum("messaging.client.operation.duration", "messaging.operation.type=settle"), 2)
	equal(t, "by type", sdk.Sum("messaging.client.operation.duration", "error.type=kafka.rebalancing"), 1)
	equal(t, "failures", sdk.Sum("harken.commit.failures"), 1)
	equal(t, "metadata is recorded", strings.Contains(sdk.Everything(), "secret"), false)
}

func headers(pairs ...string) []delivery.Header {
	hs := []delivery.Header{}
	for pair := range slices.Chunk(pairs, 2) {
		hs = append(hs, delivery.Header{Key: pair[0], Value: []byte(pair[1])})
	}
	return hs
}

func TestSendsCarryTheirOwnSpan(t *testing.T) {
	sdk := telemetrytest.New(t)
	tel := telemetry.New(telemetry.Config{TracerProvider: sdk.Tracing, MeterProvider: sdk.Metering, Propagator: sdk.Propagator})
	inherited := func() []delivery.Header {
		return headers("traceparent", traceparent, "a", "1", "tracestate", "old=1", "baggage", "b=2", "traceparent", traceparent)
	}
	common := inherited()
	ctx := sdk.Propagator.Extract(t.Context(), propagation.MapCarrier{"traceparent": traceparent}) // as in a handler
	var sent []delivery.Outgoing
	err := tel.Sender(senderFunc(func(ms []delivery.Outgoing) error {
		sent = ms
		return errDeclined
	})).Send(ctx, []delivery.Outgoing{
		{Topic: "invoices", Headers: common, Key: []byte("secret"), Value: []byte("secret")},
		{Topic: "audit", Partition: 4, Headers: common, Leaner: [][]delivery.Header{common[:2]}},
		{Topic: "invoices"},
	})
	equal(t, "error", err, errDeclined)

	parentOf := func(name string) string {
		span := sdk.Spans(name)[0]
		equal(t, "kind", span.SpanKind(), trace.SpanKindProducer)
		equal(t, "status", span.Status().Code, codes.Error)
		carrier := propagation.MapCarrier{}
		sdk.Propagator.Inject(trace.ContextWithSpanContext(t.Context(), span.SpanContext()), carrier)
		return carrier["traceparent"]
	}
	invoices, audit := parentOf("send invoices"), parentOf("send audit")
	equal(t, "first", sent[0].Headers, headers("a", "1", "baggage", "b=2", "traceparent", invoices))
	equal(t, "second", sent[1].Headers, headers("a", "1", "baggage", "b=2", "traceparent", audit))
	equal(t, "its leaner forms", sent[1].Leaner, [][]delivery.Header{headers("a", "1", "traceparent", audit), headers("a", "1")})
	equal(t, "third", sent[2].Headers, headers("traceparent", invoices))
	equal(t, "the shared headers", common, inherited())
	equal(t, "attributes", telemetrytest.Map(sdk.Spans("send audit")[0].Attributes()), map[string]string{
		"messaging.system.name": "kafka", "messaging.operation.name": "send", "messaging.operation.type": "send",
		"messaging.destination.name": "audit", "messaging.destination.partition.id": "4",
		"kafka.message.tombstone": "true", "error.type": "*errors.errorString", "messaging.client.id": shared.DefaultClientID(),
	})
	equal(t, "sent", sdk.Sum("messaging.client.sent.messages", "messaging.destination.name=invoices"), 2)
	equal(t, "sends", sdk.Sum("messaging.client.operation.duration", "messaging.operation.name=send"), 2)
	equal(t, "a key or value is recorded", strings.Contains(sdk.Everything(), "secret"), false)
}

func TestCounters(t *testing.T) {
	tel, sdk := setup(t)
	handle(tel, nil, record("orders", 0))
	for e, name := range []string{
		telemetry.Retried: "retried", telemetry.Forwarded: "forwarded", telemetry.DeadLettered: "dead_lettered", telemetry.Recovered: "recovered",
	} {
		name = "harken.records." + name
		equal(t, name+" starts at zero", len(sdk.Points(name)), 1)
		tel.Count(telemetry.Event(e), "orders", e+1)
		equal(t, name, sdk.Sum(name, "messaging.destination.name=orders", "messaging.consumer.group.name=billing"), float64(e+1))
	}
	for r, kind := range []string{telemetry.Assigned: "assigned", telemetry.Revoked: "revoked", telemetry.Lost: "lost"} {
		tel.Rebalanced(telemetry.Rebalance(r))
		equal(t, kind, sdk.Sum("harken.rebalances", "harken.rebalance.kind="+kind), 1)
	}
}

func TestGaugesFollowTheAssignment(t *testing.T) {
	tel, sdk := setup(t)
	ps := []status.Partition{
		{TopicPartition: listener.TopicPartition{Topic: "orders", Partition: 0}, Lag: -1, InFlight: 1},
		{TopicPartition: listener.TopicPartition{Topic: "orders", Partition: 1}, Lag: 9, InFlight: 4, OldestAge: 1500 * time.Millisecond},
	}
	stop := tel.Observe(func() telemetry.Gauges { return telemetry.Gauges{Partitions: ps} })
	equal(t, "known lags", len(sdk.Points("harken.partition.lag")), 1)
	equal(t, "lag", sdk.Sum("harken.partition.lag", "messaging.destination.partition.id=1"), 9)
	equal(t, "in flight", sdk.Sum("harken.partition.in_flight"), 5)
	equal(t, "age", sdk.Sum("harken.partition.oldest_age"), 1.5)

	ps = ps[:1]
	equal(t, "after a revoke", len(sdk.Points("harken.partition.in_flight")), 1)
	stop()
	stop()
	equal(t, "after stop", len(sdk.Points("harken.partition.in_flight")), 0)
}
