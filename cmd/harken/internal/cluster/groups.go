package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// Groups returns the names of the consumer groups, sorted.
func (c *Cluster) Groups(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.client.Groups(ctx)
}

// Members returns the members of a group. One that does not exist has none.
func (c *Cluster) Members(ctx context.Context, group string) ([]driver.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.client.Members(ctx, group)
}

// Committed returns every offset that a group has committed.
func (c *Cluster) Committed(ctx context.Context, group string) (map[listener.TopicPartition]driver.Offset, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	all, err := c.client.GroupOffsets(ctx, group)
	if err != nil {
		return nil, err
	}
	offsets := make(map[listener.TopicPartition]driver.Offset, len(all))
	for _, o := range all {
		offsets[o.TopicPartition] = o
	}
	return offsets, nil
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
