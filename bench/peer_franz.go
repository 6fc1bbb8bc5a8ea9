package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// runFranz is the loop that a service would write on franz-go.
func runFranz(ctx context.Context, j job, m *meter) error {
	c, err := kgo.NewClient(
		kgo.SeedBrokers(j.Brokers...),
		kgo.ConsumerGroup(j.Group),
		kgo.ConsumeTopics(j.Topic),
		kgo.DisableAutoCommit(),
		kgo.FetchMaxWait(100*time.Millisecond),
	)
	if err != nil {
		return err
	}
	defer c.Close()
	for n := 0; n < j.Records; {
		limit := 0 // whatever has been fetched
		if j.CommitEvery > 0 {
			limit = j.CommitEvery - n%j.CommitEvery
		}
		fetches := c.PollRecords(ctx, limit)
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(r *kgo.Record) { n = m.handle(r.Partition, r.Offset, r.Value) })
		if !fetches.Empty() && j.commitDue(n) {
			if err := c.CommitUncommittedOffsets(ctx); err != nil {
				return err
			}
			m.result.Commits++
		}
	}
	m.stop(time.Now())
	return c.CommitUncommittedOffsets(ctx) // for the parent's check, if nothing was committed
}
