// Package listenertest runs a handler or a recoverer in a unit test, without a
// broker, and tells what it acked and sent.
package listenertest

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/logging"
	"github.com/harken/harken/listener"
)

// A Recorder stands in for a container in a manual ack mode, ordered by
// partition. The zero value is ready to use. Its methods may be called from any
// goroutine; set its fields only while no handler runs.
type Recorder struct {
	// AckErr, if set, is returned by every ack, which then has no effect.
	AckErr error
	// SendErr, if set, is returned by every send, which then has no effect.
	SendErr error
	// Logger, if set, is what [listener.Logger] starts from.
	Logger *slog.Logger

	mu    sync.Mutex
	bound []*binding
	acked []*listener.Record
	sent  []listener.Message
}

// Context returns a context for a handler or recoverer, in which
// [listener.Send] and dead letters go to rec.
func (rec *Recorder) Context(parent context.Context) context.Context {
	if rec.Logger != nil {
		parent = logging.WithLogger(parent, rec.Logger)
	}
	return delivery.WithSender(parent, sender{rec})
}

// ContextFor is [Recorder.Context] for a call with the given records, which
// [listener.Logger] then names. More than one count as a batch.
func (rec *Recorder) ContextFor(parent context.Context, rs ...*listener.Record) context.Context {
	ctx := rec.Context(parent)
	switch len(rs) {
	case 0:
		return ctx
	case 1:
		return logging.WithRecord(ctx, rs[0])
	}
	return logging.WithBatch(ctx, rs)
}

// Record returns a copy of r whose acks go to rec. An Attempt of 0 becomes 1.
// It counts as read from a source topic, whatever its Topic is called.
func (rec *Recorder) Record(r listener.Record) *listener.Record {
	r.Attempt = max(r.Attempt, 1)
	b := &binding{rec: rec, record: &r, partition: r.TopicPartition(), offset: r.Offset}
	*delivery.TicketOf(&r) = delivery.Ticket{Source: b, Offset: r.Offset}
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.bound = append(rec.bound, b)
	return &r
}

// Batch calls [Recorder.Record] for each of rs.
func (rec *Recorder) Batch(rs ...listener.Record) []*listener.Record {
	batch := make([]*listener.Record, len(rs))
	for i, r := range rs {
		batch[i] = rec.Record(r)
	}
	return batch
}

// Acked returns the records acked so far, each once, in the order of their
// acks. They include those that a filter discarded, and those at lower offsets
// that an AckThrough covered.
func (rec *Recorder) Acked() []*listener.Record {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.Clone(rec.acked)
}

// Sent returns the messages sent so far, in order and as they were then.
func (rec *Recorder) Sent() []listener.Message {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.Clone(rec.sent)
}

// A binding is the source of one record. It remembers the record's place,
// because a handler may assign to its fields.
type binding struct {
	rec       *Recorder
	record    *listener.Record
	partition listener.TopicPartition
	offset    int64
	acked     bool // guarded by rec.mu
}

func (b *binding) Chain() delivery.Chain { return delivery.Chain{} }

func (b *binding) Ack(_ int64, kind delivery.AckKind) error {
	if b.rec.AckErr != nil {
		return b.rec.AckErr
	}
	b.rec.mu.Lock()
	defer b.rec.mu.Unlock()
	if kind == delivery.AckThrough {
		for _, other := range b.rec.bound {
			if other.partition == b.partition && other.offset < b.offset {
				other.finish()
			}
		}
	}
	b.finish()
	return nil
}

func (b *binding) finish() {
	if !b.acked {
		b.acked = true
		b.rec.acked = append(b.rec.acked, b.record)
	}
}

type sender struct{ rec *Recorder }

func (s sender) Send(ctx context.Context, ms []delivery.Outgoing) error {
	if s.rec.SendErr != nil {
		return s.rec.SendErr
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s.rec.mu.Lock()
	defer s.rec.mu.Unlock()
	for _, out := range ms {
		m := listener.Message{Topic: out.Topic, Key: bytes.Clone(out.Key), Value: bytes.Clone(out.Value), Timestamp: out.Timestamp}
		if out.Partition != delivery.AnyPartition {
			m.Partition = new(out.Partition)
		}
		for _, h := range out.Headers {
			m.Headers = append(m.Headers, listener.Header{Key: h.Key, Value: bytes.Clone(h.Value)})
		}
		s.rec.sent = append(s.rec.sent, m)
	}
	return nil
}
