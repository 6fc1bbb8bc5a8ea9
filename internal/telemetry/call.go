package telemetry

import (
	"context"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// An operation is a kind of span, and of measurement.
type operation struct {
	name  string
	kind  trace.SpanKind
	attrs []attribute.KeyValue
}

func newOperation(name string, kind trace.SpanKind, attrs ...attribute.KeyValue) *operation {
	return &operation{name, kind, append(attrs, semconv.MessagingOperationName(name))}
}

var (
	process  = newOperation("process", trace.SpanKindConsumer, semconv.MessagingOperationTypeProcess)
	send     = newOperation("send", trace.SpanKindProducer, semconv.MessagingOperationTypeSend)
	relay    = newOperation("send", trace.SpanKindClient, semconv.MessagingOperationTypeSend) // no record carries its span
	commit   = newOperation("commit", trace.SpanKindClient, semconv.MessagingOperationTypeSettle)
	recovery = newOperation("recover", trace.SpanKindInternal)
)

// A Call is an operation under way. The zero Call does nothing.
type Call struct {
	t         *Telemetry
	metrics   *metrics   // nil when metrics are off
	span      trace.Span // nil when tracing is off
	ctx       context.Context
	operation *operation
	topic     string // empty if there are several
	start     time.Time

	records []*listener.Record  // of a process or recovery
	anchor  trace.SpanContext   // where later work on untraced records hangs
	held    []delivery.Outgoing // of a transaction
}

func (t *Telemetry) newCall(ctx context.Context, s *sinks, op *operation, topic string) Call {
	return Call{t: t, metrics: s.metrics, ctx: ctx, operation: op, topic: topic, start: time.Now()}
}

// startSpan starts the call's span under the span of parent.
func (c *Call) startSpan(parent context.Context, s *sinks, links []trace.Link, attrs ...attribute.KeyValue) {
	name := c.operation.name
	if c.topic != "" {
		topic := cleanText(c.topic)
		name += " " + topic
		attrs = append(attrs, semconv.MessagingDestinationName(topic))
	}
	c.ctx, c.span = s.tracer.Start(parent, name,
		trace.WithSpanKind(c.operation.kind),
		trace.WithTimestamp(c.start),
		trace.WithLinks(links...),
		trace.WithAttributes(slices.Concat(c.t.common, c.operation.attrs, attrs)...),
		trace.WithAttributes(c.t.client))
}

// End ends the call with its outcome. It is called once.
func (c Call) End(err error) {
	if c.t == nil {
		return
	}
	end := time.Now()
	switch {
	case c.operation == process && err != nil:
		c.t.failed.add(c.records, c.anchor)
	case c.operation == recovery && err == nil:
		c.t.failed.take(c.records[0])
	}
	if c.metrics != nil {
		c.measure(end.Sub(c.start).Seconds(), errorType(err))
	}
	if len(c.held) > 0 {
		c.endHeld(err, end.Sub(c.start))
	}
	if c.span != nil {
		endSpan(c.span, err, end)
	}
}

func (c *Call) measure(seconds float64, errType string) {
	if c.operation == recovery {
		return // the container counts what came of it
	}
	m := c.metrics
	attrs := m.attributes(series{c.operation, c.topic, errType})
	switch c.operation {
	case process:
		m.processDuration.Record(c.ctx, seconds, attrs)
	case commit:
		m.operationDuration.Record(c.ctx, seconds, attrs)
		if errType != "" {
			m.commitFailures.Add(c.ctx, 1, m.with())
		}
	}
}

// StartCommit starts one commit request, or one try of a transaction that also
// writes the held records. End reports on those by the receipts that the driver
// has put into them. It costs nothing when t is inactive.
func (t *Telemetry) StartCommit(ctx context.Context, offsets []driver.Offset, held ...delivery.Outgoing) Call {
	s := t.sinks.Load()
	if s == nil || len(offsets) == 0 {
		return Call{}
	}
	topic := offsets[0].Topic
	if slices.ContainsFunc(offsets, func(o driver.Offset) bool { return o.Topic != topic }) {
		topic = ""
	}
	c := t.newCall(ctx, s, commit, topic)
	c.held = held
	if s.tracer != nil {
		attrs := []attribute.KeyValue{attribute.Int("harken.commit.partition_count", len(offsets))}
		if len(offsets) == 1 {
			attrs = append(attrs, partitionID(offsets[0].Partition), semconv.KafkaOffsetKey.Int64(offsets[0].Offset))
		}
		c.startSpan(withoutSpan(ctx), s, nil, attrs...)
	}
	return c
}

// withoutSpan hides any span that came with the context given to Run, which
// would otherwise gather the container's whole life into one trace.
func withoutSpan(ctx context.Context) context.Context {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	return trace.ContextWithSpanContext(ctx, trace.SpanContext{})
}

func partitionID(p int32) attribute.KeyValue {
	return semconv.MessagingDestinationPartitionID(strconv.Itoa(int(p)))
}
