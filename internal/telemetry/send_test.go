package telemetry_test

import (
	"runtime"
	"slices"
	"testing"

	"go.opentelemetry.io/otel/trace"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/internal/telemetry/telemetrytest"
	"github.com/harken/harken/internal/testing/testbed"
)

const sentMessages = "messaging.client.sent.messages"

var errTooLarge = &driver.Error{Class: driver.TooLarge, Err: errDeclined}

func written(partition int32, offset int64) delivery.Receipt {
	return delivery.Receipt{Written: true, Partition: partition, Offset: offset}
}

func to(topics ...string) (ms []delivery.Outgoing) {
	for _, topic := range topics {
		ms = append(ms, delivery.Outgoing{Topic: topic, Partition: delivery.AnyPartition})
	}
	return ms
}

// results returns the error type, partition and offset of each ended send to a topic.
func results(sdk *telemetrytest.SDK, topic string) (all [][3]string) {
	for _, span := range sdk.Spans("send " + topic) {
		attrs := telemetrytest.Map(span.Attributes())
		all = append(all, [3]string{attrs["error.type"], attrs["messaging.destination.partition.id"], attrs["kafka.offset"]})
	}
	return all
}

func sentBy(sdk *telemetrytest.SDK) map[string]float64 {
	all := map[string]float64{}
	for _, p := range sdk.Points(sentMessages) {
		all[p.Attributes["messaging.destination.name"]+"/"+p.Attributes["error.type"]] += p.Value
	}
	return all
}

func TestEachRecordHasItsOwnResult(t *testing.T) {
	tel, sdk := setup(t)
	receipts := []delivery.Receipt{written(2, 7), written(1, 0), written(1, 1), written(0, 0), written(1, 0), {}, {Err: errTooLarge}, written(0, 0), {}}
	_ = tel.Sender(senderFunc(func(ms []delivery.Outgoing) error {
		for i := range ms {
			ms[i].Receipt = receipts[i]
		}
		return errTooLarge
	})).Send(t.Context(), to("one", "together", "together", "apart", "apart", "mixed", "mixed", "mixed", "late"))

	for topic, want := range map[string][3]string{
		"one": {"", "2", "7"}, "together": {"", "1", ""}, "apart": {}, "mixed": {"kafka.too_large"}, "late": {"unconfirmed"},
	} {
		equal(t, topic, results(sdk, topic), [][3]string{want})
		equal(t, topic+": sends", sdk.Sum("messaging.client.operation.duration", "messaging.destination.name="+topic, "error.type="+want[0]), 1)
	}
	equal(t, "sent", sentBy(sdk), map[string]float64{
		"one/": 1, "together/": 2, "apart/": 2, "mixed/": 1, "mixed/kafka.too_large": 1, "mixed/unconfirmed": 1, "late/unconfirmed": 1,
	})
}

func TestAMessageOfAnotherTraceStaysInIt(t *testing.T) {
	tel, sdk := setup(t)
	given := headers("traceparent", "stale", "traceparent", traceparent, "tracestate", "a=1")
	ctx, poll := sdk.Tracing.Tracer("test").Start(t.Context(), "read the outbox")
	defer poll.End()
	ms := to("relayed", "relayed", "mixed", "mixed")
	for i := range 3 {
		ms[i].Headers = slices.Clone(given)
	}
	equal(t, "error", tel.Sender(senderFunc(accept)).Send(ctx, ms), nil)

	for _, m := range ms[:3] {
		equal(t, "headers", m.Headers, given)
	}
	equal(t, "headers of the plain message", len(ms[3].Headers), 1)
	for topic, kind := range map[string]trace.SpanKind{"relayed": trace.SpanKindClient, "mixed": trace.SpanKindProducer} {
		span := sdk.Spans("send " + topic)[0]
		equal(t, "kind", span.SpanKind(), kind)
		equal(t, "parent", span.Parent(), poll.SpanContext())
		equal(t, "links", len(span.Links()), 1)
		equal(t, "link", span.Links()[0].SpanContext.SpanID().String(), producerSpan)
	}
}

func TestHeldRecordsAreReportedWhenTheyAreWritten(t *testing.T) {
	tel, sdk := setup(t)
	hold := func(topics ...string) []delivery.Outgoing {
		ms := to(topics...)
		equal(t, "error", tel.Holder(senderFunc(accept)).Send(t.Context(), ms), nil)
		return ms
	}
	transact := func(ms []delivery.Outgoing, err error, receipts ...delivery.Receipt) {
		call := tel.StartCommit(t.Context(), make([]driver.Offset, 1), ms...)
		for i, r := range receipts {
			ms[i].Receipt = r
		}
		call.End(err)
	}

	telemetry.Drop(hold("failed"))
	equal(t, "a failed call's send", results(sdk, "failed"), [][3]string{{"dropped"}})

	ms := slices.Concat(hold("good"), hold("large"))
	transact(ms, &driver.RefusedError{Index: 1, Err: errTooLarge})
	transact(ms[:1], errDeclined)
	equal(t, "before the commit", results(sdk, "good"), nil)
	transact(ms[:1], nil, written(0, 6))
	equal(t, "the committed send", results(sdk, "good"), [][3]string{{"", "0", "6"}})
	equal(t, "the refused send", results(sdk, "large"), [][3]string{{"kafka.too_large"}})

	hold("revoked")
	testbed.Eventually(t, "the span of a forgotten record ends", func() bool {
		runtime.GC()
		return slices.Equal(results(sdk, "revoked"), [][3]string{{"dropped"}})
	})
	equal(t, "sent", sentBy(sdk), map[string]float64{"good/": 1, "large/kafka.too_large": 1})
}

func TestTheServerAndTheClientAreNamed(t *testing.T) {
	for broker, want := range map[string][2]string{
		"kafka:9092": {"kafka", "9092"}, " SSL://a:9093, b:9094": {"a", "9093"}, "[::1]:9092": {"::1", "9092"},
		"kafka": {"kafka"}, "me:secret@kafka:1": {"kafka", "1"}, "a b:c": {},
	} {
		sdk := telemetrytest.New(t)
		handle(telemetry.New(telemetry.Config{
			TracerProvider: sdk.Tracing, MeterProvider: sdk.Metering, Brokers: []string{broker, "other:1"},
		}).ForClient("pod-0"), nil, record("orders", 0))
		span, point := telemetrytest.Map(sdk.Spans("")[0].Attributes()), sdk.Points("messaging.process.duration")[0].Attributes
		equal(t, broker+": span", [3]string{span["server.address"], span["server.port"], span["messaging.client.id"]}, [3]string{want[0], want[1], "pod-0"})
		equal(t, broker+": metric", [3]string{point["server.address"], point["server.port"], point["messaging.client.id"]}, [3]string{want[0], want[1]})
	}
}
