package member

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/backlog"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/listener"
)

const (
	// progressInterval is the time between a waiter's looks at the members.
	progressInterval = 10 * time.Millisecond
	// firstAsk is how long after an assignment a waiter first asks the brokers. A
	// container's other members have their partitions by then.
	firstAsk = 200 * time.Millisecond
)

// A CatchUp finds out when the records that existed at a container's first
// assignment are finished. The members that read its source topics share one. It
// reads the ends at that assignment, and does the rest only while somebody waits.
// Any goroutine may use it.
type CatchUp struct {
	reads func(listener.TopicPartition) bool

	mu            sync.Mutex // taken after any other lock
	members       []*Supervisor
	backlog       *backlog.Backlog // nil until a member has joined
	hadPartitions bool
	askAt         time.Time
}

// NewCatchUp returns a CatchUp for the partitions that reads accepts.
func NewCatchUp(reads func(listener.TopicPartition) bool) *CatchUp { return &CatchUp{reads: reads} }

func (c *CatchUp) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// NoTopics says that the container has started with nothing to read.
func (c *CatchUp) NoTopics() { c.locked(func() { c.backlog = backlog.New(nil, c.reads) }) }

// assigned reads the ends at the first join, and again at the first that brings
// partitions. What it has not found within assignWait is left to a waiter, who
// then waits for some later records too.
func (c *CatchUp) assigned(ctx context.Context, cluster driver.Cluster, topics []string, ps []listener.TopicPartition) {
	var fresh *backlog.Backlog
	c.locked(func() {
		if c.backlog == nil || !c.backlog.Empty() && !c.hadPartitions && len(ps) > 0 {
			fresh = backlog.New(topics, c.reads)
			c.backlog, c.hadPartitions, c.askAt = fresh, len(ps) > 0, time.Now().Add(firstAsk)
		}
	})
	if fresh != nil {
		ctx, cancel := context.WithTimeout(ctx, assignWait)
		defer cancel()
		c.readEnds(ctx, cluster, fresh)
	}
}

// readEnds returns the partitions that are left and have answered, with their topics.
func (c *CatchUp) readEnds(ctx context.Context, cluster driver.Cluster, b *backlog.Backlog) (ps []listener.TopicPartition, topics map[string]driver.Topic) {
	var names []string
	if c.locked(func() { names = b.Topics() }); len(names) == 0 {
		return nil, nil
	}
	topics, _ = cluster.DescribeTopics(ctx, names...) // the watcher reports trouble
	if c.locked(func() { ps = b.Described(topics) }); len(ps) == 0 {
		return nil, nil
	}
	// Committed records may lie behind an open transaction, where no fetch sees them yet.
	ends, err := cluster.HighWatermarks(ctx, ps)
	if err != nil {
		return nil, nil
	}
	c.locked(func() {
		for i, p := range ps {
			b.EndFound(p, ends[i])
		}
	})
	return ps, topics
}

// advance takes what a member or the group says is finished.
func (c *CatchUp) advance(progress []backlog.Progress) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.backlog != nil {
		for _, p := range progress {
			c.backlog.Advance(p)
		}
	}
}

func (c *CatchUp) progress() (all []backlog.Progress) {
	var members []*Supervisor
	c.locked(func() { members = c.members })
	for _, s := range members {
		s.current().mon.read(func(e *engine.Engine, _ clock.Time) { all = append(all, e.Progress()...) })
	}
	return all
}

// Wait returns true once the container has caught up, and false if ctx ends first.
func (c *CatchUp) Wait(ctx context.Context) bool {
	for {
		c.advance(c.progress())
		var done, due bool
		c.locked(func() {
			done, due = c.backlog != nil && c.backlog.Empty(), c.backlog != nil && time.Now().After(c.askAt)
			if due {
				c.askAt = time.Now().Add(watchInterval)
			}
		})
		switch {
		case done || ctx.Err() != nil:
			return done
		case due:
			c.ask(ctx)
		default:
			await.Sleep(ctx, progressInterval)
		}
	}
}

// ask learns from the brokers what no member knows: ends that are still missing,
// records that have been deleted, and how far other processes have come.
func (c *CatchUp) ask(ctx context.Context) {
	var b *backlog.Backlog
	var s *Supervisor
	c.locked(func() { b, s = c.backlog, c.members[0] })
	m := s.current()
	subscribed := m.watcher.subscription()
	if s.replacing() != nil || subscribed == nil {
		return
	}
	c.locked(func() { b.Keep(subscribed) })
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	ps, topics := c.readEnds(ctx, m.Consumer, b)
	if len(ps) == 0 {
		return
	}
	if firsts, err := m.Consumer.OffsetsAt(ctx, driver.Earliest, ps); err == nil {
		c.locked(func() {
			for i, p := range ps {
				b.FirstFound(p, firsts[i])
			}
		})
	}
	if s.cfg.Reads == nil {
		c.askGroup(ctx, m, ps, topics)
	}
}

// askGroup goes by the group's commits for those of ps that no member of ours has.
func (c *CatchUp) askGroup(ctx context.Context, m *member, ps []listener.TopicPartition, topics map[string]driver.Topic) {
	others := func() []listener.TopicPartition {
		var ours []listener.TopicPartition
		for _, p := range c.progress() {
			ours = append(ours, p.TopicPartition)
		}
		return without(ps, ours)
	}
	if ps = others(); len(ps) == 0 {
		return
	}
	commits, err := m.Consumer.Committed(ctx, ps)
	if err != nil {
		return
	}
	var progress []backlog.Progress
	for _, p := range others() { // one may have come to us meanwhile
		topic := topics[p.Topic]
		at := engine.Query{Seek: driver.None}.Answer(topic, commits[slices.Index(ps, p)])
		progress = append(progress, backlog.Progress{TopicPartition: p, TopicID: topic.ID, Next: at.Start})
	}
	c.advance(progress)
}
