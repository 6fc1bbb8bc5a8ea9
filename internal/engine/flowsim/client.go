package flowsim

import (
	"slices"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/fetch"
)

// The client is the least forgiving that Harken has, librdkafka, with the defaults
// of its driver. All partitions share one queue, which is filled a fetch at a time,
// and a pause or a seek throws away what the partition has in it.
const (
	fetchBytes     = 2 << 20
	partitionBytes = 512 << 10
	queuedRecords  = 10_000
	queuedBytes    = 4 << 20
	fetchTime      = 2 * time.Millisecond
	emptyFetchTime = 100 * time.Millisecond
	fullQueueRest  = 10 * time.Millisecond
	recordPollTime = 3 * time.Microsecond
)

type client struct {
	w       *world
	queue   []*fetched
	queued  int // records
	turn    int // the partition that the next fetch begins with
	fetched int // records, in all
}

// fetched is what is left of one partition's part of a fetch.
type fetched struct {
	p        *partition
	from, to int64
	atEnd    bool
}

// fetch asks the broker once, and arranges the next fetch.
func (c *client) fetch() {
	w := c.w
	if c.queued >= queuedRecords || c.queued*w.Size >= queuedBytes {
		w.after(fullQueueRest, c.fetch)
		return
	}
	room, wait := max(fetchBytes/w.Size, 1), emptyFetchTime
	c.turn++
	for i := 0; i < len(w.parts) && room > 0; i++ {
		p := w.parts[(c.turn+i)%len(w.parts)]
		end := p.end(w.now)
		if p.paused || p.fetchAt == end && p.toldEnd {
			continue
		}
		n := min(int(end-p.fetchAt), max(partitionBytes/w.Size, 1), room)
		p.fetchAt += int64(n)
		p.toldEnd = p.fetchAt == end
		c.queue = append(c.queue, &fetched{p, p.fetchAt - int64(n), p.fetchAt, p.toldEnd})
		c.queued, c.fetched, room, wait = c.queued+n, c.fetched+n, room-n, fetchTime
	}
	w.after(wait, c.fetch)
}

func (c *client) apply(plan fetch.Plan) {
	for _, name := range plan.Pause {
		p := c.w.parts[name.Partition]
		p.paused = true
		c.discard(p, p.polled)
	}
	for _, to := range plan.Seek {
		c.discard(c.w.parts[to.Partition], to.Offset)
	}
	for _, name := range plan.Resume {
		c.w.parts[name.Partition].paused = false
	}
}

func (c *client) discard(p *partition, from int64) {
	c.queue = slices.DeleteFunc(c.queue, func(f *fetched) bool {
		if f.p == p {
			c.queued -= int(f.to - f.from)
		}
		return f.p == p
	})
	p.fetchAt, p.polled, p.toldEnd = from, from, false
}

func (c *client) poll(into *driver.Batch) {
	for more := true; more && len(c.queue) > 0; {
		f := c.queue[0]
		m := driver.Message{TopicPartition: f.p.name, Offset: f.from, Epoch: driver.None}
		if f.from < f.to {
			f.from++
			c.queued--
			m.Value, f.p.polled = c.w.value, f.from
		} else if c.queue, m.End = c.queue[1:], true; !f.atEnd {
			continue
		}
		more = into.Add(&m)
	}
}
