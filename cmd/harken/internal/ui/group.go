package ui

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/cmd/harken/internal/lag"
	"github.com/harken/harken/cmd/harken/internal/monitor"
	"github.com/harken/harken/cmd/harken/internal/oncall"
	"github.com/harken/harken/cmd/harken/internal/ui/plot"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/listener"
)

const (
	partitionsOnPage = 100
	itemsOnPage      = 20 // of holds, orders and topics
	largePlotPoints  = 120
)

type groupData struct {
	monitor.Group
	Overview  *monitor.Overview
	Plot      *plot.Plot
	Pause     pauseLinks
	HoldCount int

	Holds      []holdRow
	Orders     []orderRow
	Topics     []topicRow
	Partitions []partitionRow

	HoldPager, OrderPager, TopicPager, PartitionPager pager
	// ByLag says how the partitions are sorted, and OtherSort leads to the other way.
	ByLag     bool
	OtherSort string
}

// pauseLinks lead to the plans that apply to a scope. Either may be empty.
type pauseLinks struct {
	Paused        bool
	Pause, Resume string
}

type holdRow struct {
	oncall.Hold
	// Record and Skip are empty if it is not about a record.
	Record, Skip string
}

type orderRow struct {
	oncall.OrderStatus
	Undo link // zero if it is spent
}

type topicRow struct {
	Name       string
	Partitions int
	lag.Total
	pauseLinks
	Dead []monitor.DeadLetterTopic
}

type partitionRow struct {
	lag.Row
	pauseLinks
	Held    control.Reason
	Stalled bool
	// Next leads to the record at the commit, if there is lag.
	Next string
}

func (c *console) group(r *http.Request) (response, error) {
	o, name := c.overview(r), groupOf(r)
	p := page{template: "group", Title: name, Section: inGroups, Trail: groupsTrail(), Refresh: c.Interval}
	g, ok := o.Group(name)
	switch {
	case !ok && o.Err != nil:
		return nil, o.Err
	case o.At.IsZero():
		p.template, p.Refresh = "loading", c.refresh(true)
		return newView(p, name), nil
	case !ok:
		return nil, noSuchGroup(name, o.Groups)
	}
	d := groupData{Group: g, Overview: o, Plot: plot.Of(g.History, largePlotPoints), HoldCount: holdsOf(g)}
	d.Pause = pauseLinksOf(g, oncall.Scope{})
	d.Holds, d.HoldPager = paged(r, "holds", holdRows(g), itemsOnPage)
	d.Orders, d.OrderPager = paged(r, "orders", orderRows(g), itemsOnPage)
	d.addTopics(r)
	d.addPartitions(r)
	p.Refresh = c.refresh(g.Control.Topic == "" && o.Topics.Err == nil)
	return newView(p, d), nil
}

func noSuchGroup(name string, groups []monitor.Group) error {
	names := make([]string, len(groups))
	for i, g := range groups {
		names[i] = g.Name
	}
	p := missing("There is no such group", fmt.Sprintf("the cluster has no group %.300q%s", name, display.DidYouMean(name, names)),
		"A group appears once a consumer has joined it or committed to it. This page keeps looking.")
	p.Passing = true
	return p
}

func pauseLinksOf(g monitor.Group, s oncall.Scope) (links pauseLinks) {
	if links.Paused = g.Paused(s); g.Control.Found && !links.Paused {
		links.Pause = scopeURL(g.Name, "pause", s)
	}
	if slices.ContainsFunc(g.Pauses(), s.Includes) {
		links.Resume = scopeURL(g.Name, "resume", s)
	}
	return links
}

func holdRows(g monitor.Group) (rows []holdRow) {
	for _, h := range g.Status.Holds {
		row := holdRow{Hold: h}
		if h.Reason != control.Refused && h.Offset >= 0 {
			row.Record = recordURL(h.Topic, h.Partition, h.Offset, g.Name)
			row.Skip = skipURL(g.Name, "skip", listener.TopicPartition{Topic: h.Topic, Partition: h.Partition}, h.Offset)
		}
		rows = append(rows, row)
	}
	return rows
}

// orderRows puts the latest first, and so those in force before the spent.
func orderRows(g monitor.Group) (rows []orderRow) {
	for _, o := range slices.Backward(g.Status.Orders) {
		row := orderRow{OrderStatus: o}
		switch {
		case o.Spent != nil:
		case o.Key.Kind == control.Pause:
			row.Undo = link{"Resume", scopeURL(g.Name, "resume", oncall.ScopeOf(o.Key))}
		case o.Key.Kind == control.Skip:
			row.Undo = link{"Withdraw", skipURL(g.Name, "withdraw-skip", o.Key.TopicPartition(), *o.Key.Offset)}
		default:
			row.Undo = link{"Reset", groupURL(g.Name) + "/reset"}
		}
		rows = append(rows, row)
	}
	return rows
}

func (d *groupData) addTopics(r *http.Request) {
	var names []string
	names, d.TopicPager = paged(r, "topics", topicsOf(d.Rows), itemsOnPage)
	for _, name := range names {
		rows := slices.DeleteFunc(slices.Clone(d.Rows), func(r lag.Row) bool { return r.Topic != name })
		dead := slices.DeleteFunc(slices.Clone(d.Overview.Topics.Dead), func(t monitor.DeadLetterTopic) bool { return !deadletter.Serves(t.Name, name) })
		d.Topics = append(d.Topics, topicRow{name, len(rows), lag.Sum(rows), pauseLinksOf(d.Group, oncall.Scope{Topic: name}), dead})
	}
}

// addPartitions lists the troubled partitions first, unless all are sorted by lag.
func (d *groupData) addPartitions(r *http.Request) {
	held := map[listener.TopicPartition]control.Reason{}
	for _, h := range slices.Backward(d.Status.Holds) {
		held[listener.TopicPartition{Topic: h.Topic, Partition: h.Partition}] = h.Reason
	}
	rows := make([]partitionRow, len(d.Rows))
	for i, row := range d.Rows {
		p := listener.TopicPartition{Topic: row.Topic, Partition: row.Partition}
		rows[i] = partitionRow{Row: row, Held: held[p], Stalled: d.Stalled[p]}
	}
	weight, other := partitionRow.trouble, "lag"
	if d.ByLag = r.Form.Get("sort") == "lag"; d.ByLag {
		weight, other = partitionRow.behind, ""
	}
	d.OtherSort = sameURL(r, "sort", other, "page", "")
	slices.SortStableFunc(rows, func(a, b partitionRow) int { return cmp.Compare(weight(b), weight(a)) })
	d.Partitions, d.PartitionPager = paged(r, "page", rows, partitionsOnPage)
	for i := range d.Partitions {
		p := &d.Partitions[i]
		if p.pauseLinks = pauseLinksOf(d.Group, oncall.Scope{Topic: p.Topic, Partition: &p.Partition}); p.behind() > 0 {
			p.Next = recordURL(p.Topic, p.Partition, *p.Committed, d.Name)
		}
	}
}

// CaughtUp reports whether the partition has no lag worth a forecast.
func (p partitionRow) CaughtUp() bool {
	return p.behind() == 0 || p.Rate != nil && monitor.Slight(p.behind(), *p.Rate) && p.Held == "" && !p.Paused
}

// behind is the lag, or 0 if that is not known.
func (p partitionRow) behind() int64 { return *cmp.Or(p.Lag, new(int64(0))) }

func (p partitionRow) trouble() int64 {
	if p.Held != "" || p.Stalled {
		return 1
	}
	return 0
}

// Service returns the group whose retry topic this one reads, or "". Such a group has its topic's suffix.
func (d groupData) Service() string {
	for _, g := range d.Overview.Groups {
		suffix, ok := strings.CutPrefix(d.Name, g.Name)
		if ok && suffix != "" && g.Control.Found && len(d.Rows) > 0 && strings.HasSuffix(d.Rows[0].Topic, suffix) {
			return g.Name
		}
	}
	return ""
}

// Advice says what to do about a health that no other part of the page explains.
func (d groupData) Advice() string {
	switch d.Health {
	case monitor.Stalled:
		return "A partition has records waiting, and its commit has stopped moving. Look at the record at its committed offset, and at its pod's log."
	case monitor.FallingBehind:
		return "The lag is not shrinking. Give the group more workers or pods, lift its rate limit, or find what slows its handler."
	case monitor.NoCommits:
		return "The group has committed no offset, so its lag is not known. Its consumers may have had no record yet, or be stuck on their first."
	case monitor.Stopped:
		return "Records are waiting, and the group has no members. Start its consumers or, if they should be running, see their logs."
	}
	return ""
}
