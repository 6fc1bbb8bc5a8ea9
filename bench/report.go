package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// tables renders rs as Markdown. With all, targets that were not run have rows too.
func tables(rs results, all bool) string {
	var b strings.Builder
	b.WriteString("| Measure | Driver | Median | Range | Rounds | Target | |\n|---|---|--:|--:|--:|---|---|\n")
	for _, t := range targets {
		f := t.measure(rs[t.scenario].Rounds)
		switch {
		case f.rounds > 0:
			fmt.Fprintf(&b, "| %s | %s | %s%s | %s | %d | %s | %s |\n", t.text, t.driver, rounded(f.value), t.unit, spread(f), f.rounds, t.want(), t.verdict(f))
		case all && t.goal.met != nil:
			fmt.Fprintf(&b, "| %s | %s | | | | %s | %s |\n", t.text, t.driver, t.want(), t.verdict(f))
		}
	}

	b.WriteString("\n| Scenario | Run | Records/s | CPU µs a record | Allocations a record | Peak RSS, MiB | Bytes fetched over handled | Records a commit | Also |\n|---|---|--:|--:|--:|--:|--:|--:|---|\n")
	var settings []string
	taken := map[string][]string{}
	for _, sc := range scenarios(1) {
		s, ok := rs[sc.name]
		if !ok {
			continue
		}
		if taken[s.Setting] == nil {
			settings = append(settings, s.Setting)
		}
		taken[s.Setting] = append(taken[s.Setting], sc.name)
		for _, side := range sc.sides {
			if slices.ContainsFunc(s.Rounds, func(r round) bool { return r[side.name].Handled > 0 }) {
				fmt.Fprintf(&b, "| %s | %s | %s |\n", sc.name, side.name, strings.Join(cells(side, s.Rounds), " | "))
			}
		}
	}
	for _, s := range settings {
		which := ""
		if len(settings) > 1 {
			which = " (" + strings.Join(taken[s], ", ") + ")"
		}
		fmt.Fprintf(&b, "\nMeasured on %s%s.\n", s, which)
	}
	return b.String()
}

// spread is the range of f's rounds, if it has several.
func spread(f figure) string {
	if f.low == f.high && f.rounds == 1 {
		return ""
	}
	return rounded(f.low) + " to " + rounded(f.high)
}

// cells are one side's medians. What was not measured is left blank.
func cells(s side, rounds []round) []string {
	cell := func(format string, value func(result) float64) string {
		if v := of(s.name, value)(rounds).value; v > 0 {
			return fmt.Sprintf(format, v)
		}
		return ""
	}
	memory := cell("%.0f", result.peakMiB)
	fetched := cell("%.2f", result.fetchRatio)
	switch s.job.Workload {
	case latency:
		return []string{"", "", "", memory, fetched, "", cell("p99 %.2f ms", func(r result) float64 { return milliseconds(r.P99) })}
	case idle, retry: // their pace is set for them
		return []string{"", "", "", memory, fetched, "", ""}
	}
	also := cell("%.0f in flight", func(r result) float64 { return float64(r.InFlight) })
	if s.job.Profile {
		also = cell("%.0f samples a round", func(r result) float64 { return float64(r.Samples) })
	}
	perCommit := cell("%.0f", func(r result) float64 {
		if r.Commits == 0 {
			return 0
		}
		return float64(r.Handled) / float64(r.Commits)
	})
	return []string{
		grouped(of(s.name, result.rate)(rounds).value),
		cell("%.2f", result.cpuPerRecord), cell("%.2f", result.allocsPerRecord), memory, fetched, perCommit, also,
	}
}

// grouped writes a whole number with commas.
func grouped(v float64) string {
	s := fmt.Sprintf("%.0f", v)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

const (
	beginMarker = "<!-- results: written by bench -docs -->\n"
	endMarker   = "<!-- end of results -->\n"
)

// writeDocs rewrites the tables of performance.md in dir, and the chart beside it.
func writeDocs(dir string, rs results) error {
	path := filepath.Join(dir, "performance.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), beginMarker)
	_, after, ok := strings.Cut(rest, endMarker)
	if !ok {
		return fmt.Errorf("%s needs the line %q and, after it, %q", path, beginMarker, endMarker)
	}
	if err := os.WriteFile(path, []byte(before+beginMarker+"\n"+tables(rs, true)+"\n"+endMarker+after), 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "performance.svg"), []byte(chart(rs)), 0o644)
}
