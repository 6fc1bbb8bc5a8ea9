package cluster

import (
	"context"

	"github.com/harken/harken/internal/driver"
)

// A Committer commits for one group many times. It keeps a connection to the group's
// coordinator, which [Cluster.Commit] looks for at every call. It joins no group.
type Committer struct {
	cluster *Cluster
	group   string
	client  driver.Consumer
}

// Committer returns a Committer for group, which the caller must close.
func (c *Cluster) Committer(ctx context.Context, group string) (*Committer, error) {
	client, err := c.connect(ctx, group, nil)
	if err != nil {
		return nil, err
	}
	return &Committer{cluster: c, group: group, client: client}, nil
}

// Commit is [Cluster.Commit] for the Committer's group.
func (c *Committer) Commit(ctx context.Context, o driver.Offset) error {
	ctx, cancel := context.WithTimeout(ctx, c.cluster.timeout)
	defer cancel()
	o.Epoch = driver.None
	if err := c.client.Commit(ctx, []driver.Offset{o}); err == nil || ctx.Err() != nil {
		return err
	}
	return c.cluster.Commit(ctx, c.group, o) // it outlasts a coordinator's move, and explains a refusal
}

// Close frees the connection.
func (c *Committer) Close() { closeConsumer(c.client) }
