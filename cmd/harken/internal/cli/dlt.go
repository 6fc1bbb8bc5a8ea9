package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/cmd/harken/internal/dlt"
	"github.com/harken/harken/cmd/harken/internal/timespec"
	"github.com/harken/harken/internal/driver"
)

// addSelectionFlags has the command line say which dead letters it means.
func addSelectionFlags(cmd *cobra.Command, s *dlt.Selection) {
	flags, f := cmd.Flags(), &s.Filter
	flags.StringVar(&s.Topic, "topic", "", "the dead-letter topic (required)")
	flags.Var(timeFlag(&f.Since), "since", "only letters written at or after this time")
	flags.Var(timeFlag(&f.Until), "until", "only letters written before this time")
	flags.StringVar(&f.Error, "error", "", "only letters whose error or its type contains this `text`, in any case")
	key := flags.String("key", "", "only letters with exactly this key")
	flags.StringVar(&f.Group, "group", "", "only letters that failed in this group")
	flags.Var(numberFlag(&f.Partition), "partition", "only this partition of the dead-letter topic")
	flags.Var(numberFlag(&f.Offset), "offset", "only the letter at this offset of --partition")
	flags.StringVar(&s.Journal, "journal", dlt.DefaultJournal, "`prefix` of the groups that record what has been replayed; a new one starts afresh")
	cmd.Long += "\n\nA letter must meet every filter. For --since and --until, give\n" + timespec.Forms + "."
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case len(f.Error) > deadletter.MaxFilterText || len(f.Group) > deadletter.MaxFilterText:
			return fmt.Errorf("--error and --group take up to %d bytes", deadletter.MaxFilterText)
		case !f.Until.IsZero() && !f.Since.Before(f.Until):
			return errors.New("--since must be earlier than --until")
		case f.Offset != nil && f.Partition == nil:
			return errors.New("--offset needs --partition")
		}
		if *key != "" {
			f.KeyDigest = deadletter.Digest([]byte(*key))
		}
		return nil
	}
}

// historyIfKnown is history for a command that can do without, as it must if the
// credentials allow no look at groups.
func (a *app) historyIfKnown(ctx context.Context, c *cluster.Cluster, s dlt.Selection) *deadletter.History {
	history, err := s.History(ctx, c)
	if err != nil && ctx.Err() == nil {
		a.note("warning: cannot tell which letters have been replayed: %v", err)
	}
	return history
}

// each calls f with the selected letters, a partition at a time.
func (a *app) each(ctx context.Context, c *cluster.Cluster, s dlt.Selection, f func(deadletter.Letter) error) error {
	var seen dlt.Census
	spans, err := s.Spans(ctx, c)
	for i := 0; err == nil && i < len(spans); i++ {
		err = c.Read(ctx, spans[i], func(m driver.Message) error {
			l := deadletter.Read(m)
			if seen.Add(l); s.Filter.Match(l) {
				return f(l)
			}
			return nil
		})
	}
	if err == nil && seen.Ordinary() {
		a.note("warning: %v", seen.WrongTopic(ctx, c, s.Topic))
	}
	return err
}

func (a *app) listCommand() *cobra.Command {
	var s dlt.Selection
	cmd := &cobra.Command{
		Use:   "list --topic TOPIC",
		Short: "List dead letters, and why they failed",
		Long:  "List dead letters, Harken's or Spring's, and why they failed. Values are left out.",
		Example: `  harken dlt list --brokers localhost:9092 --topic orders-dlt
  harken dlt list --config client.properties --topic orders-dlt --since 2h --error timeout
  harken dlt list --brokers localhost:9092 --topic orders-dlt --pending --summary`,
	}
	addSelectionFlags(cmd, &s)
	pending := cmd.Flags().Bool("pending", false, "only letters that have not been replayed")
	summary := cmd.Flags().Bool("summary", false, "count the letters by cause, in place of listing them")
	return a.leaf(cmd, func(ctx context.Context, c *cluster.Cluster) error { return a.list(ctx, c, s, *pending, *summary) }, "topic")
}

func (a *app) list(ctx context.Context, c *cluster.Cluster, s dlt.Selection, pending, summary bool) (err error) {
	list := letterList{app: a}
	if !pending && !summary {
		list.history = a.historyIfKnown(ctx, c, s)
	} else if list.history, err = s.History(ctx, c); err != nil {
		return err
	}
	var listed dlt.Census
	var causes deadletter.Causes
	err = a.each(ctx, c, s, func(l deadletter.Letter) error {
		if pending && list.history.Replayed(l) {
			return nil
		}
		if listed.Add(l); !summary {
			return list.add(l)
		}
		causes.Add(l, list.history.Replayed(l))
		return nil
	})
	if err := errors.Join(err, list.flush()); err != nil {
		return err
	}
	defer a.note("%v", listed)
	return a.printCauses(causes.Tallies())
}

func (a *app) showCommand() *cobra.Command {
	var s dlt.Selection
	cmd := &cobra.Command{
		Use:   "show --topic TOPIC",
		Short: "Show dead letters in full",
		Long:  "Show dead letters in full: origin, error, stack, headers, key and value.",
		Example: `  harken dlt show --brokers localhost:9092 --topic orders-dlt --partition 0 --offset 17
  harken dlt show --config client.properties --topic orders-dlt --key order-1042 --json`,
	}
	a.addRegistryFlag(cmd)
	addSelectionFlags(cmd, &s)
	return a.leaf(cmd, func(ctx context.Context, c *cluster.Cluster) error {
		found, history := false, a.historyIfKnown(ctx, c, s)
		err := a.each(ctx, c, s, func(l deadletter.Letter) error {
			found = true
			return a.showLetter(ctx, l, history)
		})
		if err == nil && !found {
			return fmt.Errorf("no dead letter of %q matches; 'harken dlt list' shows what is there", s.Topic)
		}
		return err
	}, "topic")
}
