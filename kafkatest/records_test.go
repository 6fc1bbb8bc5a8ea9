//go:build cgo

package kafkatest_test

import (
	"bytes"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestRecordsRoundTrip(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	topic := b.Topic(2)
	when := time.UnixMilli(time.Now().Add(-time.Hour).UnixMilli())
	want := []kafkatest.Record{
		{Timestamp: when},
		{Offset: 1, Timestamp: when, Key: []byte{}, Value: []byte{}},
		{Partition: 1, Timestamp: when, Key: []byte("k"), Value: []byte("v"), Headers: listener.Headers{{Key: "h", Value: []byte("1")}, {Key: "h"}}},
	}
	if got := b.Produce(topic, want...); !reflect.DeepEqual(got, want) {
		t.Errorf("Produce = %+v, want %+v", got, want)
	}
	if got := b.Read(topic); !reflect.DeepEqual(got, want) {
		t.Errorf("Read = %+v, want %+v", got, want)
	}
	m := join(t, b, b.Name(), topic, kafkatest.Properties(kafkatest.Eager))
	for range want {
		msg := m.next(t)
		r := want[2*int(msg.TopicPartition.Partition)+int(msg.TopicPartition.Offset)]
		if !bytes.Equal(msg.Key, r.Key) || !bytes.Equal(msg.Value, r.Value) || len(msg.Headers) != len(r.Headers) || !msg.Timestamp.Equal(when) {
			t.Errorf("librdkafka read %+v, want %+v", msg, r)
		}
	}
}

func TestByKeyAgreesWithMurmur2(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	topic := b.Topic(7)
	p := newProducer(t, b, kafka.ConfigMap{"partitioner": "murmur2_random"})
	done := make(chan kafka.Event, 1)
	for i := range 10 {
		key := []byte(strconv.Itoa(i))
		expect.NoError(t, p.Produce(&kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &topic, Partition: kafka.PartitionAny}, Key: key}, done))
		want := testbed.Receive(t, "a delivery report", done).(*kafka.Message).TopicPartition.Partition
		if got := b.Produce(topic, kafkatest.Record{Partition: kafkatest.ByKey, Key: key})[0].Partition; got != want {
			t.Errorf("key %s went to %d, want %d", key, got, want)
		}
	}
}

func TestTransactionsAreReadCommitted(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	topic := b.Topic(1)
	aborted, open := b.Begin(), b.Begin()
	b.Produce(topic, kafkatest.Values(0, "plain")...)
	aborted.Produce(topic, kafkatest.Values(0, "aborted")...)
	open.Produce(topic, kafkatest.Values(0, "committed")...)
	aborted.Abort()
	b.Produce(topic, kafkatest.Values(0, "behind")...)
	wantValues(t, b.Read(topic), "plain")
	open.Commit()
	wantValues(t, b.Read(topic), "plain", "committed", "behind")

	m := join(t, b, b.Name(), topic, kafkatest.Properties(kafkatest.Eager))
	for _, want := range []kafka.Offset{0, 2, 4} {
		if got := m.next(t).TopicPartition.Offset; got != want {
			t.Errorf("librdkafka read offset %d, want %d", got, want)
		}
	}
	b.Begin().Commit()
	b.Begin() // left open: Close must end its client
}

func TestSizeLimits(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	small, large := b.Topic(1, "max.message.bytes=1024"), b.Topic(1, "max.message.bytes=4000000")
	b.Fill(small, 0, 1000)
	wantCode(t, send(t, newProducer(t, b, kafka.ConfigMap{}), small, strings.Repeat("x", 2000)), kafka.ErrMsgSizeTooLarge)
	if got := len(b.Read(small)); got != 1000 {
		t.Errorf("read %d records, want 1000", got)
	}
	b.Produce(large, kafkatest.Record{Value: make([]byte, 3_000_000)})
	if got := len(join(t, b, b.Name(), large, kafkatest.Properties(kafkatest.Eager)).next(t).Value); got != 3_000_000 {
		t.Errorf("read %d bytes", got)
	}
}

func TestEveryCodec(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	topic := b.Topic(1)
	var want []string
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		want = append(want, strings.Repeat(codec, 100))
		expect.NoError(t, send(t, newProducer(t, b, kafka.ConfigMap{"compression.type": codec}), topic, want[len(want)-1]))
	}
	wantValues(t, b.Read(topic), want...)
}

func TestDelete(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	topic := b.Topic(1)
	b.Fill(topic, 0, 4)
	b.DeleteRecords(topic, 0, 2)
	wantValues(t, b.Read(topic), "2", "3")
	if got := join(t, b, b.Name(), topic, kafkatest.Properties(kafkatest.Eager)).next(t).TopicPartition.Offset; got != 2 {
		t.Errorf("librdkafka started at %d, want 2", got)
	}
	b.DeleteTopic(topic)
	b.CreateTopic(topic, 1)
	wantValues(t, b.Read(topic))
}

func TestCompact(t *testing.T) {
	t.Parallel()
	b := &testbed.Bed{Broker: kafkatest.New(t)}
	b.CreateTopic("prices", 1, "cleanup.policy=compact")
	for i, key := range []string{"a", "b", "b", "c"} {
		b.Produce("prices", kafkatest.Record{Key: []byte(key), Value: []byte(strconv.Itoa(i))})
	}
	b.Compact()
	wantValues(t, b.Read("prices"), "0", "2", "3")
	m := join(t, b, "g", "prices", kafkatest.Properties(kafkatest.Eager))
	for _, want := range []kafka.Offset{0, 2, 3} {
		if got := m.next(t).TopicPartition.Offset; got != want {
			t.Errorf("librdkafka read offset %d, want %d", got, want)
		}
	}
}

func TestOffsetsForTimes(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	topic := b.Topic(1)
	start := time.Now().Add(-time.Hour)
	b.Produce(topic,
		kafkatest.Record{Timestamp: start},
		kafkatest.Record{Timestamp: start.Add(2 * time.Second)},
		kafkatest.Record{Timestamp: start.Add(4 * time.Second)})
	p := newProducer(t, b, kafka.ConfigMap{})
	for seconds, want := range []kafka.Offset{0, 1, 1, 2, 2, kafka.OffsetEnd} {
		when := kafka.Offset(start.Add(time.Duration(seconds) * time.Second).UnixMilli())
		got, err := p.OffsetsForTimes([]kafka.TopicPartition{{Topic: &topic, Offset: when}}, int(testbed.Patience.Milliseconds()))
		expect.NoError(t, err)
		if got[0].Offset != want {
			t.Errorf("offset after %d s = %v, want %v", seconds, got[0].Offset, want)
		}
	}
}
