package engine

import (
	"context"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/commit"
	"github.com/harken/harken/internal/engine/fetch"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/internal/engine/marks"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/listener"
)

// A Partition is one partition for the length of one assignment. It joins what
// the scheduler, the committer and the fetch controller each keep of it.
type Partition struct {
	listener.TopicPartition
	engine  *Engine
	calls   *schedule.Partition
	commits *commit.Partition
	fetches *fetch.Partition

	reading   *schedule.Reading          // nil until its position is first found
	ledger    *ledger.Ledger             // of that reading; empty before
	histories map[int64]*failure.History // of records that will be polled again, by offset
	skips     []*wanted.Skip

	topicID  driver.TopicID // of that reading
	topicErr error          // why its topic cannot be read, if that is known

	waitsFor   reasons
	search     search
	owedHook   bool               // OnAssigned was asked for, so OnRevoked or OnLost is owed
	cancelHook context.CancelFunc // ends OnAssigned's context
	gone       bool
}

// reasons is a set of things that keep a partition from being fetched and handled.
type reasons uint8

const (
	itsPosition reasons = 1 << iota
	onAssigned
	itsHandover
	aResume // the user has paused it
)

// Context returns a context that ends when the partition is no longer ours.
// Any goroutine may call it.
func (p *Partition) Context() context.Context { return p.calls.Context() }

// setWaiting adds or removes reasons, and tells the parts what follows from them.
func (p *Partition) setWaiting(r reasons, waiting bool) {
	if p.waitsFor &^= r; waiting {
		p.waitsFor |= r
	}
	mode := fetch.Active
	if p.waitsForAny(itsPosition | itsHandover) {
		mode = fetch.NoPosition
	} else if p.waitsFor != 0 {
		mode = fetch.Paused
	}
	p.engine.fetches.SetMode(p.fetches, mode)
	p.engine.calls.Suspend(p.calls, p.waitsFor != 0)
}

func (p *Partition) waitsForAny(r reasons) bool { return p.waitsFor&r != 0 }

// startReading drops everything polled and reads on from a position. An earlier
// owner has finished the offsets in done.
func (p *Partition) startReading(from ledger.Position, done []marks.Range) {
	e := p.engine
	p.ledger = new(ledger.New(from, done))
	p.reading = e.calls.Open(p.calls, p.ledger)
	p.reading.Source = e.cfg.NewSource(p.reading)
	p.commits.Follow(p.ledger)
	e.fetches.Seek(p.fetches, from, p.topicID)
}

// A link is a Partition as the scheduler and the fetch controller see it. It
// implements schedule.Owner and fetch.Load.
type link struct{ *Partition }

func (p link) Finished()                   { p.engine.commits.Changed(p.commits) }
func (p link) Released()                   { p.engine.fetches.Shrunk(p.fetches) }
func (p link) Full() bool                  { return p.engine.fetches.Full(p.fetches) }
func (p link) Ledger() *ledger.Ledger      { return p.ledger }
func (p link) Sends() (records, bytes int) { return p.commits.Sends() }
func (p link) Idle() bool                  { return p.reading == nil || p.reading.Idle() }
func (p link) Blocked() bool               { return p.calls.Blocked() }

// Assign adds partitions. A member that is stopping takes on none.
func (e *Engine) Assign(names []listener.TopicPartition, now clock.Time) {
	if e.stopping {
		return
	}
	if len(e.partitions) == 0 {
		e.trigger.Restart(now)
	}
	for _, name := range names {
		if e.byName[name] != nil {
			continue
		}
		p := &Partition{TopicPartition: name, engine: e, ledger: new(ledger.Ledger), skips: e.skips[name], cancelHook: func() {}}
		p.search = search{wanted: true, seek: driver.None}
		p.calls, p.commits = e.calls.Add(name, link{p}), commit.NewPartition(name)
		p.fetches = e.fetches.Add(name, link{p})
		p.setWaiting(itsPosition|onAssigned, true)
		p.setWaiting(aResume, e.pauses.Has(name))
		e.partitions, e.byName[name] = append(e.partitions, p), p
	}
	e.fetches.Divide()
	e.findPositions()
}

// remove forgets partitions.
func (e *Engine) remove(ps []*Partition, now clock.Time) {
	commits := make([]*commit.Partition, len(ps))
	for i, p := range ps {
		p.gone, commits[i] = true, p.commits
		p.cancelHook()
		e.calls.Remove(p.calls)
		e.fetches.Remove(p.fetches)
		delete(e.byName, p.TopicPartition)
	}
	e.partitions = slices.DeleteFunc(e.partitions, isGone)
	e.fetches.Divide()
	e.commits.Remove(commits, now)
}

func isGone(p *Partition) bool { return p.gone }

// named returns those of the named partitions that the member has.
func (e *Engine) named(names []listener.TopicPartition) []*Partition {
	var ps []*Partition
	for _, name := range names {
		if p := e.byName[name]; p != nil {
			ps = append(ps, p)
		}
	}
	return ps
}

func names(ps []*Partition) []listener.TopicPartition {
	names := make([]listener.TopicPartition, len(ps))
	for i, p := range ps {
		names[i] = p.TopicPartition
	}
	return names
}

// Owns reports whether the partition is the member's and is not on its way out.
func (e *Engine) Owns(name listener.TopicPartition) bool {
	p := e.byName[name]
	return p != nil && !p.waitsForAny(itsHandover)
}

// SetPauses replaces the user's pauses. The engine keeps the maps and only reads them.
func (e *Engine) SetPauses(ps wanted.Pauses) {
	e.pauses = ps
	for _, p := range e.partitions {
		p.setWaiting(aResume, ps.Has(p.TopicPartition))
	}
}
