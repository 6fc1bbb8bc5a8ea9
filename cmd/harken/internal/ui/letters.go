package ui

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/cmd/harken/internal/dlt"
	"github.com/harken/harken/cmd/harken/internal/monitor"
)

const (
	lettersOnPage = 50
	causesOnPage  = 10
	topicsOnPage  = 250
)

type topicsData struct {
	*monitor.Overview
	Rows  []monitor.DeadLetterTopic
	Pager pager
}

func (c *console) deadLetterTopics(r *http.Request) (response, error) {
	if topic := strings.TrimSpace(r.Form.Get("topic")); topic != "" {
		return redirect(lettersURL(topic)), checkTopic(topic)
	}
	d := topicsData{Overview: c.overview(r)}
	// Those that hold letters come first.
	topics := slices.SortedStableFunc(slices.Values(d.Topics.Dead), func(a, b monitor.DeadLetterTopic) int {
		return cmp.Compare(min(b.Offsets, 1), min(a.Offsets, 1))
	})
	d.Rows, d.Pager = paged(r, "page", topics, topicsOnPage)
	return newView(page{template: "topics", Title: "Dead letters", Section: inDeadLetters, Refresh: c.refresh(!d.Topics.Listed)}, d), nil
}

type lettersData struct {
	dlt.Findings
	Topic string
	// Form is what the filter's fields hold, and FormErr what is wrong with that.
	Form     url.Values
	FormErr  error
	Filtered bool
	// Plan is where a request goes for the plan of a replay of all that the filter selects.
	Plan string

	CauseRows               []causeRow
	Rows                    []deadletter.Entry
	CausePager, LetterPager pager
}

type causeRow struct {
	deadletter.Tally
	URL string // empty if no filter comes near it
}

func (c *console) letters(r *http.Request) (response, error) {
	d := lettersData{Topic: r.PathValue("topic"), Form: r.Form}
	before, err := readPosition(r.Form.Get("before"))
	if err = cmp.Or(checkTopic(d.Topic), err); err != nil {
		return nil, err
	}
	p := page{template: "letters", Title: d.Topic, Section: inDeadLetters, Trail: lettersTrail(d.Topic)[:1]}
	filter, fields, err := readFilter(r.Form, time.Now())
	if d.FormErr, d.Filtered = err, len(fields) > 0 || r.Form.Get("pending") != ""; err != nil {
		p.status = http.StatusBadRequest
		return newView(p, d), nil
	}
	if plain := sameURL(r, "since", fields.Get("since"), "until", fields.Get("until")); plain != r.URL.RequestURI() {
		return redirect(plain), nil
	}

	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	selection := dlt.Selection{Topic: d.Topic, Journal: c.Journal, Filter: filter}
	d.Findings = c.searcher.Find(ctx, dlt.Query{Selection: selection, Pending: r.Form.Get("pending") != "", Before: before})
	if errors.Is(d.Err, cluster.ErrMissing) {
		return nil, d.Err
	}
	d.Plan = withQuery(lettersURL(d.Topic)+"/plan", fields)
	d.addCauses(r)
	d.addLetters(r, before != nil)
	p.Refresh = c.refresh(!d.Complete() && d.Err == nil)
	return newView(p, d), nil
}

func (d *lettersData) addCauses(r *http.Request) {
	var tallies []deadletter.Tally
	tallies, d.CausePager = paged(r, "causes", d.Causes, causesOnPage)
	for _, t := range tallies {
		row := causeRow{Tally: t}
		if f := t.Filter(d.Causes); f.Error != "" && t.Error != deadletter.OtherCauses {
			row.URL = sameURL(r, "error", f.Error, "group", f.Group, "page", "", "causes", "", "before", "")
		}
		d.CauseRows = append(d.CauseRows, row)
	}
}

// addLetters pages through the entries of the search, and from its last on to a search for earlier letters.
func (d *lettersData) addLetters(r *http.Request, continued bool) {
	d.Rows, d.LetterPager = paged(r, "page", d.Entries, lettersOnPage)
	p, later := &d.LetterPager, d.Letters-d.Listable
	if p.Next == "" && d.Listable > len(d.Entries) {
		p.Next = sameURL(r, "page", "", "before", formatPosition(d.Rows[len(d.Rows)-1].Position))
	}
	if p.Previous == "" && continued {
		p.Latest = sameURL(r, "page", "", "before", "")
	}
	p.First, p.Last, p.Total = p.First+later, p.Last+later, d.Letters
}
