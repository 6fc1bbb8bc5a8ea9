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

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/display"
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

// A planner returns the change that a command line asks for, given the orders in force.
type planner func(context.Context, *cluster.Cluster, []control.Order) (oncall.Change, error)

// orderCommand makes cmd show the change that plan returns and, with --execute, write it
// and wait for the answer.
func (a *app) orderCommand(cmd *cobra.Command, plan planner, required ...string) *cobra.Command {
	var o controlOptions
	o.addFlags(cmd)
	execute := cmd.Flags().Bool("execute", false, "give the order, and wait up to --timeout for the answer")
	return a.leaf(cmd, func(ctx context.Context, c *cluster.Cluster) error {
		t, err := a.openControl(ctx, c, o)
		if err != nil {
			return err
		}
		change, err := plan(ctx, c, t.Orders())
		for i := 0; err == nil && i < len(change.Give); i++ {
			change.Give[i], err = t.Complete(change.Give[i], operator())
		}
		switch {
		case err != nil:
			return err
		case len(change.Give)+len(change.Withdraw) == 0:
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
		answer, err := t.Await(ctx, soFar, a.timeout)
		if err != nil {
			a.note("the change is written, but its answer could not be read")
			return err
		}
		defer a.explain(answer, o.group)
		return a.printChange(o.group, change, answer.Pods)
	}, append([]string{"group"}, required...)...)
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
}

func (a *app) printChange(group string, c oncall.Change, pods []string) error {
	var rows []changeJSON
	for _, o := range c.Give {
		rows = append(rows, changeJSON{group, "give", o.String(), pods})
	}
	for _, o := range c.Withdraw {
		rows = append(rows, changeJSON{group, "withdraw", o.String(), pods})
	}
	if a.json {
		return jsonLines(a.stdout, rows)
	}
	table := [][]string{{"GROUP", "ACTION", "ORDER"}}
	for _, r := range rows {
		table = append(table, []string{r.Group, r.Action, r.Order})
	}
	return display.Table(a.stdout, table)
}

func (a *app) explain(answer oncall.Answer, group string) {
	pods := strings.Join(answer.Pods, ", ")
	switch {
	case answer.Needless:
		a.note("nothing was skipped: %s found the record finished already", pods)
	case answer.Complete && pods == "":
		a.note("withdrawn; no running pod had carried it out")
	case answer.Complete:
		a.note("carried out by %s", pods)
	case pods == "":
		a.note("nobody has carried it out yet; it stays in force, and 'harken status --group %s' shows who does", group)
	default:
		a.note("carried out by %s; the other pods have not answered yet, so see 'harken status --group %s'", pods, group)
	}
}
