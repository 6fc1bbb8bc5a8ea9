package franz

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A fetcher reads ahead in the assigned partitions. This file has what the
// poller calls; fetch.go has the goroutines that fill the buffers.
//
// franz-go's own consumer is not used. In 1.22.4 it decompresses a whole fetch at
// once, throws away what a paused partition has fetched, and does not say how far
// a partition was read when the last offsets hold no record.
type fetcher struct {
	fetchConfig
	client  *client
	news    *news
	missing func() // called when a topic turns out to be deleted or forbidden
	replan  await.Signal
	jobs    sync.WaitGroup
	decoder decoder // the poller's

	mu           sync.Mutex
	partitions   map[listener.TopicPartition]*partition
	ready        []*partition    // unpaused, with something to deliver, in the order of their turns
	fetching     map[int32]bool  // by broker
	answers      int             // fetches so far
	changedAt    time.Time       // when a partition was last added, sought or left out of fetches
	idle         context.Context // of the fetches that wait for idleWait, or nil
	endIdle      context.CancelFunc
	largestBatch int // in the last fetch that had any
}

// A partition is read from one starting position. A seek replaces it, so that
// the answer to an older request finds it gone.
type partition struct {
	listener.TopicPartition
	pinned driver.TopicID // the id that the position came with, or zero
	paused bool
	gone   bool

	route      route
	next       position  // where to fetch
	asking     bool      // a request about it is under way
	retryAt    time.Time // after a failure
	behind     int       // how often a leader has not known its epoch
	served     int       // the last fetch that had records for it
	first, end int64     // its bounds
	endQueued  int64     // the last offset at which a chunk reached the end

	chunks  []*chunk // the poller reads the first without the lock
	bytes   int      // their fetched size
	yielded bool     // it has filled a poll in this turn
}

func newFetcher(life context.Context, c *client, p properties, n *news, missing func()) *fetcher {
	f := &fetcher{
		fetchConfig: fetchConfigOf(p), client: c, news: n, missing: missing, replan: await.NewSignal(),
		partitions: map[listener.TopicPartition]*partition{}, fetching: map[int32]bool{},
	}
	f.decoder.checkCRCs = p.flag(true, "check.crcs")
	f.jobs.Go(func() { f.run(life) })
	return f
}

func (f *fetcher) assign(starts []driver.Offset) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, o := range starts {
		f.remove(o.TopicPartition)
		f.partitions[o.TopicPartition] = newPartition(o)
	}
	f.replan.Raise()
}

func newPartition(o driver.Offset) *partition {
	at := earliest
	if o.Offset >= 0 {
		at = position{o.Offset, max(o.Epoch, driver.None)}
	}
	return &partition{
		TopicPartition: o.TopicPartition, pinned: o.TopicID,
		next: at, first: driver.None, end: driver.None, endQueued: driver.None,
	}
}

func (f *fetcher) unassign(ps []listener.TopicPartition) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range ps {
		f.remove(name)
	}
	f.replan.Raise()
}

func (f *fetcher) remove(name listener.TopicPartition) {
	if p := f.partitions[name]; p != nil {
		p.gone = true
		delete(f.partitions, name)
		f.unready(p)
	}
}

func (f *fetcher) unready(p *partition) {
	if i := slices.Index(f.ready, p); i >= 0 {
		f.ready = slices.Delete(f.ready, i, i+1)
	}
}

func (f *fetcher) seek(to driver.Offset) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.partitions[to.TopicPartition]
	if p == nil {
		return &driver.Error{Class: driver.Rejected, Err: fmt.Errorf("seek to offset %d: %v is not assigned", to.Offset, to.TopicPartition)}
	}
	f.restart(p, to)
	f.replan.Raise()
	return nil
}

// restart throws away what p has fetched, and reads it from to.
func (f *fetcher) restart(p *partition, to driver.Offset) {
	fresh := newPartition(to)
	f.changed()
	fresh.paused, fresh.served = p.paused, p.served
	if to.TopicID == (driver.TopicID{}) || to.TopicID == p.pinned {
		fresh.pinned, fresh.route, fresh.first, fresh.end = p.pinned, p.route, p.first, p.end
	}
	f.remove(p.TopicPartition)
	f.partitions[p.TopicPartition] = fresh
}

// pause keeps what ps have fetched, as long as paused partitions hold less than
// the buffer's size between them.
func (f *fetcher) pause(ps []listener.TopicPartition) {
	f.mu.Lock()
	defer f.mu.Unlock()
	held := 0
	for _, p := range f.partitions {
		if p.paused {
			held += p.held()
		}
	}
	for _, name := range ps {
		p := f.partitions[name]
		if p == nil || p.paused {
			continue
		}
		p.paused = true
		f.unready(p)
		if held < f.bufferBytes || len(p.chunks) == 0 {
			held += p.held()
			continue
		}
		at := p.chunks[0].at
		f.restart(p, driver.Offset{TopicPartition: name, Offset: at.offset, Epoch: at.epoch})
	}
	f.replan.Raise()
}

// held returns the bytes that p keeps in memory. Only the poller may call it.
func (p *partition) held() int {
	if len(p.chunks) == 0 {
		return 0
	}
	return p.bytes + p.chunks[0].decoded
}

func (f *fetcher) resume(ps []listener.TopicPartition) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range ps {
		if p := f.partitions[name]; p != nil && p.paused {
			p.paused = false
			if len(p.chunks) > 0 {
				f.ready = append(f.ready, p)
			}
		}
	}
	f.replan.Raise()
}

func (f *fetcher) bounds(name listener.TopicPartition) (first, end int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if p := f.partitions[name]; p != nil {
		return p.first, p.end
	}
	return driver.None, driver.None
}

// enqueue adds a chunk to p. The lock must be held.
func (f *fetcher) enqueue(p *partition, c *chunk) {
	p.chunks, p.bytes = append(p.chunks, c), p.bytes+c.size
	if len(p.chunks) == 1 && !p.paused {
		f.ready = append(f.ready, p)
		f.news.arrived.Raise()
	}
}

// drain adds what has been fetched to into, until it is full. The lock is not
// held meanwhile, since Add may ask for a partition's bounds.
func (f *fetcher) drain(into *driver.Batch) error {
	for passes := 0; ; {
		p, c, others := f.turn()
		if p == nil {
			return nil
		}
		// Records are smaller here than in the caller's read-ahead.
		if passes < min(others, mostPasses) && c.decoded <= smallBatch && into.Stocked(p.TopicPartition) {
			passes++
			f.endTurn(p, false)
			continue
		}
		more := true
		m := driver.Message{TopicPartition: p.TopicPartition}
		for more && (len(c.records) > 0 || len(c.data) > 0 && !p.yielded) {
			if len(c.records) > 0 {
				c.take(&m, &f.decoder)
				c.delivered = true
				more = into.Add(&m)
			} else if err := c.decode(&f.decoder); err != nil {
				return unreadable(p.TopicPartition, c.at.offset, err)
			}
		}
		finished := more && len(c.records) == 0 && len(c.data) == 0
		// Without a word of it, a long aborted transaction would look like a stuck client.
		if finished && (c.at.offset >= c.end || !c.delivered) {
			more = into.Add(&driver.Message{TopicPartition: p.TopicPartition, Offset: c.at.offset, Epoch: c.at.epoch, End: true})
		}
		// A turn ends only between batches, so that few are decoded at a time.
		if p.yielded = len(c.records) > 0; !p.yielded {
			f.endTurn(p, finished)
		}
		if !more {
			return nil
		}
	}
}

// One poll passes over at most mostPasses stocked partitions. It passes over one in
// the middle of a batch only if that is a small one, since it stays inflated.
const mostPasses, smallBatch = 16, 64 << 10

// turn returns the partition to deliver from, if any, with its first chunk and the
// number of other partitions that are ready.
func (f *fetcher) turn() (p *partition, c *chunk, others int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.ready) == 0 {
		return nil, nil, 0
	}
	return f.ready[0], f.ready[0].chunks[0], len(f.ready) - 1
}

// endTurn moves p behind the other partitions. If finished, its first chunk goes.
func (f *fetcher) endTurn(p *partition, finished bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if finished {
		p.bytes -= p.chunks[0].size
		p.chunks = slices.Delete(p.chunks, 0, 1)
		f.replan.Raise()
	}
	f.unready(p)
	if len(p.chunks) > 0 {
		f.ready = append(f.ready, p)
	}
}

func unreadable(p listener.TopicPartition, offset int64, err error) error {
	return &driver.Error{Class: driver.Unreadable, Topic: p.Topic, Err: fmt.Errorf(
		"read topic %q partition %d at offset %d: %w; these records cannot be read, and going on would lose them: "+
			"repair them, or move the group's offset past them", p.Topic, p.Partition, offset, err)}
}
