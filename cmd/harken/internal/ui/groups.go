package ui

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/harken/harken/cmd/harken/internal/lag"
	"github.com/harken/harken/cmd/harken/internal/monitor"
	"github.com/harken/harken/cmd/harken/internal/ui/plot"
)

const (
	groupsOnPage    = 250
	smallPlotPoints = 30
)

type groupsData struct {
	*monitor.Overview
	Troubled, Holds int
	Lag             int64

	Search string
	Rows   []groupRow
	Pager  pager
}

type groupRow struct {
	monitor.Group
	Topics []string
	Plot   *plot.Plot
}

func (c *console) groups(r *http.Request) (response, error) {
	d := groupsData{Overview: c.overview(r), Search: strings.TrimSpace(r.Form.Get("search"))}
	var found []groupRow
	for _, g := range d.Groups {
		if d.Lag, d.Holds = d.Lag+g.Total.Lag, d.Holds+holdsOf(g); g.Health.Troubled() {
			d.Troubled++
		}
		if row := (groupRow{Group: g, Topics: topicsOf(g.Rows)}); row.mentions(d.Search) {
			found = append(found, row)
		}
	}
	d.Rows, d.Pager = paged(r, "page", found, groupsOnPage)
	for i, row := range d.Rows {
		d.Rows[i].Plot = plot.Of(row.History, smallPlotPoints)
	}
	return newView(page{template: "groups", Title: "Groups", Section: inGroups, Refresh: c.refresh(d.At.IsZero())}, d), nil
}

// refresh returns the Refresh of a page that follows the cluster.
func (c *console) refresh(loading bool) time.Duration {
	if loading {
		return min(busyRefresh, c.Interval)
	}
	return c.Interval
}

func (g groupRow) mentions(text string) bool {
	has := func(name string) bool { return strings.Contains(strings.ToLower(name), strings.ToLower(text)) }
	return has(g.Name) || slices.ContainsFunc(g.Topics, has)
}

// holdsOf counts what holds a group up, with what its pods have too much of to list.
func holdsOf(g monitor.Group) int {
	n := len(g.Status.Holds)
	for _, pod := range g.Status.Pods {
		n += pod.MoreHolds
	}
	return n
}

// topicsOf takes rows that are sorted by topic.
func topicsOf(rows []lag.Row) (topics []string) {
	for i, r := range rows {
		if i == 0 || rows[i-1].Topic != r.Topic {
			topics = append(topics, r.Topic)
		}
	}
	return topics
}
