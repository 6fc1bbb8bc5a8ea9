//go:build cgo

package rdkafka_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/rdkafka"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
)

// BenchmarkTransact compares transactions of 500 records and one offset with
// the same on the bare binding.
func BenchmarkTransact(b *testing.B) {
	broker, topic, group := testbed.New(b), "t-"+rand.Text(), "g-"+rand.Text()
	broker.CreateTopic(topic, 4)
	defer broker.DeleteTopic(topic)
	s := driver.Settings{Brokers: broker.Addrs(), Logger: slog.New(slog.DiscardHandler)}
	conn, err := rdkafka.Driver{}.NewConsumer(s, group)
	expect.NoError(b, err)
	defer func() { expect.NoError(b, conn.Close(context.Background())) }()
	records := make([]delivery.Outgoing, 500)
	for i := range records {
		records[i] = delivery.Outgoing{Topic: topic, Partition: int32(i % 4), Value: make([]byte, 100)}
	}

	b.Run("driver", func(b *testing.B) {
		p := rdkafka.Driver{}.NewTransactor(s, rand.Text())
		defer p.Close()
		expect.NoError(b, p.Init(b.Context()))
		t := driver.Transaction{Records: records, Offsets: []driver.Offset{{Epoch: driver.None}}}
		t.Offsets[0].Topic = topic
		t.Membership, err = conn.Membership()
		expect.NoError(b, err)
		expect.NoError(b, p.Transact(b.Context(), t))
		for b.Loop() {
			expect.NoError(b, p.Transact(b.Context(), t))
		}
	})
	b.Run("binding", func(b *testing.B) {
		p, err := kafka.NewProducer(&kafka.ConfigMap{
			"bootstrap.servers": s.Brokers[0], "transactional.id": rand.Text(), "log_level": 0,
			"linger.ms": 1, "retry.backoff.ms": 5, "socket.nagle.disable": true, "go.delivery.report.fields": "none",
		})
		expect.NoError(b, err)
		defer p.Close()
		go func() {
			for range p.Events() { //nolint:revive // Reports need only be drained.
			}
		}()
		expect.NoError(b, p.InitTransactions(b.Context()))
		metadata, err := kafka.NewTestConsumerGroupMetadata(group)
		expect.NoError(b, err)
		transact := func() {
			expect.NoError(b, p.BeginTransaction())
			for _, r := range records {
				expect.NoError(b, p.Produce(&kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &topic, Partition: r.Partition}, Value: r.Value}, nil))
			}
			expect.NoError(b, p.SendOffsetsToTransaction(b.Context(), []kafka.TopicPartition{{Topic: &topic}}, metadata))
			expect.NoError(b, p.CommitTransaction(b.Context()))
		}
		transact()
		for b.Loop() {
			transact()
		}
	})
}

// BenchmarkPoll reads a backlog in polls of 500 records. A position with a topic
// id costs each poll a wait for librdkafka's log.
func BenchmarkPoll(b *testing.B) {
	const records = 200_000
	bed := testbed.New(b)
	p := listener.TopicPartition{Topic: bed.Topic(1)}
	bed.Fill(p.Topic, 0, records)
	c, err := rdkafka.Driver{}.NewConsumer(driver.Settings{Brokers: bed.Addrs(), Logger: slog.New(slog.DiscardHandler)}, "")
	expect.NoError(b, err)
	defer func() { expect.NoError(b, c.Close(context.Background())) }()
	described, err := c.DescribeTopics(b.Context(), p.Topic)
	expect.NoError(b, err)
	for name, id := range map[string]driver.TopicID{"without an id": {}, "with an id": described[p.Topic].ID} {
		b.Run(name, func(b *testing.B) {
			batch := driver.Batch{MaxRecords: 500}
			for b.Loop() {
				expect.NoError(b, c.Assign([]driver.Offset{{TopicPartition: p, Epoch: driver.None, TopicID: id}}))
				for n := 0; n < records; n += len(batch.Messages) {
					batch.Reset()
					expect.NoError(b, c.Poll(b.Context(), &batch))
				}
				expect.NoError(b, c.Unassign([]listener.TopicPartition{p}))
			}
			b.ReportMetric(float64(b.N*records)/b.Elapsed().Seconds(), "records/s")
		})
	}
}
