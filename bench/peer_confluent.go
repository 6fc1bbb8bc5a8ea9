package main

import (
	"context"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/jackc/pgx/v5"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/rdkafka"
)

// A sink is where a hand-written loop puts records and offsets.
type sink struct {
	add    func(*kafka.Message) error // may be nil
	commit func([]kafka.TopicPartition) error
	close  func()
}

// runConfluent is the loop that a service would write on the binding.
func runConfluent(ctx context.Context, j job, m *meter) error {
	c, err := kafka.NewConsumer(new(consumerConfig(j)))
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }() // the parent checks the offsets
	toKafka := func(offsets []kafka.TopicPartition) error {
		_, err := c.CommitOffsets(offsets)
		return err
	}
	s := sink{commit: toKafka, close: func() {}}
	switch j.Workload {
	case transact:
		s, err = transactionSink(ctx, j, c)
	case store:
		s, err = postgresSink(ctx, j)
	}
	if err != nil {
		return err
	}
	defer s.close()
	if err := c.Subscribe(j.Topic, nil); err != nil {
		return err
	}

	next, done := make([]kafka.Offset, j.Data.Partitions), make([]kafka.Offset, j.Data.Partitions)
	for n := 0; n < j.Records; {
		switch e := c.Poll(100).(type) {
		case kafka.Error:
			return e
		case *kafka.Message:
			at := e.TopicPartition
			n = m.handle(at.Partition, int64(at.Offset), e.Value)
			next[at.Partition] = at.Offset + 1
			if s.add != nil {
				if err := s.add(e); err != nil {
					return err
				}
			}
			if j.commitDue(n) {
				if err := s.commit(advance(j.Topic, done, next)); err != nil {
					return err
				}
				m.result.Commits++
			}
		}
	}
	m.stop(time.Now())
	if j.CommitEvery > 0 && j.Workload != store {
		return nil
	}
	clear(done)
	return toKafka(advance(j.Topic, done, next)) // for the parent's check
}

// commitDue reports whether a hand-written loop commits after its nth record.
func (j job) commitDue(n int) bool {
	return j.CommitEvery > 0 && (n%j.CommitEvery == 0 || n == j.Records)
}

// advance brings done up to next, and returns the offsets that moved.
func advance(topic string, done, next []kafka.Offset) (moved []kafka.TopicPartition) {
	for p, offset := range next {
		if offset != done[p] {
			done[p] = offset
			moved = append(moved, kafka.TopicPartition{Topic: &topic, Partition: int32(p), Offset: offset})
		}
	}
	return moved
}

func consumerConfig(j job) kafka.ConfigMap {
	if j.Peer == confluentDefault {
		return kafka.ConfigMap{
			"bootstrap.servers":  strings.Join(j.Brokers, ","),
			"group.id":           j.Group,
			"auto.offset.reset":  "earliest",
			"enable.auto.commit": false,
			"check.crcs":         true,
		}
	}
	config := rdkafka.ConsumerConfig(driver.Settings{Brokers: j.Brokers}, j.Group)
	config["enable.partition.eof"] = false // events that this loop has no use for
	config["check.crcs"] = true
	return config
}

// transactionSink sends each record on as it is read. Its producer has
// Harken's settings, and asks for no delivery reports.
func transactionSink(ctx context.Context, j job, c *kafka.Consumer) (sink, error) {
	p, err := kafka.NewProducer(&kafka.ConfigMap{
		"bootstrap.servers":       strings.Join(j.Brokers, ","),
		"transactional.id":        j.Group,
		"partitioner":             "murmur2_random",
		"socket.nagle.disable":    true,
		"linger.ms":               1,
		"retry.backoff.ms":        5,
		"go.delivery.reports":     false,
		"go.events.channel.size":  16,
		"go.produce.channel.size": 0,
	})
	if err != nil {
		return sink{}, err
	}
	if err := p.InitTransactions(ctx); err != nil {
		p.Close()
		return sink{}, err
	}
	open := false
	return sink{
		close: p.Close,
		add: func(m *kafka.Message) error {
			if !open {
				if err := p.BeginTransaction(); err != nil {
					return err
				}
				open = true
			}
			to := kafka.TopicPartition{Topic: &j.Output, Partition: kafka.PartitionAny}
			return p.Produce(&kafka.Message{TopicPartition: to, Key: m.Key, Value: m.Value}, nil)
		},
		commit: func(offsets []kafka.TopicPartition) error {
			open = false
			membership, err := c.GetConsumerGroupMetadata()
			if err != nil {
				return err
			}
			if err := p.SendOffsetsToTransaction(ctx, offsets, membership); err != nil {
				return err
			}
			return p.CommitTransaction(ctx)
		},
	}, nil
}

// postgresSink writes a batch and its offsets in one transaction. It fences no
// stale owner, and tells Kafka nothing.
func postgresSink(ctx context.Context, j job) (sink, error) {
	conn, err := pgx.Connect(ctx, j.Postgres)
	if err != nil {
		return sink{}, err
	}
	upsert := "insert into " + pgx.Identifier{j.Output, "offsets"}.Sanitize() +
		" values ($1, $2) on conflict (partition) do update set next_offset = excluded.next_offset"
	var batch []*kafka.Message
	return sink{
		close: func() { _ = conn.Close(ctx) }, // everything is committed by then
		add: func(m *kafka.Message) error {
			batch = append(batch, m)
			return nil
		},
		commit: func(offsets []kafka.TopicPartition) error {
			defer func() { batch = batch[:0] }()
			return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
				for _, o := range offsets {
					if _, err := tx.Exec(ctx, upsert, o.Partition, int64(o.Offset)); err != nil {
						return err
					}
				}
				return copyRows(ctx, tx, j.Output, len(batch), func(i int) (int32, int64, []byte) {
					return batch[i].TopicPartition.Partition, int64(batch[i].TopicPartition.Offset), batch[i].Value
				})
			})
		},
	}, nil
}
