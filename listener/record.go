package listener

import (
	"time"

	"github.com/harken/harken/internal/delivery"
)

// A TopicPartition names one partition of a topic.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// A Header is one header of a record.
type Header struct {
	Key   string
	Value []byte
}

// Headers are a record's headers, in order.
type Headers []Header

// A Record is one delivery of a Kafka record.
type Record struct {
	Topic      string
	Partition  int32
	Offset     int64
	Timestamp  time.Time
	Key, Value []byte
	Headers    Headers
	Attempt    int

	slot
}

type slot = delivery.Slot
