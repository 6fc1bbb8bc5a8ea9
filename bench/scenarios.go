package main

import (
	"slices"
	"strings"
	"time"
)

// A scenario is a set of runs that are compared with each other. In one round,
// each of its sides runs once.
type scenario struct {
	name   string
	rounds int
	sides  []side
	// warm has the last side run once beforehand, for the server's sake.
	warm bool
}

type side struct {
	name string
	job  job
}

func (s scenario) has(match func(job) bool) bool {
	return slices.ContainsFunc(s.sides, func(s side) bool { return match(s.job) })
}

// The sides that more than one scenario has.
const (
	untuned   = "confluent, defaults"
	tuned     = "confluent, tuned"
	franzLoop = "franz-go"
	springApp = "Spring"
	ideal     = "sleeping goroutines"
	byHand    = "hand-written"
	baseline  = "Harken, baseline"
)

// on names Harken's side on a driver. A variant tells several such sides apart.
func on(l library, variant ...string) string {
	return strings.Join(append([]string{"Harken on " + string(l)}, variant...), ", ")
}

// only has Harken do j on one driver.
func only(l library, j job, variant ...string) side {
	j.Peer, j.Driver = harken, l
	return side{on(l, variant...), j}
}

// both has Harken do j on each driver.
func both(j job, variant ...string) []side {
	return []side{only(franzGo, j, variant...), only(librdkafka, j, variant...)}
}

// withBaseline adds the baseline to both. The first release's bench must be able
// to do j: it has no retry topics, Concurrency or MaxInFlightBytes.
func withBaseline(j job) []side {
	old := only(librdkafka, j).job
	old.Baseline = true
	return append(both(j), side{baseline, old})
}

// A size multiplies the number of records in each run.
type size float64

func (s size) of(records int) int { return max(20, int(float64(records)*float64(s))) }

func (s size) data(records, partitions, keys int) dataset {
	return dataset{Records: s.of(records), Partitions: partitions, Keys: keys}
}

func (s size) time(d time.Duration) time.Duration {
	return time.Duration(s.of(int(d.Milliseconds()))) * time.Millisecond
}

func (s size) standard() dataset { return s.data(1_000_000, 8, 10_000) }

// brokerWarmUp fetches and commits enough for a JVM to compile both paths.
func brokerWarmUp(s size) job { return job{Peer: franz, Data: s.standard(), CommitEvery: 50} }

// scenarios lists them all. Harken's side without a variant is the one that
// -cpuprofile profiles.
func scenarios(s size) []scenario {
	const slow, slower, slowest = 5 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond
	var (
		standard = s.standard()
		deep     = s.data(3_000_000, 8, 10_000)
		shallow  = s.data(300_000, 8, 10_000)
		short    = s.data(100_000, 8, 10_000)
		queue    = s.data(150_000, 1, 10_000)
		// One record a partition shows that the consumer has started.
		quiet = dataset{Records: 8, Partitions: 8, Keys: 8}
		// These two are read to the end, and are three times the default buffers.
		heavy  = dataset{Records: s.of(24_000), Partitions: 8, Keys: 10_000, ValueSize: 10_000}
		varied = dataset{Records: s.of(1_200_000), Partitions: 8, Keys: 1_000_000, ValueSize: 200}

		wide       = dataset{Records: s.of(100_000), Partitions: min(2_000, s.of(2_000)), Keys: 10_000, ValueSize: 10_000}
		compressed = dataset{Records: s.of(3_000), Partitions: 16, Keys: 16, ValueSize: 1_000_000, Random: 1_000_000 / 30, Zstd: true}
		zeros      = dataset{Records: s.of(3_000), Partitions: 16, Keys: 16, ValueSize: 1_000_000, Zstd: true}
		letters    = dataset{Records: s.of(100_000), Partitions: 8, Keys: 10_000, Letters: true}
	)
	keyed := func(variant string, partitions, keys, maxInFlight int) side {
		return only(librdkafka, job{Data: s.data(500_000, partitions, keys), Workers: 8, ByKey: true, MaxInFlight: maxInFlight}, variant)
	}
	sleeping := func(workers, records int, sleep time.Duration) side {
		return side{ideal, job{Peer: sleepers, Records: s.of(records), Sleep: sleep, Workers: workers}}
	}
	timed := func(p peer) job {
		return job{Peer: p, Workload: latency, Data: quiet, Records: quiet.Records + s.of(560), CommitEvery: 1}
	}
	return []scenario{
		{name: "default", rounds: 3, sides: slices.Concat(
			[]side{
				{springApp, job{Peer: spring, Data: standard}},
				{franzLoop, job{Peer: franz, Data: standard, CommitEvery: pollRecords}},
			},
			withBaseline(job{Data: standard}),
			[]side{
				{tuned, job{Peer: confluentTuned, Data: standard, CommitEvery: pollRecords}},
				{untuned, job{Peer: confluentDefault, Data: standard, CommitEvery: pollRecords}},
			},
			both(job{Data: shallow, OnCommit: true}, "OnCommit"),
		)},
		{name: "async", rounds: 3, sides: slices.Concat(
			[]side{
				{springApp, job{Peer: spring, Data: standard}},
				{franzLoop, job{Peer: franz, Data: standard}},
			},
			withBaseline(job{Data: standard, AsyncCommits: true}),
			[]side{{tuned, job{Peer: confluentTuned, Data: standard}}},
		)},
		{name: "keys", rounds: 3, sides: append(
			withBaseline(job{Data: queue, Sleep: slow, Workers: 256, ByKey: true}),
			sleeping(256, 51_200, slow),
		)},
		{name: "share", rounds: 3, warm: true, sides: []side{
			// A member of Spring's fetches only once all its records are acknowledged, so it takes several to keep a pool busy.
			{springApp, job{Peer: spring, Data: queue, Sleep: slow, ShareGroup: true, Workers: 256, Concurrency: 4}},
			sleeping(256, 51_200, slow),
			only(franzGo, job{Data: queue, Sleep: slow, ShareGroup: true, Workers: 256}),
		}},
		{name: "partitions", rounds: 1, sides: append(
			// Long enough for each partition to use up its quota of MaxInFlight and be refilled.
			withBaseline(job{Data: standard, Records: s.of(12_000), Sleep: slow, Workers: 8}),
			sleeping(8, 1_600, slow),
		)},
		{name: "latency", rounds: 5, sides: slices.Concat(
			[]side{{franzLoop, timed(franz)}},
			withBaseline(timed(harken)),
			[]side{{tuned, timed(confluentTuned)}},
		)},
		{name: "retry", rounds: 1, sides: both(job{
			Workload: retry, Data: dataset{Records: 8, Partitions: 8, Keys: 8, ValueSize: 2_000}, Records: 8 + s.of(2_000),
			RetryDelays: []time.Duration{s.time(20 * time.Second)},
		})},
		{name: "backlog", rounds: 1, sides: slices.Concat(
			both(job{Data: heavy, Sleep: slow, Workers: 16}),
			both(job{Data: heavy, Sleep: slow, Workers: 8}, "8 workers"),
		)},
		{name: "workers", rounds: 1, sides: append(
			withBaseline(job{Data: varied, Sleep: slower, Workers: 4_096, ByKey: true}),
			sleeping(4_096, 163_840, slower),
		)},
		{name: "wide", rounds: 1, sides: append(
			withBaseline(job{Data: wide, Records: s.of(20_000), Sleep: slower, Workers: 64}),
			sleeping(64, 1_280, slower),
		)},
		{name: "compressed", rounds: 1, sides: withBaseline(job{Data: compressed, Records: s.of(100), Sleep: s.time(slowest)})},
		{name: "zeros", rounds: 1, sides: both(job{Data: zeros, Records: s.of(50), Sleep: s.time(slowest), MaxInFlightBytes: 8 << 20})},
		{name: "memory", rounds: 1, sides: slices.Concat(
			withBaseline(job{Data: shallow, Records: s.of(500), Sleep: slow}),
			both(job{Data: deep, Records: s.of(500), Sleep: slow}, "backlog × 10"),
		)},
		{name: "idle", rounds: 1, sides: withBaseline(job{Workload: idle, Data: quiet, Window: s.time(5 * time.Second)})},
		{name: "members", rounds: 1, sides: both(job{
			Workload: idle, Data: quiet, Window: s.time(5 * time.Second), Neighbours: max(1, int(19*min(s, 1))),
			Concurrency: 3, RetryDelays: []time.Duration{time.Second, 10 * time.Second, time.Minute},
		})},
		{name: "replay", rounds: 1, sides: both(job{Workload: replay, Data: letters})},
		{name: "scale", rounds: 3, sides: []side{
			only(librdkafka, job{Data: s.data(500_000, 8, 1_000)}),
			only(librdkafka, job{Data: s.data(500_000, 80, 1_000)}, "partitions × 10"),
			keyed("by key", 8, 1_000, 0),
			keyed("by key, partitions × 10", 80, 1_000, 0),
			keyed("by key, keys × 10", 8, 10_000, 0),
			keyed("by key, MaxInFlight × 10", 8, 1_000, 100_000),
		}},
		{name: "telemetry", rounds: 3, sides: []side{
			only(librdkafka, job{Data: standard, Profile: true}),
			only(librdkafka, job{Data: shallow, Profile: true, SDK: true}, "with the SDK"),
		}},
		{name: "transactions", rounds: 3, warm: true, sides: []side{
			only(librdkafka, job{Workload: transact, Data: short, OnCommit: true}),
			{byHand, job{Peer: confluentTuned, Workload: transact, Data: short, CommitEvery: pollRecords}},
		}},
		{name: "pgstore", rounds: 3, warm: true, sides: []side{
			only(librdkafka, job{Workload: store, Data: shallow}),
			{byHand, job{Peer: confluentTuned, Workload: store, Data: shallow, CommitEvery: pollRecords}},
		}},
	}
}
