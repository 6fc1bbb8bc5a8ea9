package cluster

import (
	"context"
	"fmt"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A Span is the offsets of a partition from First up to, and not including, End.
type Span struct {
	listener.TopicPartition
	First, End int64
}

// describe returns the partitions of those topics that exist, and whether each
// has a leader.
func (c *Cluster) describe(ctx context.Context, topics ...string) (map[listener.TopicPartition]bool, error) {
	var result kafka.DescribeTopicsResult
	err := c.ask(ctx, "describing topics", func(ctx context.Context) (err error) {
		result, err = c.conn.Admin.DescribeTopics(ctx, kafka.NewTopicCollectionOfTopicNames(topics))
		for _, t := range result.TopicDescriptions {
			if err := unless(t.Error, kafka.ErrUnknownTopicOrPart); err != nil {
				return fmt.Errorf("%q: %w", t.Name, err)
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	led := map[listener.TopicPartition]bool{}
	for _, t := range result.TopicDescriptions {
		for _, p := range t.Partitions {
			led[listener.TopicPartition{Topic: t.Name, Partition: int32(p.Partition)}] = p.Leader != nil && p.Leader.ID >= 0
		}
	}
	return led, nil
}

// Partitions returns the partitions of a topic, in order. It fails if there is
// no such topic.
func (c *Cluster) Partitions(ctx context.Context, topic string) ([]listener.TopicPartition, error) {
	led, err := c.describe(ctx, topic)
	if err != nil {
		return nil, err
	}
	if len(led) == 0 {
		return nil, fmt.Errorf("topic %q does not exist", topic)
	}
	ps := make([]listener.TopicPartition, len(led))
	for i := range ps {
		ps[i] = listener.TopicPartition{Topic: topic, Partition: int32(i)}
	}
	return ps, nil
}

// Spans returns what each of ps holds, short of any open transaction.
func (c *Cluster) Spans(ctx context.Context, ps []listener.TopicPartition) ([]Span, error) {
	first, err := c.OffsetsAt(ctx, driver.Earliest, ps)
	if err != nil {
		return nil, err
	}
	end, err := c.OffsetsAt(ctx, driver.Latest, ps)
	if err != nil {
		return nil, err
	}
	spans := make([]Span, len(ps))
	for i, p := range ps {
		spans[i] = Span{p, first[p], end[p]}
	}
	return spans, nil
}

// OffsetsAt returns the first offsets at or after a time in Unix milliseconds
// (driver.None where there is no such record), or the driver.Earliest or
// driver.Latest ones.
func (c *Cluster) OffsetsAt(ctx context.Context, at int64, ps []listener.TopicPartition) (map[listener.TopicPartition]int64, error) {
	return c.listOffsets(ctx, at, kafka.IsolationLevelReadCommitted, ps)
}

// Ends returns the high watermarks of the topics' partitions, from which Kafka's
// own tools count lag. It leaves out those that are gone or have no leader.
func (c *Cluster) Ends(ctx context.Context, topics []string) (map[listener.TopicPartition]int64, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	led, err := c.describe(ctx, topics...)
	if err != nil {
		return nil, err
	}
	var ps []listener.TopicPartition
	for p, ok := range led {
		if ok {
			ps = append(ps, p)
		}
	}
	return c.listOffsets(ctx, driver.Latest, kafka.IsolationLevelReadUncommitted, ps)
}

func (c *Cluster) listOffsets(ctx context.Context, at int64, level kafka.IsolationLevel, ps []listener.TopicPartition) (map[listener.TopicPartition]int64, error) {
	if len(ps) == 0 {
		return nil, nil
	}
	request := make(map[kafka.TopicPartition]kafka.OffsetSpec, len(ps))
	for _, p := range ps {
		request[theirs(p)] = kafka.OffsetSpec(at)
	}
	offsets := make(map[listener.TopicPartition]int64, len(ps))
	err := c.ask(ctx, "listing offsets", func(ctx context.Context) error {
		result, err := c.conn.Admin.ListOffsets(ctx, request, kafka.SetAdminIsolationLevel(level))
		for p, info := range result.ResultInfos {
			if err := unless(info.Error); err != nil {
				return fmt.Errorf("%s partition %d: %w", *p.Topic, p.Partition, err)
			}
			offsets[ours(p)] = max(driver.None, int64(info.Offset))
		}
		if err == nil && len(offsets) != len(ps) {
			return fmt.Errorf("the cluster answered for %d of %d partitions", len(offsets), len(ps))
		}
		return err
	})
	return offsets, err
}
