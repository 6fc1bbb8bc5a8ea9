//go:build cgo

package rdkafka

import (
	"context"
	"fmt"
	"slices"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
	"github.com/harken/harken/listener"
)

func (c *consumer) Bounds(p listener.TopicPartition) (first, end int64) {
	if !c.acquire() {
		return driver.None, driver.None
	}
	defer c.release()
	first, end, err := c.raw.GetWatermarkOffsets(p.Topic, p.Partition)
	if err != nil {
		return driver.None, driver.None
	}
	return max(first, driver.None), max(end, driver.None)
}

// A lookup is a call of the binding that fills in offsets.
type lookup func(ps []kafka.TopicPartition, timeoutMs int) ([]kafka.TopicPartition, error)

// lookUp asks about each of ps once, and returns the answers in their order.
func (c *consumer) lookUp(ctx context.Context, doing string, call lookup, ps []listener.TopicPartition, at kafka.Offset) ([]kafka.TopicPartition, error) {
	if len(ps) == 0 {
		return nil, nil
	}
	found := make(map[listener.TopicPartition]kafka.TopicPartition, len(ps))
	var distinct []listener.TopicPartition
	for _, p := range ps {
		if err := shared.CheckTopic(p.Topic); err != nil {
			return nil, describe(doing, err)
		}
		if _, ok := found[p]; !ok {
			found[p] = kafka.TopicPartition{Topic: &p.Topic, Partition: p.Partition, Offset: kafka.OffsetInvalid}
			distinct = append(distinct, p)
		}
	}
	question := partitionsOut(distinct, at)
	answers, err := ask(ctx, c.client, doing, func(ms int) ([]kafka.TopicPartition, error) {
		answers, err := call(question, ms)
		return answers, firstError(answers, err)
	})
	if err != nil {
		return nil, err
	}
	for _, a := range answers {
		found[partitionIn(a)] = a
	}
	ordered := make([]kafka.TopicPartition, len(ps))
	for i, p := range ps {
		ordered[i] = found[p]
	}
	return ordered, nil
}

func (c *consumer) Committed(ctx context.Context, ps []listener.TopicPartition) ([]driver.Offset, error) {
	answers, err := c.lookUp(ctx, fmt.Sprintf("read the offsets of group %q", c.group), c.raw.Committed, ps, kafka.OffsetInvalid)
	// For a group that nobody has joined or committed to, Kafka lists no offsets
	// and kfake answers with this error.
	if err != nil && driver.CodeOf(err) != driver.GroupIDNotFound {
		return nil, err
	}
	offsets := make([]driver.Offset, len(ps))
	for i, p := range ps {
		offsets[i] = driver.Offset{TopicPartition: p, Offset: driver.None, Epoch: driver.None}
	}
	for i, a := range answers {
		offsets[i] = offsetIn(a)
	}
	return offsets, nil
}

func (c *consumer) OffsetsAt(ctx context.Context, at int64, ps []listener.TopicPartition) ([]int64, error) {
	// For a time, the end is read first: read second, it could pass a record
	// that arrived between the two questions.
	moments := []int64{driver.Latest, at}
	if at < 0 {
		moments = []int64{max(at, driver.Earliest)}
	}
	offsets := slices.Repeat([]int64{driver.None}, len(ps))
	for _, moment := range moments {
		answers, err := c.lookUp(ctx, "look up offsets", c.raw.OffsetsForTimes, ps, kafka.Offset(moment))
		if err != nil {
			return nil, err
		}
		for i, a := range answers {
			if a.Offset >= 0 {
				offsets[i] = int64(a.Offset)
			}
		}
	}
	if i := slices.Index(offsets, driver.None); i >= 0 {
		return nil, describe(fmt.Sprintf("look up offsets of topic %q partition %d", ps[i].Topic, ps[i].Partition),
			kafka.NewError(kafka.ErrOffsetNotAvailable, "", false))
	}
	return offsets, nil
}

type membership struct {
	group    string
	metadata *kafka.ConsumerGroupMetadata
}

func (m membership) Group() string { return m.group }

func (c *consumer) Membership() (driver.Membership, error) {
	if !c.acquire() {
		return nil, errClosed
	}
	defer c.release()
	metadata, err := c.raw.GetConsumerGroupMetadata()
	if err != nil {
		return nil, describe("read the member's generation", err)
	}
	return membership{c.group, metadata}, nil
}
