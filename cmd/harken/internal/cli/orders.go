package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/cmd/harken/internal/lag"
	"github.com/harken/harken/cmd/harken/internal/oncall"
	"github.com/harken/harken/internal/control"
)

// controlOptions name a group and its control topic.
type controlOptions struct{ group, topic string }

func (o *controlOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.group, "group", "", "the consumer group (required)")
	cmd.Flags().StringVar(&o.topic, "control-topic", "", "the ControlTopic of its containers (default: <group>-control)")
}

func (a *app) openControl(ctx context.Context, c *cluster.Cluster, o controlOptions) (*oncall.Topic, error) {
	t, err := oncall.Open(ctx, c, o.group, cmp.Or(o.topic, control.DefaultTopic(o.group)))
	if errors.Is(err, cluster.ErrMissing) {
		return nil, fmt.Errorf("%w\nOrders reach only containers that have a ControlTopic. If it has another name, give --control-topic.", err) //nolint:revive,staticcheck // two sentences for a person
	} else if err != nil {
		return nil, err
	}
	if t.PassedOver > 0 {
		a.note("warning: passing over %s of the control topic; the last is at %v", count(t.PassedOver, "record"), t.LastPassedOver)
	}
	// The list only feeds a warning, so a failure to get it stops nothing.
	if groups, err := c.Groups(ctx); err == nil && !slices.Contains(groups, o.group) {
		a.note("warning: there is no group %q yet%s", o.group, didYouMean(o.group, groups))
	}
	return t, nil
}

// A planner returns the change that a command line asks for, given what the control topic holds.
type planner func(context.Context, *cluster.Cluster, *oncall.Topic) (oncall.Change, error)

// orderCommand makes cmd show the change that plan returns and, with --execute, write it
// and wait for the answer.
func (a *app) orderCommand(cmd *cobra.Command, plan planner, required ...string) *cobra.Command {
	var o controlOptions
	o.addFlags(cmd)
	execute := cmd.Flags().Bool("execute", false, "give the order, and wait for the answer")
	var wait *time.Duration
	cmd.Flags().Var(parsed{"duration", func(s string) error {
		d, err := time.ParseDuration(s)
		if wait = &d; err != nil || d < 0 {
			return errors.New("want a duration such as 90s, or 0")
		}
		return nil
	}}, "wait", "how long to wait for the pods' answer (default: --timeout)")
	return a.leaf(cmd, func(ctx context.Context, c *cluster.Cluster) error {
		t, err := a.openControl(ctx, c, o)
		if err != nil {
			return err
		}
		change, err := plan(ctx, c, t)
		for i := 0; err == nil && i < len(change.Give); i++ {
			change.Give[i], err = t.Complete(change.Give[i], operator())
		}
		switch {
		case err != nil:
			return err
		case change.Empty():
			a.note("nothing to do: no such order is in force")
			return nil
		case !*execute:
			defer a.note("nothing was changed; add --execute to carry out this plan")
			return a.printChange(o.group, change, nil)
		}
		soFar, err := t.Write(ctx, change)
		if err != nil {
			return err
		}
		answer, err := t.Await(ctx, soFar, *cmp.Or(wait, &a.timeout))
		if err != nil {
			a.note("the change is written, but its answer was not read; see 'harken status'")
			return err
		}
		defer a.explain(change, answer)
		return a.printChange(o.group, change, &answer)
	}, append([]string{"group"}, required...)...)
}

// warnIfUnread warns of an order about a topic in which the group has no partition. Pods
// answer a pause of such a topic like any other.
func (a *app) warnIfUnread(ctx context.Context, c *cluster.Cluster, group, topic string) {
	groups, err := c.Groups(ctx)
	if err != nil || !slices.Contains(groups, group) {
		return
	}
	for _, g := range groups {
		// A retry topic may be read by a group of its own, which has the topic's suffix.
		if suffix, ok := strings.CutPrefix(g, group); !ok || !strings.HasSuffix(topic, suffix) {
			continue
		}
		if rows, err := lag.Sample(ctx, c, lag.Selection{Group: g, Topic: topic}); err != nil || len(rows) > 0 {
			return
		}
	}
	a.note("warning: group %q has no offsets and owns no partition of topic %q", group, topic)
}

// operator names who gives an order, as far as the system knows.
func operator() string {
	name := "someone"
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname() // without one, the name is only less telling
	return display.Shorten(strings.TrimSuffix(name+"@"+host, "@"), 60)
}

type changeJSON struct {
	Group  string   `json:"group"`
	Action string   `json:"action"`
	Order  string   `json:"order"`
	Pods   []string `json:"carried_out_by,omitempty"`
	// Complete says whether every pod that was expected to has answered. It is nil in a plan.
	Complete *bool `json:"complete,omitempty"`
}

// printChange takes a nil answer for a plan.
func (a *app) printChange(group string, c oncall.Change, answer *oncall.Answer) error {
	var rows []changeJSON
	add := func(action string, orders []control.Order) {
		for _, o := range orders {
			row := changeJSON{Group: group, Action: action, Order: o.String()}
			if answer != nil {
				if row.Complete = &answer.Complete; !answer.Needless {
					row.Pods = answer.Pods
				}
			}
			rows = append(rows, row)
		}
	}
	add("give", c.Give)
	add("keep", c.Keep)
	add("withdraw", c.Withdraw)
	if a.json {
		return jsonLines(a.stdout, rows)
	}
	table := [][]string{{"GROUP", "ACTION", "ORDER"}}
	for _, r := range rows {
		table = append(table, []string{r.Group, r.Action, r.Order})
	}
	return display.Table(a.stdout, table)
}

func (a *app) explain(c oncall.Change, answer oncall.Answer) {
	pods, withdrawn := strings.Join(answer.Pods, ", "), len(c.Withdraw) > 0
	switch {
	case withdrawn && !answer.Complete:
		a.note("withdrawn, but there is no answer yet from %s; a pod that has died gives none", strings.Join(answer.Lingering, ", "))
	case withdrawn && pods == "":
		a.note("withdrawn; no running pod had carried it out")
	case withdrawn && c.Withdraw[0].Key.Kind == control.Skip:
		a.note("withdrawn too late: %s had skipped the record already", pods)
	case withdrawn:
		a.note("withdrawn in %s", pods)
	case answer.Needless:
		a.note("nothing was skipped: %s found the record finished already", pods)
	case answer.Complete:
		a.note("carried out by %s", pods)
	case pods == "":
		a.note("nobody has carried it out yet; it stays in force, and 'harken status' shows who does")
	default:
		a.note("carried out by %s; the other pods have not answered yet, so see 'harken status'", pods)
	}
}
