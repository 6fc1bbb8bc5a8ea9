package telemetry

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/harken/harken/internal/delivery"
)

// errUnconfirmed is the result of a record that a Send did not wait for.
var errUnconfirmed = &ownError{"unconfirmed", "the send ended when another of its records was refused"}

// Sender returns a Sender that reports on what it passes to next, with one span
// for each topic of a call, and puts that span into the records' headers. While
// t is inactive it only passes them on.
func (t *Telemetry) Sender(next delivery.Sender) delivery.Sender { return &sender{t, next} }

type sender struct {
	t    *Telemetry
	next delivery.Sender
}

func (w *sender) Send(ctx context.Context, ms []delivery.Outgoing) error {
	s := w.t.sinks.Load()
	if s == nil {
		return w.next.Send(ctx, ms)
	}
	start, groups := time.Now(), byTopic(ms)
	spans := make([]*sendSpan, len(groups))
	for i, group := range groups {
		spans[i] = w.t.startSend(ctx, s, group)
	}
	err := w.next.Send(ctx, ms)

	unknown := err // the result of a record without a receipt
	if slices.ContainsFunc(ms, func(m delivery.Outgoing) bool { return m.Receipt.Err != nil }) {
		unknown = errUnconfirmed
	}
	for i, group := range groups {
		var sent tally
		for _, m := range group {
			if m.Receipt.Written {
				sent.add(nil)
			} else {
				sent.add(cmp.Or(m.Receipt.Err, unknown))
			}
			spans[i].note(m.Receipt)
		}
		sent.measure(spans[i].ctx, s.metrics, group[0].Topic, time.Since(start))
		spans[i].end(sent.err)
	}
	return err
}

// A tally counts one topic's records by their result.
type tally struct {
	byErrorType map[string]int64
	err         error // the first, or the first that says why
}

func (t *tally) add(err error) {
	if t.byErrorType == nil {
		t.byErrorType = map[string]int64{}
	}
	t.byErrorType[errorType(err)]++
	if err != nil && (t.err == nil || errors.Is(t.err, errUnconfirmed)) {
		t.err = err
	}
}

func (t *tally) measure(ctx context.Context, m *metrics, topic string, took time.Duration) {
	if m == nil || t.byErrorType == nil {
		return
	}
	m.operationDuration.Record(ctx, took.Seconds(), m.attributes(series{send, topic, errorType(t.err)}))
	for errType, n := range t.byErrorType {
		m.sent.Add(ctx, n, m.attributes(series{send, topic, errType}))
	}
}

// A sendSpan is the span of the records that one Send has for one topic.
type sendSpan struct {
	ctx     context.Context
	span    trace.Span // nil when tracing is off
	records int

	noted, written int
	last           delivery.Receipt
	scattered      bool // over several partitions
}

// startSend starts the span of records that share a topic. The conventions ask
// that it link to the spans which their headers name, and leave those headers
// alone. It replaces only those of the caller's own trace, which a handler
// passes on when it copies the headers of its record.
func (t *Telemetry) startSend(ctx context.Context, s *sinks, group []*delivery.Outgoing) *sendSpan {
	if s.tracer == nil {
		return &sendSpan{ctx: ctx}
	}
	var (
		links   []trace.Link
		stamped []*delivery.Outgoing
	)
	own := trace.SpanContextFromContext(ctx).TraceID()
	for _, m := range group {
		given := s.spanIn((*injected)(&m.Headers))
		if given.IsValid() && len(links) < maxLinks && !slices.ContainsFunc(links, func(l trace.Link) bool { return l.SpanContext.Equal(given) }) {
			links = append(links, trace.Link{SpanContext: given})
		}
		if !given.IsValid() || given.TraceID() == own {
			stamped = append(stamped, m)
		}
	}
	op := send
	if len(stamped) == 0 {
		op = relay
	}
	c := t.newCall(ctx, s, op, group[0].Topic)
	c.startSpan(ctx, s, links, sendAttributes(group)...)
	stamp := s.stampOf(c.ctx)
	for _, m := range stamped {
		stamp.apply(m)
	}
	return &sendSpan{ctx: c.ctx, span: c.span, records: len(group)}
}

// note takes the receipt of one of the span's records.
func (s *sendSpan) note(r delivery.Receipt) {
	s.noted++
	if r.Written {
		s.scattered = s.scattered || s.written > 0 && r.Partition != s.last.Partition
		s.written, s.last = s.written+1, r
	}
}

func (s *sendSpan) end(err error) {
	if s.span == nil {
		return
	}
	if s.written == s.records && !s.scattered {
		s.span.SetAttributes(partitionID(s.last.Partition))
		if s.records == 1 && s.last.Offset >= 0 {
			s.span.SetAttributes(semconv.KafkaOffsetKey.Int64(s.last.Offset))
		}
	}
	endSpan(s.span, err, time.Now())
}

// byTopic groups ms, in the order in which the topics first appear.
func byTopic(ms []delivery.Outgoing) [][]*delivery.Outgoing {
	var groups [][]*delivery.Outgoing
	index := map[string]int{}
	for i := range ms {
		g, ok := index[ms[i].Topic]
		if !ok {
			g = len(groups)
			index[ms[i].Topic] = g
			groups = append(groups, nil)
		}
		groups[g] = append(groups[g], &ms[i])
	}
	return groups
}

func sendAttributes(group []*delivery.Outgoing) []attribute.KeyValue {
	if len(group) > 1 {
		return []attribute.KeyValue{semconv.MessagingBatchMessageCount(len(group))}
	}
	var attrs []attribute.KeyValue
	m := group[0]
	if m.Partition != delivery.AnyPartition && !m.PartitionIsHint {
		attrs = append(attrs, partitionID(m.Partition))
	}
	if m.Value == nil {
		attrs = append(attrs, semconv.KafkaMessageTombstone(true))
	}
	return attrs
}

// stampOf returns the headers for the span of ctx. They replace all that the
// propagator could have written, since an inherited tracestate would not belong
// to the new traceparent. Baggage belongs to no span: a record keeps its own
// unless ctx has some.
func (s *sinks) stampOf(ctx context.Context) stamp {
	var st stamp
	format := s.carrierFormat()
	format.Inject(ctx, &st.headers)
	st.replaces = st.headers.Keys()
	for _, field := range format.Fields() {
		if field != "baggage" {
			st.replaces = append(st.replaces, field)
		}
	}
	return st
}
