package container

import (
	"context"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/props"
)

// startAt returns where a partition without a commit would start now.
func (s *settings) startAt() Position {
	lookBack, byDuration := props.ByDuration(s.reset)
	switch {
	case s.StartAt != Position{}:
		return s.StartAt
	case byDuration && lookBack > 0:
		return AtTime(time.Now().Add(-lookBack))
	case byDuration || s.reset == "latest":
		return End()
	}
	return Beginning()
}

// starts returns a member's StartAt, given the partition counts at the start of
// Run. Without a group, a partition that is added later holds only records that
// came later, and so is read from its beginning.
func (s *settings) starts(counts map[string]int) func(context.Context, driver.Cluster, []TopicPartition) ([]int64, error) {
	if s.startAt() == Beginning() {
		return nil
	}
	return func(ctx context.Context, c driver.Cluster, ps []TopicPartition) ([]int64, error) {
		offsets, err := s.startAt().nearest(ctx, c, ps)
		if err != nil {
			return nil, err
		}
		for i, p := range ps {
			if s.GroupType == NoGroup && int(p.Partition) >= counts[p.Topic] {
				offsets[i] = driver.None
			}
		}
		return offsets, nil
	}
}

// nearest returns the offset of p in each of ps, or of the nearer end if p is outside it.
func (p Position) nearest(ctx context.Context, c driver.Cluster, ps []TopicPartition) ([]int64, error) {
	if p.kind == byLookup {
		return c.OffsetsAt(ctx, p.at, ps)
	}
	firsts, err := c.OffsetsAt(ctx, driver.Earliest, ps)
	if err != nil {
		return nil, err
	}
	ends, err := c.HighWatermarks(ctx, ps)
	if err != nil {
		return nil, err
	}
	for i, first := range firsts {
		ends[i] = min(max(p.at, first), ends[i])
	}
	return ends, nil
}
