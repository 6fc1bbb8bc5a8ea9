package main

import (
	"fmt"
	"math"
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

// A library is a Kafka client that Harken has a driver for.
type library string

const (
	librdkafka library = "librdkafka"
	franzGo    library = "franz-go"
)

var libraries = []library{franzGo, librdkafka}

// A workload is what a run does besides reading records.
type workload string

const (
	drain    workload = ""         // nothing
	latency  workload = "latency"  // times records that arrive while it runs
	idle     workload = "idle"     // waits on a topic where nothing arrives
	transact workload = "transact" // copies each record to Output, in Kafka transactions
	store    workload = "store"    // copies each batch to PostgreSQL, with its offset
	retry    workload = "retry"    // fails once on each record that arrives while it runs
	replay   workload = "replay"   // is the command "harken dlt replay --execute"
)

// pollRecords is Harken's and Spring's default poll, and so how often they commit.
const pollRecords = 500

// A dataset describes a topic's contents.
type dataset struct {
	Records, Partitions, Keys int

	ValueSize int  // zero means 100 bytes
	Random    int  // how many of those bytes are random; the rest are zeros
	Zstd      bool // compress, with one record in each batch
	Letters   bool // give each record the headers of a dead letter
}

// A job is one run of one peer. The parent hands it to a child process as JSON.
// A baseline build reads it too, so fields keep their names and meanings.
type job struct {
	Peer     peer
	Driver   library // Harken's
	Baseline bool    // run by the program that -baseline names
	Workload workload
	Data     dataset
	// Records is how many to handle. Zero means all of Data; fewer leaves a backlog.
	Records int
	Sleep   time.Duration // in the handler
	Window  time.Duration // how long an idle run is watched

	// CommitEvery is the records between a hand-written loop's commits. With
	// zero it commits once, after the clock has stopped.
	CommitEvery int

	// These go into Harken's Config. Workers also counts sleepers. In a share
	// group, Spring takes Workers and Concurrency too: see SharePeer.java.
	ShareGroup           bool
	Workers, MaxInFlight int
	MaxInFlightBytes     int
	Concurrency          int
	RetryDelays          []time.Duration // no two alike
	ByKey, AsyncCommits  bool
	OnCommit             bool // count commits through the hook
	SDK                  bool // install OpenTelemetry's SDK

	// Neighbours is the number of further containers in an idle process, each
	// with a group of its own.
	Neighbours int

	Profile     bool   // count CPU samples in telemetry
	ProfilePath string // and keep the profile here

	Brokers                        []string
	Topic, Group, Output, Postgres string
}

// partial reports whether the run stops with a backlog left.
func (j job) partial() bool { return j.Records < j.Data.Records }

// library returns the Kafka client that j runs on, if Harken has a driver for it.
func (j job) library() library {
	switch j.Peer {
	case confluentDefault, confluentTuned:
		return librdkafka
	case franz:
		return franzGo
	}
	return j.Driver
}

// live reports whether records are sent while the run is under way.
func (j job) live() bool { return j.Workload == latency || j.Workload == retry }

// retries is the number of records that come back through a retry topic.
func (j job) retries() int {
	if j.Workload != retry {
		return 0
	}
	return j.Records - j.Data.Records
}

// retrySuffixes are what Harken adds to the topic and the group for each retry delay.
func (j job) retrySuffixes() (suffixes []string) {
	if len(j.RetryDelays) == 1 {
		return []string{"-retry"}
	}
	for _, d := range j.RetryDelays {
		suffixes = append(suffixes, fmt.Sprintf("-retry-%d", d.Milliseconds()))
	}
	return suffixes
}

// A result is what a child measured.
type result struct {
	Handled  int64         `json:"handled"`
	Checksum uint64        `json:"checksum"`
	Commits  int64         `json:"commits,omitempty"` // zero if they were not counted
	Elapsed  time.Duration `json:"elapsed"`           // from the first record to the last commit
	CPU      time.Duration `json:"cpu"`               // of all threads, from before the client is made
	Allocs   uint64        `json:"allocs,omitempty"`
	PeakRSS  int64         `json:"peakRSS"`

	Fetched int64 `json:"fetched,omitempty"` // bytes received; zero if they were not counted
	Stored  int64 `json:"stored,omitempty"`  // bytes of the handled records on the broker; the parent fills it in
	Retried int64 `json:"retried,omitempty"` // records handled from a retry topic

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

func (r result) peakMiB() float64 { return float64(r.PeakRSS) / (1 << 20) }

// fetchRatio is 1 if each handled record was fetched once, and NaN if unknown.
func (r result) fetchRatio() float64 {
	if r.Fetched == 0 || r.Stored == 0 {
		return math.NaN()
	}
	return float64(r.Fetched) / float64(r.Stored)
}

// fingerprint is a record's term in a checksum that no order changes. The
// Spring peer computes the same.
func fingerprint(partition int32, offset int64) uint64 {
	id := uint64(partition)<<32 + uint64(offset) + 1
	return id * id
}
