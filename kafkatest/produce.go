package kafkatest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/harken/harken/listener"
)

// ByKey is the Partition of a Record that is to go where a Java producer would put it.
const ByKey int32 = -1

// A Record is a record to produce, or one that was read. The zero value is a
// tombstone without a key, for partition 0, stamped with the present time.
type Record struct {
	Partition  int32
	Offset     int64 // set by the broker
	Timestamp  time.Time
	Key, Value []byte // nil is null
	Headers    listener.Headers
}

// Values returns a record without a key for each value, all for one partition.
func Values(partition int32, values ...string) []Record {
	records := make([]Record, len(values))
	for i, v := range values {
		records[i] = Record{Partition: partition, Value: []byte(v)}
	}
	return records
}

// Produce writes records in order, uncompressed, and returns them with their
// partitions, offsets and timestamps once the broker has them.
func (b *Broker) Produce(topic string, records ...Record) (stored []Record) {
	b.t.Helper()
	b.do(fmt.Sprintf("produce to %q", topic), func(ctx context.Context) error {
		// A new client has no stale idea of the topic's partitions.
		client, err := b.newProducer()
		if err != nil {
			return err
		}
		defer client.Close()
		stored, err = produce(ctx, client, topic, records)
		return err
	})
	return stored
}

// A Transaction is an open Kafka transaction, from [Broker.Begin]. Until it
// ends, read_committed consumers stop at its first record. The zero value is not
// usable. One goroutine at a time may use it.
type Transaction struct {
	broker  *Broker
	client  *kgo.Client // nil once ended
	unwatch func() bool
	written map[listener.TopicPartition]bool
}

var errEnded = errors.New("it has ended: call Begin for another")

// Begin opens a transaction. The broker aborts it if it is open for a minute.
func (b *Broker) Begin() *Transaction {
	b.t.Helper()
	tx := &Transaction{broker: b, written: map[listener.TopicPartition]bool{}}
	b.do("begin a transaction", func(context.Context) (err error) {
		tx.client, err = b.newProducer(kgo.TransactionalID("kafkatest-"+rand.Text()), kgo.TransactionTimeout(patience))
		if err != nil {
			return err
		}
		tx.unwatch = context.AfterFunc(b.ctx, tx.client.Close)
		return tx.client.BeginTransaction()
	})
	return tx
}

// Produce is [Broker.Produce] within the transaction.
func (tx *Transaction) Produce(topic string, records ...Record) (stored []Record) {
	tx.broker.t.Helper()
	tx.broker.do(fmt.Sprintf("produce to %q in a transaction", topic), func(ctx context.Context) (err error) {
		if tx.client == nil {
			return errEnded
		}
		stored, err = produce(ctx, tx.client, topic, records)
		for _, r := range stored {
			tx.written[listener.TopicPartition{Topic: topic, Partition: r.Partition}] = true
		}
		return err
	})
	return stored
}

// Commit commits the transaction, and waits for its marker, which takes up one
// offset in each partition that it wrote to.
func (tx *Transaction) Commit() {
	tx.broker.t.Helper()
	tx.broker.do("commit a transaction", func(ctx context.Context) error { return tx.end(ctx, kgo.TryCommit) })
}

// Abort aborts the transaction, and waits for its marker as Commit does.
func (tx *Transaction) Abort() {
	tx.broker.t.Helper()
	tx.broker.do("abort a transaction", func(ctx context.Context) error { return tx.end(ctx, kgo.TryAbort) })
}

func (tx *Transaction) end(ctx context.Context, how kgo.TransactionEndTry) error {
	client := tx.client
	if client == nil {
		return errEnded
	}
	tx.client = nil
	if tx.unwatch() {
		defer client.Close()
	}
	if len(tx.written) == 0 {
		return client.EndTransaction(ctx, how)
	}
	var topics []string
	for tp := range tx.written {
		if !slices.Contains(topics, tp.Topic) {
			topics = append(topics, tp.Topic)
		}
	}
	var before kadm.ListedOffsets
	err := until(ctx, func() (err error) {
		before, err = listed(tx.broker.admin.ListEndOffsets(ctx, topics...))
		return err
	})
	if err != nil {
		return err
	}
	// The client can write a new topic's first records before it has stored the
	// topic. Until then it believes the transaction empty, and aborts it.
	err = until(ctx, func() error {
		for tp := range tx.written {
			if leader, _, _ := client.PartitionLeader(tp.Topic, tp.Partition); leader < 0 {
				return pendingError("the client has not stored the topic")
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := client.EndTransaction(ctx, how); err != nil {
		return err
	}
	// Kafka answers before it writes the markers.
	return until(ctx, func() error {
		after, err := listed(tx.broker.admin.ListEndOffsets(ctx, topics...))
		if err != nil {
			return err
		}
		for tp := range tx.written {
			if after[tp.Topic][tp.Partition].Offset <= before[tp.Topic][tp.Partition].Offset {
				return pendingError("a marker is not written")
			}
		}
		return nil
	})
}

func (b *Broker) newProducer(opts ...kgo.Opt) (*kgo.Client, error) {
	return b.newClient(append(opts,
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(partitioner)),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 {
			b.mu.Lock()
			defer b.mu.Unlock()
			if n, ok := b.batchBytes[topic]; ok {
				return min(max(n, 512), 64<<20) // within what the client allows
			}
			return 1 << 20
		}),
	)...)
}

func partitioner(topic string) func(*kgo.Record, int) int {
	byKey := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	return func(r *kgo.Record, n int) int {
		if r.Partition == ByKey {
			return byKey.Partition(r, n)
		}
		return int(r.Partition)
	}
}

func produce(ctx context.Context, client *kgo.Client, topic string, records []Record) ([]Record, error) {
	meta, err := describeTopic(ctx, client, topic)
	if err != nil {
		return nil, err
	}
	out := make([]*kgo.Record, len(records))
	for i, r := range records {
		if r.Partition < ByKey || int(r.Partition) >= len(meta.Partitions) {
			return nil, fmt.Errorf("record %d is for partition %d: use 0 to %d, or ByKey", i, r.Partition, len(meta.Partitions)-1)
		}
		out[i] = &kgo.Record{Topic: topic, Partition: r.Partition, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			out[i].Headers = append(out[i].Headers, kgo.RecordHeader(h))
		}
	}
	if err := client.ProduceSync(ctx, out...).FirstErr(); err != nil {
		return nil, err
	}
	stored := make([]Record, len(out))
	for i, r := range out {
		stored[i] = recordOf(r)
	}
	return stored, nil
}

func recordOf(r *kgo.Record) Record {
	out := Record{Partition: r.Partition, Offset: r.Offset, Timestamp: time.UnixMilli(r.Timestamp.UnixMilli()), Key: r.Key, Value: r.Value}
	for _, h := range r.Headers {
		out.Headers = append(out.Headers, listener.Header(h))
	}
	return out
}
