package listener

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/harken/harken/internal/delivery"
)

// ErrNoSender is returned by [Send] when its context did not come from a
// container.
var ErrNoSender = errors.New("listener: Send needs the context of a handler or recoverer; elsewhere use package producer, and in tests package listenertest")

// A Message is a record to be sent. Only Topic is required, so the zero
// Message is refused.
type Message struct {
	Topic      string
	Key, Value []byte // nil is sent as null
	Headers    Headers
	Partition  *int32    // nil: chosen from the key, as by the Java client
	Timestamp  time.Time // zero means now
}

// A SendError is in the chain of the error of a send that Kafka did not take. If
// several messages failed, it is about the first. The zero value gives no cause.
//
// A container treats it as an outage if Topic is one of its Config.SendsTo, unless
// Refused is set.
type SendError struct {
	Topic     string
	Partition *int32 // nil if the message named none
	// Refused says that the message itself is at fault: it is too large or invalid,
	// or names a partition that the topic lacks. It is not set for a topic that
	// is missing or forbidden, or for brokers that do not answer.
	Refused bool
	Err     error
}

// Error names the topic and the cause.
func (e *SendError) Error() string {
	text := fmt.Sprintf("send to topic %q", e.Topic)
	if e.Partition != nil {
		text += fmt.Sprintf(" partition %d", *e.Partition)
	}
	return withCause(text, e.Err)
}

// Unwrap returns Err.
func (e *SendError) Unwrap() error { return e.Err }

// Send sends ms from a handler or a recoverer, whose context ctx must be or
// derive from. It may be called from several goroutines at once. If a message
// has no topic or a negative partition, none is sent. A message that Kafka does
// not take gives a [*SendError].
//
// Without transactions Send returns once the broker has acknowledged every
// message. After an error some may have been written, and a call that is
// retried sends again. A topic whose max.message.bytes is below the batch.size
// property (65,536) gets one message at a time. Finding that out takes the right
// DescribeConfigs; without it, lower batch.size, or a message that overtakes a
// refused batch is written a second time, in its place. A hook's context works
// too, and so does a handler's after it has returned, for as long as the
// container runs and that context has not ended.
//
// With transactions Send copies the messages and returns at once. They become
// visible together with the record's offset, and never if the call fails. One
// that the broker then refuses is a failure of the record. A Send after the
// handler or recoverer has returned fails.
func Send(ctx context.Context, ms ...Message) error {
	s := delivery.SenderOf(ctx)
	if s == nil {
		return ErrNoSender
	}
	if len(ms) == 0 {
		return nil
	}
	out := make([]delivery.Outgoing, len(ms))
	for i, m := range ms {
		switch {
		case m.Topic == "":
			return fmt.Errorf("listener: message %d has no Topic", i)
		case m.Partition != nil && *m.Partition < 0:
			return fmt.Errorf("listener: message %d has Partition %d; leave it nil to have one chosen", i, *m.Partition)
		}
		out[i] = m.outgoing()
	}
	return s.Send(ctx, out)
}

func (m Message) outgoing() delivery.Outgoing {
	out := delivery.Outgoing{Topic: m.Topic, Partition: delivery.AnyPartition, Key: m.Key, Value: m.Value, Timestamp: m.Timestamp}
	if m.Partition != nil {
		out.Partition = *m.Partition
	}
	if len(m.Headers) > 0 {
		out.Headers = make([]delivery.Header, len(m.Headers))
		for i, h := range m.Headers {
			out.Headers[i] = delivery.Header(h)
		}
	}
	return out
}
