package fetch

import (
	"math"
	"slices"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/internal/engine/note"
)

// MaxSpan is how far a partition's finished records may run ahead of its first
// unfinished one, in offsets, before the partition waits.
const MaxSpan = 1_000_000

// A pause throws away what the client has fetched ahead. So when a partition
// fills, the member first just stops polling. It pauses the partition only if it
// is still full after longWait, or has not drained by shortWait while a worker
// lacks the records of other partitions.
const (
	shortWait = 10 * time.Millisecond
	longWait  = 100 * time.Millisecond
)

// A Load tells what a member holds of one partition.
type Load interface {
	// Ledger returns the partition's unfinished records, to be read only.
	Ledger() *ledger.Ledger
	// Sends returns what waits for a transaction.
	Sends() (records, bytes int)
	// Idle reports whether no worker has, or is about to get, any of its records.
	Idle() bool
	// Blocked reports whether its calls are kept from starting.
	Blocked() bool
}

// Workers is how many of a member's workers have no call.
type Workers struct {
	Free           int
	AwaitingCommit int
}

type fullness uint8

const (
	hasRoom       fullness = iota
	fullNotPaused          // it is in Controller.fullNotPaused
	pausedFull
	pausedFullAndNoted
)

// PausedFull reports whether p is paused until it has drained.
func (p *Partition) PausedFull() bool { return p.fullness >= pausedFull }

func (p *Partition) held() (records, bytes int) {
	l := p.load.Ledger()
	records, bytes = p.load.Sends()
	return records + l.Open(), bytes + l.Bytes()
}

// Divide shares the limits out again, after partitions were added or removed.
func (c *Controller) Divide() {
	c.partitions = slices.DeleteFunc(c.partitions, func(p *Partition) bool { return p.removed })
	n := max(len(c.partitions), 1)
	c.share = driver.Room{Records: max(c.cfg.MaxInFlight/n, c.cfg.MaxPoll), Bytes: max(c.cfg.MaxInFlightBytes/n, 1)}
	for _, p := range c.partitions {
		c.Shrunk(p)
	}
}

// FillsShare reports whether so many records or bytes use up a partition's share.
func (c *Controller) FillsShare(records, bytes int) bool {
	return records >= c.share.Records || bytes >= c.share.Bytes
}

// Full reports whether p has used up its share.
func (c *Controller) Full(p *Partition) bool {
	return c.FillsShare(p.held()) || p.load.Ledger().Span() >= MaxSpan
}

// Room returns how much more of p one poll may take. p is nil for a partition
// that is not the member's.
func (c *Controller) Room(p *Partition) driver.Room {
	if p == nil || !p.Accepts() {
		return driver.Room{Records: math.MaxInt, Bytes: c.share.Bytes} // they will be dropped
	}
	records, bytes := p.held()
	return driver.Room{Records: c.share.Records - records, Bytes: c.share.Bytes - bytes}
}

// drained reports whether a partition that was full should be read again: it is
// down to half its share, or has room and nothing that could drain further.
func (c *Controller) drained(p *Partition) bool {
	if c.Full(p) {
		return false
	}
	records, bytes := p.held()
	return records <= c.share.Records/2 && bytes <= c.share.Bytes/2 || p.load.Idle()
}

// Grown is called when records of p have been taken in.
func (c *Controller) Grown(p *Partition, now clock.Time) {
	c.Heard(p)
	if p.fullness != hasRoom || !c.Full(p) {
		return
	}
	if len(c.fullNotPaused) == 0 {
		c.fullSince = now
	}
	p.fullness = fullNotPaused
	c.fullNotPaused = append(c.fullNotPaused, p)
}

// Shrunk is called when p may hold less than it did. It resumes p if it has
// drained. If it has stopped draining instead, that is noted once for each pause.
func (c *Controller) Shrunk(p *Partition) {
	switch {
	case !p.PausedFull():
	case c.drained(p):
		p.fullness = hasRoom
		c.change(p)
	case p.fullness == pausedFull && p.load.Idle() && !p.load.Blocked():
		l := p.load.Ledger()
		if offset, _, ok := l.Oldest(); ok {
			p.fullness = pausedFullAndNoted
			n := note.Note{Kind: note.Full, TopicPartition: p.name, Offset: offset, Count: int64(l.Open())}
			if l.Unacked() == l.Open() {
				n.Kind = note.FullOfUnacked
			}
			c.cfg.Note(n)
		}
	}
}

// lacksRoom reports whether polling should still wait for p, which was full.
func (c *Controller) lacksRoom(p *Partition, w Workers) bool {
	if p.wantsPause() || c.drained(p) {
		return false
	}
	// While no worker lacks records, poll again as soon as a whole poll fits, so
	// that the next batch is a full one.
	records, bytes := p.held()
	return w.Free > 0 || c.share.Records-records < c.cfg.MaxPoll || bytes > c.share.Bytes/2 || c.Full(p)
}

// waitForRoom returns until when not to poll, or 0, and pauses the partitions
// that have had their time to drain.
func (c *Controller) waitForRoom(w Workers, now clock.Time) clock.Time {
	waited := now - c.fullSince
	starved := waited >= shortWait && len(c.partitions) > 1 && w.Free > 0 && w.AwaitingCommit == 0
	c.fullNotPaused = slices.DeleteFunc(c.fullNotPaused, func(p *Partition) bool {
		lacksRoom := c.lacksRoom(p, w)
		switch {
		case lacksRoom && (starved || waited >= longWait && c.Full(p)):
			p.fullness = pausedFull
			c.change(p)
			c.Shrunk(p)
		case lacksRoom && waited < longWait:
			return false
		case p.fullness == fullNotPaused:
			p.fullness = hasRoom
		}
		return true
	})
	if len(c.fullNotPaused) == 0 {
		return 0
	}
	return now + shortWait
}
