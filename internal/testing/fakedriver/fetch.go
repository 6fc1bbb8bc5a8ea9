package fakedriver

import (
	"context"
	"fmt"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A position is where a consumer reads one partition.
type position struct {
	offset   int64
	topicID  driver.TopicID
	paused   bool
	end      int64 // as the last fetch reported it
	reported bool  // that the topic has another id
}

func (c *consumer) Poll(ctx context.Context, into *driver.Batch) (err error) {
	defer c.enter()()
	defer c.expectPoll()
	if len(into.Messages) > 0 {
		c.k.t.Errorf("%v: Poll was given a batch that is not empty", c.name)
	}
	stop(c.pollInterval)
	c.k.await(ctx, func() bool {
		if err = c.err; err != nil {
			return true
		}
		if c.k.oneIn(2) { // records come before a rebalance, or after it
			c.fetch(into)
		}
		had := len(c.positions)
		changed := c.follow(into)
		if len(c.positions) >= had && len(into.Messages) == 0 {
			c.fetch(into)
		}
		err = c.news()
		return changed || err != nil || len(into.Messages) > 0
	})
	return err
}

// fetch adds runs of records, of any length and from the partitions in any order.
func (c *consumer) fetch(into *driver.Batch) {
	if c.offline || c.silent || c.err != nil {
		return
	}
	var ready []listener.TopicPartition
	for _, p := range c.assignment() {
		if log, ok := c.readable(p); ok && c.positions[p].offset != int64(len(log)) {
			ready = append(ready, p)
		}
	}
	for len(ready) > 0 {
		p := ready[c.k.rand.IntN(len(ready))]
		if !c.fetchRun(p, into) || c.k.oneIn(4) {
			return
		}
		if log, ok := c.readable(p); !ok || c.positions[p].offset == int64(len(log)) {
			ready = without(ready, p)
		}
	}
}

func (c *consumer) readable(p listener.TopicPartition) ([]driver.Message, bool) {
	at := c.positions[p]
	log, exists := c.k.log(p)
	return log, exists && !at.paused && !c.k.forbidden[p.Topic] && !at.topicID.Differs(c.k.topics[p.Topic].id)
}

// fetchRun adds some records of p, and reports whether the batch takes more.
func (c *consumer) fetchRun(p listener.TopicPartition, into *driver.Batch) (more bool) {
	at := c.positions[p]
	log, ok := c.readable(p)
	if !ok {
		return true
	}
	if at.end = int64(len(log)); at.offset > at.end {
		at.offset = 0
	}
	length, withEnd := 1+c.k.rand.IntN(20), c.k.oneIn(2)
	next := at.offset
	c.k.mu.Unlock() // Add may ask the caller for room, who may ask for Bounds
	for more = true; more && length > 0 && next < int64(len(log)); next++ {
		if m := log[next]; !m.End {
			more, length = into.Add(&m), length-1
		} else if next == int64(len(log))-1 {
			withEnd = true
		}
	}
	if more && withEnd && next == int64(len(log)) {
		more = into.Add(&driver.Message{TopicPartition: p, Offset: next, Epoch: driver.None, End: true})
	}
	c.k.mu.Lock()
	at.offset = next
	return more
}

// news returns an error after which the consumer goes on, or nil.
func (c *consumer) news() error {
	for p, at := range c.positions {
		t := c.k.topics[p.Topic]
		if t != nil && at.topicID.Differs(t.id) && !at.reported && !at.paused && !c.offline && !c.silent {
			at.reported = true
			return &driver.Error{Class: driver.Retriable, Topic: p.Topic, Err: fmt.Errorf("topic %q has another id", p.Topic)}
		}
	}
	if time.Now().Before(c.quietTill) {
		return nil
	}
	var err error
	for _, name := range c.topics {
		if c.k.forbidden[name] {
			err = Refusal(driver.TopicAuthorizationFailed, name)
		}
	}
	if c.offline {
		err = errUnreachable
	}
	if err != nil {
		c.quietTill = time.Now().Add(errorInterval)
		c.k.after(errorInterval, func() {}) // wakes a Poll, to report it again
	}
	return err
}

func (c *consumer) assign(starts []driver.Offset) {
	for _, o := range starts {
		c.positions[o.TopicPartition] = &position{offset: max(o.Offset, 0), topicID: o.TopicID, end: driver.None}
	}
}

func (c *consumer) unassign(ps []listener.TopicPartition) {
	for _, p := range ps {
		delete(c.positions, p)
	}
}

func (c *consumer) Assign(starts []driver.Offset) error {
	defer c.enter()()
	c.assign(starts)
	return c.err
}

func (c *consumer) Unassign(ps []listener.TopicPartition) error {
	defer c.enter()()
	c.unassign(ps)
	return c.err
}

func (c *consumer) Pause(ps []listener.TopicPartition) error  { return c.setPaused(ps, true) }
func (c *consumer) Resume(ps []listener.TopicPartition) error { return c.setPaused(ps, false) }

func (c *consumer) setPaused(ps []listener.TopicPartition, paused bool) error {
	defer c.enter()()
	for _, p := range ps {
		if at := c.positions[p]; at != nil {
			at.paused = paused
		}
	}
	return c.err
}

func (c *consumer) Seek(to driver.Offset) error {
	defer c.enter()()
	at := c.positions[to.TopicPartition]
	switch {
	case c.err != nil:
		return c.err
	case at == nil:
		return Failure(driver.Rejected, "the partition is not assigned")
	case c.k.oneIn(3):
		return Failure(driver.Retriable, "the partition is not being fetched yet")
	}
	at.offset, at.reported = max(to.Offset, 0), false
	if to.TopicID != (driver.TopicID{}) {
		at.topicID = to.TopicID
	}
	return nil
}

func (c *consumer) Bounds(p listener.TopicPartition) (first, end int64) {
	c.k.mu.Lock()
	defer c.k.mu.Unlock()
	if at := c.positions[p]; at != nil && at.end != driver.None {
		return 0, at.end
	}
	return driver.None, driver.None
}
