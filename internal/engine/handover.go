package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

var errLost = errors.New("the group took the partitions away before their offsets were committed")

type phase uint8

const (
	awaitingCalls phase = iota
	awaitingHook
	awaitingAcks
	awaitingCommit
	handedOver
)

// A Handover gives partitions up in good order, for a revoke or a stop.
type Handover struct {
	parts    []*Partition
	phase    phase
	deadline Time // of the drain, and then of the commit
	cancel   context.CancelFunc
	commit   *wait
}

// Revoke starts to give up partitions. It is complete once [Engine.Holds] is false.
func (e *Engine) Revoke(names []listener.TopicPartition, now Time) { e.handOver(e.owned(names), now) }

// Holds reports whether any of the named partitions has yet to be given up.
func (e *Engine) Holds(names []listener.TopicPartition) bool {
	return slices.ContainsFunc(names, func(name listener.TopicPartition) bool { return e.byName[name] != nil })
}

// Stop starts to give up everything. It is complete once [Engine.Stopped] is true.
func (e *Engine) Stop(now Time) {
	e.stopping = true
	e.handOver(e.parts, now)
}

func (e *Engine) handOver(ps []*Partition, now Time) {
	h := &Handover{deadline: after(now, e.cfg.DrainTimeout), cancel: func() {}}
	for _, p := range ps {
		if p.gates&leaving == 0 {
			e.raise(p, leaving)
			h.parts = append(h.parts, p)
		}
	}
	if h.parts != nil {
		e.handovers = append(e.handovers, h)
		e.purgeCalls()
	}
}

// Lose drops partitions at once, and commits nothing for them.
func (e *Engine) Lose(names []listener.TopicPartition, now Time) {
	ps := e.owned(names)
	if e.stopping && e.err == nil && slices.ContainsFunc(ps, e.uncommitted) {
		e.err = fmt.Errorf("the last commit failed: %w", errors.Join(errLost, e.commits.lastErr))
	}
	if names := farewells(ps); names != nil {
		e.emit(Farewell{Partitions: names})
	}
	e.drop(ps, now)
}

func (e *Engine) uncommitted(p *Partition) bool {
	return p.r != nil && (p.progress.dirty || !p.progress.certain)
}

// Abort ends the member with err when it can no longer commit.
func (e *Engine) Abort(err error, now Time) {
	e.Fail(err, now)
	e.Lose(e.Assignment(), now)
}

// farewells names those of ps that are owed OnRevoked or OnLost, which each gets once.
func farewells(ps []*Partition) (names []listener.TopicPartition) {
	for _, p := range ps {
		if p.greeted {
			p.greeted = false
			names = append(names, p.TopicPartition)
		}
	}
	return names
}

// Farewelled reports that OnRevoked has returned for h.
func (e *Engine) Farewelled(h *Handover) {
	if h.phase == awaitingHook {
		h.phase = awaitingAcks
	}
}

// cutOff ends the contexts of p's calls, and ignores them from here on.
func (e *Engine) cutOff(p *Partition) {
	e.closeReading(p)
	p.cancel()
	for _, c := range e.sched.running {
		if c.cancel != nil && slices.ContainsFunc(c.readings, func(r *Reading) bool { return r.p == p }) {
			c.cancel()
		}
	}
}

func (e *Engine) advanceHandovers(now Time) {
	if len(e.handovers) == 0 {
		return
	}
	// One that ends can end the wait of another, earlier in the list.
	for n := -1; n != len(e.handovers); {
		n = len(e.handovers)
		for _, h := range e.handovers {
			for next := e.advance(h, now); next != h.phase; next = e.advance(h, now) {
				h.phase = next
			}
		}
		e.handovers = slices.DeleteFunc(e.handovers, func(h *Handover) bool { return h.phase == handedOver })
	}
}

// advance returns the phase that h is in now, and starts it if it is new.
func (e *Engine) advance(h *Handover, now Time) phase {
	h.parts = slices.DeleteFunc(h.parts, isGone)
	late := now >= h.deadline || len(h.parts) == 0
	switch {
	case h.phase == awaitingCalls && (late || !slices.ContainsFunc(h.parts, e.isBusy)):
		names := farewells(h.parts)
		if names == nil {
			return awaitingAcks
		}
		ctx, cancel := context.WithCancel(e.cfg.Context)
		h.cancel = cancel
		e.emit(Farewell{h, ctx, names})
		return awaitingHook
	case h.phase == awaitingHook && late:
		return awaitingAcks
	case h.phase == awaitingAcks && (late || !slices.ContainsFunc(h.parts, lacksAcks)):
		e.lastCommit(h, now)
		return awaitingCommit
	case h.phase == awaitingCommit && e.conclude(h, late, now):
		return handedOver
	}
	return h.phase
}

// isBusy reports whether p has a call running, or a seek still to carry out.
func (e *Engine) isBusy(p *Partition) bool {
	return p.place.seek != driver.None || p.r != nil && p.r.running > 0 ||
		p.gates&lingering != 0 && e.runs(func(r *Reading) bool { return r.p == p })
}

func lacksAcks(p *Partition) bool { return p.r != nil && !p.r.closed && p.r.ledger.Unacked() > 0 }

func (e *Engine) lastCommit(h *Handover, now Time) {
	h.cancel()
	for _, p := range h.parts {
		if p.r != nil && (p.r.running > 0 || lacksAcks(p)) {
			offset, _, _ := p.r.ledger.Oldest()
			e.note(Note{Kind: Abandoned, TopicPartition: p.TopicPartition, Offset: offset, Count: int64(p.r.ledger.Open())})
		}
		e.cutOff(p)
	}
	h.deadline = after(min(now, h.deadline), e.cfg.CommitTimeout)
	e.commits.notBefore = 0
	if t := e.request(now); t != 0 {
		h.commit = &wait{ticket: t, final: true, prompt: true, reply: make(chan error, 1)}
		e.addWait(h.commit, now)
	}
}

// conclude drops h's partitions once their last commit is answered or out of time.
func (e *Engine) conclude(h *Handover, late bool, now Time) bool {
	if w := h.commit; w != nil && len(h.parts) > 0 {
		if !w.answered && !late {
			return false
		}
		err := w.err
		if !w.answered {
			err = e.commitTimeout()
		}
		if i := slices.IndexFunc(h.parts, e.uncommitted); err != nil && i >= 0 {
			err = fmt.Errorf("the last commit failed, so finished records will be repeated: %w", err)
			p := h.parts[i]
			e.note(Note{Kind: CommitFailed, TopicPartition: p.TopicPartition, Offset: p.r.ledger.Safe().Offset, Count: int64(len(h.parts)), Err: err})
			if e.stopping {
				e.err = errors.Join(e.err, err)
			}
		}
	}
	e.drop(h.parts, now)
	return true
}
