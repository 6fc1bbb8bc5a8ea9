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
// A comparison that gives NaN is left out.
func between(a, b string, compare func(a, b result) float64) measure {
	return func(rounds []round) figure {
		var values []float64
		for _, r := range rounds {
			x, hasA := r[a]
			y, hasB := r[b]
			if v := compare(x, y); hasA && hasB && !math.IsNaN(v) {
				values = append(values, v)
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
	driver               library
	scenario, text, unit string
	measure              measure
	goal                 goal
}

func (t target) want() string {
	if t.goal.met == nil {
		return ""
	}
	limit := fmt.Sprint(t.goal.limit)
	if t.goal.limit >= 100 {
		limit = grouped(t.goal.limit)
	}
	return t.goal.text + " " + limit + t.unit
}

func (t target) verdict(f figure) string {
	switch {
	case f.rounds == 0:
		return "not run"
	case t.goal.met == nil:
		return ""
	case t.missed(f):
		return "**missed**"
	}
	return "met"
}

func (t target) missed(f figure) bool { return f.rounds > 0 && t.goal.met != nil && !t.goal.met(f) }

// rounded writes a figure with as many digits as mean something.
func rounded(v float64) string {
	if v >= 100 {
		return grouped(v)
	}
	return fmt.Sprintf("%.2f", v)
}

// targets has each row for franz-go, followed by the same for librdkafka.
var targets = func() (all []target) {
	first, second := targetsOf(franzGo), targetsOf(librdkafka)
	for i := range first {
		all = append(all, first[i], second[i])
	}
	return slices.Concat(all, shareTargets(), librdkafkaTargets())
}()

func targetsOf(l library) []target {
	ours, loop := on(l), map[library]string{franzGo: franzLoop, librdkafka: tuned}[l]
	either := func(onFranzGo, onLibrdkafka goal) goal {
		if l == franzGo {
			return onFranzGo
		}
		return onLibrdkafka
	}
	var (
		fewBytes  = either(atMost(1.5), atMost(2))
		idleShare = of(ours, func(r result) float64 { return 100 * r.IdleShare })
	)
	return []target{
		{l, "default", "Default `Config`: speed against the bare loop", "×", speed(ours, loop), either(atLeast(1), atLeast(0.95))},
		{l, "default", "Default `Config`: speed against Spring", "×", speed(ours, springApp), either(atLeast(1), goal{})},
		{l, "default", "Default `Config`: speed against confluent with its defaults", "×", speed(ours, untuned), goal{}},
		{l, "default", "Default `Config`: speed against the baseline", "×", speed(ours, baseline), goal{}},
		{l, "async", "`AsyncCommits`: speed against the bare loop, never committing", "×", speed(ours, loop), either(atLeast(0.7), atLeast(0.9))},
		{l, "async", "`AsyncCommits`: speed against Spring", "×", speed(ours, springApp), either(atLeast(1.3), goal{})},
		{l, "default", "Allocations a record, added to the bare loop's", "",
			between(ours, loop, func(a, b result) float64 { return a.allocsPerRecord() - b.allocsPerRecord() }), atMost(1)},
		{l, "latency", "Quiet topic: 99th percentile of latency, over the bare loop's", " ms",
			between(ours, loop, func(a, b result) float64 { return milliseconds(a.P99 - b.P99) }), either(atMost(0.5), atMost(1))},
		{l, "keys", "5 ms handler, 1 partition, 256 workers by key: speed against the ideal", "×", speed(ours, ideal), atLeast(0.9)},
		{l, "keys", "5 ms handler, 1 partition, 256 workers by key: speed against the baseline", "×", speed(ours, baseline), goal{}},
		{l, "partitions", "5 ms handler, 8 workers by partition: speed against the ideal", "×", speed(ours, ideal), atLeast(0.9)},
		{l, "workers", "50 ms handler, 4,096 workers by key: speed against the ideal", "×", speed(ours, ideal), atLeast(0.9)},
		{l, "wide", "50 ms handler, 2,000 partitions, 64 workers: speed against the ideal", "×", speed(ours, ideal), atLeast(0.9)},
		{l, "retry", "Bytes fetched over bytes handled: a retry topic of 20 s", "×", of(ours, result.fetchRatio), fewBytes},
		{l, "backlog", "Bytes fetched over bytes handled: deep backlog, 8 workers", "×", of(on(l, "8 workers"), result.fetchRatio), fewBytes},
		{l, "backlog", "Bytes fetched over bytes handled: deep backlog, 16 workers", "×", of(ours, result.fetchRatio), fewBytes},
		{l, "workers", "Bytes fetched over bytes handled: 4,096 workers by key", "×", of(ours, result.fetchRatio), fewBytes},
		{l, "compressed", "Peak resident memory: 1 MB records at 30:1, 16 partitions", " MiB", of(ours, result.peakMiB), atMost(256)},
		{l, "zeros", "Peak resident memory: 3,000 records of 1 MB of zeros", " MiB", of(ours, result.peakMiB), either(atMost(400), atMost(3_200))}, // librdkafka may inflate the whole topic, which fits in one fetch
		{l, "memory", "Peak resident memory: ten times the backlog, slow handler", "×",
			between(on(l, "backlog × 10"), ours, func(a, b result) float64 { return a.peakMiB() / b.peakMiB() }), atMost(1.25)},
		{l, "idle", "Idle container: share of one core", "%", idleShare, atMost(1)},
		{l, "members", "240 idle members: share of one core", "%", idleShare, either(atMost(10), atMost(35))},
		{l, "replay", "`harken dlt replay --execute`: letters a second", "", of(ours, result.rate), atLeast(20_000)},
	}
}

// shareTargets are those of a share group, which only franz-go has.
func shareTargets() []target {
	const l, text = franzGo, "Share group, 5 ms handler, 1 partition, 256 workers: speed against "
	return []target{
		{l, "share", text + "the ideal", "×", speed(on(l), ideal), atLeast(0.8)},
		{l, "share", text + "Spring", "×", speed(on(l), springApp), goal{}},
	}
}

// librdkafkaTargets are those of the scenarios that run only on librdkafka.
func librdkafkaTargets() []target {
	const l = librdkafka
	ours, byKey := on(l), on(l, "by key")
	return []target{
		{l, "scale", "Ten times the partitions: time a record", "×", speed(ours, on(l, "partitions × 10")), atMost(1.5)},
		{l, "scale", "Ten times the partitions, 8 workers by key", "×", speed(byKey, on(l, "by key, partitions × 10")), atMost(1.5)},
		{l, "scale", "Ten times the keys, 8 workers by key", "×", speed(byKey, on(l, "by key, keys × 10")), atMost(1.5)},
		{l, "scale", "Ten times `MaxInFlight`, 8 workers by key", "×", speed(byKey, on(l, "by key, MaxInFlight × 10")), atMost(1.5)},
		{l, "telemetry", "Telemetry with no provider: share of CPU", "%", telemetryShare(ours), surelyUnder(2)},
		{l, "telemetry", "Telemetry with the SDK, as a control", "%", telemetryShare(on(l, "with the SDK")), goal{}},
		{l, "transactions", "Transactions: speed against a hand-written loop", "×", speed(ours, byHand), atLeast(0.9)},
		{l, "pgstore", "`pgstore` with batches: speed against a hand-written pgx loop", "×", speed(ours, byHand), atLeast(0.9)},
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }
