package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/harken/harken/internal/delivery"
)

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
	var calls []Call
	for _, group := range byTopic(ms) {
		c := w.t.newCall(ctx, s, send, group[0].Topic)
		c.sent = len(group)
		if s.tracer != nil {
			c.startSpan(ctx, s, nil, sendAttributes(group)...)
			stamp := s.stampOf(c.ctx)
			for _, m := range group {
				stamp.apply(m)
			}
		}
		calls = append(calls, c)
	}
	err := w.next.Send(ctx, ms)
	for _, c := range calls {
		c.End(err)
	}
	return err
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
