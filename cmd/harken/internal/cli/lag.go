package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/cmd/harken/internal/lag"
	"github.com/harken/harken/listener"
)

type lagOptions struct {
	group    string
	watch    bool
	interval time.Duration
}

func (a *app) lagCommand() *cobra.Command {
	var o lagOptions
	cmd := &cobra.Command{
		Use:   "lag",
		Short: "Show the committed offset, end, lag and owner of each partition",
		Long: `Show the committed offset, end, lag and owner of each partition.

With --watch it also shows the offsets committed a second over the last minute,
and how long the lag will last if it goes on shrinking as it has.`,
		Example: `  harken lag --brokers localhost:9092
  harken lag --config client.properties --group billing --watch`,
		PreRunE: func(*cobra.Command, []string) error {
			if o.interval <= 0 {
				return errors.New("--interval must be positive")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&o.group, "group", "", "the group to show (default: all)")
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "keep looking, until interrupted")
	cmd.Flags().DurationVar(&o.interval, "interval", 2*time.Second, "time between looks with --watch")
	return a.leaf(cmd, func(ctx context.Context, c *cluster.Cluster) error {
		err := a.lag(ctx, c, o)
		if o.watch && ctx.Err() != nil {
			return nil
		}
		return err
	})
}

func (a *app) lag(ctx context.Context, c *cluster.Cluster, o lagOptions) error {
	var trend lag.Trend
	for {
		rows, err := sampleLag(ctx, c, o.group)
		if err != nil {
			return err
		}
		trend.Observe(rows)
		if err := a.printLag(rows, o.watch); err != nil || !o.watch {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(o.interval):
		}
	}
}

// sampleLag looks at one group, or at all if group is "". It reads the ends
// after the commits, so that no commit seems to lie past its end.
func sampleLag(ctx context.Context, c *cluster.Cluster, group string) ([]lag.Row, error) {
	groups := []string{group}
	if group == "" {
		var err error
		if groups, err = c.Groups(ctx); err != nil {
			return nil, err
		}
	}
	var rows []lag.Row
	for _, g := range groups {
		more, err := groupRows(ctx, c, g)
		if err != nil {
			return nil, err
		}
		rows = append(rows, more...)
	}
	if group == "" {
		rows = slices.DeleteFunc(rows, func(r lag.Row) bool { return deadletter.IsProgress(r.Metadata) })
	} else if len(rows) == 0 {
		known, _ := c.Groups(ctx) // only for the advice
		advice := cmp.Or(didYouMean(group, known), "; leave out --group to see the groups that do")
		return nil, fmt.Errorf("group %q has no offsets and owns no partition%s", group, advice)
	}
	topics := map[string]bool{}
	for _, r := range rows {
		topics[r.Topic] = true
	}
	ends, err := c.Ends(ctx, slices.Collect(maps.Keys(topics)))
	for i, r := range rows {
		if end, ok := ends[listener.TopicPartition{Topic: r.Topic, Partition: r.Partition}]; ok {
			rows[i].End = known(end)
		}
	}
	return rows, err
}

// groupRows returns a row for each partition that a group has committed or owns.
func groupRows(ctx context.Context, c *cluster.Cluster, group string) ([]lag.Row, error) {
	members, err := c.Members(ctx, group)
	if err != nil {
		return nil, err
	}
	committed, err := c.Committed(ctx, group)
	if err != nil {
		return nil, err
	}
	byPartition := map[listener.TopicPartition]lag.Row{}
	for p, o := range committed {
		byPartition[p] = lag.Row{Committed: &o.Offset, Metadata: o.Metadata}
	}
	for _, m := range members {
		for _, p := range m.Partitions {
			r := byPartition[p]
			r.Owner, r.Host = m.ID, m.Host
			byPartition[p] = r
		}
	}
	var rows []lag.Row
	now := time.Now().UTC()
	for p, r := range byPartition {
		r.Time, r.Group, r.Topic, r.Partition = now, group, p.Topic, p.Partition
		rows = append(rows, r)
	}
	slices.SortFunc(rows, func(a, b lag.Row) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return rows, nil
}

func (a *app) printLag(rows []lag.Row, watch bool) error {
	if len(rows) == 0 {
		a.note("no group has offsets or owns a partition")
		return nil
	}
	if a.json {
		return jsonLines(a.stdout, rows)
	}
	table := [][]string{{"GROUP", "TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "RATE", "CATCH-UP", "OWNER", "HOST"}}
	for _, r := range rows {
		rate, catchUp := paceCells(r)
		table = append(table, []string{r.Group, r.Topic, number(&r.Partition), number(r.Committed), number(r.End), number(r.Lag), rate, catchUp, r.Owner, r.Host})
	}
	if watch {
		fmt.Fprintf(a.stdout, "\n%s\n", clock(rows[0].Time))
	} else {
		const rate = 6 // and the column after it
		for i := range table {
			table[i] = slices.Delete(table[i], rate, rate+2)
		}
	}
	return display.Table(a.stdout, table)
}

func paceCells(r lag.Row) (rate, catchUp string) {
	const year = 365 * 24 * 60 * 60
	if r.Rate == nil {
		return "", ""
	}
	rate = fmt.Sprintf("%.1f/s", *r.Rate)
	if r.CatchUp == nil || *r.CatchUp > year {
		return rate, "never"
	}
	return rate, time.Duration(*r.CatchUp * float64(time.Second)).Round(time.Second).String()
}
