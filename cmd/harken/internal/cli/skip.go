package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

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
	return a.orderCommand(cmd, func(ctx context.Context, c *cluster.Cluster, t *oncall.Topic) (oncall.Change, error) {
		same := slices.DeleteFunc(t.Orders(), func(o control.Order) bool {
			return o.Key.Kind != control.Skip || o.Key.TopicPartition() != key.TopicPartition() || *o.Key.Offset != *key.Offset
		})
		if *withdraw {
			return oncall.Change{Withdraw: same}, nil
		}
		order, err := planSkip(ctx, c, t.Group(), key)
		if err != nil {
			return oncall.Change{}, err
		}
		if i := slices.IndexFunc(same, func(o control.Order) bool { return o.TopicID == order.TopicID }); i >= 0 {
			a.note("this skip is in force already, and is not given again")
			return oncall.Change{Keep: same[i : i+1]}, nil
		}
		return oncall.Change{Give: []control.Order{order}}, a.noteHold(ctx, c, t, key)
	}, "topic", "partition", "offset")
}

// noteHold says what the pods report of the record of a skip, so that a wrong number stands out.
func (a *app) noteHold(ctx context.Context, c *cluster.Cluster, t *oncall.Topic, key control.Key) error {
	status, err := t.Status(ctx)
	if err != nil {
		return err
	}
	other := ""
	for _, h := range status.Holds {
		if h.Topic != key.Topic || h.Partition != *key.Partition || h.Reason == control.Refused {
			continue
		}
		if h.Offset == *key.Offset {
			a.note("the record is %s in %s", h.Reason, strings.TrimSuffix(h.Pod+": "+h.Error, ": "))
			return nil
		}
		other = cmp.Or(other, fmt.Sprintf(", but offset %d is %s", h.Offset, h.Reason))
	}
	a.note("warning: no pod reports this record as held up%s", other)
	a.warnIfUnread(ctx, c, t.Group(), key.Topic)
	return nil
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
