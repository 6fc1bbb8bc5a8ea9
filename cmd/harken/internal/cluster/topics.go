package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/spelling"
	"github.com/harken/harken/listener"
)

// A Span is the offsets of a partition from First up to, and not including, End.
type Span struct {
	listener.TopicPartition
	First, End int64
}

// describe is Describe for a caller that cannot do without any topic that exists.
func (c *Cluster) describe(ctx context.Context, names ...string) (map[string]driver.Topic, error) {
	described, err := c.Describe(ctx, names...)
	for _, t := range described {
		err = cmp.Or(err, t.Err)
	}
	return described, err
}

// Topics returns the names of all topics, sorted.
func (c *Cluster) Topics(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	counts, err := c.client.Topics(ctx)
	return slices.Sorted(maps.Keys(counts)), err
}

// ErrMissing is in the error for a topic that does not exist.
var ErrMissing = errors.New("does not exist")

// Partitions returns the partitions of a topic, in order. It fails if there is
// no such topic.
func (c *Cluster) Partitions(ctx context.Context, topic string) ([]listener.TopicPartition, error) {
	described, err := c.describe(ctx, topic)
	if err != nil {
		return nil, err
	}
	ps := make([]listener.TopicPartition, described[topic].Partitions)
	if len(ps) == 0 {
		return nil, fmt.Errorf("topic %q %w", topic, ErrMissing)
	}
	for i := range ps {
		ps[i] = listener.TopicPartition{Topic: topic, Partition: int32(i)}
	}
	return ps, nil
}

// ChoosePartitions returns the partitions of a topic that an operator has named,
// or just the one asked for.
func (c *Cluster) ChoosePartitions(ctx context.Context, topic string, only *int32) ([]listener.TopicPartition, error) {
	ps, err := c.Partitions(ctx, topic)
	switch {
	case errors.Is(err, ErrMissing):
		existing, _ := c.Topics(ctx) // only for the advice
		if near := spelling.Nearest(topic, existing); near != "" && near != topic {
			err = fmt.Errorf("%w; did you mean %q?", err, near)
		}
		return nil, err
	case err != nil || only == nil:
		return ps, err
	case int(*only) >= len(ps):
		return nil, fmt.Errorf("topic %q has no partition %d; its last is %d", topic, *only, len(ps)-1)
	}
	return ps[*only : *only+1], nil
}

// Describe returns those of the topics that exist or are forbidden. Trouble with one of
// them is in its Err.
func (c *Cluster) Describe(ctx context.Context, names ...string) (map[string]driver.Topic, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.client.DescribeTopics(ctx, names...)
}

// TopicID returns a topic's id. It is zero if there is no such topic, or if the
// broker gives no ids.
func (c *Cluster) TopicID(ctx context.Context, topic string) (driver.TopicID, error) {
	described, err := c.describe(ctx, topic)
	return described[topic].ID, err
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
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	offsets, err := inParts(ctx, ps, func(ctx context.Context, ps []listener.TopicPartition) ([]int64, error) {
		return c.offsetsAt(ctx, at, ps)
	})
	return byPartition(ps, offsets), err
}

func (c *Cluster) offsetsAt(ctx context.Context, at int64, ps []listener.TopicPartition) ([]int64, error) {
	offsets, err := c.client.OffsetsAt(ctx, at, ps)
	if err != nil || at < 0 {
		return offsets, err
	}
	// The driver gives the end for a time that has no record.
	ends, err := c.client.OffsetsAt(ctx, driver.Latest, ps)
	for i, end := range ends {
		if offsets[i] >= end {
			offsets[i] = driver.None
		}
	}
	return offsets, err
}

// Ends returns the high watermarks of the topics' partitions, from which Kafka's
// own tools count lag. It leaves out those that are gone or have no leader.
func (c *Cluster) Ends(ctx context.Context, topics []string) (map[listener.TopicPartition]int64, error) {
	described, err := c.describe(ctx, topics...)
	if err != nil {
		return nil, err
	}
	return c.EndsOf(ctx, described)
}

// EndsOf is Ends for topics that have been described. It leaves out those with an Err too.
func (c *Cluster) EndsOf(ctx context.Context, topics map[string]driver.Topic) (map[listener.TopicPartition]int64, error) {
	ps := WithLeader(topics)
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	ends, err := inParts(ctx, ps, c.client.HighWatermarks)
	return byPartition(ps, ends), err
}

const (
	partitionsInRequest = 500
	requestsAtOnce      = 8
)

// inParts asks for the offsets of ps in many small requests. The processor time that librdkafka 2.15.1 takes
// for one grows with the square of its partitions, to seconds for 16,000; no upstream report is known.
func inParts(ctx context.Context, ps []listener.TopicPartition, ask func(context.Context, []listener.TopicPartition) ([]int64, error)) ([]int64, error) {
	offsets := make([]int64, len(ps))
	requests, ctx := errgroup.WithContext(ctx)
	requests.SetLimit(requestsAtOnce)
	for from := 0; from < len(ps); from += partitionsInRequest {
		requests.Go(func() error {
			part, err := ask(ctx, ps[from:min(from+partitionsInRequest, len(ps))])
			copy(offsets[from:], part)
			return err
		})
	}
	if err := requests.Wait(); err != nil {
		return nil, err
	}
	return offsets, nil
}

// WithLeader returns those partitions of the topics that have a leader, in no order.
func WithLeader(topics map[string]driver.Topic) (ps []listener.TopicPartition) {
	for name, t := range topics {
		for n := range int32(t.Partitions) {
			if !slices.Contains(t.Leaderless, n) {
				ps = append(ps, listener.TopicPartition{Topic: name, Partition: n})
			}
		}
	}
	return ps
}

// byPartition pairs offsets with the partitions at the same indexes.
func byPartition(ps []listener.TopicPartition, offsets []int64) map[listener.TopicPartition]int64 {
	paired := make(map[listener.TopicPartition]int64, len(offsets))
	for i, offset := range offsets {
		paired[ps[i]] = offset
	}
	return paired
}
