package main

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth = 720
	barsLeft   = 170
	barsWidth  = 450
	lineHeight = 18
	rowHeight  = 26
)

// panels are the scenarios that the chart shows, each on its own scale.
var panels = []struct{ scenario, title string }{
	{"default", "Empty handler, awaiting a commit every 500 records"},
	{"async", "Empty handler: Harken with AsyncCommits, the loops never committing, Spring as above"},
	{"keys", "5 ms handler, 1 partition, 256 workers by key"},
	{"share", "Share group: 5 ms handler, 1 partition, 256 workers"},
	{"workers", "50 ms handler, 8 partitions, 4,096 workers by key"},
	{"wide", "50 ms handler, 2,000 partitions of 10 KB records, 64 workers"},
	{"transactions", "Kafka transactions"},
	{"pgstore", "Batches into PostgreSQL, with their offsets"},
}

// colours mark Harken's bars. The others are grey.
var colours = map[string]string{on(franzGo): "#2f7ed8", on(librdkafka): "#17a589"}

type bar struct {
	name string
	figure
}

// chart draws records a second as an SVG image: a bar for each median, and a
// line across it for the range. Below them it lists every missed target.
func chart(rs results) string {
	var b strings.Builder
	y := 10
	for _, p := range panels {
		bars, longest := barsOf(p.scenario, rs[p.scenario].Rounds)
		if len(bars) == 0 {
			continue
		}
		x := func(v float64) float64 { return barsLeft + v/longest*barsWidth }
		fmt.Fprintf(&b, `<text x="16" y="%d" font-weight="bold">%s</text>`+"\n", y+20, html.EscapeString(p.title))
		y += 30
		for _, bar := range bars {
			colour := cmp.Or(colours[bar.name], "#b6bec8")
			fmt.Fprintf(&b, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barsLeft-8, y+14, html.EscapeString(bar.name))
			fmt.Fprintf(&b, `<rect x="%d" y="%d" width="%.1f" height="19" fill="%s"/>`, barsLeft, y, x(bar.value)-barsLeft, colour)
			fmt.Fprintf(&b, `<path d="M%.1f %dv7m0 -3.5H%.1fm0 -3.5v7" stroke="#1f2328" fill="none"/>`, x(bar.low), y+6, x(bar.high))
			fmt.Fprintf(&b, `<text x="%.1f" y="%d">%s</text>`+"\n", x(bar.high)+8, y+14, grouped(bar.value))
			y += rowHeight
		}
		y += 8
	}
	for _, t := range targets {
		if f := t.measure(rs[t.scenario].Rounds); t.missed(f) {
			text := fmt.Sprintf("Missed on %s. %s: %s%s, not %s", t.driver, strings.ReplaceAll(t.text, "`", ""), rounded(f.value), t.unit, t.want())
			fmt.Fprintf(&b, `<text x="16" y="%d" font-size="11" fill="#cf222e">%s</text>`+"\n", y+14, html.EscapeString(text))
			y += lineHeight
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]d %[2]d" width="%[1]d" height="%[2]d" role="img" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Records a second for Harken and its peers</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%[3]s<text x="16" y="%[4]d" fill="#59636e">Records a second: the median, and the range of the rounds. Each panel has its own scale.</text>
</svg>
`, chartWidth, y+34, b.String(), y+18)
}

// barsOf returns a scenario's sides, fastest first, and the highest rate of any round.
func barsOf(name string, rounds []round) (bars []bar, longest float64) {
	for _, sc := range scenarios(1) {
		for _, s := range sc.sides {
			variant := s.job.Peer == harken && colours[s.name] == ""
			if f := of(s.name, result.rate)(rounds); sc.name == name && !variant && f.rounds > 0 {
				bars, longest = append(bars, bar{s.name, f}), max(longest, f.high)
			}
		}
	}
	slices.SortStableFunc(bars, func(a, b bar) int { return cmp.Compare(b.value, a.value) })
	return bars, longest
}
