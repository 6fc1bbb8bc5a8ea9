package cli

import (
	"cmp"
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
	"github.com/harken/harken/cmd/harken/internal/reset"
	"github.com/harken/harken/cmd/harken/internal/timespec"
)

type resetOptions struct {
	reset.Request
	execute bool
}

func parseTarget(s string, now time.Time) (reset.Target, error) {
	switch strings.ToLower(s) {
	case "earliest":
		return reset.Earliest(), nil
	case "latest":
		return reset.Latest(), nil
	}
	if n, err := strconv.ParseInt(s, 10, 64); err == nil {
		if s[0] == '+' || s[0] == '-' {
			return reset.By(n), nil
		}
		return reset.ToOffset(n), nil
	}
	at, err := timespec.Parse(s, now)
	if err != nil {
		return reset.Target{}, errors.New("want earliest, latest, an offset, +N or -N offsets from the commit, " + timespec.Forms)
	}
	return reset.ToTime(at), nil
}

func (a *app) resetCommand() *cobra.Command {
	var o resetOptions
	cmd := &cobra.Command{
		Use:   "reset --group GROUP --topic TOPIC --to earliest|latest|OFFSET|+N|-N|TIME",
		Short: "Move a stopped group's offsets",
		Long: `Show the plan for moving a group's offsets in a topic, and with --execute carry
it out. The group must have no members. Offsets kept in Postgres do not move.

+N and -N count offsets from each partition's commit.
TIME is ` + timespec.Forms + ".",
		Example: `  harken offsets reset --brokers localhost:9092 --group billing --topic orders --to 2h
  harken offsets reset --brokers localhost:9092 --group billing --topic orders --partition 3 --to +1
  harken offsets reset --config client.properties --group billing --topic orders --partition 3 --to 1042 --execute`,
	}
	cmd.Flags().StringVar(&o.Group, "group", "", "the group to move (required)")
	cmd.Flags().StringVar(&o.Topic, "topic", "", "the topic to move it in (required)")
	cmd.Flags().Var(parsed{"position", func(s string) (err error) {
		o.To, err = parseTarget(s, time.Now())
		return err
	}}, "to", "earliest, latest, an offset, +N, -N or a time (required)")
	cmd.Flags().Var(numberFlag(&o.Partition), "partition", "only this partition")
	cmd.Flags().BoolVar(&o.execute, "execute", false, "carry out the plan")
	suggest(cmd, "to", "earliest", "latest")
	return a.leaf(cmd, func(ctx context.Context, c *cluster.Cluster) error { return a.reset(ctx, c, o) }, "group", "topic", "to")
}

func (a *app) reset(ctx context.Context, c *cluster.Cluster, o resetOptions) error {
	// If the groups cannot be listed, the broker still refuses the reset of a share group.
	if shares, _ := c.IsShareGroup(ctx, o.Group); shares {
		return fmt.Errorf("group %q is a share group; stop its members, and move it with kafka-share-groups.sh --reset-offsets", o.Group)
	}
	plan, err := reset.NewPlan(ctx, c, o.Request)
	if err != nil {
		return err
	}
	if len(plan.Moves) == 0 {
		known, _ := c.Groups(ctx) // only for the advice
		advice := cmp.Or(display.DidYouMean(o.Group, known), "; give --to an offset, a time, earliest or latest")
		return fmt.Errorf("group %q has no commit to count from in %s of topic %q%s", o.Group, partitionList(plan.Uncommitted), o.Topic, advice)
	}
	if err := a.printMoves(plan.Moves); err != nil {
		return err
	}
	if len(plan.Uncommitted) > 0 {
		a.note("leaving out %s, where the group has no commit to count from", partitionList(plan.Uncommitted))
	}
	members, err := c.Members(ctx, o.Group)
	if err != nil {
		return err
	}
	if len(members) > 0 {
		return fmt.Errorf("group %q is running, with %s such as %s on %s; stop its consumers first",
			o.Group, display.Count(len(members), "member"), members[0].ID, members[0].Host)
	}
	// The list only feeds a warning, so a failure to get it does not stop the reset.
	if groups, err := c.Groups(ctx); err == nil && !slices.Contains(groups, o.Group) {
		a.note("warning: there is no group %q, so this reset makes one%s", o.Group, display.DidYouMean(o.Group, groups))
	}
	if !o.execute {
		a.note("nothing was changed; add --execute to carry out this plan")
		return nil
	}
	if err := plan.Execute(ctx, c); err != nil {
		return err
	}
	a.note("moved group %q in %s", o.Group, display.Count(len(plan.Moves), "partition"))
	return nil
}

// partitionList names a few partitions, and counts more.
func partitionList(ps []int32) string {
	const mostNamed = 10
	switch {
	case len(ps) == 1:
		return "partition " + number(&ps[0])
	case len(ps) > mostNamed:
		return display.Count(len(ps), "partition")
	}
	names := make([]string, len(ps))
	for i := range ps {
		names[i] = number(&ps[i])
	}
	return "partitions " + strings.Join(names, ", ")
}

func (a *app) printMoves(moves []reset.Move) error {
	if a.json {
		return jsonLines(a.stdout, moves)
	}
	table := [][]string{{"GROUP", "TOPIC", "PARTITION", "FROM", "TO", "EFFECT", "NOTE"}}
	for _, m := range moves {
		table = append(table, []string{m.Group, m.Topic, number(&m.Partition), number(m.From), number(&m.To), m.Effect(), m.Note})
	}
	return display.Table(a.stdout, table)
}
