package fetch

import (
	"math"

	"github.com/harken/harken/internal/driver"
)

// The pool is what the records in flight leave of MaxInFlightBytes. A partition
// borrows from it for its read-ahead, up to a high mark that falls as more of them
// borrow. One that reaches the mark is paused, if need be, until it is down to the
// low mark.

// A tally is a sum over partitions, kept up to date so that no event has to look at
// all of them.
type tally struct {
	inFlightBytes, aheadBytes int
	borrowers                 int // they have a read-ahead

	// The rest count only partitions that are being fetched.
	lacking int // more of their records could occupy a free worker
	stocked int // they are not lacking, or have too little of their quota left for a whole poll
	behind  int // they are not stocked, and the broker may have records for them

	runnable int // records, in flight or read ahead, of those partitions that workers can take records from
}

func (t *tally) add(sign int, u *tally) {
	t.inFlightBytes += sign * u.inFlightBytes
	t.aheadBytes += sign * u.aheadBytes
	t.borrowers += sign * u.borrowers
	t.stocked += sign * u.stocked
	t.runnable += sign * u.runnable
	t.lacking += sign * u.lacking
	t.behind += sign * u.behind
}

// recount brings p's part of the controller's tally up to date.
func (c *Controller) recount(p *Partition) {
	c.total.add(-1, &p.counted)
	if p.counted = (tally{}); p.removed {
		return
	}
	t := &p.counted
	records, bytes := p.inFlight()
	if t.inFlightBytes, t.aheadBytes = bytes, p.ahead.bytes; !p.ahead.empty() {
		t.borrowers = 1
	}
	if p.mode == Active && p.limit == belowLimit {
		nearlyFull := c.quota.Records-records < min(c.cfg.MaxPoll, c.quota.Records/2)
		idle := p.load.Idle()
		if !idle {
			t.runnable = records + p.ahead.length
		}
		enough := c.cfg.OneAtATime && (nearlyFull || bytes >= c.quota.Bytes/2) && !idle
		if p.ahead.empty() && !enough {
			t.lacking = 1
		}
		if t.lacking == 0 || nearlyFull {
			t.stocked = 1
		} else if p.end < 0 || p.end > max(p.Next(), p.first, 0) {
			t.behind = 1
		}
	}
	c.total.add(1, t)
}

func (c *Controller) pool() int { return max(c.cfg.MaxInFlightBytes-c.total.inFlightBytes, 0) }

// highMark returns how many bytes one read-ahead may hold. A fifth of the pool is
// left for partitions that have yet to borrow, and none gets more than a quarter.
func (c *Controller) highMark() int { return c.pool() / max(4, 1+c.total.borrowers*5/4) }

// atHighMark reports whether no further record of p would have a place.
func (c *Controller) atHighMark(p *Partition) bool {
	return p.ahead.bytes >= c.highMark() && (!p.ahead.empty() || c.Full(p))
}

// atLowMark reports whether p has room for enough records to be worth fetching
// again: in its read-ahead or, if the pool has little to lend, in its quota.
func (c *Controller) atLowMark(p *Partition) bool {
	records, bytes := p.inFlight()
	if high := c.highMark(); p.ahead.bytes <= high/4 && high > max(bytes, Overhead) {
		return true
	}
	return p.ahead.empty() && !c.Full(p) && (records <= c.quota.Records/2 && bytes <= c.quota.Bytes/2 || p.load.Idle())
}

// Room returns how much more of p one poll may take. p is nil for a partition that
// is not the member's.
func (c *Controller) Room(p *Partition, w Workers) (room driver.Room) {
	if p == nil || !p.Accepts() {
		return driver.Room{Records: math.MaxInt, Bytes: c.quota.Bytes} // they will be dropped
	}
	if !c.wantsRecords(w) {
		return room // the poll is for the group's sake, and ends with its first record
	}
	if p.ahead.empty() {
		room = c.restOfQuota(p)
	}
	room.Stocked = room.Records == 0 || p.counted.stocked > 0
	if lent := c.highMark() - p.ahead.bytes; lent > 0 && room.Stocked {
		room.Records += 1 + lent/Overhead
		room.Bytes += lent
	}
	return room
}

// trimToPool takes back what was lent at a higher mark than today's, once the
// read-aheads have outgrown the pool. What it drops is fetched again.
func (c *Controller) trimToPool() {
	if c.total.aheadBytes <= c.pool() {
		return
	}
	high := c.highMark()
	for _, p := range c.partitions {
		if p.ahead.bytes > high && p.ahead.trim(high) {
			p.position = p.ahead.tail.After()
			c.SeekAgain(p)
			c.pause(p)
		}
	}
}

// Next returns the offset after all that has been received of p, or None.
func (p *Partition) Next() int64 {
	if p.ahead.empty() {
		return p.load.Ledger().End().Offset
	}
	return p.ahead.tail.After().Offset
}

func (c *Controller) dropReadAhead(p *Partition) {
	p.ahead, p.admission.notDue = readAhead{}, false
	if p.limit == pausedAtLimit {
		p.limit = belowLimit
	}
}
