package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/oncall"
)

// addPauseFlags has the command line narrow a scope.
func addPauseFlags(cmd *cobra.Command, s *oncall.Scope) {
	cmd.Flags().StringVar(&s.Topic, "topic", "", "only this topic, with its retry topics")
	cmd.Flags().Var(numberFlag(&s.Partition), "partition", "only this partition of --topic")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if s.Partition != nil && s.Topic == "" {
			return errors.New("--partition needs --topic")
		}
		return nil
	}
}

func (a *app) pauseCommand() *cobra.Command {
	var scope oncall.Scope
	cmd := &cobra.Command{
		Use:   "pause --group GROUP",
		Short: "Stop a group's deliveries, in every pod",
		Long: `Stop a group's deliveries, in every pod. Calls that are running go on to their end.
The pods stay in the group. The pause outlasts restarts, until 'harken resume'.`,
		Example: `  harken pause --brokers localhost:9092 --group billing --execute
  harken pause --config client.properties --group billing --topic orders --partition 3`,
	}
	addPauseFlags(cmd, &scope)
	return a.orderCommand(cmd, func() oncall.Request { return oncall.Pause(scope) })
}

func (a *app) resumeCommand() *cobra.Command {
	var scope oncall.Scope
	cmd := &cobra.Command{
		Use:   "resume --group GROUP",
		Short: "Withdraw a group's pauses",
		Long: `Withdraw a group's pauses: all of them, or those within --topic or --partition.
What the service itself has paused stays paused, and an open breaker stays open.`,
		Example: `  harken resume --brokers localhost:9092 --group billing --execute
  harken resume --config client.properties --group billing --topic orders`,
	}
	addPauseFlags(cmd, &scope)
	return a.orderCommand(cmd, func() oncall.Request { return oncall.Resume(scope) })
}
