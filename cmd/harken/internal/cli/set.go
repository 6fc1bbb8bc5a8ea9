package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/oncall"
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
	var set oncall.Set
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("workers") {
			set.Workers = workers
		}
		if flags.Changed("rate-limit") {
			set.RateLimit = rate
		}
		if *reset == (set != oncall.Set{}) {
			return errors.New("give --workers or --rate-limit, or else --reset")
		}
		return set.Check()
	}
	return a.orderCommand(cmd, func() oncall.Request {
		if *reset {
			return oncall.Reset{}
		}
		return set
	})
}
