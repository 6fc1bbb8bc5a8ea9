package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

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
	a.noteAll(t.Warnings(ctx))
	return t, nil
}

func (a *app) noteAll(notes []oncall.Note) {
	for _, n := range notes {
		a.note("%v", n)
	}
}

// orderCommand makes cmd show the change that its request comes to and, with --execute,
// write it and wait for the answer.
func (a *app) orderCommand(cmd *cobra.Command, request func() oncall.Request, required ...string) *cobra.Command {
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
		plan, err := t.Plan(ctx, request(), oncall.Operator())
		a.noteAll(plan.Notes)
		change := plan.Change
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
		defer a.note("%s", answer.Explain(change, "'harken status'"))
		return a.printChange(o.group, change, &answer)
	}, append([]string{"group"}, required...)...)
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
