package franz

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
	"github.com/harken/harken/listener"
)

// A consumer implements [driver.Consumer]. franz-go carries its requests,
// decodes its records and works out its group's assignments.
type consumer struct {
	cluster
	news    *news
	fetcher *fetcher
	member  *member
	commits *committer

	life       context.Context // of the fetcher and the member
	end        context.CancelFunc
	membership sync.WaitGroup // the member's goroutine
	rebalancer driver.Rebalancer

	mu         sync.Mutex
	subscribed bool
	closed     bool
	committing sync.WaitGroup
}

// NewConsumer implements [driver.Driver].
func (Driver) NewConsumer(s driver.Settings, group string) (driver.Consumer, error) {
	cluster, err := newCluster(s)
	if err != nil {
		return nil, err
	}
	p, cl := properties(s.Properties), cluster.client
	c := &consumer{cluster: cluster, news: &news{arrived: await.NewSignal(), connections: cl.connections}, commits: newCommitter(cl, group)}
	if c.member, err = newMember(cl, group, p, c.news); err != nil {
		cl.Close()
		return nil, driver.WithClass(driver.Misconfigured, err)
	}
	c.life, c.end = context.WithCancel(context.Background())
	c.fetcher = newFetcher(c.life, cl, p, c.news, func() { c.member.lookWithin(0) })
	return c, nil
}

// open returns an error once Close has been called.
func (c *consumer) open() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errClosed
	}
	return nil
}

// ifOpen calls f unless Close has been called.
func (c *consumer) ifOpen(f func()) error {
	err := c.open()
	if err == nil {
		f()
	}
	return err
}

func (c *consumer) Subscribe(topics []string, r driver.Rebalancer) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errClosed
	}
	c.rebalancer = r
	c.member.subscribe(topics)
	if !c.subscribed {
		c.subscribed = true
		c.membership.Go(func() { c.member.run(c.life) })
	}
	return nil
}

func (c *consumer) Poll(ctx context.Context, into *driver.Batch) error {
	if err := c.open(); err != nil {
		return err
	}
	m := c.member
	m.update(func() { m.polledAt = time.Time{} })
	defer m.update(func() { m.polledAt = time.Now() })
	for {
		select {
		case change := <-m.changes:
			c.rebalance(change)
			return c.news.take()
		default:
		}
		if _, _, lost := m.standing(); !lost && !c.news.ended() {
			if err := c.fetcher.drain(into); err != nil {
				c.news.report(err)
			}
		}
		if err := c.news.take(); err != nil || len(into.Messages) > 0 {
			if len(into.Messages) == 0 && c.news.ended() {
				await.Sleep(ctx, 10*time.Millisecond) // a caller that polls on while it stops must not spin
			}
			return err
		}
		select {
		case change := <-m.changes:
			c.rebalance(change)
			return c.news.take()
		case <-c.news.arrived:
		case <-ctx.Done():
			return nil
		}
	}
}

// rebalance tells the Rebalancer of a change, and makes it.
func (c *consumer) rebalance(ch change) {
	defer close(ch.done)
	if ch.assigned {
		c.fetcher.assign(shared.Assigned(c.rebalancer, ch.partitions))
		return
	}
	c.fetcher.unassign(ch.partitions)
	switch _, _, lost := c.member.standing(); {
	case len(ch.partitions) == 0:
	case lost:
		c.rebalancer.Lost(slices.Clone(ch.partitions))
	default:
		c.rebalancer.Revoked(slices.Clone(ch.partitions))
	}
}

func (c *consumer) Assign(starts []driver.Offset) error {
	for _, o := range starts {
		if err := shared.CheckTopic(o.Topic); err != nil {
			return err
		}
	}
	return c.ifOpen(func() { c.fetcher.assign(starts) })
}

func (c *consumer) Unassign(ps []listener.TopicPartition) error {
	return c.ifOpen(func() { c.fetcher.unassign(ps) })
}

func (c *consumer) Pause(ps []listener.TopicPartition) error {
	return c.ifOpen(func() { c.fetcher.pause(ps) })
}

func (c *consumer) Resume(ps []listener.TopicPartition) error {
	return c.ifOpen(func() { c.fetcher.resume(ps) })
}

func (c *consumer) Seek(to driver.Offset) error {
	if err := c.open(); err != nil {
		return err
	}
	return c.fetcher.seek(to)
}

func (c *consumer) Bounds(p listener.TopicPartition) (first, end int64) { return c.fetcher.bounds(p) }

func (c *consumer) Close(ctx context.Context) error {
	c.mu.Lock()
	again := c.closed
	c.closed = true
	c.mu.Unlock()
	if again {
		return errClosed
	}
	done := make(chan error, 1)
	go func() {
		c.committing.Wait()
		c.end()
		c.membership.Wait()
		err := c.member.leave(context.Background())
		c.client.Close()
		c.commits.close()
		c.fetcher.jobs.Wait()
		done <- err
	}()
	select {
	case err := <-done:
		return describe("leave the group", err)
	case <-ctx.Done():
		return describe("leave the group", ctx.Err())
	}
}
