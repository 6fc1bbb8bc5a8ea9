//go:build cgo

package kafkatest_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
)

func wantCode(t *testing.T, err error, want kafka.ErrorCode) {
	t.Helper()
	if got, ok := errors.AsType[kafka.Error](err); !ok || got.Code() != want {
		t.Fatalf("error = %v, want %v", err, want)
	}
}

// A member is a bare librdkafka consumer that polls in the background.
type member struct {
	*kafka.Consumer
	messages chan *kafka.Message
	lost     chan struct{}
	stop     func()
}

func join(t *testing.T, b *testbed.Bed, group, topic string, props map[string]string) *member {
	t.Helper()
	cfg := kafka.ConfigMap{
		"bootstrap.servers": bootstrap(b), "group.id": group,
		"auto.offset.reset": "earliest", "enable.auto.commit": false, "log_level": 0,
	}
	for k, v := range props {
		cfg[k] = v
	}
	c, err := kafka.NewConsumer(&cfg)
	expect.NoError(t, err)
	m := &member{Consumer: c, messages: make(chan *kafka.Message, 1000), lost: make(chan struct{}, 100)}
	expect.NoError(t, c.Subscribe(topic, func(c *kafka.Consumer, e kafka.Event) error {
		if _, revoked := e.(kafka.RevokedPartitions); revoked && c.AssignmentLost() {
			m.lost <- struct{}{}
		}
		return nil
	}))
	quit := make(chan struct{})
	var polling sync.WaitGroup
	polling.Go(func() {
		for {
			select {
			case <-quit:
				return
			default:
			}
			if msg, ok := c.Poll(10).(*kafka.Message); ok {
				m.messages <- msg
			}
		}
	})
	m.stop = sync.OnceFunc(func() {
		close(quit)
		polling.Wait()
		if err := c.Close(); err != nil {
			t.Errorf("close: %v", err)
		}
	})
	t.Cleanup(m.stop)
	return m
}

// reading returns a member that owns a new topic of two partitions and has read from it.
func reading(t *testing.T, props map[string]string) (b *testbed.Bed, m *member, group, topic string) {
	t.Helper()
	b = testbed.New(t)
	group, topic = b.Name(), b.Topic(2)
	b.Fill(topic, 0, 1)
	m = join(t, b, group, topic, props)
	m.next(t)
	return b, m, group, topic
}

func (m *member) next(t *testing.T) *kafka.Message {
	t.Helper()
	return testbed.Receive(t, "a record", m.messages)
}

func (m *member) owns() int {
	ps, _ := m.Assignment()
	return len(ps)
}

func (m *member) commit(offsets ...kafka.TopicPartition) error {
	result, err := m.CommitOffsets(offsets)
	for _, p := range result {
		err = errors.Join(err, p.Error)
	}
	return err
}

func at(topic string, partition int32, offset kafka.Offset, metadata string) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: &topic, Partition: partition, Offset: offset, Metadata: &metadata}
}

func bootstrap(b *testbed.Bed) string { return strings.Join(b.Addrs(), ",") }

func newProducer(t *testing.T, b *testbed.Bed, cfg kafka.ConfigMap) *kafka.Producer {
	t.Helper()
	cfg["bootstrap.servers"], cfg["log_level"], cfg["message.timeout.ms"] = bootstrap(b), 0, 50_000
	p, err := kafka.NewProducer(&cfg)
	expect.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

func send(t *testing.T, p *kafka.Producer, topic, value string) error {
	t.Helper()
	done := make(chan kafka.Event, 1)
	expect.NoError(t, p.Produce(&kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &topic}, Value: []byte(value)}, done))
	return testbed.Receive(t, "a delivery report", done).(*kafka.Message).TopicPartition.Error
}
