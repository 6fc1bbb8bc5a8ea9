package engine

import (
	"context"
	"slices"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/internal/engine/marks"
	"github.com/harken/harken/listener"
)

// gates is the set of reasons why a partition stands still.
type gates uint8

const (
	locating  gates = 1 << iota // its position is not known
	greeting                    // OnAssigned has not returned
	leaving                     // it is being handed over
	paused                      // by the user
	lingering                   // a call from before a seek or rebalance still runs
	full                        // past its share of MaxInFlight
	notDue                      // its next record must wait out a retry delay

	stopCalls = locating | greeting | leaving | paused | lingering
	stopFetch = locating | greeting | leaving | paused | full | notDue
)

// A Partition is one partition for the length of one assignment.
type Partition struct {
	listener.TopicPartition
	ctx    context.Context
	cancel context.CancelFunc

	r       *Reading // nil until it is first located
	gates   gates
	parked  []*lane // runnable but for the gates
	greeted bool    // OnAssigned was asked for, so a farewell is owed
	gone    bool

	place    place
	progress progress
	fetch    fetch
	outbox   outbox
	troubles map[int64]*trouble // of records that will be polled again, by offset
}

// Context returns a context that ends when the partition is no longer ours.
// Any goroutine may call it.
func (p *Partition) Context() context.Context { return p.ctx }

// A Reading is an unbroken pass over a partition. A seek starts a new one.
type Reading struct {
	// Source is where the reading's records send their acks.
	Source delivery.Source

	p       *Partition
	ledger  ledger.Ledger
	lanes   map[uint64]*lane
	ready   int  // lanes that wait for a worker
	running int  // calls
	active  int  // the same, and those that wait for their commit
	closed  bool // results and acks no longer count
}

// Partition returns what is being read. Any goroutine may call it.
func (r *Reading) Partition() listener.TopicPartition { return r.p.TopicPartition }

// live reports whether r's records may still be delivered.
func (r *Reading) live() bool { return !r.closed && r.p.gates&leaving == 0 }

// restart drops everything polled and reads on from a position.
func (e *Engine) restart(p *Partition, from ledger.Position, done []marks.Range) {
	e.closeReading(p)
	p.r = &Reading{p: p, ledger: ledger.New(from, done), lanes: map[uint64]*lane{}}
	p.r.Source = e.cfg.NewSource(p.r)
	e.refetch(p, from)
	e.lower(p, full|notDue)
}

// closeReading makes the current reading's waiting records, results and acks
// void. Its ledger stays, for a last commit.
func (e *Engine) closeReading(p *Partition) {
	if p.r == nil || p.r.closed {
		return
	}
	p.r.closed = true
	p.r.lanes, p.parked = nil, nil
	e.checkLingering(p)
	e.purgeCalls()
}

// checkLingering holds p's calls back while an earlier reading has one running.
func (e *Engine) checkLingering(p *Partition) {
	if e.runs(func(r *Reading) bool { return r.closed && r.p.TopicPartition == p.TopicPartition }) {
		e.raise(p, lingering)
	} else {
		e.lower(p, lingering)
	}
}

func (e *Engine) raise(p *Partition, g gates) {
	if p.gates&g != g {
		p.gates |= g
		e.replan(p)
	}
}

func (e *Engine) lower(p *Partition, g gates) {
	if p.gates&g == 0 {
		return
	}
	p.gates &^= g
	e.replan(p)
	if p.gates&stopCalls == 0 {
		e.unpark(p)
	}
}

// Assign adds partitions. A member that is stopping takes on none.
func (e *Engine) Assign(names []listener.TopicPartition, now Time) {
	if e.stopping {
		return
	}
	if len(e.parts) == 0 {
		e.cycle.restartClocks(&e.cfg, now)
	}
	for _, name := range names {
		if e.byName[name] != nil {
			continue
		}
		p := &Partition{
			TopicPartition: name,
			place:          place{wanted: true, seek: driver.None, stored: driver.None},
			progress:       progress{committed: driver.None, floor: driver.None},
			fetch:          fetch{first: driver.None, end: driver.None},
		}
		p.ctx, p.cancel = context.WithCancel(e.cfg.Context)
		e.parts = append(e.parts, p)
		e.byName[name] = p
		e.raise(p, locating|greeting)
		e.applyPause(p)
		e.checkLingering(p)
	}
	e.reshare()
	e.locate()
}

// drop forgets partitions.
func (e *Engine) drop(ps []*Partition, now Time) {
	for _, p := range ps {
		e.cutOff(p)
		p.gone = true
		delete(e.byName, p.TopicPartition)
	}
	e.parts = slices.DeleteFunc(e.parts, isGone)
	e.reshare()
	e.withdrawCommits(now)
}

func isGone(p *Partition) bool { return p.gone }

// owned returns those of the named partitions that the member has.
func (e *Engine) owned(names []listener.TopicPartition) []*Partition {
	var ps []*Partition
	for _, name := range names {
		if p := e.byName[name]; p != nil {
			ps = append(ps, p)
		}
	}
	return ps
}

// Assignment returns the member's partitions.
func (e *Engine) Assignment() []listener.TopicPartition { return Names(e.parts) }

// Names returns the names of ps.
func Names(ps []*Partition) []listener.TopicPartition {
	names := make([]listener.TopicPartition, len(ps))
	for i, p := range ps {
		names[i] = p.TopicPartition
	}
	return names
}

// Pauses are what the user has paused, whoever owns it.
type Pauses struct {
	All        bool
	Partitions map[listener.TopicPartition]bool
}

// SetPauses replaces the user's pauses. The engine keeps the map and only reads it.
func (e *Engine) SetPauses(ps Pauses) {
	e.pauses = ps
	for _, p := range e.parts {
		e.applyPause(p)
	}
}

func (e *Engine) applyPause(p *Partition) {
	if e.pauses.All || e.pauses.Partitions[p.TopicPartition] {
		e.raise(p, paused)
	} else {
		e.lower(p, paused)
	}
}
