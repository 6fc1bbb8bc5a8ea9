package cli

import (
	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/oncall"
	"github.com/harken/harken/listener"
)

func (a *app) skipCommand() *cobra.Command {
	var (
		topic     string
		partition *int32
		offset    *int64
	)
	cmd := &cobra.Command{
		Use:   "skip --group GROUP --topic TOPIC --partition P --offset O",
		Short: "Finish one record without handling it",
		Long: `Have whichever pod owns a partition finish one record, without its handler or
recoverer. No other record is lost or repeated. The record stays in its topic,
where 'harken tail' shows it. The skip is spent once the commit has passed it.`,
		Example: `  harken skip --brokers localhost:9092 --group billing --topic orders --partition 3 --offset 1042
  harken skip --config client.properties --group billing --topic orders --partition 3 --offset 1042 --execute`,
	}
	cmd.Flags().StringVar(&topic, "topic", "", "the record's topic (required)")
	cmd.Flags().Var(numberFlag(&partition), "partition", "its partition (required)")
	cmd.Flags().Var(numberFlag(&offset), "offset", "its offset (required)")
	withdraw := cmd.Flags().Bool("withdraw", false, "withdraw a skip that no pod has carried out")
	return a.orderCommand(cmd, func() oncall.Request {
		return oncall.Skip{TopicPartition: listener.TopicPartition{Topic: topic, Partition: *partition}, Offset: *offset, Withdraw: *withdraw}
	}, "topic", "partition", "offset")
}
