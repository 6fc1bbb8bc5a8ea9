package check

import (
	"math"
	"time"

	"github.com/harken/harken/integration/chaos/internal/journal"
)

// A Cause is how a process came to give partitions up.
type Cause string

// The causes. Only the first two have bounds that depend on the ack mode.
const (
	Handover     Cause = "clean revoke or stop"
	Kill         Cause = "kill"
	TroubledKill Cause = "kill while commits failed"
	Trouble      Cause = "loss or failed last commit"
)

// An Ending is the end of one or more tenures, with the repeats that it caused.
type Ending struct {
	Cause          Cause
	Process        int
	Repeats, Bound int
}

// A term is what is known of a tenure.
type term struct {
	rank    int     // the line of its Assigned
	ending  *Ending // nil while it is held
	until   int     // the line at which it was given up
	revoked bool
	lost    bool
	doubted bool // its last commit may have failed
	exposed int  // the process's exposure when it was revoked
}

// precedes reports whether t came before u. A process that was frozen may learn
// of an assignment long after it ended, so of two that overlap, one that was
// lost comes first.
func (t *term) precedes(u *term) bool {
	if t.lost != u.lost && t.rank < u.until && u.rank < t.until {
		return t.lost
	}
	return t.rank < u.rank
}

// A commit is one that has been sent.
type commit struct {
	at time.Time
	// covers counts the records handled before the previous commit was sent.
	// This one was made up later, so it has them, but for calls still running.
	covers int
}

// A process is the history of one consumer.
type process struct {
	id       int
	terms    map[tenure]*term // not ended
	handled  []time.Time
	sent     []commit // not answered
	lastSent int      // len(handled) then
	safe     int      // of handled, those that a successful commit covers
	failing  bool
	latency  time.Duration // of the last commit answered
}

// slowest returns the longest that the last commit, or one under way, has taken.
func (p *process) slowest(now time.Time) time.Duration {
	if len(p.sent) > 0 {
		return max(p.latency, now.Sub(p.sent[0].at))
	}
	return p.latency
}

// A history follows every process of a group.
type history struct {
	Settings
	processes map[int]*process
	terms     map[tenure]*term
	endings   []*Ending
}

// exposure bounds p's repeats whatever has gone wrong: all that it has handled
// since its last successful commit.
func (h *history) exposure(p *process) int { return len(p.handled) - p.safe + h.running() }

func (h *history) ending(p *process, c Cause, bound int) *Ending {
	e := &Ending{Cause: c, Process: p.id, Bound: bound}
	h.endings = append(h.endings, e)
	return e
}

// end gives the terms of p that match an ending, which is made when first needed.
func (p *process) end(match func(*term) bool, ending func(*term) *Ending) {
	for id, t := range p.terms {
		if match(t) {
			t.ending = ending(t)
			delete(p.terms, id)
		}
	}
}

// conclude ends the revoked terms that match, whose last commit is now over.
func (h *history) conclude(p *process, match func(*term) bool) {
	p.end(func(t *term) bool { return t.revoked && match(t) }, func(t *term) *Ending {
		if t.doubted || p.failing || len(p.sent) > 0 {
			return h.ending(p, Trouble, t.exposed)
		}
		return h.ending(p, Handover, 0)
	})
}

func every(*term) bool { return true }

func (h *history) follow(line int, e journal.Event) (ok bool) {
	p := h.processes[e.Process]
	if p == nil {
		p = &process{id: e.Process, terms: map[tenure]*term{}}
		h.processes[e.Process] = p
	}
	id := tenureOf(e)
	switch t := p.terms[id]; e.Kind {
	case journal.Assigned:
		h.conclude(p, every)
		t = &term{rank: line, until: math.MaxInt}
		p.terms[id], h.terms[id] = t, t
	case journal.Revoked:
		if t == nil {
			return false
		}
		t.revoked, t.until, t.exposed = true, line, h.exposure(p)
	case journal.Lost:
		if t == nil {
			return false
		}
		t.lost, t.until, t.ending = true, line, h.ending(p, Trouble, h.exposure(p))
		delete(p.terms, id)
	case journal.Began:
	case journal.Handled:
		p.handled = append(p.handled, e.Time)
		return h.terms[id] != nil
	case journal.CommitSent:
		p.sent, p.lastSent = append(p.sent, commit{e.Time, p.lastSent}), len(p.handled)
	case journal.CommitOK, journal.CommitFailed:
		if len(p.sent) == 0 {
			return false
		}
		h.answered(p, e)
	case journal.Stopped:
		h.conclude(p, every)
		return len(p.terms) == 0
	case journal.Killed, journal.Failed:
		h.conclude(p, func(t *term) bool { return t.doubted })
		death := h.death(p, e)
		p.end(every, func(t *term) *Ending {
			t.until = min(t.until, line)
			return death
		})
	default:
		return false
	}
	return true
}

func (h *history) answered(p *process, e journal.Event) {
	c := p.sent[0]
	p.sent, p.latency, p.failing = p.sent[1:], e.Time.Sub(c.at), e.Kind == journal.CommitFailed
	if !p.failing {
		p.safe = c.covers
	}
	for _, t := range p.terms {
		t.doubted = t.doubted || t.revoked && (p.failing || p.latency >= h.CommitTimeout-leeway)
	}
}

func (h *history) death(p *process, e journal.Event) *Ending {
	latency := p.slowest(e.Time)
	switch {
	case e.Kind == journal.Failed:
		return h.ending(p, Trouble, h.exposure(p))
	case p.failing || latency >= h.CommitTimeout-leeway:
		return h.ending(p, TroubledKill, h.exposure(p))
	}
	return h.ending(p, Kill, h.killBound(latency, func(d time.Duration) int { return densest(p.handled, d) }))
}

// repeats charges each repeat to the ending that caused it: of two tenures that
// handled a record, that of the earlier, which failed to commit it.
func (r *Report) repeats(s Settings, events []journal.Event) {
	h := history{Settings: s, processes: map[int]*process{}, terms: map[tenure]*term{}}
	for line, e := range events {
		if !h.follow(line, e) {
			r.violate("journal line %d: process %d cannot have %q here", line+1, e.Process, e.Kind)
		}
	}
	newest := map[place]*term{}
	for _, e := range events {
		t := h.terms[tenureOf(e)]
		if e.Kind != journal.Handled || t == nil {
			continue
		}
		at := placeOf(e)
		older := newest[at]
		if older == nil {
			newest[at] = t
			continue
		}
		if t.precedes(older) { // a frozen process has come back to life
			older, t = t, older
		}
		newest[at] = t
		if older == t || older.ending == nil {
			r.violate("repeated: %v, by process %d, though its owner never gave it up", at, e.Process)
			continue
		}
		older.ending.Repeats++
	}
	for _, e := range h.endings {
		r.Endings = append(r.Endings, *e)
		if e.Repeats > e.Bound {
			r.violate("repeated: %d records after a %s of process %d; the bound is %d", e.Repeats, e.Cause, e.Process, e.Bound)
		}
	}
}
