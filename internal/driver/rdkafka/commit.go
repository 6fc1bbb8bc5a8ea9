//go:build cgo

package rdkafka

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
)

func (c *consumer) Commit(ctx context.Context, offsets []driver.Offset) error {
	var refusals shared.Refusals
	offsets = refusals.Sendable(offsets)
	// librdkafka sends a commit three times, a back-off apart, if all of its topics
	// are unknown. So a topic that was missing is looked up first.
	if slices.ContainsFunc(offsets, func(o driver.Offset) bool { _, was := c.missing.Load(o.Topic); return was }) {
		offsets = c.refuseMissing(ctx, offsets, &refusals)
	}
	if err := c.commitEach(ctx, offsets, &refusals); err != nil {
		return describe("commit", err)
	}
	return refusals.Err()
}

// commitEach commits offsets, and adds those that the broker refuses on their own
// account to refusals. It returns any other error.
//
// The binding gives one error for the whole request, even if the broker stored most
// of it (Consumer.commit in confluent-kafka-go 2.15.1; we know of no report). So the
// request is halved until it is clear which partitions the error is about.
func (c *consumer) commitEach(ctx context.Context, offsets []driver.Offset, refusals *shared.Refusals) error {
	err := c.commitOnce(ctx, offsets)
	switch codeOf(err) {
	case kafka.ErrUnknownTopicOrPart, kafka.ErrUnknownTopicID:
		if rest := c.refuseMissing(ctx, offsets, refusals); len(rest) < len(offsets) {
			return c.commitEach(ctx, rest, refusals)
		}
	case kafka.ErrTopicAuthorizationFailed, kafka.ErrOffsetMetadataTooLarge:
	default:
		return err
	}
	slices.SortFunc(offsets, func(a, b driver.Offset) int { return cmp.Compare(a.Topic, b.Topic) })
	oneTopic := offsets[0].Topic == offsets[len(offsets)-1].Topic
	if len(offsets) == 1 || oneTopic && codeOf(err) == kafka.ErrTopicAuthorizationFailed {
		for _, o := range offsets {
			refusals.Add(o.TopicPartition, describe("", err))
		}
		return nil
	}
	half := len(offsets) / 2
	if err := c.commitEach(ctx, offsets[:half], refusals); err != nil {
		return err
	}
	return c.commitEach(ctx, offsets[half:], refusals)
}

func (c *consumer) commitOnce(ctx context.Context, offsets []driver.Offset) error {
	out := offsetsOut(offsets)
	// Closing waits for a commit, so only ctx ends the wait.
	answers, err := detachUntil(ctx, c.client, nil, func() ([]kafka.TopicPartition, error) {
		if len(out) == 0 {
			return nil, nil
		}
		return c.raw.CommitOffsets(out)
	})
	if err = firstError(answers, err); err == nil && len(out) > 0 {
		c.connections.Answered()
	}
	return err
}

// lookupTimeout bounds a commit's wait to hear which topics exist.
const lookupTimeout = 5 * time.Second

// refuseMissing adds the partitions that do not exist to refusals, and returns the
// other offsets. If no broker answers, it returns them all.
func (c *consumer) refuseMissing(ctx context.Context, offsets []driver.Offset, refusals *shared.Refusals) (rest []driver.Offset) {
	var names []string
	for _, o := range offsets {
		names = append(names, o.Topic)
	}
	slices.Sort(names)
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	topics, err := c.DescribeTopics(ctx, slices.Compact(names)...)
	if err != nil {
		return offsets
	}
	for _, o := range offsets {
		if t := topics[o.Topic]; t.Err == nil && int(o.Partition) >= t.Partitions {
			refusals.Add(o.TopicPartition, describe("", kafka.NewError(kafka.ErrUnknownTopicOrPart, "", false)))
		} else {
			rest = append(rest, o)
		}
	}
	return rest
}
