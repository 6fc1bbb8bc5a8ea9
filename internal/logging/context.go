package logging

import (
	"context"
	"log/slog"

	"go.opentelemetry.io/otel/trace"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/listener"
)

// WithLogger returns a context for which [listener.Logger] gives l.
func WithLogger(parent context.Context, l *slog.Logger) context.Context {
	return context.WithValue(parent, delivery.LoggerKey{}, delivery.LoggerFunc(func(context.Context) *slog.Logger { return l }))
}

// WithRecord returns a context for which [listener.Logger] names r.
func WithRecord(parent context.Context, r *listener.Record) context.Context {
	return context.WithValue(parent, delivery.LoggerKey{}, Subject{TopicPartition: r.TopicPartition(), Offset: r.Offset, Attempt: r.Attempt}.Logger(parent))
}

// WithBatch returns a context for which [listener.Logger] says what rs have in
// common. rs must not be empty, and may change afterwards.
func WithBatch(parent context.Context, rs []*listener.Record) context.Context {
	s := Subject{TopicPartition: rs[0].TopicPartition(), Offset: rs[0].Offset, Records: len(rs)}
	for _, r := range rs {
		if r.Topic != s.Topic {
			s.Topic = ""
		}
		if r.Partition != s.Partition {
			s.Partition = -1
		}
		s.Attempt = max(s.Attempt, r.Attempt)
	}
	return context.WithValue(parent, delivery.LoggerKey{}, s.Logger(parent))
}

// A Subject is what a call is about: one record, or a batch. A batch over several
// topics has no Topic, and one over several partitions a negative Partition.
type Subject struct {
	listener.TopicPartition
	Offset  int64 // a batch's first
	Attempt int   // a batch's highest
	Records int   // 0 unless it is a batch
}

// Logger returns the function that adds s, and the trace of its argument, to the
// logger of parent.
func (s Subject) Logger(parent context.Context) delivery.LoggerFunc {
	return func(ctx context.Context) *slog.Logger {
		attrs := make([]slog.Attr, 0, 6)
		if s.Partition >= 0 {
			attrs = append(attrs, At(s.TopicPartition, s.Offset)...)
		} else if s.Topic != "" {
			attrs = append(attrs, slog.String("topic", s.Topic))
		}
		if s.Records > 0 {
			attrs = append(attrs, slog.Int("records", s.Records))
		}
		attrs = append(attrs, slog.Int("attempt", s.Attempt))
		if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
			attrs = append(attrs, slog.String("trace_id", span.TraceID().String()))
		}
		return slog.New(listener.Logger(parent).Handler().WithAttrs(attrs))
	}
}
