package share

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/backlog"
	"github.com/harken/harken/listener"
)

// A CatchUp finds out when the group has finished the records that existed when the
// container joined it. The watcher reports to it. Any goroutine may wait for it.
type CatchUp struct {
	done    chan struct{}
	finish  func()
	waiters atomic.Int32
	wake    await.Signal
	backlog *backlog.Backlog // only the watcher uses it
}

// NewCatchUp returns a CatchUp that has not caught up.
func NewCatchUp() *CatchUp {
	c := &CatchUp{done: make(chan struct{}), wake: await.NewSignal()}
	c.finish = sync.OnceFunc(func() { close(c.done) })
	return c
}

// NoTopics says that the container has started with nothing to read.
func (c *CatchUp) NoTopics() { c.finish() }

// Wait returns true once the group has caught up, and false if ctx ends first.
func (c *CatchUp) Wait(ctx context.Context) bool {
	c.waiters.Add(1)
	defer c.waiters.Add(-1)
	if !c.caughtUp() {
		c.wake.Raise()
	}
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	return c.caughtUp()
}

func (c *CatchUp) caughtUp() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// nextLook returns how long the watcher is to sleep, and what wakes it sooner.
func (c *CatchUp) nextLook() (time.Duration, <-chan struct{}) {
	if c.waiters.Load() > 0 {
		return awaitedInterval, nil
	}
	return watchInterval, c.wake
}

// advance takes in one of the watcher's rounds.
func (c *CatchUp) advance(subscribed []string, topics map[string]driver.Topic, pr progress) {
	if c.backlog == nil {
		c.backlog = backlog.New(subscribed, func(listener.TopicPartition) bool { return true })
	}
	c.backlog.Keep(subscribed)
	for _, p := range c.backlog.Described(topics) {
		if o, ok := pr.offsets[p]; ok {
			c.backlog.EndFound(p, pr.ends[p])
			c.backlog.Advance(backlog.Progress{TopicPartition: p, TopicID: o.TopicID, Next: o.Start, Busy: true})
		}
	}
	if c.backlog.Empty() {
		c.finish()
	}
}
