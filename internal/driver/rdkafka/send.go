//go:build cgo

package rdkafka

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/sending"
)

// How long a delivery report may take before the reason is looked for.
const (
	checkTransactionAfter = 50 * time.Millisecond
	checkTopicAfter       = 2 * time.Second
)

// errUnconfirmed is the error of a record that was reported as delivered without an offset.
//
// librdkafka 2.15.1 reports a failed batch so once a later batch of the partition
// succeeds. But a broker that has no state for the producer, as at its first batch
// or after producer.id.expiration.ms, takes the later batch without the earlier
// one (KAFKA-15591). Sending the record again may repeat it, but cannot lose it.
var errUnconfirmed = &driver.Error{Class: driver.Retriable, Err: errors.New("the broker confirmed a later record of the partition, but not this one")}

// A queued is one record of a call of Produce.
type queued struct {
	index   int
	topic   string
	waiting bool // for its delivery report
}

func (p *producer) Produce(ctx context.Context, ms []delivery.Outgoing) iter.Seq[sending.Report] {
	records := make([]queued, len(ms))
	events := make(chan kafka.Event, len(ms)) // has room for all, so that an abandoned call blocks nobody
	waiting, refused := p.queue(ctx, ms, records, events)
	return func(yield func(sending.Report) bool) {
		for _, r := range refused {
			if !yield(r) {
				return
			}
		}
		answered := false
		for range waiting {
			m, err := p.nextReport(ctx, records, events)
			if err != nil {
				yield(p.failure(slices.IndexFunc(records, func(q queued) bool { return q.waiting }), delivery.AnyPartition, err))
				return
			}
			q, at := m.Opaque.(*queued), m.TopicPartition
			q.waiting = false
			r := sending.Report{Index: q.index, Partition: at.Partition, Offset: int64(at.Offset)}
			switch {
			case at.Error != nil:
				r = p.failure(q.index, at.Partition, at.Error)
			case at.Offset < 0:
				r = p.failure(q.index, at.Partition, errUnconfirmed)
			}
			if answered = answered || r.Err == nil; !yield(r) {
				return
			}
		}
		if answered {
			p.connections.Answered()
		}
	}
}

// queue hands ms to librdkafka. It returns how many were taken, and a report on
// the first record of each topic that was not.
func (p *producer) queue(ctx context.Context, ms []delivery.Outgoing, records []queued, events chan kafka.Event) (taken int, refused []sending.Report) {
	if len(ms) == 0 {
		return 0, nil
	}
	if !p.acquire() {
		return 0, []sending.Report{{Err: errClosed}}
	}
	defer p.release()
	var (
		record    kafka.Message
		refreshed []string // topics whose metadata was read for this call
	)
	for i := range ms {
		m := &ms[i]
		if slices.ContainsFunc(refused, func(r sending.Report) bool { return ms[r.Index].Topic == m.Topic }) {
			continue
		}
		records[i] = queued{index: i, topic: m.Topic}
		record = kafka.Message{
			TopicPartition: kafka.TopicPartition{Topic: &m.Topic, Partition: m.Partition},
			Key:            m.Key, Value: m.Value, Headers: headersOut(m.Headers), Timestamp: m.Timestamp,
			Opaque: &records[i],
		}
		if err := p.queueOne(ctx, &record, events, &refreshed); err != nil {
			refused = append(refused, p.failure(i, m.Partition, err))
			continue
		}
		records[i].waiting = true
		taken++
	}
	return taken, refused
}

func (p *producer) queueOne(ctx context.Context, m *kafka.Message, events chan kafka.Event, refreshed *[]string) error {
	for {
		err := p.raw.Produce(m, events)
		if err == nil {
			return nil
		}
		switch topic := *m.TopicPartition.Topic; codeOf(err) {
		case kafka.ErrQueueFull:
			if err := p.sleep(ctx, 2*time.Millisecond); err != nil {
				return err
			}
		case kafka.ErrUnknownTopic, kafka.ErrUnknownPartition, kafka.ErrUnknownTopicOrPart, kafka.ErrTopicException, kafka.ErrTopicAuthorizationFailed:
			if slices.Contains(*refreshed, topic) {
				return err
			}
			// The refusal rests on metadata that may be minutes old.
			*refreshed = append(*refreshed, topic)
			p.refresh(ctx, topic)
		default:
			return err
		}
	}
}

// refresh reads a topic's metadata. If that fails, the old metadata stands.
func (p *producer) refresh(ctx context.Context, topic string) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, _ = p.partitionCount(ctx, topic)
}

// nextReport waits for a delivery report on one of records.
func (p *producer) nextReport(ctx context.Context, records []queued, events chan kafka.Event) (*kafka.Message, error) {
	select {
	case event := <-events: // much cheaper than the select below
		return event.(*kafka.Message), nil
	default:
	}
	var checkTransaction <-chan time.Time
	if p.transactionTimeout > 0 {
		checkTransaction = time.Tick(checkTransactionAfter)
	}
	for checkTopic := time.Tick(checkTopicAfter); ; {
		select {
		case event := <-events:
			return event.(*kafka.Message), nil
		case <-checkTransaction:
			p.purgeIfFailed()
		case <-checkTopic:
			p.refreshWaiting(ctx, records)
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-p.ctx.Done():
			return nil, errClosed
		}
	}
}

// purgeIfFailed drops the queued records of a transaction that has failed.
// librdkafka 2.15.1 does so only once. A batch that was in flight just then can
// go back into the queue, and stay there until the transaction has timed out
// (rd_kafka_txn_set_abortable_error0; no upstream report is known).
func (p *producer) purgeIfFailed() {
	if p.whyFailed() != nil && p.acquire() {
		defer p.release()
		_ = p.raw.Purge(kafka.PurgeQueue | kafka.PurgeNonBlocking) // the next check tries again
	}
}

// refreshWaiting reads the metadata of the topics whose reports are late.
// librdkafka 2.15.1 repeats AddPartitionsToTxn for a deleted topic without doing
// so (rd_kafka_txn_handle_AddPartitionsToTxn; no upstream report is known).
func (p *producer) refreshWaiting(ctx context.Context, records []queued) {
	var refreshed []string
	for _, q := range records {
		if q.waiting && !slices.Contains(refreshed, q.topic) {
			refreshed = append(refreshed, q.topic)
			go p.refresh(ctx, q.topic) // it ends with the producer, if not before
		}
	}
}

// failure returns the report on a record that failed with err.
func (p *producer) failure(index int, partition int32, err error) sending.Report {
	r := sending.Report{Index: index, Partition: partition, Err: p.explain(err)}
	_, ofLibrary := errors.AsType[kafka.Error](err)
	if p.transactionTimeout > 0 && ofLibrary && !sending.Refused(r.Err) {
		// A record that is dropped with its transaction does not say why.
		if cause := p.whyFailed(); cause != nil && !aboutOffsets(cause) {
			r.Err, r.Indirect = p.explain(cause), true
		}
	}
	return r
}
