//go:build cgo

package kafkatest_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

func TestCommitIsRecorded(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		b, m, group, topic := reading(t, kafkatest.Properties(p))
		b.Fill(topic, 1, 1)
		offset := at(topic, 1, 1, "note")
		if offset.LeaderEpoch = m.next(t).TopicPartition.LeaderEpoch; offset.LeaderEpoch == nil {
			t.Fatal("the record has no leader epoch")
		}
		expect.NoError(t, m.commit(offset))

		want := kafkatest.Offset{Topic: topic, Partition: 1, Offset: 1, LeaderEpoch: *offset.LeaderEpoch, Metadata: "note"}
		if got := b.WaitCommit(group, topic, 1, 1); got != want {
			t.Errorf("WaitCommit = %+v, want %+v", got, want)
		}
		commits := b.Commits(group)
		c := commits[len(commits)-1]
		if !c.Accepted() || c.Group != group || c.Member == "" || c.Generation < 1 || c.TransactionalID != "" || len(c.Offsets) != 1 || c.Offsets[0] != want {
			t.Errorf("commit = %+v, want an accepted one of %+v", c, want)
		}
		if got := b.Committed(group, topic, 0).Offset; got != -1 {
			t.Errorf("the other partition is at %d, want -1", got)
		}
	})
}

func TestRebalance(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		b, first, group, topic := reading(t, kafkatest.Properties(p))
		props := kafkatest.Properties(p)
		props["topic.metadata.refresh.interval.ms"] = "300"
		second := join(t, b, group, topic, props)
		testbed.Eventually(t, "a partition each", func() bool { return first.owns() == 1 && second.owns() == 1 })
		first.stop()
		testbed.Eventually(t, "both partitions", func() bool { return second.owns() == 2 })
		b.AddPartitions(topic, 1)
		b.Fill(topic, 2, 1)
		for second.next(t).TopicPartition.Partition != 2 {
			continue
		}
	})
}

func TestStaticMemberReturns(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		props := kafkatest.Properties(p)
		props["group.instance.id"] = "pod"
		b, m, group, topic := reading(t, props)
		expect.NoError(t, m.commit(at(topic, 0, 1, "")))
		m.stop()
		b.Fill(topic, 0, 1)
		if got := join(t, b, group, topic, props).next(t).TopicPartition.Offset; got != 1 {
			t.Errorf("resumed at %d, want 1", got)
		}
	})
}

func TestAddressesAloneSufficeWithoutWarnings(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	topic := b.Topic(2)
	b.Fill(topic, 0, 1)
	logs := make(chan kafka.LogEvent, 100)
	c, err := kafka.NewConsumer(&kafka.ConfigMap{
		"bootstrap.servers": bootstrap(b), "group.id": b.Name(), "auto.offset.reset": "earliest",
		"go.logs.channel.enable": true, "go.logs.channel": logs,
	})
	expect.NoError(t, err)
	expect.NoError(t, c.Subscribe(topic, nil))
	_, err = c.ReadMessage(testbed.Patience)
	expect.NoError(t, errors.Join(err, c.Close()))
	for len(logs) > 0 {
		if line := <-logs; line.Level <= 4 {
			t.Errorf("librdkafka warned: %v", line)
		}
	}
}

func TestAbandonedTransactionIsAborted(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	topic := b.Topic(1)
	p, err := kafka.NewProducer(&kafka.ConfigMap{
		"bootstrap.servers": bootstrap(b), "transactional.id": b.Name(), "transaction.timeout.ms": 3000,
	})
	expect.NoError(t, err)
	defer p.Close()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	expect.NoError(t, p.InitTransactions(ctx))
	expect.NoError(t, p.BeginTransaction())
	expect.NoError(t, send(t, p, topic, "abandoned"))
	b.Produce(topic, kafkatest.Values(0, "behind")...)
	wantValues(t, b.WaitRecords(topic, 1), "behind")
}

func TestSetCommitted(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		b := testbed.New(t)
		group, topic := b.Name(), b.Topic(1)
		b.Fill(topic, 0, 5)
		if got := b.Committed(group, topic, 0).Offset; got != -1 {
			t.Errorf("a new group is at %d, want -1", got)
		}
		b.SetCommitted(group, topic, 0, 3, "set")
		if got := b.Committed(group, topic, 0); got.Offset != 3 || got.Metadata != "set" {
			t.Errorf("Committed = %+v", got)
		}
		m := join(t, b, group, topic, kafkatest.Properties(p))
		if got := m.next(t).TopicPartition.Offset; got != 3 {
			t.Errorf("started at %d, want 3", got)
		}
		m.stop()
		b.SetCommitted(group, topic, 0, 1, "")
		if got := b.Commits(group); len(got) != 0 {
			t.Errorf("the helper's commits were recorded: %+v", got)
		}
	})
}

func TestMetadataLimit(t *testing.T) {
	t.Parallel()
	b, m, group, topic := reading(t, kafkatest.Properties(kafkatest.Eager))
	err := m.commit(at(topic, 0, 1, strings.Repeat("x", 4097)), at(topic, 1, 0, strings.Repeat("é", 4096)))
	wantCode(t, err, kafka.ErrOffsetMetadataTooLarge)
	c := b.Commits(group)[0]
	if c.Accepted() || c.Offsets[0].Code != kafkatest.OffsetMetadataTooLarge || c.Offsets[1].Code != 0 {
		t.Errorf("codes = %v, %v", c.Offsets[0].Code, c.Offsets[1].Code)
	}
	if over, within := b.Committed(group, topic, 0).Offset, b.Committed(group, topic, 1).Offset; over != -1 || within != 0 {
		t.Errorf("committed = %d, %d, want -1, 0", over, within)
	}
}

func TestTransactionalCommit(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, protocol kafkatest.Protocol) {
		ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
		defer cancel()
		b, m, group, topic := reading(t, kafkatest.Properties(protocol))
		id, out := b.Name(), b.Topic(1)
		p := newProducer(t, b, kafka.ConfigMap{"transactional.id": id})
		expect.NoError(t, p.InitTransactions(ctx))
		work := func(value string) error {
			expect.NoError(t, p.BeginTransaction())
			expect.NoError(t, send(t, p, out, value))
			owner, err := m.GetConsumerGroupMetadata()
			expect.NoError(t, err)
			return p.SendOffsetsToTransaction(ctx, []kafka.TopicPartition{at(topic, 0, 1, value)}, owner)
		}

		b.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Times: 1, Code: kafkatest.IllegalGeneration})
		wantCode(t, work("refused"), kafka.ErrIllegalGeneration)
		expect.NoError(t, p.AbortTransaction(ctx))
		expect.NoError(t, work("aborted"))
		expect.NoError(t, p.AbortTransaction(ctx))
		expect.NoError(t, work("kept"))
		if got := b.Committed(group, topic, 0).Offset; got != -1 {
			t.Errorf("committed %d before the transaction did", got)
		}
		busy := b.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, Times: 1, Code: kafkatest.CoordinatorLoadInProgress})
		expect.NoError(t, p.CommitTransaction(ctx))
		busy.Wait(1)

		if got := b.WaitCommit(group, topic, 0, 1).Metadata; got != "kept" {
			t.Errorf("metadata = %q", got)
		}
		wantValues(t, b.WaitRecords(out, 1), "kept")
		commits := b.Commits(group)
		if first, last := commits[0], commits[len(commits)-1]; first.Offsets[0].Code != kafkatest.IllegalGeneration || !last.Accepted() || last.TransactionalID != id {
			t.Errorf("commits = %+v", commits)
		}
	})
}
