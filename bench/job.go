package main

import (
	"time"
)

// A peer is a program that can be measured.
type peer string

const (
	harken           peer = "harken"
	confluentDefault peer = "confluent-default"
	confluentTuned   peer = "confluent-tuned"
	franz            peer = "franz-go"
	spring           peer = "spring"
	sleepers         peer = "sleepers" // goroutines that only sleep, without Kafka
	fakeBroker       peer = "kfake"    // not measured: a broker, until its input closes
)

// A workload is what a run does besides reading records.
type workload string

const (
	drain    workload = ""         // nothing
	latency  workload = "latency"  // times records that arrive while it runs
	idle     workload = "idle"     // waits on a topic where nothing arrives
	transact workload = "transact" // copies each record to Output, in Kafka transactions
	store    workload = "store"    // copies each batch to PostgreSQL, with its offset
)

// pollRecords is Harken's and Spring's default poll, and so how often they commit.
const pollRecords = 500

// A dataset describes a topic's contents.
type dataset struct{ Records, Partitions, Keys int }

// A job is one run of one peer. The parent hands it to a child process as JSON.
type job struct {
	Peer     peer
	Workload workload
	Data     dataset
	// Records is how many to handle. Zero means all of Data; fewer leaves a backlog.
	Records int
	Sleep   time.Duration // in the handler
	Window  time.Duration // how long an idle run is watched

	// CommitEvery is the records between a hand-written loop's commits. With
	// zero it commits once, after the clock has stopped.
	CommitEvery int

	// These go into Harken's Config. Workers also counts sleepers.
	Workers, MaxInFlight int
	ByKey, AsyncCommits  bool
	OnCommit             bool // count commits through the hook
	SDK                  bool // install OpenTelemetry's SDK

	Profile     bool   // count CPU samples in telemetry
	ProfilePath string // and keep the profile here

	Brokers                        []string
	Topic, Group, Output, Postgres string
}

// partial reports whether the run stops with a backlog left.
func (j job) partial() bool { return j.Records < j.Data.Records }

// A result is what a child measured.
type result struct {
	Handled  int64         `json:"handled"`
	Checksum uint64        `json:"checksum"`
	Commits  int64         `json:"commits,omitempty"` // zero if they were not counted
	Elapsed  time.Duration `json:"elapsed"`           // from the first record to the last commit
	CPU      time.Duration `json:"cpu"`               // of all threads, from before the client is made
	Allocs   uint64        `json:"allocs,omitempty"`
	PeakRSS  int64         `json:"peakRSS"`

	InFlight         int           `json:"inFlight,omitempty"` // Harken's, half way through
	P99              time.Duration `json:"p99,omitempty"`
	IdleShare        float64       `json:"idleShare,omitempty"` // of one core
	Samples          int64         `json:"samples,omitempty"`
	TelemetrySamples int64         `json:"telemetrySamples,omitempty"`
}

func (r result) rate() float64         { return float64(r.Handled) / r.Elapsed.Seconds() }
func (r result) cpuPerRecord() float64 { return r.CPU.Seconds() * 1e6 / float64(r.Handled) }
func (r result) allocsPerRecord() float64 {
	return float64(r.Allocs) / float64(r.Handled)
}

// fingerprint is a record's term in a checksum that no order changes. The
// Spring peer computes the same.
func fingerprint(partition int32, offset int64) uint64 {
	id := uint64(partition)<<32 + uint64(offset) + 1
	return id * id
}
