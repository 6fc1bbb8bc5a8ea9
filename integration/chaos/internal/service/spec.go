// Package service is the consumer under test: a container, used through the
// public API, that journals what it does.
package service

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/integration/chaos/internal/check"
)

// A Protocol is a way in which a group rebalances.
type Protocol string

// The protocols.
const (
	Eager       Protocol = "eager"
	Cooperative Protocol = "cooperative"
	Consumer    Protocol = "consumer"
)

// A Job is what the handler does with a record, besides journalling it.
type Job int

// The jobs.
const (
	Nothing  Job = iota
	Pipeline     // sends it to the topic Name-out
	Ledger       // adds it to an account in the table Name
)

// A Spec describes one group's consumers. A record's value is its ID, in decimal.
type Spec struct {
	check.Settings
	Name     string // of the group and its topic
	Brokers  []string
	Journal  string // a path
	Postgres string // a URL

	GroupType container.GroupType
	Ordering  container.Ordering
	Protocol  Protocol
	Static    bool
	Session   time.Duration // of the classic protocols; the broker sets the other's
	// TransactionTimeout is twice the session, and at most 10 s, unless it is set.
	TransactionTimeout time.Duration

	Job         Job
	ExactlyOnce bool
	Work        time.Duration // the mean time that a record takes
	Flaky       int           // one record in so many fails at first
	Poison      int           // and one in so many fails for good
	Slow        int           // if not 0, one in so many takes slowWork longer
	EarlyAcks   bool          // the handler acks before it works, which loses records
}

// IsPoison reports whether a record belongs in the dead-letter topic.
func (s Spec) IsPoison(id int) bool { return id%s.Poison == s.Poison-1 }

// IsForwarded reports whether a record goes through the retry topic.
func (s Spec) IsForwarded(id int) bool { return s.RetryTopics && s.isFlaky(id) }

func (s Spec) isFlaky(id int) bool { return id%s.Flaky == 1 }

func (s Spec) isSlow(id int) bool { return s.Slow > 0 && id%s.Slow == 2 }

// Shares reports whether the group is a share group.
func (s Spec) Shares() bool { return s.GroupType == container.ShareGroup }

// retryDelays are equal, so that a record passes through one topic twice.
func (s Spec) retryDelays() []time.Duration {
	if !s.RetryTopics {
		return nil
	}
	return []time.Duration{50 * time.Millisecond, 50 * time.Millisecond}
}

// RetryName returns the name of the retry topic, and of its group.
func (s Spec) RetryName() string { return s.Name + "-retry" }

// String describes how the container is set up.
func (s Spec) String() string {
	text := fmt.Sprintf("%v, %s", s.AckMode, cmp.Or(s.Protocol, "share group"))
	if s.Workers > 1 {
		text += fmt.Sprintf(", %d workers %v", s.Workers, s.Ordering)
	}
	if s.Batch {
		text += ", batches"
	}
	if s.AsyncCommits {
		text += ", async"
	}
	if s.Static {
		text += ", static"
	}
	if s.Concurrency > 1 {
		text += fmt.Sprintf(", %d members", s.Concurrency)
	}
	if s.RetryTopics {
		text += ", retry topic"
	}
	if s.LateAcks {
		text += ", late acks"
	}
	if s.EarlyAcks {
		text += ", early acks"
	}
	return text
}

// Lane returns the order that the container promises.
func (s Spec) Lane() check.Lane {
	return map[container.Ordering]check.Lane{
		container.ByPartition: check.ByPartition, container.ByKey: check.ByKey, container.Unordered: check.Unordered,
	}[s.Ordering]
}

func (s Spec) properties(slot int) map[string]string {
	p := map[string]string{"fetch.wait.max.ms": "500"}
	if s.Shares() {
		return p
	}
	if s.Static {
		p["group.instance.id"] = "slot" + strconv.Itoa(slot)
	}
	if s.Job == Pipeline && s.ExactlyOnce {
		p["transaction.timeout.ms"] = strconv.Itoa(int(cmp.Or(s.TransactionTimeout, min(2*s.Session, 10*time.Second)).Milliseconds()))
	}
	if s.Protocol == Consumer {
		p["group.protocol"] = "consumer"
		return p
	}
	if s.Protocol == Cooperative {
		p["partition.assignment.strategy"] = "cooperative-sticky"
	}
	p["session.timeout.ms"] = strconv.Itoa(int(s.Session.Milliseconds()))
	p["heartbeat.interval.ms"] = "400"
	return p
}
