package main

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// A round holds one result for each side of a scenario, by name.
type round map[string]result

// A figure is a median, and the lowest and highest of the rounds behind it.
type figure struct {
	value, low, high float64
	rounds           int // zero if nothing was measured
}

func summarize(values []float64) figure {
	n := len(values)
	if n == 0 {
		return figure{}
	}
	values = slices.Sorted(slices.Values(values))
	return figure{(values[(n-1)/2] + values[n/2]) / 2, values[0], values[n-1], n}
}

// A measure draws a figure from a scenario's rounds.
type measure func([]round) figure

// between compares two sides within each round, where they ran close in time.
func between(a, b string, compare func(a, b result) float64) measure {
	return func(rounds []round) figure {
		var values []float64
		for _, r := range rounds {
			x, hasA := r[a]
			y, hasB := r[b]
			if hasA && hasB {
				values = append(values, compare(x, y))
			}
		}
		return summarize(values)
	}
}

func of(name string, value func(result) float64) measure {
	return between(name, name, func(r, _ result) float64 { return value(r) })
}

// speed is a's rate over b's, which is also b's time per record over a's.
func speed(a, b string) measure {
	return between(a, b, func(a, b result) float64 { return a.rate() / b.rate() })
}

// telemetryShare is the percentage of all rounds' CPU samples that are in
// telemetry. Its range is the 95% Wilson interval.
func telemetryShare(name string) measure {
	return func(rounds []round) figure {
		var hits, n float64
		for _, r := range rounds {
			hits, n = hits+float64(r[name].TelemetrySamples), n+float64(r[name].Samples)
		}
		if n == 0 {
			return figure{}
		}
		const z = 1.96
		centre, margin := hits+z*z/2, z*math.Sqrt(hits*(n-hits)/n+z*z/4)
		return figure{100 * hits / n, 100 * max(0, centre-margin) / (n + z*z), 100 * (centre + margin) / (n + z*z), len(rounds)}
	}
}

// A goal judges a figure. The zero goal has no opinion.
type goal struct {
	text  string
	limit float64
	met   func(figure) bool
}

func atLeast(limit float64) goal {
	return goal{"at least", limit, func(f figure) bool { return f.value >= limit }}
}

func atMost(limit float64) goal {
	return goal{"at most", limit, func(f figure) bool { return f.value <= limit }}
}

// surelyUnder is met only if the whole range is.
func surelyUnder(limit float64) goal {
	return goal{"under", limit, func(f figure) bool { return f.high < limit }}
}

// A target is a row of the report.
type target struct {
	scenario, text, unit string
	measure              measure
	goal                 goal
}

func (t target) want() string {
	if t.goal.met == nil {
		return ""
	}
	return fmt.Sprintf("%s %g%s", t.goal.text, t.goal.limit, t.unit)
}

func (t target) verdict(f figure) string {
	switch {
	case f.rounds == 0:
		return "not run"
	case t.goal.met == nil:
		return ""
	case t.goal.met(f):
		return "met"
	}
	return "**missed**"
}

var targets = []target{
	{"default", "Default `Config`: speed against confluent with its defaults", "×", speed(ours, "confluent, defaults"), atLeast(3)},
	{"default", "… against confluent, tuned", "×", speed(ours, tuned), atLeast(0.9)},
	{"default", "… against Spring", "×", speed(ours, "Spring"), atLeast(1)},
	{"default", "… against franz-go", "×", speed(ours, franzGo), goal{}},
	{"async", "`AsyncCommits`: speed against confluent, tuned, never committing", "×", speed(ours, tuned), atLeast(0.9)},
	{"async", "… against franz-go, never committing", "×", speed(ours, franzGo), goal{}},
	{"default", "Allocations a record, added to the binding's own", "",
		between(ours, tuned, func(a, b result) float64 { return a.allocsPerRecord() - b.allocsPerRecord() }), atMost(1)},
	{"keys", "5 ms handler, 1 partition, 256 workers by key: speed against the ideal", "×", speed(ours, ideal), atLeast(0.9)},
	{"partitions", "5 ms handler, 8 workers by partition, deep backlog: speed against the ideal", "×", speed(ours, ideal), atLeast(0.9)},
	{"latency", "Quiet topic: 99th percentile from produce to handler, over the bare loop's", " ms",
		between(ours, tuned, func(a, b result) float64 { return milliseconds(a.P99 - b.P99) }), atMost(1)},
	{"idle", "Idle container: share of one core", "%", of(ours, func(r result) float64 { return 100 * r.IdleShare }), atMost(1)},
	{"memory", "Ten times the backlog, slow handler: peak resident memory", "×",
		between("backlog × 10", ours, func(a, b result) float64 { return float64(a.PeakRSS) / float64(b.PeakRSS) }), atMost(1.25)},
	{"scale", "Ten times the partitions: time a record", "×", speed(ours, "partitions × 10"), atMost(1.5)},
	{"scale", "Ten times the partitions, 8 workers by key", "×", speed("by key", "by key, partitions × 10"), atMost(1.5)},
	{"scale", "Ten times the keys, 8 workers by key", "×", speed("by key", "by key, keys × 10"), atMost(1.5)},
	{"scale", "Ten times `MaxInFlight`, 8 workers by key", "×", speed("by key", "by key, MaxInFlight × 10"), atMost(1.5)},
	{"telemetry", "Telemetry with no provider: share of CPU", "%", telemetryShare(ours), surelyUnder(2)},
	{"telemetry", "… with the SDK, as a control", "%", telemetryShare("Harken with the SDK"), goal{}},
	{"transactions", "Transactions: speed against a hand-written loop", "×", speed(ours, byHand), atLeast(0.9)},
	{"pgstore", "`pgstore` with batches: speed against a hand-written pgx loop", "×", speed(ours, byHand), atLeast(0.9)},
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }
