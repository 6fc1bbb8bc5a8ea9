package share

import (
	"context"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// progress is how far a group has come in the partitions of which the brokers can tell.
type progress struct {
	partitions []listener.TopicPartition
	ends       map[listener.TopicPartition]int64
	offsets    map[listener.TopicPartition]driver.ShareOffset
}

// readProgress returns the offsets that the broker has stored for a group in topics.
func readProgress(ctx context.Context, c driver.ShareConsumer, group string, topics map[string]driver.Topic) (progress, error) {
	pr := progress{ends: map[listener.TopicPartition]int64{}, offsets: map[listener.TopicPartition]driver.ShareOffset{}}
	for name, t := range topics {
		for n := range int32(t.Partitions) {
			if !slices.Contains(t.Leaderless, n) { // it would fail the query for all
				pr.partitions = append(pr.partitions, listener.TopicPartition{Topic: name, Partition: n})
			}
		}
	}
	// The ends are read first, so a partition without lag is finished at least up to its end.
	ends, err := c.HighWatermarks(ctx, pr.partitions)
	if err != nil {
		return progress{}, err
	}
	for i, p := range pr.partitions {
		pr.ends[p] = ends[i]
	}
	stored, err := c.ShareOffsets(ctx, group)
	for _, o := range stored {
		if o.Unknown {
			pr.partitions = slices.DeleteFunc(pr.partitions, func(p listener.TopicPartition) bool { return p == o.TopicPartition })
		} else if end, asked := pr.ends[o.TopicPartition]; asked && !o.TopicID.Differs(topics[o.Topic].ID) {
			if o.Lag == 0 {
				o.Start = max(o.Start, end)
			}
			pr.offsets[o.TopicPartition] = o
		}
	}
	return pr, err
}

// addStarts gives each partition without a stored offset the one at which the group starts.
func (pr progress) addStarts(ctx context.Context, c driver.Cluster, startsAt int64, topics map[string]driver.Topic) error {
	ps := slices.DeleteFunc(slices.Clone(pr.partitions), func(p listener.TopicPartition) bool {
		_, stored := pr.offsets[p]
		return stored
	})
	starts, err := c.OffsetsAt(ctx, startsAt, ps)
	if err != nil {
		return err
	}
	for i, p := range ps {
		name := driver.SharePartition{TopicPartition: p, TopicID: topics[p.Topic].ID}
		pr.offsets[p] = driver.ShareOffset{SharePartition: name, Start: starts[i], Lag: max(pr.ends[p]-starts[i], 0)}
	}
	return nil
}
