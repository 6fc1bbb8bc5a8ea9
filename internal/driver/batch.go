package driver

import (
	"slices"
	"time"

	"github.com/harken/harken/listener"
)

// A Message is a record as it was polled, or news of a partition's end. Its
// bytes are the receiver's to keep.
type Message struct {
	listener.TopicPartition
	Offset int64
	Epoch  int32 // or None
	// End marks a message that is no record. It says that the partition has been
	// read up to Offset. A driver must send one when the log ends in offsets with
	// no record to deliver, such as a transaction's marker, and may at other times.
	End           bool
	LogAppendTime bool
	Timestamp     time.Time
	Key, Value    []byte // nil for null, which is not the same as empty
	Headers       listener.Headers
}

// Size returns the bytes of the key, the value and the headers.
func (m *Message) Size() int {
	n := len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}

// Room is how much more of one partition a poll may take.
type Room struct {
	Records, Bytes int
	// Stocked says that the caller has enough of this partition for now. A driver
	// that can choose between partitions should deliver another.
	Stocked bool
}

// A Batch collects the messages of one poll, and knows when it is full.
type Batch struct {
	Messages []Message
	// MaxRecords is the most records in the batch.
	MaxRecords int
	// MaxBytes, unless 0, is the size at which the batch is full.
	MaxBytes int
	// RoomOf, unless nil, is asked at most once in a poll for each
	// partition. The record that uses up a partition's room fills the batch.
	RoomOf func(listener.TopicPartition) Room

	records int
	bytes   int
	full    bool
	current listener.TopicPartition // of the last message; records come in runs
	room    Room                    // what is left for current
	rooms   map[listener.TopicPartition]Room
}

// Add appends a copy of m, and reports whether the batch takes another.
func (b *Batch) Add(m *Message) (more bool) {
	b.Messages = append(b.Messages, *m)
	size := m.Size()
	if !m.End {
		b.records++
		b.bytes += size
	}
	b.full = b.records >= b.MaxRecords || b.MaxBytes > 0 && b.bytes >= b.MaxBytes
	if b.RoomOf == nil {
		return !b.full
	}
	if m.TopicPartition != b.current {
		b.switchTo(m.TopicPartition)
	}
	if !m.End {
		b.room.Records--
		b.room.Bytes -= size
	}
	b.full = b.full || b.room.Records <= 0 || b.room.Bytes <= 0
	return !b.full
}

// Stocked reports whether p's room says so.
func (b *Batch) Stocked(p listener.TopicPartition) bool {
	if b.RoomOf != nil && p != b.current {
		b.switchTo(p)
	}
	return b.room.Stocked
}

func (b *Batch) switchTo(p listener.TopicPartition) {
	if b.rooms == nil {
		b.rooms = map[listener.TopicPartition]Room{}
	}
	if b.current.Topic != "" {
		b.rooms[b.current] = b.room
	}
	room, ok := b.rooms[p]
	if !ok {
		room = b.RoomOf(p)
	}
	b.current, b.room = p, room
}

// Full reports whether the last Add filled the batch. If not, the driver had
// nothing more to give.
func (b *Batch) Full() bool { return b.full }

// Remove takes out the messages of ps. A driver calls it when it gives up
// partitions in the middle of a poll, and then ends that poll.
func (b *Batch) Remove(ps []listener.TopicPartition) {
	b.Messages = slices.DeleteFunc(b.Messages, func(m Message) bool { return slices.Contains(ps, m.TopicPartition) })
}

// Reset empties the batch for the next poll.
func (b *Batch) Reset() {
	clear(b.Messages)
	clear(b.rooms)
	b.Messages, b.records, b.bytes, b.full, b.current = b.Messages[:0], 0, 0, false, listener.TopicPartition{}
}
