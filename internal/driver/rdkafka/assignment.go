//go:build cgo

package rdkafka

import (
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
	"github.com/harken/harken/listener"
)

// A partition is an assigned partition and its position.
type partition struct {
	listener.TopicPartition
	next    int64 // no record before this offset is due; None for the earliest
	epoch   int32 // the highest leader epoch seen, or None
	topicID driver.TopicID

	paused         bool // by Pause
	recreated      bool // librdkafka has moved on to another topic than topicID
	timesForbidden int  // how often it has been reported as that
}

// stopped reports whether librdkafka should not fetch p.
func (p *partition) stopped() bool { return p.paused || p.recreated }

// An assignment is a set of partitions. The zero value is empty.
type assignment struct {
	all  map[listener.TopicPartition]*partition
	last *partition // records come in runs, so this saves nearly every lookup
}

// get returns nil if name is not assigned.
func (a *assignment) get(name listener.TopicPartition) *partition {
	if a.last == nil || a.last.TopicPartition != name {
		a.last = a.all[name]
	}
	return a.last
}

func (a *assignment) add(starts []driver.Offset) {
	if a.all == nil {
		a.all = map[listener.TopicPartition]*partition{}
	}
	for _, at := range starts {
		a.all[at.TopicPartition] = &partition{TopicPartition: at.TopicPartition, next: at.Offset, epoch: at.Epoch, topicID: at.TopicID}
	}
	a.last = nil
}

// remove takes ps out, and returns those that were assigned.
func (a *assignment) remove(ps []listener.TopicPartition) (removed []listener.TopicPartition) {
	for _, name := range ps {
		if a.all[name] != nil {
			delete(a.all, name)
			removed = append(removed, name)
		}
	}
	a.last = nil
	return removed
}

func (c *consumer) Assign(starts []driver.Offset) error {
	if c.closed {
		return errClosed
	}
	for _, start := range starts {
		if err := shared.CheckTopic(start.Topic); err != nil {
			return err
		}
	}
	c.lastChange = time.Now()
	return describe("assign", c.assign(starts, c.raw.IncrementalAssign))
}

// assign adds partitions with one of librdkafka's two calls for that.
func (c *consumer) assign(starts []driver.Offset, call func([]kafka.TopicPartition) error) error {
	given := offsetsOut(starts)
	// In librdkafka a pause outlives the assignment in which it was made.
	_ = c.raw.Resume(given) // it cannot fail on an open consumer
	if err := call(given); err != nil {
		return err
	}
	c.assigned.add(starts)
	return nil
}

func (c *consumer) Unassign(ps []listener.TopicPartition) error {
	if c.closed {
		return errClosed
	}
	return describe("unassign", c.raw.IncrementalUnassign(partitionsOut(c.assigned.remove(ps), kafka.OffsetInvalid)))
}

func (c *consumer) Pause(ps []listener.TopicPartition) error {
	if c.closed {
		return errClosed
	}
	c.lastChange = time.Now()
	var assigned []listener.TopicPartition
	for _, name := range ps {
		if p := c.assigned.get(name); p != nil {
			p.paused, assigned = true, append(assigned, name)
		}
	}
	return c.stopFetching(assigned...)
}

func (c *consumer) Resume(ps []listener.TopicPartition) error {
	if c.closed {
		return errClosed
	}
	var due []listener.TopicPartition
	for _, name := range ps {
		if p := c.assigned.get(name); p != nil {
			if p.paused = false; !p.stopped() {
				due = append(due, name)
			}
		}
	}
	return c.startFetching(due...)
}

func (c *consumer) stopFetching(ps ...listener.TopicPartition) error {
	if len(ps) == 0 {
		return nil // only syncFacts may pause nothing
	}
	return describe("pause", c.raw.Pause(partitionsOut(ps, kafka.OffsetInvalid)))
}

func (c *consumer) startFetching(ps ...listener.TopicPartition) error {
	if len(ps) == 0 {
		return nil
	}
	defer c.wakeBrokers()
	return describe("resume", c.raw.Resume(partitionsOut(ps, kafka.OffsetInvalid)))
}

// wakeBrokers wakes librdkafka's thread for each broker. A resume does not, so a
// thread that had nothing to fetch would sleep on for up to a second (2.15.1,
// rd_kafka_toppar_pause_resume; we know of no report). Setting the credentials,
// here to what they are, is the one call that wakes them without a request.
func (c *consumer) wakeBrokers() {
	_ = c.raw.SetSaslCredentials(c.username, c.password) // it cannot fail on an open consumer
}
