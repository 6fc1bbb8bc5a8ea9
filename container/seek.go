package container

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/member"
)

// ErrNotAssigned is returned by Seek and Skip for a partition that the container does not have.
var ErrNotAssigned = engine.ErrNotAssigned

// Seek moves partitions that the container has, of which there must be at
// least one. It returns once the position is resolved and queued, within
// CommitTimeout, and never waits for a handler. The partitions' waiting
// records are dropped, running calls end first and their results are ignored,
// and the new position is committed. The contexts of those calls end after
// DrainTimeout. A partition that is being revoked, as in OnRevoked, is no longer
// the container's to move. A [ShareGroup] cannot seek.
func (c *ListenerContainer) Seek(ctx context.Context, to Position, ps ...TopicPartition) error {
	ctx, cancel := context.WithTimeout(ctx, c.settings.CommitTimeout)
	defer cancel()
	if err := c.seek(ctx, to, ps); err != nil {
		return c.settings.named(fmt.Errorf("Seek: %w", err))
	}
	return nil
}

func (c *ListenerContainer) seek(ctx context.Context, to Position, ps []TopicPartition) error {
	if c.settings.GroupType == ShareGroup {
		return errors.New("a member of a ShareGroup has no position to move; stop the group, and use kafka-share-groups.sh --reset-offsets")
	}
	if len(ps) == 0 {
		return errors.New("no partition is named; Status lists those that the container has")
	}
	if to.kind == 0 {
		return errors.New("the Position is zero; use Beginning, End, AtOffset or AtTime")
	}
	members := c.running()
	owners := make([]int, len(ps))
	for i, p := range ps {
		if owners[i] = slices.IndexFunc(members, func(m groupMember) bool { return m.Owns(p) }); owners[i] < 0 {
			return fmt.Errorf("%v: %w", p, ErrNotAssigned)
		}
	}
	cluster := members[owners[0]].Cluster()
	if cluster == nil {
		return fmt.Errorf("%v: %w", ps[0], ErrNotAssigned)
	}
	offsets, err := to.resolve(ctx, cluster, ps)
	if err != nil && !members[owners[0]].Owns(ps[0]) { // its client may have been closed
		return fmt.Errorf("%v: %w: %w", ps[0], ErrNotAssigned, err)
	} else if err != nil {
		return err
	}
	moves := make([][]driver.Offset, len(members))
	for i, p := range ps {
		moves[owners[i]] = append(moves[owners[i]], driver.Offset{TopicPartition: p, Offset: offsets[i]})
	}
	var errs []error
	for i, m := range members {
		if moves[i] != nil && !m.(*member.Supervisor).Seek(moves[i]) {
			errs = append(errs, fmt.Errorf("a rebalance came first for %v: %w", moves[i][0].TopicPartition, ErrNotAssigned))
		}
	}
	return errors.Join(errs...)
}

func (p Position) resolve(ctx context.Context, c driver.Cluster, ps []TopicPartition) ([]int64, error) {
	if p.kind == byLookup {
		return c.OffsetsAt(ctx, p.at, ps)
	}
	// An offset out of range would start again at the earliest record.
	firsts, err := c.OffsetsAt(ctx, driver.Earliest, ps)
	if err != nil {
		return nil, err
	}
	ends, err := c.OffsetsAt(ctx, driver.Latest, ps)
	if err != nil {
		return nil, err
	}
	for i, name := range ps {
		if p.at < firsts[i] || p.at > ends[i] {
			return nil, fmt.Errorf("offset %d is out of range for %v; want %d to %d, or use Beginning or End", p.at, name, firsts[i], ends[i])
		}
	}
	return slices.Repeat([]int64{p.at}, len(ps)), nil
}
