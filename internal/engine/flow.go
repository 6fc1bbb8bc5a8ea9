package engine

import (
	"math"
	"slices"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/listener"
)

// MaxSpan is how far a partition's finished records may run ahead of its first
// unfinished one, in offsets, before the partition waits.
const MaxSpan = 1_000_000

// A pause throws away what the client has fetched ahead. So when a partition
// fills, the member first just stops polling, and pauses it only if it is
// still full after longHold, or has not drained by shortHold while a worker
// lacks the records queued behind it.
const (
	shortHold = 10 * time.Millisecond
	longHold  = 100 * time.Millisecond
)

// A poll cannot be interrupted, so its timeout bounds how late an order is.
const (
	briefPoll = 5 * time.Millisecond // an order is likely: something is paused that resumes by itself
	idlePoll  = 50 * time.Millisecond
)

// flow keeps the client's fetching in step with the partitions' gates.
type flow struct {
	share, shareBytes int

	brim      []*Partition // full, and not paused
	brimSince Time
	changed   []*Partition // to be looked at in the next Plan
	expectant bool         // a partition is paused that may resume at any moment
	dueAt     Time         // the earliest that a notDue gate opens
}

// fetch is one partition as the client has it.
type fetch struct {
	changed    bool
	paused     bool
	brimming   bool
	noted      bool
	seeking    bool // the client is not at from, so what it delivers is void
	from       ledger.Position
	first, end int64

	dueAt     Time
	seenBelow int64 // records below it existed MaxDelay before seenDue
	seenDue   Time
}

func (e *Engine) reshare() {
	n := max(len(e.parts), 1)
	f := &e.flow
	f.share = max(e.cfg.MaxInFlight/n, e.cfg.MaxPoll)
	f.shareBytes = max(e.cfg.MaxInFlightBytes/n, 1)
	f.expectant = slices.ContainsFunc(e.parts, resumesByItself)
	for _, p := range e.parts {
		e.relieve(p)
	}
}

// load returns what p holds, in records and bytes.
func (p *Partition) load() (records, bytes int) {
	if p.r == nil {
		return 0, 0
	}
	return p.r.ledger.Open() + p.outbox.count, p.r.ledger.Bytes() + p.outbox.bytes
}

func (e *Engine) isFull(p *Partition) bool {
	records, bytes := p.load()
	return records >= e.flow.share || bytes >= e.flow.shareBytes || p.r.ledger.Span() >= MaxSpan
}

// isDrained reports whether a partition that was full should be read again: it
// is down to half its share, or has room and nothing that could drain further.
func (e *Engine) isDrained(p *Partition) bool {
	if e.isFull(p) {
		return false
	}
	records, bytes := p.load()
	return records <= e.flow.share/2 && bytes <= e.flow.shareBytes/2 || p.r.idle()
}

func (r *Reading) idle() bool { return r.ready+r.active == 0 }

// relieve resumes p if it was paused for being full and has drained. If it has
// stopped draining instead, that is noted, once for each pause.
func (e *Engine) relieve(p *Partition) {
	switch {
	case p.gates&full == 0:
	case e.isDrained(p):
		e.lower(p, full)
	case p.r.idle() && !p.fetch.noted && p.gates&stopCalls == 0:
		l := &p.r.ledger
		if offset, _, ok := l.Oldest(); ok {
			p.fetch.noted = true
			n := Note{Kind: Full, TopicPartition: p.TopicPartition, Offset: offset, Count: int64(l.Open())}
			if l.Unacked() == l.Open() {
				n.Kind = FullOfUnacked
			}
			e.note(n)
		}
	}
}

func (e *Engine) watchBrim(p *Partition, now Time) {
	if f := &e.flow; !p.fetch.brimming && e.isFull(p) {
		if len(f.brim) == 0 {
			f.brimSince = now
		}
		p.fetch.brimming = true
		f.brim = append(f.brim, p)
	}
}

// Room returns how many more records and bytes of a partition one poll may
// take. A poll ends with the record that uses up either.
func (e *Engine) Room(name listener.TopicPartition) (records, bytes int) {
	p := e.byName[name]
	if !p.accepts() {
		return math.MaxInt, e.flow.shareBytes
	}
	records, bytes = p.load()
	return e.flow.share - records, e.flow.shareBytes - bytes
}

func (e *Engine) replan(p *Partition) {
	if !p.fetch.changed {
		p.fetch.changed = true
		e.flow.changed = append(e.flow.changed, p)
	}
}

// refetch has the client deliver p from a position.
func (e *Engine) refetch(p *Partition, from ledger.Position) {
	p.fetch.seeking, p.fetch.from = true, from
	e.replan(p)
}

// A Plan is what to do with the client, in this order, before the next poll.
type Plan struct {
	Pause  []listener.TopicPartition
	Seek   []driver.Offset // one that fails is reported with SeekFailed
	Resume []listener.TopicPartition
	// Hold, unless 0, says not to poll, but to wait until then or until
	// [Engine.Replan], and to ask for a new Plan.
	Hold Time
	// Timeout is how long the poll may wait for its first record.
	Timeout time.Duration
}

// Plan returns the next orders for the client, and takes them as carried out.
func (e *Engine) Plan(now Time) Plan {
	plan := Plan{Hold: e.hold(now), Timeout: idlePoll}
	f := &e.flow
	for _, p := range f.changed {
		p.fetch.changed = false
		if p.gone {
			continue
		}
		if p.fetch.paused && p.gates&stopFetch == 0 && e.isFull(p) {
			p.gates |= full // it filled while it was paused for another reason
		}
		stop := p.gates&stopFetch != 0
		if stop && !p.fetch.paused {
			plan.Pause = append(plan.Pause, p.TopicPartition)
		}
		if p.fetch.seeking && p.gates&(locating|leaving) == 0 {
			plan.Seek = append(plan.Seek, p.takeSeek())
		}
		if !stop && p.fetch.paused {
			plan.Resume = append(plan.Resume, p.TopicPartition)
		}
		p.fetch.paused = stop
	}
	if len(f.changed) > 0 {
		f.expectant = slices.ContainsFunc(e.parts, resumesByItself)
	}
	clear(f.changed)
	f.changed = f.changed[:0]
	if f.expectant || plan.Seek != nil {
		plan.Timeout = briefPoll
	}
	return plan
}

func resumesByItself(p *Partition) bool {
	return p.gates&stopFetch != 0 && p.gates&(paused|notDue) == 0
}

func (p *Partition) takeSeek() driver.Offset {
	p.fetch.seeking = false
	return driver.Offset{TopicPartition: p.TopicPartition, Offset: p.fetch.from.Offset, Epoch: p.fetch.from.Epoch}
}

// SeekFailed puts a seek of the last Plan into the next.
func (e *Engine) SeekFailed(name listener.TopicPartition) {
	if p := e.byName[name]; p != nil {
		e.refetch(p, p.fetch.from)
	}
}

// Starts returns where the client is to start partitions just assigned. One
// whose position is not known yet is sought later.
func (e *Engine) Starts(names []listener.TopicPartition) []driver.Offset {
	starts := make([]driver.Offset, len(names))
	for i, name := range names {
		starts[i] = driver.Offset{TopicPartition: name, Offset: driver.None, Epoch: driver.None}
		if p := e.byName[name]; p != nil && p.gates&locating == 0 {
			starts[i] = p.takeSeek()
		}
	}
	return starts
}

// Replan reports whether the Hold of the last Plan has lost its reason.
func (e *Engine) Replan() bool {
	return len(e.flow.changed) > 0 || !slices.ContainsFunc(e.flow.brim, e.needsHold)
}

func (e *Engine) needsHold(p *Partition) bool {
	if p.gone || p.gates&stopFetch != 0 || e.isDrained(p) {
		return false
	}
	// While no worker lacks records, top up as soon as a whole poll fits, so
	// that the next batch is a full one.
	records, bytes := p.load()
	return e.freeSlots() > 0 || e.flow.share-records < e.cfg.MaxPoll || bytes > e.flow.shareBytes/2 || e.isFull(p)
}

// hold returns until when not to poll, or 0, and pauses the partitions that
// have had their time to drain.
func (e *Engine) hold(now Time) Time {
	f := &e.flow
	if len(f.brim) == 0 {
		return 0
	}
	waited := now - f.brimSince
	starved := waited >= shortHold && len(e.parts) > 1 && e.freeSlots() > 0 && e.commits.waitingSlots == 0
	f.brim = slices.DeleteFunc(f.brim, func(p *Partition) bool {
		switch {
		case !e.needsHold(p):
		case starved, waited >= longHold && e.isFull(p):
			e.raise(p, full)
			p.fetch.noted = false
			e.relieve(p)
		case waited < longHold:
			return false
		}
		p.fetch.brimming = false
		return true
	})
	if len(f.brim) == 0 {
		return 0
	}
	return now + shortHold
}
