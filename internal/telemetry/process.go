package telemetry

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/harken/harken/listener"
)

// maxLinks bounds the links of one span. It is the SDK's default limit.
const maxLinks = 128

// StartCall starts one call of a handler, and returns the context to give it.
// A record's span continues the trace and baggage in its headers; a batch's
// starts a trace, and links to those of its records.
func (t *Telemetry) StartCall(ctx context.Context, rs []*listener.Record, batch bool) (context.Context, Call) {
	s := t.sinks.Load()
	if s == nil || len(rs) == 0 {
		return ctx, Call{}
	}
	topic := rs[0].Topic
	if slices.ContainsFunc(rs, func(r *listener.Record) bool { return r.Topic != topic }) {
		topic = ""
	}
	c := t.newCall(ctx, s, process, topic)
	c.records = slices.Clone(rs) // the handler may rearrange rs

	if s.tracer != nil {
		if batch {
			c.startSpan(withoutSpan(ctx), s, s.linksTo(rs), batchAttributes(rs)...)
		} else {
			c.startRecordSpan(s, rs[0])
		}
		if !c.anchor.IsValid() {
			c.anchor = c.span.SpanContext()
		}
	}

	fresh := 0
	for i, r := range rs {
		if !t.failed.take(r) {
			fresh++
		}
		if fresh > 0 && s.metrics != nil && (i == len(rs)-1 || rs[i+1].Topic != r.Topic) {
			s.metrics.consumed.Add(c.ctx, int64(fresh), s.metrics.attributes(series{operation: process, topic: r.Topic}))
			fresh = 0
		}
	}
	return c.ctx, c
}

// StartRecovery starts one call of a recoverer, or a forward to a retry topic.
// What is sent with the context that it returns stays in r's trace.
func (t *Telemetry) StartRecovery(ctx context.Context, r *listener.Record) (context.Context, Call) {
	s := t.sinks.Load()
	if s == nil {
		return ctx, Call{}
	}
	c := t.newCall(ctx, s, recovery, r.Topic)
	c.records = []*listener.Record{r}
	if s.tracer != nil {
		c.startRecordSpan(s, r)
	}
	return c.ctx, c
}

// startRecordSpan starts the call's span in r's trace. For a record whose
// producer sent none, that is the trace in which it first failed.
func (c *Call) startRecordSpan(s *sinks, r *listener.Record) {
	parent := s.carrierFormat().Extract(withoutSpan(c.ctx), received(r.Headers))
	var links []trace.Link
	if producer := trace.SpanContextFromContext(parent); producer.IsValid() {
		links = []trace.Link{{SpanContext: producer}} // the conventions ask for it, parent or not
	} else if c.anchor = c.t.failed.anchorOf(r); c.anchor.IsValid() {
		parent = trace.ContextWithSpanContext(parent, c.anchor)
	}
	attrs := []attribute.KeyValue{
		partitionID(r.Partition),
		semconv.KafkaOffsetKey.Int64(r.Offset),
		attribute.Int("harken.attempt", r.Attempt),
	}
	if r.Value == nil {
		attrs = append(attrs, semconv.KafkaMessageTombstone(true))
	}
	c.startSpan(parent, s, links, attrs...)
}

// spanIn returns the span that a record's headers name, or an invalid one.
func (s *sinks) spanIn(headers propagation.TextMapCarrier) trace.SpanContext {
	return trace.SpanContextFromContext(s.carrierFormat().Extract(context.Background(), headers))
}

// linksTo returns links to the spans that produced rs.
func (s *sinks) linksTo(rs []*listener.Record) []trace.Link {
	var links []trace.Link
	for _, r := range rs {
		if len(r.Headers) == 0 {
			continue
		}
		producer := s.spanIn(received(r.Headers))
		if !producer.IsValid() {
			continue
		}
		links = append(links, trace.Link{SpanContext: producer, Attributes: []attribute.KeyValue{
			semconv.MessagingDestinationName(r.Topic),
			partitionID(r.Partition),
			semconv.KafkaOffsetKey.Int64(r.Offset),
		}})
		if len(links) == maxLinks {
			break
		}
	}
	return links
}

func batchAttributes(rs []*listener.Record) []attribute.KeyValue {
	attrs := []attribute.KeyValue{semconv.MessagingBatchMessageCount(len(rs))}
	elsewhere := func(r *listener.Record) bool { return r.Partition != rs[0].Partition || r.Topic != rs[0].Topic }
	if !slices.ContainsFunc(rs, elsewhere) {
		attrs = append(attrs, partitionID(rs[0].Partition))
	}
	return attrs
}
