// Package request sends a record and waits for the reply to it, as Spring Kafka's
// ReplyingKafkaTemplate does. The other side answers with listener.Reply, or with
// Spring's @SendTo.
//
// Any number of processes may share a reply topic. Each reads all of it, without a
// consumer group, and passes over the replies that it is not waiting for.
package request

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/producer"
)

// The headers of a request, as Spring Kafka names them.
const (
	correlationHeader    = "kafka_correlationId"
	replyTopicHeader     = "kafka_replyTopic"
	replyPartitionHeader = "kafka_replyPartition"
)

// defaultTimeout is Spring's.
const defaultTimeout = 5 * time.Second

// ErrClosed is returned by [Requester.Do] once [Requester.Close] has been called.
var ErrClosed = errors.New("request: closed")

// A Requester sends requests. Any number of goroutines may use one at once. The
// zero value is not usable; call [New].
type Requester struct {
	producer *producer.Producer
	address  listener.Headers // where replies go
	timeout  time.Duration

	life    context.Context // its cause says why no more replies are read
	end     context.CancelCauseFunc
	stopped chan struct{} // closed once the container's Run has returned

	waiting sync.Map // from a correlation id to the channel for its reply
}

// New returns a requester, or every mistake in c. It connects and finds the end of
// the reply topic, so that no reply to the first request can be missed.
func New(c Config) (*Requester, error) {
	r := &Requester{timeout: c.Timeout, stopped: make(chan struct{})}
	r.address = listener.Headers{{Key: replyTopicHeader, Value: []byte(c.ReplyTopic)}}
	if p := c.ReplyPartition; p != nil {
		r.address = append(r.address, listener.Header{Key: replyPartitionHeader, Value: binary.BigEndian.AppendUint32(nil, uint32(*p))})
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	replies, err := container.New(c.container(listener.HandlerFunc(r.deliver)))
	if err == nil {
		r.producer, err = producer.New(c.producer())
	}
	if err != nil {
		return nil, fmt.Errorf("request: %w", err)
	}
	r.life, r.end = context.WithCancelCause(context.Background())
	go func() {
		defer close(r.stopped)
		if err := replies.Run(r.life); err != nil {
			r.end(fmt.Errorf("request: reading replies: %w", err))
		}
	}()
	// Run has StartTimeout to connect, and as long again for the topic.
	ctx, cancel := context.WithTimeout(context.Background(), 3*c.startTimeout())
	defer cancel()
	if err := replies.WaitCaughtUp(ctx); err != nil {
		r.Close()
		if cause := errors.Unwrap(replies.Live()); cause != nil {
			err = cause
		}
		return nil, fmt.Errorf("request: finding the end of ReplyTopic: %w", err)
	}
	return r, nil
}

// Do sends m and returns the first reply to it. It adds the headers for the
// correlation id and the reply topic, in place of any that m has. The trace in ctx
// travels with it.
//
// If no reply comes in time, the error wraps [context.DeadlineExceeded]. The request
// may have been handled all the same, or may still be. Do is no part of a
// container's transaction: the request is sent at once.
func (r *Requester) Do(ctx context.Context, m listener.Message) (*listener.Record, error) {
	if r.life.Err() != nil {
		return nil, context.Cause(r.life)
	}
	ctx, cancel := r.limit(ctx)
	defer cancel()
	id, reply := newID(), make(chan *listener.Record, 1)
	r.waiting.Store(string(id), reply)
	defer r.waiting.Delete(string(id))

	m.Headers = slices.DeleteFunc(slices.Clone(m.Headers), func(h listener.Header) bool {
		return h.Key == correlationHeader || h.Key == replyTopicHeader || h.Key == replyPartitionHeader
	})
	m.Headers = append(append(m.Headers, r.address...), listener.Header{Key: correlationHeader, Value: id})
	if err := r.producer.Send(ctx, m); err != nil {
		return nil, r.sendError(ctx, err)
	}
	select {
	case record := <-reply:
		return record, nil
	case <-r.life.Done():
		return nil, context.Cause(r.life)
	case <-ctx.Done():
		return nil, fmt.Errorf("request: no reply to the request on %q: %w", m.Topic, ctx.Err())
	}
}

// limit applies Config.Timeout.
func (r *Requester) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.timeout > 0 {
		return context.WithTimeout(ctx, r.timeout)
	}
	if _, ok := ctx.Deadline(); ok {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, defaultTimeout)
}

func (r *Requester) sendError(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, producer.ErrClosed):
		return ErrClosed
	case ctx.Err() != nil && !errors.Is(err, ctx.Err()):
		return fmt.Errorf("request: %w: %w", ctx.Err(), err)
	}
	return fmt.Errorf("request: %w", err)
}

// newID returns the 16 bytes of a random UUID.
func newID() []byte {
	id := make([]byte, 16)
	_, _ = rand.Read(id) // it never fails
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return id
}

// deliver hands a reply to the call that waits for it, if there is one.
func (r *Requester) deliver(_ context.Context, in *listener.Record) error {
	id, _ := in.Headers.Get(correlationHeader)
	if reply, ok := r.waiting.LoadAndDelete(string(id)); ok {
		// A new Record belongs to no container, so an Ack of it cannot stop ours.
		reply.(chan *listener.Record) <- &listener.Record{
			Topic: in.Topic, Partition: in.Partition, Offset: in.Offset, Timestamp: in.Timestamp,
			Key: in.Key, Value: in.Value, Headers: in.Headers, Attempt: in.Attempt,
		}
	}
	return nil
}

// Close fails the calls under way and frees the requester. It may be called more than once.
func (r *Requester) Close() {
	r.end(ErrClosed)
	r.producer.Close()
	<-r.stopped
}
