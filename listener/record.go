package listener

import (
	"slices"
	"strconv"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/failure/headers"
)

// A TopicPartition names one partition of a topic. The zero value names none.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// String returns the name as Kafka's tools write it, such as "orders-3".
func (tp TopicPartition) String() string {
	return tp.Topic + "-" + strconv.Itoa(int(tp.Partition))
}

// A Header is one header of a record. A nil Value is null, and Key may be
// empty, so the zero value is a valid header.
type Header struct {
	Key   string
	Value []byte
}

// Headers are a record's headers, in order. A key may occur more than once. Nil
// means none.
type Headers []Header

// Get returns the last value of key, and whether there is one. Case matters.
func (hs Headers) Get(key string) ([]byte, bool) {
	for _, h := range slices.Backward(hs) {
		if h.Key == key {
			return h.Value, true
		}
	}
	return nil, false
}

// A Record is one delivery of a Kafka record.
//
// A handler may keep a Record for as long as it likes, and may assign to its
// fields. It must not change the bytes of Key, Value or a header, or the
// elements of Headers, in place: retries and dead letters share them.
//
// A Record built by hand, as in a test, belongs to no container. Its acks do
// nothing and return nil.
type Record struct {
	Topic     string
	Partition int32
	Offset    int64
	Timestamp time.Time // zero if the record has none

	// Key and Value are nil if null, and empty if empty. A record with a nil
	// Value is a tombstone.
	Key, Value []byte
	Headers    Headers

	// Attempt is 1 on the first delivery and keeps counting across retry
	// topics. Deliveries in place are counted in memory, so a restart or a
	// rebalance forgets those made on the present topic. In a share group it
	// includes the broker's count of deliveries.
	Attempt int

	slot //nolint:unused // reached through delivery.TicketOf
}

type slot = delivery.Slot //nolint:unused // embedded in Record

// TopicPartition returns the partition that r was read from.
func (r *Record) TopicPartition() TopicPartition {
	return TopicPartition{Topic: r.Topic, Partition: r.Partition}
}

// Origin returns the partition and offset at which the container first read the
// record. They stay the same across retry topics, which makes them a key to
// detect repeats by.
//
// Headers are believed only on one of the container's retry topics, and only if
// they name the topic that it serves. Otherwise the origin is r itself.
func (r *Record) Origin() (tp TopicPartition, offset int64) {
	if source := r.retriedFrom(); source != "" {
		if o := headers.RetryOrigin(r.Headers); o.Topic == source && o.Partition >= 0 && o.Offset >= 0 {
			return TopicPartition{Topic: o.Topic, Partition: o.Partition}, o.Offset
		}
	}
	return r.TopicPartition(), r.Offset
}

// retriedFrom returns the source topic of a record on a retry topic, else "".
func (r *Record) retriedFrom() string {
	if s := delivery.TicketOf(r).Source; s != nil {
		return s.Chain().SourceTopic
	}
	return ""
}

// Ack finishes r in the manual ack modes. It may be called from any goroutine,
// in any order and more than once, during the handler's call or after it. The
// record stays finished even if that call then fails. Its offset is committed
// once all earlier records of the partition are finished too.
//
// With ManualImmediate, Ack commits and returns the commit's error. It returns
// nil without waiting for a commit if AsyncCommits is set, if r is finished
// already, or if Ordering is ByPartition and an earlier record is unfinished.
// See also [ErrNotManual] and [ErrRevoked].
func (r *Record) Ack() error { return r.ack(delivery.AckOne) }

// AckThrough is [Record.Ack] for r and all records before it in its partition.
// It returns [ErrUnordered] unless the container's Ordering is ByPartition. A
// batch may span partitions, so acking through its last record is not enough.
func (r *Record) AckThrough() error { return r.ack(delivery.AckThrough) }

func (r *Record) ack(kind delivery.AckKind) error {
	t := delivery.TicketOf(r)
	if t.Source == nil {
		return nil
	}
	return t.Source.Ack(t.Offset, kind)
}
