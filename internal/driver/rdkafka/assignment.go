//go:build cgo

package rdkafka

import (
	"maps"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
	"github.com/harken/harken/listener"
)

const headStart = 200 * time.Millisecond

// rebalance runs inside Poll and Close. It always changes the assignment
// itself: if the binding has to, and fails, it blocks for ever.
func (c *consumer) rebalance(_ *kafka.Consumer, event kafka.Event) error {
	if c.closed {
		c.letGo()
		return nil
	}
	c.rebalanced, c.ordered, c.joining = true, time.Now(), time.Time{}
	incremental := c.raw.GetRebalanceProtocol() == "COOPERATIVE"
	if incremental {
		c.realign()
	}
	var err error
	switch e := event.(type) {
	case kafka.AssignedPartitions:
		err = c.assign(e.Partitions, incremental)
	case kafka.RevokedPartitions:
		err = c.revoke(e.Partitions, incremental)
	}
	if err != nil && c.fatal == nil {
		c.fatal = driver.WithClass(driver.ClientFailed, describe("change the assignment", err))
	}
	return nil
}

// letGo answers a rebalance inside Close, where librdkafka takes any answer as
// giving up everything.
//
// It may no longer want one, if the event is from before Close. It then shuts
// the group down as soon as it holds no partition, and a call that it has
// queued at that very moment never returns; one just after fails at once. Nothing
// tells the two cases apart, and the binding answers if we do not. So a member
// without partitions gives the shutdown a head start.
func (c *consumer) letGo() {
	if len(c.paused) == 0 {
		time.Sleep(headStart)
	}
	clear(c.paused)
	_ = c.raw.Unassign() // it fails only if the group is gone already
}

// realign repairs two races with the pause that librdkafka puts on every
// partition before a rebalance. That pause notes where to resume while a poll
// may be handing out one more record, which would come again; and it cancels a
// pause or resume of ours that it overtakes. Pausing once more notes the place
// afresh, and costs nothing since nothing is being fetched.
func (c *consumer) realign() {
	all := slices.Collect(maps.Keys(c.paused))
	// Neither call can fail on an open consumer.
	_ = c.raw.Pause(partitionsOut(all, kafka.OffsetInvalid))
	running := slices.DeleteFunc(all, func(p listener.TopicPartition) bool { return c.paused[p] })
	_ = c.raw.Resume(partitionsOut(running, kafka.OffsetInvalid))
}

func (c *consumer) assign(given []kafka.TopicPartition, incremental bool) error {
	starts := map[listener.TopicPartition]driver.Offset{}
	for _, o := range c.rebalancer.Assigned(partitionsIn(given)) {
		starts[o.TopicPartition] = o
	}
	for i, p := range partitionsIn(given) {
		start, ok := starts[p]
		if !ok {
			start = driver.Offset{TopicPartition: p, Offset: driver.None, Epoch: driver.None}
		}
		given[i] = offsetOut(start)
		c.guards.start(start)
		c.paused[p] = false
	}
	// A pause outlives the assignment in which it was made.
	_ = c.raw.Resume(given)
	if incremental {
		return c.raw.IncrementalAssign(given)
	}
	return c.raw.Assign(given)
}

func (c *consumer) revoke(taken []kafka.TopicPartition, incremental bool) error {
	switch {
	case len(taken) == 0:
	case c.raw.AssignmentLost():
		c.rebalancer.Lost(partitionsIn(taken))
		c.joining = time.Now()
	default:
		c.rebalancer.Revoked(partitionsIn(taken))
	}
	c.batch.Remove(partitionsIn(taken))
	for _, p := range partitionsIn(taken) {
		delete(c.paused, p)
		c.guards.stop(p)
	}
	if incremental {
		return c.raw.IncrementalUnassign(taken)
	}
	return c.raw.Unassign()
}

func partitionsIn(ps []kafka.TopicPartition) []listener.TopicPartition {
	in := make([]listener.TopicPartition, len(ps))
	for i, p := range ps {
		in[i] = partitionIn(p)
	}
	return in
}

func (c *consumer) Assign(starts []driver.Offset) error {
	if c.closed {
		return errClosed
	}
	for _, start := range starts {
		if err := shared.CheckTopic(start.Topic); err != nil {
			return describe("assign", err)
		}
	}
	c.ordered = time.Now()
	given := offsetsOut(starts)
	_ = c.raw.Resume(given)
	if err := c.raw.IncrementalAssign(given); err != nil {
		return describe("assign", err)
	}
	for _, start := range starts {
		c.guards.start(start)
		c.paused[start.TopicPartition] = false
	}
	return nil
}

func (c *consumer) Unassign(ps []listener.TopicPartition) error {
	if c.closed {
		return errClosed
	}
	taken := c.mark(ps, false)
	for _, p := range ps {
		delete(c.paused, p)
		c.guards.stop(p)
	}
	return describe("unassign", c.raw.IncrementalUnassign(taken))
}

func (c *consumer) Pause(ps []listener.TopicPartition) error {
	if c.closed {
		return errClosed
	}
	c.ordered = time.Now()
	return describe("pause", c.raw.Pause(c.mark(ps, true)))
}

func (c *consumer) Resume(ps []listener.TopicPartition) error {
	if c.closed {
		return errClosed
	}
	resumed := c.mark(ps, false)
	if err := c.raw.Resume(resumed); err != nil {
		return describe("resume", err)
	}
	c.wakeLeaders(partitionsIn(resumed))
	return nil
}

// wakeLeaders sends the leaders of ps a request whose answer does not matter.
// A resume does not wake librdkafka's thread for a broker that it was fetching
// nothing from, which would sleep on for up to a second.
func (c *consumer) wakeLeaders(ps []listener.TopicPartition) {
	if len(ps) == 0 || !c.enter() {
		return
	}
	go func() {
		defer c.leave()
		_, _ = c.raw.OffsetsForTimes(partitionsOut(ps, kafka.OffsetEnd), 4000)
	}()
}

// mark notes whether ps are paused, and returns those that are assigned.
func (c *consumer) mark(ps []listener.TopicPartition, paused bool) []kafka.TopicPartition {
	var assigned []listener.TopicPartition
	for _, p := range ps {
		if _, ok := c.paused[p]; ok {
			c.paused[p] = paused
			assigned = append(assigned, p)
		}
	}
	return partitionsOut(assigned, kafka.OffsetInvalid)
}
