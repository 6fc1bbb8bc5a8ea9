package franz

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/sending"
)

// A produceCall is the state of one call of Produce.
type produceCall struct {
	*producer
	deadline time.Time
	// expiry has franz-go drop the records at the deadline. It is not the caller's
	// context, whose end would also fail other callers' records in the partition.
	// franz-go's own delivery timeout counts from a record's timestamp.
	expiry   context.Context
	topics   map[string]*topicInCall
	reports  chan sending.Report // has room for all, so that an abandoned call blocks nobody
	awaited  []bool              // for each record, whether its report is still to be taken
	expected int                 // how many are
}

type topicInCall struct {
	*destination
	highest int32       // the highest partition that a record names
	err     error       // why there is no destination
	failed  atomic.Bool // so its remaining records are not sent

	keyless      int32 // the partition for records that may go to any
	keylessBytes int64 // how much more goes there
}

func (p *producer) Produce(ctx context.Context, ms []delivery.Outgoing) iter.Seq[sending.Report] {
	c := &produceCall{
		producer: p, deadline: time.Now().Add(p.deliveryTimeout),
		reports: make(chan sending.Report, len(ms)), awaited: make([]bool, len(ms)),
	}
	expiry, release := context.WithDeadline(p.client.Context(), c.deadline)
	c.expiry = expiry
	c.queue(ctx, ms)
	return func(yield func(sending.Report) bool) {
		ctx, cancel := c.bound(ctx)
		defer cancel()
		for ; c.expected > 0; c.expected-- {
			select {
			case r := <-c.reports:
				c.awaited[r.Index] = false
				if !yield(c.explain(ctx, r)) {
					return
				}
			case <-ctx.Done():
				yield(c.explain(ctx, sending.Report{Index: slices.Index(c.awaited, true), Partition: delivery.AnyPartition, Err: ctx.Err()}))
				return
			}
		}
		release() // if records are left, the deadline does this
	}
}

// bound returns a context that also ends at the deadline, or when the producer is closed.
func (c *produceCall) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithDeadline(ctx, c.deadline)
	stop := context.AfterFunc(c.client.Context(), cancel)
	return ctx, func() { stop(); cancel() }
}

// queue hands ms to franz-go.
func (c *produceCall) queue(ctx context.Context, ms []delivery.Outgoing) {
	ctx, cancel := c.bound(ctx)
	defer cancel()
	changed := c.findTopics(ctx, ms)
	for i := range ms {
		t := c.topics[ms[i].Topic]
		if t.failed.Load() || changed && !errors.Is(t.err, errTopicChanged) {
			continue
		}
		c.awaited[i] = true
		c.expected++
		if err := c.queueOne(ctx, i, &ms[i], t); err != nil {
			t.failed.Store(true)
			c.reports <- sending.Report{Index: i, Partition: ms[i].Partition, Err: err}
		}
	}
}

// findTopics fills c.topics. If a topic has changed it reports so, and nothing
// should be sent: all of ms can then go together on a new producer.
func (c *produceCall) findTopics(ctx context.Context, ms []delivery.Outgoing) (changed bool) {
	c.topics = map[string]*topicInCall{}
	for i := range ms {
		t := c.topics[ms[i].Topic]
		if t == nil {
			t = &topicInCall{}
			c.topics[ms[i].Topic] = t
		}
		t.highest = max(t.highest, ms[i].Partition)
	}
	for name, t := range c.topics {
		if t.destination, t.err = c.destinations.find(ctx, name, t.highest); errors.Is(t.err, errTopicChanged) {
			changed = true
			c.mustReopen.Store(true)
		}
	}
	return changed
}

func (c *produceCall) queueOne(ctx context.Context, index int, m *delivery.Outgoing, t *topicInCall) error {
	if t.err != nil {
		return t.err
	}
	if int(m.Partition) >= len(t.unanswered) {
		return sending.ErrNoPartition
	}
	record, size := recordOf(m)
	size = min(size, c.destinations.batchBytes)
	record.Partition = c.partitionOf(m, t, size)
	unanswered := t.unanswered[record.Partition]
	if err := c.awaitRoom(ctx, unanswered, size); err != nil {
		return err
	}
	if t.failed.Load() { // while this record waited; it must not overtake the failed one
		unanswered.Release(size)
		c.awaited[index] = false
		c.expected--
		return nil
	}
	c.hasRecords.Store(true)
	c.client.Produce(c.expiry, record, func(r *kgo.Record, err error) {
		if err != nil {
			t.failed.Store(true)
			c.noteFailure(r.Topic, err)
		}
		unanswered.Release(size)
		c.reports <- sending.Report{Index: index, Partition: r.Partition, Offset: r.Offset, Err: err}
	})
	return nil
}

// recordOf returns a copy of m, and at least the bytes that it takes in a batch.
func recordOf(m *delivery.Outgoing) (*kgo.Record, int64) {
	const recordOverhead, headerOverhead = 32, 10
	r := &kgo.Record{Topic: m.Topic, Key: bytes.Clone(m.Key), Value: bytes.Clone(m.Value), Timestamp: m.Timestamp}
	size := recordOverhead + len(m.Key) + len(m.Value)
	r.Headers = make([]kgo.RecordHeader, len(m.Headers))
	for i, h := range m.Headers {
		r.Headers[i] = kgo.RecordHeader{Key: h.Key, Value: bytes.Clone(h.Value)}
		size += headerOverhead + len(h.Key) + len(h.Value)
	}
	return r, int64(size)
}

// partitionOf places m. Records that may go anywhere fill a batch at a time.
func (c *produceCall) partitionOf(m *delivery.Outgoing, t *topicInCall, size int64) int32 {
	if m.Partition != delivery.AnyPartition {
		return m.Partition
	}
	if partition, ok := c.partitioner(m.Key, len(t.unanswered)); ok {
		return int32(partition)
	}
	if t.keylessBytes < size {
		t.keyless, t.keylessBytes = t.anyPartition(), c.destinations.batchBytes
	}
	t.keylessBytes -= size
	return t.keyless
}

// awaitRoom takes size of a partition's bytes. No batch can hold more than they.
func (c *produceCall) awaitRoom(ctx context.Context, unanswered *semaphore.Weighted, size int64) error {
	if unanswered.TryAcquire(size) {
		return nil
	}
	// The batch is full, which franz-go cannot know. A flush ends its lingering.
	ended, end := context.WithCancel(ctx)
	end()
	_ = c.client.Flush(ended)
	// Going on at the first free byte would make the batches ever smaller.
	enough := max(size, c.destinations.batchBytes/2)
	if err := unanswered.Acquire(ctx, enough); err != nil {
		return err
	}
	unanswered.Release(enough - size)
	return nil
}

// noteFailure learns from a record that franz-go has failed.
func (p *producer) noteFailure(topic string, err error) {
	if sending.BatchRefused(describe("", err)) {
		return
	}
	p.destinations.expire(topic)
	// An earlier try may have written the batch. franz-go 1.22.4 gives its sequence
	// numbers to the next transaction's records (failAllRecords; no upstream report
	// is known), and the broker would drop those as repeats.
	p.mustReopen.Store(true)
}

// explain turns the error in r, if any, into a driver's.
func (c *produceCall) explain(ctx context.Context, r sending.Report) sending.Report {
	switch {
	case r.Err == nil:
		if c.expected == 1 {
			c.client.connections.Answered()
		}
	case c.client.Context().Err() != nil:
		r.Err = errClosed
	case is[*driver.Error](r.Err):
	case errors.Is(r.Err, context.Canceled), errors.Is(r.Err, context.DeadlineExceeded):
		r.Err = c.client.connections.GaveUp("wait for the broker", r.Err, nil)
	default:
		r.Err = describe("", r.Err)
		if c.id != "" && driver.CodeOf(r.Err) == driver.TopicAuthorizationFailed {
			// If a topic may not join the transaction, franz-go fails the producer's
			// id, and with it the records of every topic.
			_, _, err := c.client.ProducerID(ctx)
			r.Indirect = err != nil
		}
	}
	return r
}
