package franz

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A position is the next offset to read, with the leader epoch of the record before it.
type position struct {
	offset int64
	epoch  int32
}

var earliest = position{driver.None, driver.None}

// Where fields lie in the header of a record batch. The formats from before
// Kafka 0.11 have the offset, the length and the magic byte in the same places.
const (
	lengthAt          = 8
	epochAt           = 12 // the length counts from here
	magicAt           = 16
	lastOffsetDeltaAt = 23
)

// firstBatch returns the size of the batch that data begins with, and the
// position after it. The size is 0 if the batch is not all there.
func firstBatch(data []byte) (size int, after position) {
	if len(data) <= magicAt {
		return 0, after
	}
	length := int64(binary.BigEndian.Uint32(data[lengthAt:]))
	if length <= magicAt-epochAt || length > int64(len(data)-epochAt) {
		return 0, after
	}
	size, after = epochAt+int(length), position{int64(binary.BigEndian.Uint64(data)) + 1, driver.None}
	if data[magicAt] == 2 && size >= lastOffsetDeltaAt+4 {
		after.offset += int64(binary.BigEndian.Uint32(data[lastOffsetDeltaAt:]))
		after.epoch = int32(binary.BigEndian.Uint32(data[epochAt:]))
	}
	return size, after
}

// A chunk is what one fetch brought for one partition. It is decoded a batch at
// a time, as it is polled, so that a fetch takes up only its compressed size.
type chunk struct {
	data      []byte // whole batches, not yet decoded
	size      int    // of data, as it was fetched
	at        position
	end       int64 // of the log, or the start of its first open transaction
	delivered bool  // any of its records
	aborted   []kmsg.FetchResponseTopicPartitionAbortedTransaction
	inAbort   map[int64]bool // the producers whose current transaction was aborted

	records []*kgo.Record // what is left of the decoded batch
	lent    []kgo.Record  // what they point into
	decoded int           // that batch's size
	after   position      // that batch's end
}

// newChunk copies the whole batches out of an answer to a fetch at from. It also
// returns where to fetch next, and the size of the largest batch.
func newChunk(answer *kmsg.FetchResponseTopicPartition, from position, readCommitted bool) (c *chunk, next position, largest int) {
	c, next = &chunk{at: from, after: from, end: answer.HighWatermark}, from
	for {
		size, after := firstBatch(answer.RecordBatches[c.size:])
		if size == 0 {
			break
		}
		c.size, largest = c.size+size, max(largest, size)
		if after.offset > next.offset {
			next = after
		}
	}
	c.data = slices.Clone(answer.RecordBatches[:c.size])
	if readCommitted && answer.LastStableOffset >= 0 {
		c.end = answer.LastStableOffset
	}
	if readCommitted && len(answer.AbortedTransactions) > 0 {
		c.aborted, c.inAbort = answer.AbortedTransactions, map[int64]bool{}
		slices.SortFunc(c.aborted, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
			return cmp.Compare(a.FirstOffset, b.FirstOffset)
		})
	}
	return c, next, largest
}

var decompressor = kgo.DefaultDecompressor()

// A decoder is the memory that decoding uses again from batch to batch. One goroutine
// at a time may use it.
type decoder struct {
	checkCRCs bool
	spare     []kgo.Record // zeroed
	lent      []kgo.Record // by the last GetRecords
	unused    []byte       // the rest of the allocation that small records share
}

// GetRecords implements [kgo.PoolRecords].
func (d *decoder) GetRecords(n int) []kgo.Record {
	d.lent, d.spare = slices.Grow(d.spare[:0], n)[:n], nil
	return d.lent
}

// PutRecords implements [kgo.PoolRecords]. A chunk gives its records back itself.
func (*decoder) PutRecords([]kgo.Record) {}

// Records of up to smallRecord bytes share allocations of sharedBytes. A handler that
// keeps one keeps no more than that.
const smallRecord, sharedBytes = 256, 1024

func (d *decoder) allocate(size int) (b []byte) {
	if size > smallRecord || size == 0 {
		return make([]byte, size)
	}
	if size > len(d.unused) {
		d.unused = make([]byte, sharedBytes)
	}
	b, d.unused = d.unused[:size], d.unused[size:]
	return b
}

// decode makes the next batch the decoded one. The last must be used up, and
// data must not be empty.
func (c *chunk) decode(d *decoder) error {
	size, after := firstBatch(c.data)
	batch, next := kgo.ProcessFetchPartition(
		kgo.ProcessFetchPartitionOpts{Offset: c.at.offset, KeepControlRecords: true, DisableCRCValidation: !d.checkCRCs, Pools: []kgo.Pool{d}},
		&kmsg.FetchResponseTopicPartition{RecordBatches: c.data[:size]},
		decompressor, func(m kgo.FetchBatchMetrics) { c.decoded = m.UncompressedBytes })
	c.lent, d.lent = d.lent, nil
	switch {
	case batch.Err != nil:
		return batch.Err
	case next < after.offset:
		return errors.New("the batch holds fewer records than it claims")
	case after.offset > c.at.offset:
		c.after = after
	}
	c.data = c.data[size:]
	if len(batch.Records) > 0 && c.deliverable(batch.Records[0]) {
		c.records = batch.Records
	} else {
		c.endBatch(d)
	}
	return nil
}

// endBatch lets go of the decoded batch.
func (c *chunk) endBatch(d *decoder) {
	if clear(c.lent); cap(c.lent) > cap(d.spare) {
		d.spare = c.lent
	}
	c.records, c.lent, c.decoded, c.at = nil, nil, 0, c.after
}

// deliverable reports whether the batch of r is neither a transaction's marker
// nor part of an aborted transaction. Batches must be passed in order.
func (c *chunk) deliverable(r *kgo.Record) bool {
	for len(c.aborted) > 0 && c.aborted[0].FirstOffset < c.after.offset {
		c.inAbort[c.aborted[0].ProducerID] = true
		c.aborted = c.aborted[1:]
	}
	if !r.Attrs.IsControl() {
		return !r.Attrs.IsTransactional() || !c.inAbort[r.ProducerID]
	}
	// A marker's key is a version and a type, which is 0 for an abort.
	if len(r.Key) >= 4 && binary.BigEndian.Uint16(r.Key[2:]) == 0 {
		delete(c.inAbort, r.ProducerID)
	}
	return false
}

// take moves the next decoded record into m. Its bytes are copied, so that a
// record that is kept does not keep its batch.
func (c *chunk) take(m *driver.Message, d *decoder) {
	r := c.records[0]
	c.records, c.at = c.records[1:], position{r.Offset + 1, r.LeaderEpoch}
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Value)
	}
	own := d.allocate(size)
	keep := func(b []byte) []byte {
		if b == nil {
			return nil
		}
		n := copy(own, b)
		b, own = own[:n:n], own[n:]
		return b
	}
	m.Offset, m.Epoch, m.Key, m.Value, m.Headers = r.Offset, r.LeaderEpoch, keep(r.Key), keep(r.Value), nil
	m.Timestamp, m.LogAppendTime = r.Timestamp, r.Attrs.TimestampType() == 1
	if r.Timestamp.UnixMilli() == driver.None {
		m.Timestamp = time.Time{}
	}
	if len(r.Headers) > 0 {
		m.Headers = make(listener.Headers, len(r.Headers))
		for i, h := range r.Headers {
			m.Headers[i] = listener.Header{Key: h.Key, Value: keep(h.Value)}
		}
	}
	if len(c.records) == 0 {
		c.endBatch(d)
	}
}
