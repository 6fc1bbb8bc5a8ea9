package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/internal/driver"
)

// A selection is the dead letters that the command line asks for.
type selection struct {
	topic, journal string
	filter         deadletter.Filter
}

// maxFilterText keeps a filter within the 4,096 bytes of a commit's metadata,
// however JSON escapes it.
const maxFilterText = 255

func (s *selection) addFlags(cmd *cobra.Command) {
	flags, f := cmd.Flags(), &s.filter
	flags.StringVar(&s.topic, "topic", "", "the dead-letter topic (required)")
	flags.Var(timeFlag(&f.Since), "since", "only letters written at or after this time")
	flags.Var(timeFlag(&f.Until), "until", "only letters written before this time")
	flags.StringVar(&f.Error, "error", "", "only letters whose error or its type contains this `text`, in any case")
	key := flags.String("key", "", "only letters with exactly this key")
	flags.StringVar(&f.Group, "group", "", "only letters that failed in this group")
	flags.Var(numberFlag(&f.Partition), "partition", "only this partition of the dead-letter topic")
	flags.Var(numberFlag(&f.Offset), "offset", "only the letter at this offset of --partition")
	flags.StringVar(&s.journal, "journal", "harken-replay", "`prefix` of the groups that record what has been replayed; a new one starts afresh")
	cmd.Long += "\n\nA letter must meet every filter. For --since and --until, give\n" + timeForms + "."
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case len(f.Error) > maxFilterText || len(f.Group) > maxFilterText:
			return fmt.Errorf("--error and --group take up to %d bytes", maxFilterText)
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

// spans returns the offsets that may hold selected letters, as they are now.
func (s selection) spans(ctx context.Context, c *cluster.Cluster) ([]cluster.Span, error) {
	ps, err := c.ChoosePartitions(ctx, s.topic, s.filter.Partition)
	if err != nil {
		return nil, err
	}
	spans, err := c.Spans(ctx, ps)
	if at := s.filter.Offset; at != nil {
		for i, span := range spans {
			if spans[i].End = span.First; span.First <= *at && *at < span.End {
				spans[i].First, spans[i].End = *at, *at+1
			}
		}
	}
	return spans, err
}

// history returns what earlier replays of the topic have sent.
func (s selection) history(ctx context.Context, c *cluster.Cluster) (*deadletter.History, error) {
	id, err := c.TopicID(ctx, s.topic)
	if err != nil {
		return nil, err
	}
	groups, err := c.Groups(ctx)
	if err != nil {
		return nil, err
	}
	history, journal := &deadletter.History{TopicID: id}, deadletter.Journal{Name: s.journal, Topic: s.topic}
	for _, group := range groups {
		if !journal.Holds(group) {
			continue
		}
		offsets, err := c.Committed(ctx, group)
		if err != nil {
			return nil, err
		}
		for _, o := range offsets {
			if err := history.Add(o); err != nil {
				return nil, fmt.Errorf("group %q records a replay, but %w; delete that group, or start afresh with another --journal", group, err)
			}
		}
	}
	return history, nil
}

// historyIfKnown is history for a command that can do without, as it must if the
// credentials allow no look at groups.
func (a *app) historyIfKnown(ctx context.Context, c *cluster.Cluster, s selection) *deadletter.History {
	history, err := s.history(ctx, c)
	if err != nil && ctx.Err() == nil {
		a.note("warning: cannot tell which letters have been replayed: %v", err)
	}
	return history
}

// each calls f with the selected letters, a partition at a time.
func (a *app) each(ctx context.Context, c *cluster.Cluster, s selection, f func(deadletter.Letter) error) error {
	var seen census
	spans, err := s.spans(ctx, c)
	for i := 0; err == nil && i < len(spans); i++ {
		err = c.Read(ctx, spans[i], func(m driver.Message) error {
			l := deadletter.Read(m)
			if seen.add(l); s.filter.Match(l) {
				return f(l)
			}
			return nil
		})
	}
	if err == nil && seen.ordinary() {
		a.note("warning: %v", seen.wrongTopic(ctx, c, s.topic))
	}
	return err
}

// A census counts records by whether they have failure headers.
type census struct{ letters, others int }

func (c *census) add(l deadletter.Letter) {
	if l.Failed() {
		c.letters++
	} else {
		c.others++
	}
}

func (c census) ordinary() bool { return c.letters == 0 && c.others > 0 }

func (c census) wrongTopic(ctx context.Context, in *cluster.Cluster, topic string) error {
	existing, _ := in.Topics(ctx) // without an answer, the advice is the usual name
	return fmt.Errorf("%q does not look like a dead-letter topic: %s read, and none has Harken's or Spring's failure headers; its dead letters may be in %q",
		topic, count(c.others, "record"), deadletter.LikelyTopic(topic, existing))
}

func (c census) String() string {
	if c.others == 0 {
		return count(c.letters, "dead letter")
	}
	return count(c.letters, "dead letter") + ", and " + count(c.others, "record") + " without failure headers"
}

func (a *app) listCommand() *cobra.Command {
	var s selection
	cmd := &cobra.Command{
		Use:   "list --topic TOPIC",
		Short: "List dead letters, and why they failed",
		Long:  "List dead letters, Harken's or Spring's, and why they failed. Values are left out.",
		Example: `  harken dlt list --brokers localhost:9092 --topic orders-dlt
  harken dlt list --config client.properties --topic orders-dlt --since 2h --error timeout
  harken dlt list --brokers localhost:9092 --topic orders-dlt --pending --summary`,
	}
	s.addFlags(cmd)
	pending := cmd.Flags().Bool("pending", false, "only letters that have not been replayed")
	summary := cmd.Flags().Bool("summary", false, "count the letters by cause, in place of listing them")
	return a.leaf(cmd, func(ctx context.Context, c *cluster.Cluster) error { return a.list(ctx, c, s, *pending, *summary) }, "topic")
}

func (a *app) list(ctx context.Context, c *cluster.Cluster, s selection, pending, summary bool) (err error) {
	list := letterList{app: a}
	if !pending && !summary {
		list.history = a.historyIfKnown(ctx, c, s)
	} else if list.history, err = s.history(ctx, c); err != nil {
		return err
	}
	var listed census
	var causes deadletter.Causes
	err = a.each(ctx, c, s, func(l deadletter.Letter) error {
		if pending && list.history.Replayed(l) {
			return nil
		}
		if listed.add(l); !summary {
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
	var s selection
	cmd := &cobra.Command{
		Use:   "show --topic TOPIC",
		Short: "Show dead letters in full",
		Long:  "Show dead letters in full: origin, error, stack, headers, key and value.",
		Example: `  harken dlt show --brokers localhost:9092 --topic orders-dlt --partition 0 --offset 17
  harken dlt show --config client.properties --topic orders-dlt --key order-1042 --json`,
	}
	a.addRegistryFlag(cmd)
	s.addFlags(cmd)
	return a.leaf(cmd, func(ctx context.Context, c *cluster.Cluster) error {
		found, history := false, a.historyIfKnown(ctx, c, s)
		err := a.each(ctx, c, s, func(l deadletter.Letter) error {
			found = true
			return a.showLetter(ctx, l, history)
		})
		if err == nil && !found {
			return fmt.Errorf("no dead letter of %q matches; 'harken dlt list' shows what is there", s.topic)
		}
		return err
	}, "topic")
}
