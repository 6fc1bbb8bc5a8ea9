package drivertest

import (
	"encoding/binary"
	"hash/crc32"
	"reflect"
	"strings"
	"testing"
	"time"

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

func (s suite) TestUnreadableRecordsEndTheClient(t *testing.T) {
	batch := func(offset int64, magic int8, codec int16) []byte {
		record := kmsg.Record{Length: 7, Value: []byte("v")}
		b := kmsg.RecordBatch{FirstOffset: offset, Magic: magic, Attributes: codec, ProducerID: -1, NumRecords: 1, Records: record.AppendTo(nil)}
		raw := b.AppendTo(nil)
		binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
		binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
		return raw
	}
	for name, bad := range map[string][]byte{
		"gzip": batch(1, 2, 1), "snappy": batch(1, 2, 2), "lz4": batch(1, 2, 3), "zstd": batch(1, 2, 4),
		"unknown codec": batch(1, 2, 7), "unknown format": batch(1, 9, 0),
	} {
		t.Run(name, func(t *testing.T) {
			c, f := NewKfakeFixture(t, s.Driver)
			c.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
				asked, answer := r.(*kmsg.FetchRequest).Topics[0], r.ResponseKind().(*kmsg.FetchResponse)
				p := kmsg.NewFetchResponseTopicPartition()
				p.HighWatermark, p.LastStableOffset = 3, 3
				p.RecordBatches = append(append(batch(0, 2, 0), bad...), batch(2, 2, 0)...)
				answer.Topics = []kmsg.FetchResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}}}
				return answer, nil, true
			})
			m := f.Join(kafkatest.Eager, nil)
			m.Start[0] = 0
			if err := m.AwaitFailure(); m.Polled != 1 || !strings.Contains(err.Error(), "would lose them") {
				t.Errorf("after %d records: %v", m.Polled, err)
			}
			if m.PollOnce() == nil {
				t.Error("polling went on")
			}
		})
	}
}
