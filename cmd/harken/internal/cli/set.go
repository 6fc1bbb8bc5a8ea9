package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/oncall"
	"github.com/harken/harken/internal/control"
)

func (a *app) setCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set --group GROUP [--workers N] [--rate-limit R] [--reset]",
		Short: "Change a group's workers or rate limit, in every pod",
		Long: `Change a group's workers or rate limit, in every pod, at once and with no
rebalance. The values outlast restarts, until --reset.`,
		Example: `  harken set --brokers localhost:9092 --group billing --rate-limit 50 --execute
  harken set --config client.properties --group billing --reset --execute`,
	}
	flags := cmd.Flags()
	workers := flags.Int("workers", 0, "calls at a time in each member")
	rate := flags.Float64("rate-limit", 0, "records a second in each pod; 0 means no limit")
	reset := flags.Bool("reset", false, "go back to the service's own values")
	var give []control.Order
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if flags.Changed("workers") {
			give, err = append(give, control.Order{Key: control.Key{Kind: control.Workers}, Workers: *workers}), control.CheckWorkers(*workers)
		}
		if flags.Changed("rate-limit") {
			give, err = append(give, control.Order{Key: control.Key{Kind: control.RateLimit}, RateLimit: rate}), errors.Join(err, control.CheckRateLimit(*rate))
		}
		if *reset == (give != nil) {
			return errors.New("give --workers or --rate-limit, or else --reset")
		}
		return err
	}
	return a.orderCommand(cmd, func(_ context.Context, _ *cluster.Cluster, t *oncall.Topic) (oncall.Change, error) {
		change := oncall.Change{Give: give}
		for _, o := range t.Orders() {
			if *reset && (o.Key.Kind == control.Workers || o.Key.Kind == control.RateLimit) {
				change.Withdraw = append(change.Withdraw, o)
			}
		}
		return change, nil
	})
}
