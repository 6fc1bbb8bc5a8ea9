package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/cmd/harken/internal/oncall"
	"github.com/harken/harken/internal/control"
)

func (a *app) statusCommand() *cobra.Command {
	var o controlOptions
	cmd := &cobra.Command{
		Use:   "status --group GROUP",
		Short: "Show a group's orders, and what holds it up",
		Long: `Show the orders in force for a group, and what holds it up: where, in which pod
and why. The group's containers must have a ControlTopic.`,
		Example: `  harken status --brokers localhost:9092 --group billing
  harken status --config client.properties --group billing --control-topic orders-of-all-groups --json`,
	}
	o.addFlags(cmd)
	return a.leaf(cmd, func(ctx context.Context, c *cluster.Cluster) error {
		t, err := a.openControl(ctx, c, o)
		if err != nil {
			return err
		}
		status, err := t.Status(ctx)
		if err != nil {
			return err
		}
		members, err := c.Members(ctx, o.group)
		if err != nil {
			return err
		}
		defer a.noteStatus(status, o.group, len(members))
		if a.json {
			return display.JSON(a.stdout, statusAsJSON(o.group, len(members), status))
		}
		return a.printStatus(status)
	}, "group")
}

func (a *app) printStatus(s oncall.Status) (err error) {
	orders := [][]string{{"ORDER", "STATE", "GIVEN", "BY", "CARRIED OUT BY"}}
	for _, o := range s.Orders {
		orders = append(orders, []string{o.String(), o.State(), clock(o.At), o.By, strings.Join(o.Pods, ", ")})
	}
	holds := [][]string{{"TOPIC", "PARTITION", "OFFSET", "HELD UP", "FOR", "POD", "ERROR"}}
	for _, h := range s.Holds {
		holds = append(holds, []string{h.Topic, number(&h.Partition), number(known(h.Offset)), string(h.Reason), age(h.Since), h.Pod, h.Error})
	}
	gap := ""
	for _, table := range [][][]string{orders, holds} {
		if len(table) > 1 {
			fmt.Fprint(a.stdout, gap)
			err, gap = errors.Join(err, display.Table(a.stdout, table)), "\n"
		}
	}
	return err
}

func age(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return max(time.Since(t), 0).Round(time.Second).String()
}

func (a *app) noteStatus(s oncall.Status, group string, members int) {
	for _, r := range s.Pods {
		if r.BreakerOpen {
			a.note("the breaker is open in %s", r.Pod)
		}
		if r.MoreHolds > 0 {
			a.note("%s has %d more records held up than are listed", r.Pod, r.MoreHolds)
		}
	}
	for _, r := range s.Silent {
		a.note("leaving out %s, which has not reported for %s; it has died, or cannot write to the control topic", r.Pod, age(r.At))
	}
	held := "no pod reports anything held up"
	// Only a parked record is sure to need a person. In an outage, a skip would drop a sound one.
	if i := slices.IndexFunc(s.Holds, func(h oncall.Hold) bool { return h.Reason == control.Parked }); i >= 0 {
		h := s.Holds[i]
		held = fmt.Sprintf("with --topic %s --partition %d --offset %d, 'harken tail' shows a parked record and 'harken skip' finishes it", h.Topic, h.Partition, h.Offset)
	} else if len(s.Holds) > 0 {
		held = "nothing is parked, so what is held up may yet go on by itself"
	}
	a.note("group %q has %s; %s", group, display.Count(members, "member"), held)
	// A pod that assigns its own partitions reports without being a member.
	if members == 0 && len(s.Pods) == 0 {
		a.note("if its pods should be running, see their logs: one that has ended, or has not joined, reports nothing here")
	}
}

type statusJSON struct {
	Group   string        `json:"group"`
	Members int           `json:"members"`
	Orders  []orderJSON   `json:"orders"`
	Holds   []oncall.Hold `json:"held_up"`
	// BreakerOpen names pods.
	BreakerOpen []string `json:"breaker_open"`
}

type orderJSON struct {
	control.Key
	control.Order
	Pods []string `json:"carried_out_by"`
}

func statusAsJSON(group string, members int, s oncall.Status) statusJSON {
	out := statusJSON{group, members, []orderJSON{}, append([]oncall.Hold{}, s.Holds...), []string{}}
	for _, o := range s.Orders {
		out.Orders = append(out.Orders, orderJSON{o.Key, o.Order, o.Pods})
	}
	for _, r := range s.Pods {
		if r.BreakerOpen {
			out.BreakerOpen = append(out.BreakerOpen, r.Pod)
		}
	}
	return out
}
