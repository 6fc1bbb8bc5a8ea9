//go:build cgo

package rdkafka

import (
	"fmt"
	"unsafe"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// These conversions compile only while the three header types have the same
// fields, which is what lets their slices be shared.
var (
	_ = listener.Header(kafka.Header{})
	_ = kafka.Header(delivery.Header{})
)

func headersIn(hs []kafka.Header) listener.Headers {
	return unsafe.Slice((*listener.Header)(unsafe.SliceData(hs)), len(hs))
}

func headersOut(hs []delivery.Header) []kafka.Header {
	return unsafe.Slice((*kafka.Header)(unsafe.SliceData(hs)), len(hs))
}

func partitionIn(p kafka.TopicPartition) listener.TopicPartition {
	return listener.TopicPartition{Topic: *p.Topic, Partition: p.Partition}
}

func partitionsIn(ps []kafka.TopicPartition) []listener.TopicPartition {
	in := make([]listener.TopicPartition, len(ps))
	for i, p := range ps {
		in[i] = partitionIn(p)
	}
	return in
}

func epochIn(epoch *int32) int32 {
	if epoch == nil {
		return driver.None
	}
	return *epoch
}

func partitionsOut(ps []listener.TopicPartition, offset kafka.Offset) []kafka.TopicPartition {
	out := make([]kafka.TopicPartition, len(ps))
	for i, p := range ps {
		out[i] = kafka.TopicPartition{Topic: &p.Topic, Partition: p.Partition, Offset: offset}
	}
	return out
}

func offsetIn(p kafka.TopicPartition) driver.Offset {
	o := driver.Offset{TopicPartition: partitionIn(p), Offset: max(int64(p.Offset), driver.None), Epoch: epochIn(p.LeaderEpoch)}
	if p.Metadata != nil {
		o.Metadata = *p.Metadata
	}
	return o
}

// offsetOut converts o. None becomes the earliest offset.
func offsetOut(o driver.Offset) kafka.TopicPartition {
	p := kafka.TopicPartition{Topic: &o.Topic, Partition: o.Partition, Offset: kafka.OffsetBeginning}
	if o.Offset >= 0 {
		p.Offset = kafka.Offset(o.Offset)
		if o.Epoch >= 0 {
			p.LeaderEpoch = &o.Epoch
		}
	}
	if o.Metadata != "" {
		p.Metadata = &o.Metadata
	}
	return p
}

func offsetsOut(offsets []driver.Offset) []kafka.TopicPartition {
	out := make([]kafka.TopicPartition, len(offsets))
	for i, o := range offsets {
		out[i] = offsetOut(o)
	}
	return out
}

// firstError returns err, or else the first error of a partition.
func firstError(ps []kafka.TopicPartition, err error) error {
	if err != nil {
		return err
	}
	for _, p := range ps {
		if p.Error != nil {
			return fmt.Errorf("topic %q partition %d: %w", *p.Topic, p.Partition, p.Error)
		}
	}
	return nil
}
