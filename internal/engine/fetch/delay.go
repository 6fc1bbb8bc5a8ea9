package fetch

import (
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/ledger"
)

// leastDelay keeps a busy retry topic from being fetched anew for each record.
const leastDelay = 50 * time.Millisecond

// delay is the state of a partition whose records have due times.
type delay struct {
	waiting bool
	until   clock.Time
	// The records below seenBelow were known to exist MaxDelay before seenDue.
	seenBelow int64
	seenDue   clock.Time
}

// NotDue reports whether p is paused until its next record is due.
func (p *Partition) NotDue() bool { return p.delay.waiting }

// Postpone leaves the record at offset on the broker until it is due, and reports
// false if that time has come. No header can make a record wait longer than
// MaxDelay from when it was first known to exist.
func (c *Controller) Postpone(p *Partition, offset int64, due, now clock.Time) bool {
	d := &p.delay
	if offset >= d.seenBelow {
		d.seenBelow, d.seenDue = max(p.end, offset+1), clock.After(now, c.cfg.MaxDelay)
	}
	if due = min(due, d.seenDue); due <= now {
		return false
	}
	d.waiting, d.until = true, max(due, now+leastDelay)
	c.dueAt = min(c.dueAt, d.until)
	p.position = ledger.Position{Offset: offset, Epoch: driver.None}
	c.SeekAgain(p)
	return true
}

// Wake resumes the partitions whose next record has fallen due.
func (c *Controller) Wake(now clock.Time) {
	if now < c.dueAt {
		return
	}
	c.dueAt = clock.Never
	for _, p := range c.partitions {
		switch d := &p.delay; {
		case !d.waiting:
		case d.until <= now:
			d.waiting = false
			c.change(p)
		default:
			c.dueAt = min(c.dueAt, d.until)
		}
	}
}

// Deadline returns when Wake next has something to do.
func (c *Controller) Deadline() clock.Time { return c.dueAt }
