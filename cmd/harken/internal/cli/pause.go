package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/oncall"
	"github.com/harken/harken/internal/control"
)

// addPauseFlags has the command line narrow what k pauses.
func addPauseFlags(cmd *cobra.Command, k *control.Key) {
	cmd.Flags().StringVar(&k.Topic, "topic", "", "only this topic, with its retry topics")
	cmd.Flags().Var(numberFlag(&k.Partition), "partition", "only this partition of --topic")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if k.Partition != nil && k.Topic == "" {
			return errors.New("--partition needs --topic")
		}
		return nil
	}
}

// includes reports whether the pause of outer covers all that the pause of inner does.
func includes(outer, inner control.Key) bool {
	return outer.Topic == "" || outer.Topic == inner.Topic && (outer.Partition == nil || inner.Partition != nil && *outer.Partition == *inner.Partition)
}

func (a *app) pauseCommand() *cobra.Command {
	key := control.Key{Kind: control.Pause}
	cmd := &cobra.Command{
		Use:   "pause --group GROUP",
		Short: "Stop a group's deliveries, in every pod",
		Long: `Stop a group's deliveries, in every pod. Calls that are running go on to their end.
The pods stay in the group. The pause outlasts restarts, until 'harken resume'.`,
		Example: `  harken pause --brokers localhost:9092 --group billing --execute
  harken pause --config client.properties --group billing --topic orders --partition 3`,
	}
	addPauseFlags(cmd, &key)
	return a.orderCommand(cmd, func(ctx context.Context, c *cluster.Cluster, t *oncall.Topic) (oncall.Change, error) {
		if key.Topic != "" {
			if _, err := c.ChoosePartitions(ctx, key.Topic, key.Partition); err != nil {
				return oncall.Change{}, err
			}
			a.warnIfUnread(ctx, c, t.Group(), key.Topic)
		}
		return oncall.Change{Give: []control.Order{{Key: key}}}, nil
	})
}

func (a *app) resumeCommand() *cobra.Command {
	var key control.Key
	cmd := &cobra.Command{
		Use:   "resume --group GROUP",
		Short: "Withdraw a group's pauses",
		Long: `Withdraw a group's pauses: all of them, or those within --topic or --partition.
What the service itself has paused stays paused, and an open breaker stays open.`,
		Example: `  harken resume --brokers localhost:9092 --group billing --execute
  harken resume --config client.properties --group billing --topic orders`,
	}
	addPauseFlags(cmd, &key)
	return a.orderCommand(cmd, func(_ context.Context, _ *cluster.Cluster, t *oncall.Topic) (change oncall.Change, _ error) {
		for _, o := range t.Orders() {
			switch {
			case o.Key.Kind != control.Pause:
			case includes(key, o.Key):
				change.Withdraw = append(change.Withdraw, o)
			case includes(o.Key, key):
				a.note("warning: the wider order %q stays in force; resume that to let records through", o)
			}
		}
		return change, nil
	})
}
