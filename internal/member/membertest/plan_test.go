package membertest

import (
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
)

const (
	group       = "g"
	outputTopic = "out"
	deadTopic   = "dead"

	sessionTimeout = 400 * time.Millisecond
	patience       = 3 * time.Minute // on synctest's clock
)

var (
	sources     = []string{"a", "b"}
	retryDelays = []time.Duration{20 * time.Millisecond, 70 * time.Millisecond}
	// suffixes name the topics and groups that a failing record passes through.
	suffixes = []string{"", "-retry-20", "-retry-70"}
)

// A plan is what a seed chooses before a history starts.
type plan struct {
	// Rough histories have crashes, outages, lost partitions, commits that fail
	// and calls that outlive DrainTimeout. The others must repeat nothing.
	Rough bool
	// These add steps and faults of their own.
	Seeks, TopicsChange, ClientsFail bool

	Partitions          int // of each topic
	Cooperative, Static bool

	Mode                              ackmode.Mode
	Ordering                          container.Ordering
	Batch, BatchWait, Async           bool
	Workers, Concurrency              int
	MaxPoll, MaxInFlight              int
	Transactions, RefusedSends, Store bool
	RetryTopics, CommitMetadata       bool
	DrainTimeout, CommitTimeout       time.Duration
}

func oneOf[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

func newPlan(r *rand.Rand) plan {
	oneIn := func(n int) bool { return r.IntN(n) == 0 }
	p := plan{
		Seeks:      oneIn(4),
		Partitions: 1 + r.IntN(3), Cooperative: oneIn(2), Static: oneIn(5),
		Mode: oneOf(r, ackmode.Batch, ackmode.Record, ackmode.Count, ackmode.Time, ackmode.CountTime,
			ackmode.Auto, ackmode.Manual, ackmode.ManualImmediate),
		Ordering: oneOf(r, container.ByPartition, container.ByKey, container.Unordered),
		Async:    oneIn(3), Workers: oneOf(r, 1, 1, 2, 8), Concurrency: oneOf(r, 1, 1, 2),
		MaxPoll: oneOf(r, 1, 5, 50), MaxInFlight: oneOf(r, 4, 30, 1000),
		RetryTopics: oneIn(5), CommitMetadata: oneIn(8),
		DrainTimeout: 5 * time.Second, CommitTimeout: 5 * time.Second,
	}
	p.Batch = p.Mode != ackmode.Record && oneIn(3)
	p.BatchWait = p.Batch && oneIn(2)
	if !p.manual() {
		p.Transactions = oneIn(3)
		p.RefusedSends = p.Transactions && oneIn(2)
		p.Store = !p.Transactions && oneIn(3)
	}
	if p.Store {
		p.Ordering = container.ByPartition
	}
	if p.Rough = oneIn(2); p.Rough {
		p.DrainTimeout, p.CommitTimeout, p.ClientsFail = 200*time.Millisecond, 300*time.Millisecond, oneIn(2)
	}
	// An offset to seek to does not say which topic it is for, and nor does a commit with the user's metadata.
	p.TopicsChange = !p.Seeks && oneIn(2) && (!p.CommitMetadata || p.Store)
	return p
}

func (p plan) manual() bool { return p.Mode == ackmode.Manual || p.Mode == ackmode.ManualImmediate }

// exactlyOnce reports whether a call's effect commits together with its offset.
func (p plan) exactlyOnce() bool { return p.Transactions || p.Store }

// repeatsNothing reports whether promise 4 holds without any of its limits.
func (p plan) repeatsNothing() bool {
	inOrder := p.Ordering == container.ByPartition && !p.manual()
	copies := p.Seeks && p.RetryTopics // the model cannot tell two forwards of one record apart
	return !p.Rough && !p.TopicsChange && !copies && (inOrder || !p.CommitMetadata || p.Transactions)
}

// suffixes returns those of the topics and groups that the containers use.
func (p plan) suffixes() []string {
	if p.RetryTopics {
		return suffixes
	}
	return suffixes[:1]
}

// maxPollInterval leaves room for a revoke and for OnAssigned, but not for a slow call.
func (p plan) maxPollInterval() time.Duration {
	return p.DrainTimeout + p.CommitTimeout + 600*time.Millisecond
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

// config returns a container's Config, without its driver and its functions.
func (p plan) config(instance string) container.Config {
	c := container.Config{
		Brokers: []string{"fake"}, Group: group, Topics: sources,
		AckMode: p.Mode, Ordering: p.Ordering, AsyncCommits: p.Async,
		Workers: p.Workers, Concurrency: p.Concurrency, MaxPollRecords: p.MaxPoll, MaxInFlight: p.MaxInFlight,
		DrainTimeout: p.DrainTimeout, CommitTimeout: p.CommitTimeout, IdleAfter: 100 * time.Millisecond,
		ErrorHandler: errorhandler.Policy{
			Attempts: 2,
			BackOff:  func() backoff.BackOff { return backoff.NewConstantBackOff(7 * time.Millisecond) },
		},
		Properties: map[string]string{"session.timeout.ms": millis(sessionTimeout), "max.poll.interval.ms": millis(p.maxPollInterval())},
	}
	if p.Mode == ackmode.Count || p.Mode == ackmode.CountTime {
		c.AckCount = 4
	}
	if p.Mode == ackmode.Time || p.Mode == ackmode.CountTime || p.Mode == ackmode.Auto {
		c.AckTime = 60 * time.Millisecond
	}
	if p.BatchWait {
		c.BatchWait = 15 * time.Millisecond
	}
	if p.Transactions {
		c.TransactionalID = "t"
	}
	if p.RetryTopics {
		c.ErrorHandler.RetryTopics.Delays = retryDelays
	}
	if p.CommitMetadata {
		c.CommitMetadata = func(container.TopicPartition, int64) string { return "note" }
	}
	if p.Cooperative {
		c.Properties["partition.assignment.strategy"] = "cooperative-sticky"
	}
	if p.Static {
		c.Properties["group.instance.id"] = instance
	}
	return c
}

// patience is how long a history may take to catch up. A topic's error can hide a
// silent client for ten minutes.
func (p plan) patience() time.Duration {
	if p.TopicsChange && p.ClientsFail {
		return patience + 10*time.Minute
	}
	return patience
}
