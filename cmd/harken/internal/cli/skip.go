package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/oncall"
	"github.com/harken/harken/internal/control"
)

func (a *app) skipCommand() *cobra.Command {
	key := control.Key{Kind: control.Skip}
	cmd := &cobra.Command{
		Use:   "skip --group GROUP --topic TOPIC --partition P --offset O",
		Short: "Finish one record without handling it",
		Long: `Have whichever pod owns a partition finish one record, without its handler or
recoverer. No other record is lost or repeated. The record stays in its topic,
where 'harken tail' shows it. The skip is spent once the commit has passed it.`,
		Example: `  harken skip --brokers localhost:9092 --group billing --topic orders --partition 3 --offset 1042
  harken skip --config client.properties --group billing --topic orders --partition 3 --offset 1042 --execute`,
	}
	cmd.Flags().StringVar(&key.Topic, "topic", "", "the record's topic (required)")
	cmd.Flags().Var(numberFlag(&key.Partition), "partition", "its partition (required)")
	cmd.Flags().Var(numberFlag(&key.Offset), "offset", "its offset (required)")
	withdraw := cmd.Flags().Bool("withdraw", false, "withdraw a skip that no pod has carried out")
	return a.orderCommand(cmd, func(ctx context.Context, c *cluster.Cluster, inForce []control.Order) (change oncall.Change, err error) {
		if !*withdraw {
			order, err := planSkip(ctx, c, cmd.Flag("group").Value.String(), key)
			return oncall.Change{Give: []control.Order{order}}, err
		}
		for _, o := range inForce {
			if o.Key.Kind == control.Skip && o.Key.TopicPartition() == key.TopicPartition() && *o.Key.Offset == *key.Offset {
				change.Withdraw = append(change.Withdraw, o)
			}
		}
		return change, nil
	}, "topic", "partition", "offset")
}

// planSkip returns the order to skip a record, if the group has yet to pass it.
func planSkip(ctx context.Context, c *cluster.Cluster, group string, key control.Key) (control.Order, error) {
	p, offset := key.TopicPartition(), *key.Offset
	id, err := c.TopicID(ctx, p.Topic)
	if err != nil {
		return control.Order{}, err
	}
	if _, err := c.ChoosePartitions(ctx, p.Topic, key.Partition); err != nil {
		return control.Order{}, err
	}
	ends, err := c.Ends(ctx, []string{p.Topic})
	if err != nil {
		return control.Order{}, err
	}
	if end, ok := ends[p]; !ok {
		return control.Order{}, fmt.Errorf("%v has no leader, so the offset cannot be checked; try again", p)
	} else if offset >= end { // a slip would otherwise drop a record that is yet to be written
		return control.Order{}, fmt.Errorf("%v has no record at offset %d; it ends before %d", p, offset, end)
	}
	committed, err := c.Committed(ctx, group)
	if commit, ok := committed[p]; ok && offset < commit.Offset {
		err = fmt.Errorf("group %q has passed offset %d of %v; its commit is at %d, and 'harken status' shows what holds it up", group, offset, p, commit.Offset)
	}
	return control.Order{Key: key, TopicID: id.String()}, err
}
