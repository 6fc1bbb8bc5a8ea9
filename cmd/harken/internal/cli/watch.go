package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/commitlog"
	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/internal/driver"
)

type watchOptions struct {
	group, topic  string
	fromBeginning bool
}

func (a *app) watchCommand() *cobra.Command {
	var o watchOptions
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Show commits as they happen",
		Long: `Show commits as they happen, decoded from __consumer_offsets, until interrupted.

It needs the right to read that topic, which some hosted clusters give to nobody.`,
		Example: `  harken offsets watch --brokers localhost:9092 --group billing
  harken offsets watch --config client.properties --from-beginning --json`,
	}
	cmd.Flags().StringVar(&o.group, "group", "", "only this group's commits")
	cmd.Flags().StringVar(&o.topic, "topic", "", "only commits for this topic")
	cmd.Flags().BoolVar(&o.fromBeginning, "from-beginning", false, "start with the commits that the broker still holds")
	return a.leaf(cmd, func(ctx context.Context, c *cluster.Cluster) error {
		if err := a.watch(ctx, c, o); ctx.Err() == nil {
			return err
		}
		return nil
	})
}

func (a *app) watch(ctx context.Context, c *cluster.Cluster, o watchOptions) error {
	ps, err := c.Partitions(ctx, commitlog.Topic)
	if err != nil {
		return fmt.Errorf("%w; either no group has used this cluster yet or it hides its commits: try 'harken lag --watch'", err)
	}
	start := driver.Latest
	if o.fromBeginning {
		start = driver.Earliest
	}
	from, err := c.OffsetsAt(ctx, start, ps)
	if err != nil {
		return err
	}
	a.note("watching commits; interrupt to end")
	return c.Follow(ctx, from, func(m driver.Message) error {
		commit, err := commitlog.Decode(m.Key, m.Value, m.Timestamp)
		switch {
		case errors.Is(err, commitlog.ErrNotCommit):
		case err != nil:
			a.note("passing over %s partition %d offset %d: %v", m.Topic, m.Partition, m.Offset, err)
		case (o.group == "" || o.group == commit.Group) && (o.topic == "" || o.topic == commit.Topic):
			return a.printCommit(commit)
		}
		return nil
	})
}

func (a *app) printCommit(c commitlog.Commit) error {
	if a.json {
		return display.JSON(a.stdout, c)
	}
	line := fmt.Sprintf("%s  group=%s  topic=%s  partition=%d", clock(c.Time), c.Group, c.Topic, c.Partition)
	if c.Tombstone {
		line += "  tombstone (offset deleted or expired)"
	} else {
		line += "  offset=" + number(c.Offset)
	}
	if c.Metadata != "" {
		line += "  metadata=" + c.Metadata
	}
	_, err := fmt.Fprintln(a.stdout, display.Text(line))
	return err
}
