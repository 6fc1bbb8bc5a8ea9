package franz

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
)

// The attributes of a batch.
const (
	transactional = 0x10
	control       = 0x30
)

// batchOf returns a batch with one record.
func batchOf(offset, producer int64, attributes int16, key ...byte) []byte {
	r := kmsg.Record{Key: key}
	r.Length = int32(len(r.AppendTo(nil)) - 1)
	raw := (&kmsg.RecordBatch{FirstOffset: offset, Magic: 2, Attributes: attributes, ProducerID: producer, NumRecords: 1, Records: r.AppendTo(nil)}).AppendTo(nil)
	binary.BigEndian.PutUint32(raw[lengthAt:], uint32(len(raw)-epochAt))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

// Producer 1 aborts, commits and aborts, while producer 2 commits once.
var interleaved = slices.Concat(
	batchOf(0, 1, transactional), batchOf(1, 2, transactional), batchOf(2, 1, control, 0, 0, 0, 0),
	batchOf(3, 1, transactional), batchOf(4, 1, control, 0, 0, 0, 1), batchOf(5, -1, 0),
	batchOf(6, 1, transactional), batchOf(7, 2, control, 0, 0, 0, 1), batchOf(8, 1, transactional), batchOf(9, 1, control, 0, 0, 0, 0),
)

// readAll returns the offsets that data delivers, where it was read to, and where the next fetch starts.
func readAll(data []byte, checkCRCs bool) (offsets []int64, reached, next int64, err error) {
	d := &decoder{checkCRCs: checkCRCs}
	c, after, _ := newChunk(&kmsg.FetchResponseTopicPartition{
		RecordBatches:       data,
		AbortedTransactions: []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: 1, FirstOffset: 6}, {ProducerID: 1}},
	}, position{}, true)
	for err == nil && len(c.data) > 0 {
		for err = c.decode(d); len(c.records) > 0; {
			var m driver.Message
			c.take(&m, d)
			offsets = append(offsets, m.Offset)
		}
	}
	return offsets, c.at.offset, after.offset, err
}

func TestOnlyCommittedRecordsComeOutOfAFetchHoweverItIsCut(t *testing.T) {
	for size := range len(interleaved) + 1 {
		offsets, reached, next, err := readAll(interleaved[:size], true)
		expect.NoError(t, err)
		expect.Equal(t, "where the next fetch starts", next, reached)
		expect.List(t, "offsets", offsets, slices.DeleteFunc([]int64{1, 3, 5}, func(o int64) bool { return o >= next })...)
		if size == len(interleaved) {
			expect.Equal(t, "the end", next, 10)
		}
	}
}

// Whatever the bytes, the next fetch starts exactly where reading ended.
func FuzzChunk(f *testing.F) {
	f.Add(interleaved)
	f.Add(batchOf(7, -1, 4, 1, 2, 3))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, reached, next, err := readAll(data, false); err == nil && reached != next {
			t.Errorf("read to %d, and would fetch from %d", reached, next)
		}
	})
}
