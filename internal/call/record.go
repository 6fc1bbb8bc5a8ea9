package call

import (
	"context"
	"fmt"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/logging"
	"github.com/harken/harken/listener"
)

// Records makes the records that handlers get. It allocates small ones a few at
// a time. A handler that keeps one of them keeps its neighbours alive, so large
// ones are allocated alone. One goroutine at a time may use it.
type Records struct{ spare []recordContext }

const (
	recordsAtOnce = 11 // they just fill an allocation of 2 KiB
	maxSmallSize  = 1024
)

// New returns a new Record, which is never reused.
func (rs *Records) New(m *driver.Message, attempt int, src delivery.Source) *listener.Record {
	_, r := rs.ForHandler(context.Background(), m, attempt, src)
	return r
}

// ForHandler is New for a record that is handled alone. It also returns the call's
// context, for which [listener.Logger] names the record if src is a [NamedSource].
func (rs *Records) ForHandler(parent context.Context, m *driver.Message, attempt int, src delivery.Source) (context.Context, *listener.Record) {
	var c *recordContext
	if m.Size() > maxSmallSize {
		c = new(recordContext)
	} else {
		if len(rs.spare) == 0 {
			rs.spare = make([]recordContext, recordsAtOnce)
		}
		c, rs.spare = &rs.spare[0], rs.spare[1:]
	}
	c.Context = parent
	r := &c.record
	r.Topic, r.Partition, r.Offset, r.Timestamp = m.Topic, m.Partition, m.Offset, m.Timestamp
	r.Key, r.Value, r.Headers, r.Attempt = m.Key, m.Value, m.Headers, attempt
	t := delivery.TicketOf(r)
	t.Source, t.Offset, t.Attempt, t.LogAppendTime = src, m.Offset, int32(attempt), m.LogAppendTime
	return c, r
}

// A NamedSource is a [delivery.Source] that says which partition it is.
type NamedSource interface {
	TopicPartition() listener.TopicPartition
}

// A recordContext is a record and the context of its call, in one allocation. So
// a handler that does not log pays only for the two words of the parent.
type recordContext struct {
	context.Context
	record listener.Record
}

// Value names the record by its ticket, since a handler may assign to its fields.
func (c *recordContext) Value(key any) any {
	if key == (delivery.LoggerKey{}) {
		t := delivery.TicketOf(&c.record)
		if src, ok := t.Source.(NamedSource); ok {
			return logging.Subject{TopicPartition: src.TopicPartition(), Offset: t.Offset, Attempt: int(t.Attempt)}.Logger(c.Context)
		}
	}
	return c.Context.Value(key)
}

// String keeps the record's bytes out of a printed context.
func (c *recordContext) String() string { return fmt.Sprint(c.Context) }
