package main

import (
	"slices"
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
	ours    = "Harken"
	tuned   = "confluent, tuned"
	franzGo = "franz-go"
	ideal   = "sleeping goroutines"
	byHand  = "hand-written"
)

// A size multiplies the number of records in each run.
type size float64

func (s size) of(records int) int { return max(20, int(float64(records)*float64(s))) }

func (s size) data(records, partitions, keys int) dataset {
	return dataset{s.of(records), partitions, keys}
}

func (s size) standard() dataset { return s.data(1_000_000, 8, 10_000) }

// brokerWarmUp fetches and commits enough for a JVM to compile both paths.
func brokerWarmUp(s size) job { return job{Peer: franz, Data: s.standard(), CommitEvery: 50} }

// scenarios lists them all. A side that is named ours is the one that
// -cpuprofile profiles.
func scenarios(s size) []scenario {
	const slow = 5 * time.Millisecond
	var (
		standard = s.standard()
		deep     = s.data(3_000_000, 8, 10_000)
		shallow  = s.data(300_000, 8, 10_000)
		short    = s.data(100_000, 8, 10_000)
		quiet    = dataset{8, 8, 8} // one record a partition shows that the consumer has started
	)
	keyed := func(partitions, keys, maxInFlight int) job {
		return job{Peer: harken, Data: s.data(500_000, partitions, keys), Workers: 8, ByKey: true, MaxInFlight: maxInFlight}
	}
	return []scenario{
		{name: "default", rounds: 5, sides: []side{
			{"confluent, defaults", job{Peer: confluentDefault, Data: standard, CommitEvery: pollRecords}},
			{tuned, job{Peer: confluentTuned, Data: standard, CommitEvery: pollRecords}},
			{ours, job{Peer: harken, Data: standard}},
			{franzGo, job{Peer: franz, Data: standard, CommitEvery: pollRecords}},
			{"Spring", job{Peer: spring, Data: standard}},
			{"Harken with OnCommit", job{Peer: harken, Data: standard, OnCommit: true}},
		}},
		{name: "async", rounds: 5, sides: []side{
			{tuned, job{Peer: confluentTuned, Data: standard}},
			{ours, job{Peer: harken, Data: standard, AsyncCommits: true}},
			{franzGo, job{Peer: franz, Data: standard}},
		}},
		{name: "keys", rounds: 3, sides: []side{
			{ours, job{Peer: harken, Data: s.data(150_000, 1, 10_000), Sleep: slow, Workers: 256, ByKey: true}},
			{ideal, job{Peer: sleepers, Records: s.of(51_200), Sleep: slow, Workers: 256}},
		}},
		{name: "partitions", rounds: 3, sides: []side{
			// Long enough for each partition to use up its share of MaxInFlight and be refilled.
			{ours, job{Peer: harken, Data: standard, Records: s.of(12_000), Sleep: slow, Workers: 8}},
			{ideal, job{Peer: sleepers, Records: s.of(1_600), Sleep: slow, Workers: 8}},
		}},
		{name: "latency", rounds: 5, sides: []side{
			{ours, job{Peer: harken, Workload: latency, Data: quiet, Records: quiet.Records + s.of(560)}},
			{tuned, job{Peer: confluentTuned, Workload: latency, Data: quiet, Records: quiet.Records + s.of(560), CommitEvery: 1}},
		}},
		{name: "idle", rounds: 3, sides: []side{
			{ours, job{Peer: harken, Workload: idle, Data: quiet, Window: time.Duration(s.of(5_000)) * time.Millisecond}},
		}},
		{name: "memory", rounds: 3, sides: []side{
			{ours, job{Peer: harken, Data: shallow, Records: s.of(500), Sleep: slow}},
			{"backlog × 10", job{Peer: harken, Data: deep, Records: s.of(500), Sleep: slow}},
		}},
		{name: "scale", rounds: 3, sides: []side{
			{ours, job{Peer: harken, Data: s.data(500_000, 8, 1_000)}},
			{"partitions × 10", job{Peer: harken, Data: s.data(500_000, 80, 1_000)}},
			{"by key", keyed(8, 1_000, 0)},
			{"by key, partitions × 10", keyed(80, 1_000, 0)},
			{"by key, keys × 10", keyed(8, 10_000, 0)},
			{"by key, MaxInFlight × 10", keyed(8, 1_000, 100_000)},
		}},
		{name: "telemetry", rounds: 3, sides: []side{
			{ours, job{Peer: harken, Data: standard, Profile: true}},
			{"Harken with the SDK", job{Peer: harken, Data: shallow, Profile: true, SDK: true}},
		}},
		{name: "transactions", rounds: 5, warm: true, sides: []side{
			{ours, job{Peer: harken, Workload: transact, Data: short, OnCommit: true}},
			{byHand, job{Peer: confluentTuned, Workload: transact, Data: short, CommitEvery: pollRecords}},
		}},
		{name: "pgstore", rounds: 5, warm: true, sides: []side{
			{ours, job{Peer: harken, Workload: store, Data: shallow}},
			{byHand, job{Peer: confluentTuned, Workload: store, Data: shallow, CommitEvery: pollRecords}},
		}},
	}
}
