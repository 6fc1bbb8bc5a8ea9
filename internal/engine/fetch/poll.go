package fetch

import (
	"slices"
	"time"

	"github.com/harken/harken/internal/engine/clock"
)

// A partition at its high mark stops the polling for shortWait if a worker lacks
// the records of other partitions. Polling never stops for more than longWait,
// since rebalances are served in a poll.
const (
	shortWait = 10 * time.Millisecond
	longWait  = 100 * time.Millisecond
)

// Workers is how many of a member's workers have no call.
type Workers struct {
	Free           int
	AwaitingCommit int
}

type limitState uint8

const (
	belowLimit limitState = iota
	atLimit               // it is in Controller.atLimit
	pausedAtLimit
)

const (
	// cyclesInPoll is how many times MaxPoll one poll may take. A poll has a fixed cost,
	// which on librdkafka is that of a hundred records.
	cyclesInPoll = 4
	// cachedRecords is about how many small records stay in a core's cache.
	cachedRecords = 500
)

// pollSizes returns the most records in one poll, and how many may wait for the workers
// before polling stops.
//
// A lone worker that awaits its commits leaves time to poll the next cycle meanwhile. More
// than that would only be out of the processor's cache when its turn comes.
func (c *Controller) pollSizes() (poll, waiting int) {
	poll, waiting = cyclesInPoll*c.cfg.MaxPoll, c.cfg.MaxInFlight
	if cycle := max(c.cfg.MaxPoll, cachedRecords); c.cfg.AwaitsCycles && c.cfg.Workers == 1 {
		return min(poll, cycle), min(waiting, 2*cycle)
	}
	return poll, waiting
}

// wantsRecords reports whether a poll is worth the memory that it may take. A client
// may have one queue for all partitions, so to reach the records of one partition the
// member may have to read ahead in others. It polls:
//
//   - if no partition is being fetched, since the poll then only waits;
//   - if a worker is free, and some partition lacks records;
//   - while less than half of MaxInFlightBytes is in use: if few enough records
//     wait for the workers, so that polling and handling overlap, or if there
//     are several workers and a partition with lag may soon run out.
func (c *Controller) wantsRecords(w Workers) bool {
	t := &c.total
	switch {
	case t.lacking == 0:
		return t.stocked == 0
	case w.Free > 0:
		return true
	}
	_, waiting := c.pollSizes()
	return (t.runnable < waiting || t.behind > 0 && c.cfg.Workers > 1) && t.inFlightBytes+t.aheadBytes < c.cfg.MaxInFlightBytes/2
}

// CanPoll reports whether the last Plan's wait has lost its reason.
func (c *Controller) CanPoll(w Workers) bool {
	return c.wantsRecords(w) && !slices.ContainsFunc(c.atLimit, c.stopsPolling)
}

func (c *Controller) stopsPolling(p *Partition) bool {
	return p.limit == atLimit && p.mode == Active && !c.atLowMark(p)
}

// checkLimit stops the polling if p has reached its high mark.
func (c *Controller) checkLimit(p *Partition) {
	if p.limit == belowLimit && c.atHighMark(p) {
		p.limit = atLimit
		c.atLimit = append(c.atLimit, p)
		c.recount(p)
	}
}

func (c *Controller) pause(p *Partition) {
	p.limit = pausedAtLimit
	c.change(p)
}

func (c *Controller) resumeIfDrained(p *Partition) {
	if p.limit == pausedAtLimit && c.atLowMark(p) {
		p.limit = belowLimit
		c.change(p)
	}
}

// waitToPoll returns until when not to poll, or 0, and pauses the partitions that
// have had their time to drain.
func (c *Controller) waitToPoll(w Workers, now clock.Time) clock.Time {
	if !c.waiting {
		c.waitingSince = now
	}
	waited := now - c.waitingSince
	workerLacksRecords := waited >= shortWait && c.total.lacking > 0 && w.Free > 0 && w.AwaitingCommit == 0
	c.atLimit = slices.DeleteFunc(c.atLimit, func(p *Partition) bool {
		switch stops := c.stopsPolling(p); {
		case stops && (workerLacksRecords || waited >= longWait && c.atHighMark(p)):
			c.pause(p)
		case stops && waited < longWait:
			return false
		case p.limit == atLimit:
			p.limit = belowLimit
			c.recount(p)
		}
		return true
	})
	switch c.waiting = waited < longWait && !c.CanPoll(w); {
	case !c.waiting:
		return 0
	case len(c.atLimit) > 0:
		return now + shortWait
	}
	return c.waitingSince + longWait
}
