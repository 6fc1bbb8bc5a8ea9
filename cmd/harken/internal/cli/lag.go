package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/cmd/harken/internal/lag"
)

type lagOptions struct {
	lag.Selection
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
  harken lag --brokers localhost:9092 --topic orders
  harken lag --config client.properties --group billing --watch`,
		PreRunE: func(*cobra.Command, []string) error {
			if o.interval <= 0 {
				return errors.New("--interval must be positive")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&o.Group, "group", "", "the group to show (default: all)")
	cmd.Flags().StringVar(&o.Topic, "topic", "", "the topic to show (default: all)")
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
		rows, err := lag.Sample(ctx, c, o.Selection)
		if err != nil {
			return err
		}
		trend.Observe(rows)
		if len(rows) == 0 {
			err = a.explainNoLag(ctx, c, o.Selection)
		} else {
			err = a.printLag(rows, o.watch)
		}
		if err != nil || !o.watch {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(o.interval):
		}
	}
}

// explainNoLag says why there is nothing to show. That is an error if a name was wrong.
func (a *app) explainNoLag(ctx context.Context, c *cluster.Cluster, s lag.Selection) error {
	of := ""
	if s.Topic != "" {
		if _, err := c.ChoosePartitions(ctx, s.Topic, nil); err != nil {
			return err
		}
		of = fmt.Sprintf(" of topic %q", s.Topic)
	}
	if s.Group == "" {
		a.note("no group has offsets or owns a partition%s", of)
		return nil
	}
	known, _ := c.Groups(ctx) // only for the advice
	advice := cmp.Or(display.DidYouMean(s.Group, known), "; leave out --group to see the groups that do")
	return fmt.Errorf("group %q has no offsets and owns no partition%s%s", s.Group, of, advice)
}

func (a *app) printLag(rows []lag.Row, watch bool) error {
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
	if r.Rate == nil {
		return "", ""
	}
	rate = fmt.Sprintf("%.1f/s", *r.Rate)
	if lag.Never(r.CatchUp) {
		return rate, "never"
	}
	return rate, time.Duration(*r.CatchUp * float64(time.Second)).Round(time.Second).String()
}
