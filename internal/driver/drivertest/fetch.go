package drivertest

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func (s suite) TestNullAndEmptyStayApart(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	at := time.UnixMilli(time.Now().UnixMilli())
	forms := [][]byte{nil, {}, []byte("x")}
	p := f.Sender(nil)
	m := f.Join(kafkatest.Eager, nil)
	for i, b := range forms {
		out := delivery.Outgoing{Topic: f.Topic, Key: b, Value: b, Timestamp: at, Headers: []delivery.Header{{Key: "h", Value: b}, {Key: "", Value: b}}}
		expect.NoError(t, p.Send(f.Ctx, []delivery.Outgoing{out}))
		m.Read(1)
		want := driver.Message{
			TopicPartition: f.Partition(0), Offset: int64(i), Timestamp: at, Key: b, Value: b,
			Headers: listener.Headers{{Key: "h", Value: b}, {Key: "", Value: b}},
		}
		if !reflect.DeepEqual(m.Last, want) {
			t.Errorf("got %#v\nwant %#v", m.Last, want)
		}
	}
	f.Fill(0, 1)
	if m.Read(1); m.Last.Headers != nil {
		t.Errorf("a record without headers has %#v", m.Last.Headers)
	}
}

func (s suite) TestEndPassesTransactionMarkers(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	tx := f.Begin()
	tx.Produce(f.Topic, kafkatest.Values(0, "kept")...)
	tx.Commit()
	tx = f.Begin()
	tx.Produce(f.Topic, kafkatest.Values(0, "dropped")...)
	tx.Abort()
	m := f.Join(kafkatest.Eager, nil)
	m.Await(func() bool { return m.Ends[0] == 4 })
	if m.Polled != 1 {
		t.Errorf("polled %d records; want 1", m.Polled)
	}
}

// batch returns a record batch whose header claims a format and a codec. Its one
// record is not compressed.
func batch(offset int64, magic int8, codec int16) []byte {
	record := kmsg.Record{Length: 7, Value: []byte("v")}
	b := kmsg.RecordBatch{FirstOffset: offset, Magic: magic, Attributes: codec, ProducerID: -1, NumRecords: 1, Records: record.AppendTo(nil)}
	raw := b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

// changed returns a batch whose value differs from the one that its checksum is of.
func changed(offset int64) []byte {
	raw := batch(offset, 2, 0)
	raw[len(raw)-2] = 'w'
	return raw
}

// answerFetch answers the next fetch with batches.
func answerFetch(c *kfake.Cluster, end int64, batches []byte) {
	c.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		asked, answer := r.(*kmsg.FetchRequest).Topics[0], r.ResponseKind().(*kmsg.FetchResponse)
		p := kmsg.NewFetchResponseTopicPartition()
		p.HighWatermark, p.LastStableOffset, p.RecordBatches = end, end, batches
		answer.Topics = []kmsg.FetchResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}}}
		return answer, nil, true
	})
}

func (s suite) TestUnreadableRecordsEndTheClient(t *testing.T) {
	for name, bad := range map[string][]byte{
		"gzip": batch(1, 2, 1), "snappy": batch(1, 2, 2), "lz4": batch(1, 2, 3), "zstd": batch(1, 2, 4),
		"unknown codec": batch(1, 2, 7), "unknown format": batch(1, 9, 0), "checksum": changed(1),
	} {
		t.Run(name, func(t *testing.T) {
			c, f := NewKfakeFixture(t, s.Driver)
			answerFetch(c, 3, slices.Concat(batch(0, 2, 0), bad, batch(2, 2, 0)))
			m := f.Join(kafkatest.Eager, nil)
			m.Start[0] = 0
			if err := m.AwaitFailure(); m.Polled != 1 || driver.ClassOf(err) != driver.Unreadable || !strings.Contains(err.Error(), "would lose them") {
				t.Errorf("after %d records: %v", m.Polled, err)
			}
			if m.PollOnce() == nil {
				t.Error("polling went on")
			}
		})
	}
}

func (s suite) TestASoundBatchThatInflatesALot(t *testing.T) {
	const records, size = 120, 1 << 20
	_, f := NewKfakeFixture(t, s.Driver)
	producer, err := kgo.NewClient(kgo.SeedBrokers(f.Brokers...), kgo.DefaultProduceTopic(f.Topic), kgo.ManualFlushing(),
		kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(200<<20), kgo.BrokerMaxWriteBytes(300<<20))
	expect.NoError(t, err)
	defer producer.Close()
	zeros := make([]byte, size)
	for range records {
		producer.Produce(f.Ctx, kgo.SliceRecord(zeros), nil)
	}
	expect.NoError(t, producer.Flush(f.Ctx))

	for _, extra := range []map[string]string{nil, {"receive.message.max.bytes": "400000000"}} {
		m := f.member(f.Consumer(kafkatest.Eager, extra))
		m.assign(0)
		for err = nil; err == nil && m.Polled < records; {
			err = m.PollOnce()
		}
		if err == nil {
			return
		}
		WantError(t, err, driver.Unreadable, 0, "raise receive.message.max.bytes")
	}
	t.Errorf("with the limit raised: %v", err)
}

func (s suite) TestAbortedRecordsComeOnlyIfAskedFor(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	tx := f.Begin()
	tx.Produce(f.Topic, kafkatest.Values(0, "aborted")...)
	tx.Abort()
	m := f.member(f.Consumer(kafkatest.Eager, map[string]string{"isolation.level": "read_uncommitted"}))
	m.assign(0)
	m.Read(1)
	expect.Equal(t, "the value", string(m.Last.Value), "aborted")
}

func (s suite) TestPollKeepsWithinItsBatch(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	f.Fill(0, 200)
	c := f.Consumer(kafkatest.Eager, nil)
	ended, cancel := context.WithCancel(f.Ctx)
	cancel()
	expect.NoError(t, c.Poll(ended, &driver.Batch{MaxRecords: 1}))
	expect.NoError(t, c.Assign([]driver.Offset{f.At(0, 0)}))
	var next int64
	for limit := 0; next < 200; limit++ {
		b := driver.Batch{MaxRecords: 7}
		most := 7
		if limit%2 == 1 {
			most, b.RoomOf = 3, func(listener.TopicPartition) driver.Room { return driver.Room{Records: 3, Bytes: 1 << 20} }
		}
		expect.NoError(t, cmp.Or(c.Poll(f.Ctx, &b), f.Ctx.Err()))
		records := slices.DeleteFunc(b.Messages, func(m driver.Message) bool { return m.End })
		if len(records) > most {
			t.Fatalf("a poll gave %d records; want at most %d", len(records), most)
		}
		for _, m := range records {
			expect.Equal(t, "the offset", m.Offset, next)
			next++
		}
	}
}

func (s suite) TestAssignReadsAndCommitsWithoutJoining(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		f := NewFixture(t, s.Driver, 2)
		f.Fill(0, 10)
		f.Fill(1, 10)
		m := f.member(f.Consumer(p, nil))
		expect.NoError(t, errors.Join(m.Pause(f.Only(0)), m.Unassign(f.Only(1)))) // neither is assigned
		m.Start[0] = 4
		m.assign(0)
		m.Read(6)
		m.assign(1)
		m.Read(10)

		expect.NoError(t, errors.Join(m.Pause(f.Only(0)), m.Unassign(f.Only(0))))
		m.drop(f.Only(0))
		f.Fill(0, 1)
		f.Fill(1, 1)
		m.Read(1)
		m.assign(0) // at 4 again, and not paused
		m.Read(7)

		expect.NoError(t, m.Commit(f.Ctx, []driver.Offset{f.At(0, 11)}))
		expect.Equal(t, "the commit", f.Committed(f.Group, f.Topic, 0).Offset, 11)
		members, err := m.Members(f.Ctx, f.Group)
		expect.NoError(t, err)
		expect.Equal(t, "members", len(members), 0)
	})
}

func (s suite) TestAConsumerWithoutAGroupNeedsNoRightToOne(t *testing.T) {
	c, f := NewKfakeFixture(t, s.Driver)
	f.Fill(0, 3)
	c.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator}, Err: kerr.GroupAuthorizationFailed, Count: -1})
	f.Group = ""
	m := f.member(f.Consumer(kafkatest.Eager, nil))
	m.assign(0)
	m.Read(3)
	expect.NoError(t, errors.Join(m.News...))
}

func (s suite) TestAForbiddenTopicIsNamedAndTriedAgain(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		c, f := NewKfakeFixture(t, s.Driver)
		forbidden, deleted := f.otherTopic("forbidden"), f.otherTopic("deleted")
		unknown := c.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: deleted, Err: kerr.UnknownTopicID, Count: -1})
		m := f.member(f.Consumer(p, nil))
		expect.NoError(t, m.Subscribe([]string{deleted, f.Topic, forbidden}, m))
		m.Await(func() bool { return unknown.Hits() >= 6 }) // both of its partitions are failing by now
		fault := c.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: forbidden, Err: kerr.TopicAuthorizationFailed, Count: -1})
		m.Await(func() bool { return m.newsOf(forbidden) != nil })
		WantError(t, m.newsOf(forbidden), driver.Rejected, driver.TopicAuthorizationFailed, forbidden, "Read")
		f.Fill(0, 3)
		m.Read(3)
		fault.Remove()
		f.Produce(forbidden, kafkatest.Values(1, "a")...)
		m.Read(1)
		expect.Equal(t, "the last record's topic", m.Last.Topic, forbidden)
		if err := cmp.Or(m.newsOf(f.Topic), m.newsOf(deleted)); driver.CodeOf(err) == driver.TopicAuthorizationFailed {
			t.Errorf("another topic was blamed: %v", err)
		}
	})
}
