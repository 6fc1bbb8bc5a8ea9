package fakedriver

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A consumer is a [driver.Consumer]. This file has its side of the group.
type consumer struct {
	client
	group                           *group
	clientID, instance              string
	cooperative                     bool
	sessionTimeout, maxPollInterval time.Duration

	topics     []string
	rebalancer driver.Rebalancer
	generation int
	joining    bool   // it waits for the other members
	mustJoin   bool   // whether or not the group is rebalancing
	expelled   bool   // and has yet to notice
	offer      *offer // that it has yet to take up

	session, pollInterval *time.Timer // each expels it

	positions map[listener.TopicPartition]*position
	silent    bool
	busy      bool      // the poller is in a call
	quietTill time.Time // no further error is reported before
}

// enter takes the lock for a method that only the poller may call.
func (c *consumer) enter() (leave func()) {
	c.k.mu.Lock()
	if c.busy {
		c.k.t.Errorf("%v: two of the poller's methods were called at once", c.name)
	}
	c.busy = true
	return func() {
		c.busy = false
		c.k.mu.Unlock()
	}
}

func (c *consumer) Connect(ctx context.Context) error {
	defer c.enter()()
	return c.reach(ctx)
}

func (c *consumer) Subscribe(topics []string, r driver.Rebalancer) error {
	defer c.enter()()
	c.topics, c.rebalancer, c.mustJoin = slices.Clone(topics), r, true
	return c.err
}

func (c *consumer) Close(ctx context.Context) error {
	defer c.enter()()
	if !slices.Contains(c.consumers, c) {
		return errClosed
	}
	heartbeats := c.err == nil && !c.offline
	c.err, c.consumers = errClosed, without(c.consumers, c)
	stop(c.pollInterval)
	c.k.emit(Event{Kind: Released, Client: c.name, Partitions: c.assignment()})
	c.k.emit(Event{Kind: Closed, Client: c.name})
	c.k.wake()
	left := false
	go c.k.change(func() {
		c.k.await(context.Background(), func() bool { return c.requests == 0 })
		if left = true; heartbeats && c.instance == "" {
			c.expel()
		}
		c.missHeartbeats()
	})
	if !c.k.await(ctx, func() bool { return left }) {
		return &driver.Error{Class: driver.Retriable, Err: ctx.Err()}
	}
	return nil
}

func (c *consumer) expel() {
	if c.group.has(c) {
		c.expelled, c.joining, c.offer = true, false, nil
		c.group.remove(c)
	}
}

func (c *consumer) missHeartbeats() {
	if c.session == nil {
		c.session = c.k.after(c.sessionTimeout, c.expel)
	}
}

func (c *consumer) resumeHeartbeats() {
	if c.err == nil {
		stop(c.session)
		c.session = nil
	}
}

// expectPoll starts max.poll.interval.ms.
func (c *consumer) expectPoll() {
	if c.pollInterval != nil {
		c.pollInterval.Reset(c.maxPollInterval)
		return
	}
	c.pollInterval = c.k.after(c.maxPollInterval, func() {
		if c.err == nil && c.group.has(c) {
			c.k.emit(Event{Kind: PolledLate, Client: c.name})
			c.expel()
		}
	})
}

func stop(t *time.Timer) {
	if t != nil {
		t.Stop()
	}
}

func (c *consumer) assignment() []listener.TopicPartition {
	return slices.SortedFunc(maps.Keys(c.positions), byName)
}

// follow takes the consumer's next step in the group's protocol, and reports
// whether its assignment has changed.
func (c *consumer) follow(batch *driver.Batch) (changed bool) {
	switch {
	case c.rebalancer == nil:
	case c.expelled:
		c.expelled = false
		return c.release(c.assignment(), c.rebalancer.Lost, batch) || c.follow(batch)
	case c.offline:
	case c.offer != nil:
		c.takeOffer(batch)
		return true
	case c.joining:
	case c.mustJoin || c.group.rebalancing || !c.group.has(c):
		if !c.cooperative && c.release(c.assignment(), c.rebalancer.Revoked, batch) {
			c.mustJoin = true
			return true
		}
		c.mustJoin = false
		c.group.join(c)
		c.k.wake()
		return c.follow(batch)
	}
	return false
}

// takeOffer gives up what the offer leaves out, or else takes what is new in it.
func (c *consumer) takeOffer(batch *driver.Batch) {
	o := c.offer
	c.generation = o.generation
	gone := slices.DeleteFunc(c.assignment(), func(p listener.TopicPartition) bool { return slices.Contains(o.partitions, p) })
	if c.release(gone, c.rebalancer.Revoked, batch) {
		c.mustJoin = true
		return
	}
	c.offer = nil
	added := slices.DeleteFunc(o.partitions, func(p listener.TopicPartition) bool { return c.positions[p] != nil })
	c.k.emit(Event{Kind: Assigned, Client: c.name, Partitions: added, Polled: len(batch.Messages)})
	var starts []driver.Offset
	c.callBack(func() { starts = c.rebalancer.Assigned(slices.Clone(added)) })
	if !slices.EqualFunc(starts, added, func(o driver.Offset, p listener.TopicPartition) bool { return o.TopicPartition == p }) {
		c.k.t.Errorf("%v: Assigned(%v) returned %v", c.name, added, starts)
	}
	c.assign(starts)
}

// release gives up ps through tell, and reports whether there were any.
func (c *consumer) release(ps []listener.TopicPartition, tell func([]listener.TopicPartition), batch *driver.Batch) bool {
	if len(ps) == 0 {
		return false
	}
	batch.Remove(ps)
	c.callBack(func() { tell(slices.Clone(ps)) })
	c.unassign(ps)
	c.k.emit(Event{Kind: Released, Client: c.name, Partitions: ps})
	return true
}

// callBack runs a method of the Rebalancer without the lock, on either goroutine.
func (c *consumer) callBack(f func()) {
	elsewhere := c.k.oneIn(2)
	c.expectPoll()
	c.k.mu.Unlock()
	defer c.k.mu.Lock()
	if !elsewhere {
		f()
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

func (c *consumer) Membership() (driver.Membership, error) {
	c.k.mu.Lock()
	defer c.k.mu.Unlock()
	return membership{c, c.generation}, c.err
}

func (c *consumer) Commit(ctx context.Context, offsets []driver.Offset) error {
	offsets = slices.Clone(offsets)
	c.k.mu.Lock()
	sender := membership{c, c.generation}
	c.k.mu.Unlock()
	return c.request(ctx, Request{Kind: Commit, Client: c.name, Offsets: offsets}, func(f Fault) error {
		if err := sender.check(); err != nil {
			return err
		}
		return c.group.store(c.name, offsets, f.Refused)
	})
}

func (c *consumer) Committed(ctx context.Context, ps []listener.TopicPartition) ([]driver.Offset, error) {
	return query(ctx, c, Committed, ps, func(p listener.TopicPartition) (driver.Offset, error) {
		if c.k.forbidden[p.Topic] {
			return driver.Offset{}, Refusal(driver.TopicAuthorizationFailed, p.Topic)
		}
		return c.group.committed(p), nil
	})
}

// query sends a request that has one answer for each partition.
func query[T any](ctx context.Context, c *consumer, kind RequestKind, ps []listener.TopicPartition,
	answer func(listener.TopicPartition) (T, error),
) ([]T, error) {
	ps, answers := slices.Clone(ps), make([]T, len(ps))
	if err := c.Ping(ctx); err != nil {
		return nil, err
	}
	if err := c.request(ctx, Request{Kind: kind, Client: c.name}, func(Fault) (err error) {
		for i := 0; i < len(ps) && err == nil; i++ {
			answers[i], err = answer(ps[i])
		}
		return err
	}); err != nil {
		return nil, err
	}
	return answers, nil
}
