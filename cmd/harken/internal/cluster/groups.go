package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// Groups returns the names of the consumer groups and the share groups, sorted.
func (c *Cluster) Groups(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	names, err := c.client.Groups(ctx)
	if err != nil {
		return nil, err
	}
	shared, err := askShares(c, func(a driver.ShareAdmin) ([]string, error) { return a.ShareGroups(ctx) })
	return slices.Compact(slices.Sorted(slices.Values(append(names, shared...)))), err
}

// Members returns the members of a group of either kind. One that does not exist has none.
func (c *Cluster) Members(ctx context.Context, group string) ([]driver.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	members, err := c.client.Members(ctx, group)
	if err != nil || len(members) > 0 {
		return members, err
	}
	return askShares(c, func(a driver.ShareAdmin) ([]driver.Member, error) { return a.ShareMembers(ctx, group) })
}

// Offsets are how far a group has come.
type Offsets struct {
	// Committed has, for a share group, offsets before which every record is finished.
	Committed map[listener.TopicPartition]driver.Offset
	// Unfinished is a share group's lag: how many later offsets are not finished, or
	// None. It is empty for a consumer group.
	Unfinished map[listener.TopicPartition]int64
}

// Offsets returns the offsets of a group of either kind.
func (c *Cluster) Offsets(ctx context.Context, group string) (Offsets, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	offsets := Offsets{map[listener.TopicPartition]driver.Offset{}, map[listener.TopicPartition]int64{}}
	committed, err := c.client.GroupOffsets(ctx, group)
	for _, o := range committed {
		offsets.Committed[o.TopicPartition] = o
	}
	if err != nil || len(committed) > 0 {
		return offsets, err
	}
	shared, err := askShares(c, func(a driver.ShareAdmin) ([]driver.ShareOffset, error) { return a.ShareOffsets(ctx, group) })
	for _, o := range slices.DeleteFunc(shared, func(o driver.ShareOffset) bool { return o.Unknown }) {
		offsets.Committed[o.TopicPartition] = driver.Offset{TopicPartition: o.TopicPartition, Offset: o.Start, Epoch: driver.None}
		offsets.Unfinished[o.TopicPartition] = o.Lag
	}
	return offsets, err
}

// Committed returns the Committed of [Cluster.Offsets].
func (c *Cluster) Committed(ctx context.Context, group string) (map[listener.TopicPartition]driver.Offset, error) {
	offsets, err := c.Offsets(ctx, group)
	return offsets.Committed, err
}

// Commit sets offsets of a group, without leader epochs. The broker refuses if
// the group has members.
func (c *Cluster) Commit(ctx context.Context, group string, offsets ...driver.Offset) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	offsets = slices.Clone(offsets)
	for i := range offsets {
		offsets[i].Epoch = driver.None
	}
	err := c.client.SetGroupOffsets(ctx, group, offsets)
	if driver.CodeOf(err) == driver.UnknownMemberID {
		return fmt.Errorf("group %q is running; stop its consumers first (%w)", group, err)
	}
	return err
}
