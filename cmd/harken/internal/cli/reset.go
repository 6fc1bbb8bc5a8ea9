package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

type resetOptions struct {
	group, topic string
	partition    *int32
	to           target
	execute      bool
}

// A target is an offset, or else a moment as Cluster.OffsetsAt takes it.
type target struct {
	offset *int64
	at     int64
}

func (t *target) parse(s string) error {
	switch strings.ToLower(s) {
	case "earliest":
		*t = target{at: driver.Earliest}
		return nil
	case "latest":
		*t = target{at: driver.Latest}
		return nil
	}
	if n, err := strconv.ParseUint(s, 10, 63); err == nil {
		*t = target{offset: new(int64(n))}
		return nil
	}
	at, err := parseTime(s, time.Now())
	if err != nil {
		return errors.New("want earliest, latest, an offset, " + timeForms)
	}
	*t = target{at: at.UnixMilli()}
	return nil
}

// A move is one line of a reset's plan.
type move struct {
	Group     string `json:"group"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      *int64 `json:"from"`
	To        int64  `json:"to"`
	Note      string `json:"note,omitempty"`
}

func (a *app) resetCommand() *cobra.Command {
	var o resetOptions
	cmd := &cobra.Command{
		Use:   "reset --group GROUP --topic TOPIC --to earliest|latest|OFFSET|TIME",
		Short: "Move a stopped group's offsets",
		Long: `Show the plan for moving a group's offsets in a topic, and with --execute carry
it out. The group must have no members. Offsets kept in Postgres do not move.

TIME is ` + timeForms + ".",
		Example: `  harken offsets reset --brokers localhost:9092 --group billing --topic orders --to 2h
  harken offsets reset --config client.properties --group billing --topic orders --partition 3 --to 1042 --execute`,
	}
	cmd.Flags().StringVar(&o.group, "group", "", "the group to move (required)")
	cmd.Flags().StringVar(&o.topic, "topic", "", "the topic to move it in (required)")
	cmd.Flags().Var(parsed{"position", o.to.parse}, "to", "earliest, latest, an offset or a time (required)")
	cmd.Flags().Var(numberFlag(&o.partition), "partition", "only this partition")
	cmd.Flags().BoolVar(&o.execute, "execute", false, "carry out the plan")
	suggest(cmd, "to", "earliest", "latest")
	return a.leaf(cmd, func(ctx context.Context, c *cluster.Cluster) error { return a.reset(ctx, c, o) }, "group", "topic", "to")
}

func (a *app) reset(ctx context.Context, c *cluster.Cluster, o resetOptions) error {
	plan, err := planReset(ctx, c, o)
	if err != nil {
		return err
	}
	if err := a.printPlan(plan); err != nil {
		return err
	}
	members, err := c.Members(ctx, o.group)
	if err != nil {
		return err
	}
	if len(members) > 0 {
		return fmt.Errorf("group %q is running, with %s such as %s on %s; stop its consumers first",
			o.group, count(len(members), "member"), members[0].ID, members[0].Host)
	}
	// The list only feeds a warning, so a failure to get it does not stop the reset.
	if groups, err := c.Groups(ctx); err == nil && !slices.Contains(groups, o.group) {
		a.note("warning: there is no group %q, so this reset makes one%s", o.group, didYouMean(o.group, groups))
	}
	if !o.execute {
		a.note("nothing was changed; add --execute to carry out this plan")
		return nil
	}
	// The new commits have no metadata: finished marks must not outlive a reset.
	offsets := make([]driver.Offset, len(plan))
	for i, m := range plan {
		offsets[i] = driver.Offset{TopicPartition: listener.TopicPartition{Topic: m.Topic, Partition: m.Partition}, Offset: m.To}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// Once the request is out, the operator needs to hear its answer.
	if err := c.Commit(context.WithoutCancel(ctx), o.group, offsets...); err != nil {
		return err
	}
	a.note("moved group %q in %s", o.group, count(len(plan), "partition"))
	return nil
}

func planReset(ctx context.Context, c *cluster.Cluster, o resetOptions) ([]move, error) {
	ps, err := choosePartitions(ctx, c, o.topic, o.partition)
	if err != nil {
		return nil, err
	}
	var found map[listener.TopicPartition]int64
	if o.to.offset == nil {
		if found, err = c.OffsetsAt(ctx, o.to.at, ps); err != nil {
			return nil, err
		}
	}
	spans, err := c.Spans(ctx, ps)
	if err != nil {
		return nil, err
	}
	committed, err := c.Committed(ctx, o.group)
	if err != nil {
		return nil, err
	}
	plan := make([]move, len(spans))
	for i, s := range spans {
		want := found[s.TopicPartition]
		if o.to.offset != nil {
			want = *o.to.offset
		}
		plan[i] = move{Group: o.group, Topic: s.Topic, Partition: s.Partition}
		plan[i].To, plan[i].Note = within(s, want)
		if from, ok := committed[s.TopicPartition]; ok {
			plan[i].From = &from.Offset
		}
	}
	return plan, nil
}

// within returns the offset of s nearest to want, and why it is not want.
func within(s cluster.Span, want int64) (offset int64, note string) {
	switch {
	case want == driver.None:
		return s.End, "no record is that late, so the end"
	case want > s.End:
		return s.End, fmt.Sprintf("%d is past the end", want)
	case want < s.First:
		return s.First, fmt.Sprintf("%d is before the earliest", want)
	}
	return want, ""
}

// choosePartitions returns the partitions of topic, or just the one asked for.
func choosePartitions(ctx context.Context, c *cluster.Cluster, topic string, only *int32) ([]listener.TopicPartition, error) {
	ps, err := c.Partitions(ctx, topic)
	switch {
	case err != nil || only == nil:
		return ps, err
	case int(*only) >= len(ps):
		return nil, fmt.Errorf("topic %q has no partition %d; its last is %d", topic, *only, len(ps)-1)
	}
	return ps[*only : *only+1], nil
}

func (a *app) printPlan(plan []move) error {
	if a.json {
		return jsonLines(a.stdout, plan)
	}
	table := [][]string{{"GROUP", "TOPIC", "PARTITION", "FROM", "TO", "EFFECT", "NOTE"}}
	for _, m := range plan {
		table = append(table, []string{m.Group, m.Topic, number(&m.Partition), number(m.From), number(&m.To), m.effect(), m.Note})
	}
	return display.Table(a.stdout, table)
}

func (m move) effect() string {
	switch {
	case m.From == nil:
		return "first commit"
	case m.To < *m.From:
		return fmt.Sprintf("repeats %d", *m.From-m.To)
	case m.To > *m.From:
		return fmt.Sprintf("skips %d", m.To-*m.From)
	}
	return "stays"
}
