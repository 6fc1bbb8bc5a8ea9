// Package fetch decides which partitions the client fetches, from where, and when
// it is polled. It is what bounds a member's memory.
//
// Each partition has an equal quota of MaxInFlight and MaxInFlightBytes, which no
// other can take. A polled record is admitted to that quota if there is room and it
// is due. Otherwise it waits in the partition's read-ahead (admit.go), whose bytes
// are borrowed from one pool (pool.go).
//
// A pause may throw away what the client has fetched. So the member first reads
// ahead, then stops polling, and pauses a partition only when that would keep
// records from a worker, or the member from its group (poll.go).
package fetch

import (
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/listener"
)

// Config is what a Controller needs to know of a container's settings.
type Config struct {
	Workers          int
	MaxPoll          int
	MaxInFlight      int
	MaxInFlightBytes int
	MaxDelay         time.Duration // the longest that a record may be not yet due
	// OneAtATime says that a partition has one record handled at a time.
	OneAtATime bool
	// AwaitsCycles says that a worker waits for a commit after every cycle.
	AwaitsCycles bool
	Note         func(note.Note)
}

// A Controller keeps the client's fetching in step with what a member can take.
type Controller struct {
	cfg        Config
	partitions []*Partition
	quota      driver.Room
	changed    []*Partition // to be looked at in the next Plan
	pending    []*Partition // to be looked at in the next Wake
	dueAt      clock.Time   // the earliest that a record falls due
	noteAt     clock.Time   // when to look for full partitions again
	total      tally
	spare      spareNodes

	atLimit      []*Partition // polling waits for them to drain
	waiting      bool         // the last Plan said not to poll
	waitingSince clock.Time

	waited time.Duration // in polls that emptied the client; see Starved
}

// New returns a controller without partitions.
func New(cfg Config) *Controller { return &Controller{cfg: cfg, dueAt: clock.Never} }

// SetWorkers replaces the Workers of its Config.
func (c *Controller) SetWorkers(n int) { c.cfg.Workers = n }

// A Mode is what the rest of the engine wants of a partition.
type Mode uint8

// The modes.
const (
	NoPosition Mode = iota // its position is unknown or being given up, so what is polled is void
	Paused                 // it has a position, and is not to be fetched
	Active
)

// A Partition is one partition as the client has it.
type Partition struct {
	name    listener.TopicPartition
	load    Load
	mode    Mode
	changed bool // it is in Controller.changed
	removed bool

	paused     bool // in the client
	seeking    bool // the client is not at position, so what it delivers is void
	position   ledger.Position
	topicID    driver.TopicID
	first, end int64
	progress   progress

	ahead     readAhead
	admission admission
	limit     limitState
	counted   tally // its part of Controller.total
}

// Add returns a new partition, in mode NoPosition. Divide must follow.
func (c *Controller) Add(name listener.TopicPartition, load Load) *Partition {
	p := &Partition{name: name, load: load, first: driver.None, end: driver.None}
	c.partitions = append(c.partitions, p)
	c.change(p)
	return p
}

// Remove forgets p. Divide must follow.
func (c *Controller) Remove(p *Partition) {
	p.removed, p.mode = true, NoPosition
	c.dropReadAhead(p)
	c.recount(p)
}

// SetMode changes what is wanted of p.
func (c *Controller) SetMode(p *Partition, m Mode) {
	if p.mode != m {
		if p.mode = m; m == NoPosition {
			c.dropReadAhead(p)
		}
		c.change(p)
	}
}

// Seek has the client deliver p from a position, after everything that was
// polled of it has been dropped.
func (c *Controller) Seek(p *Partition, to ledger.Position, topic driver.TopicID) {
	if topic.Differs(p.topicID) {
		p.first, p.end = driver.None, driver.None
	}
	p.admission.seenBelow = 0 // the offsets may now hold other records
	p.position, p.topicID = to, topic
	c.dropReadAhead(p)
	c.SeekAgain(p)
}

// SeekAgain puts p's last seek into the next Plan.
func (c *Controller) SeekAgain(p *Partition) {
	p.seeking = true
	c.change(p)
}

// ClientMoved calls off p's seek, because the client is at that position already.
func (p *Partition) ClientMoved() { p.seeking = false }

// Start returns where the client is to start p, which has just been assigned. If
// that is not known yet it is None, and p is sought later.
func (p *Partition) Start() driver.Offset {
	if p.mode == NoPosition {
		return driver.Offset{TopicPartition: p.name, Offset: driver.None, Epoch: driver.None}
	}
	p.seeking = false
	return driver.Offset{TopicPartition: p.name, Offset: p.position.Offset, Epoch: p.position.Epoch, TopicID: p.topicID}
}

// Accepts reports whether what the client delivers for p continues from its position.
func (p *Partition) Accepts() bool { return p.mode != NoPosition && !p.seeking }

// Bounds returns p's first and end offsets, or None.
func (p *Partition) Bounds() (first, end int64) { return p.first, p.end }

// SetBounds replaces p's first and end offsets.
func (c *Controller) SetBounds(p *Partition, first, end int64) {
	if first != p.first || end != p.end {
		p.first, p.end = first, end
		c.recount(p)
	}
}

// EndIsStale reports whether no fetch keeps p's end offset up to date.
func (c *Controller) EndIsStale(p *Partition) bool {
	return p.paused || p.end < 0 || c.waiting || !p.ahead.empty() || p.progress.behind
}

func (p *Partition) wantsPause() bool { return p.mode != Active || p.limit == pausedAtLimit }

func (c *Controller) change(p *Partition) {
	c.Heard(p)
	c.recount(p)
	if !p.changed {
		p.changed = true
		c.changed = append(c.changed, p)
	}
}

// A Plan is what to do with the client, in this order, before the next poll.
type Plan struct {
	Pause  []listener.TopicPartition
	Seek   []driver.Offset
	Resume []listener.TopicPartition
	// WaitUntil, unless 0, says not to poll, but to wait until then or until
	// [Controller.CanPoll], and to ask for a new Plan.
	WaitUntil clock.Time
	// MaxRecords is the most records that the poll may take.
	MaxRecords int
}

// Plan returns the next orders for the client, and takes them as carried out.
func (c *Controller) Plan(w Workers, now clock.Time) Plan {
	c.noteFull(now)
	plan := Plan{WaitUntil: c.waitToPoll(w, now)}
	plan.MaxRecords, _ = c.pollSizes()
	for _, p := range c.changed {
		if p.removed {
			continue
		}
		if p.paused && !p.wantsPause() && c.atHighMark(p) {
			c.pause(p) // it filled while it was paused for another reason
		}
		p.changed = false
		pause := p.wantsPause()
		if pause && !p.paused {
			plan.Pause = append(plan.Pause, p.name)
		}
		if p.seeking && p.mode != NoPosition {
			plan.Seek = append(plan.Seek, p.Start())
		}
		if !pause && p.paused {
			plan.Resume = append(plan.Resume, p.name)
		}
		p.paused = pause
	}
	clear(c.changed)
	c.changed = c.changed[:0]
	return plan
}

// Changed reports whether the next Plan may have orders.
func (c *Controller) Changed() bool { return len(c.changed) > 0 }
