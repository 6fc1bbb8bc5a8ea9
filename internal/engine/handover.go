package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/commit"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/listener"
)

var errLost = errors.New("the group took the partitions away before their offsets were committed")

// Revoke starts to give up partitions. It is complete once [Engine.Has] is false.
func (e *Engine) Revoke(names []listener.TopicPartition, now clock.Time) {
	ps := e.named(names)
	for _, p := range ps {
		p.cancelHook() // the group waits for OnRevoked, which waits for OnAssigned
	}
	e.handOver(ps, now)
}

// Has reports whether any of the named partitions has yet to be given up.
func (e *Engine) Has(names []listener.TopicPartition) bool {
	return slices.ContainsFunc(names, func(name listener.TopicPartition) bool { return e.byName[name] != nil })
}

// HandingOver reports whether a revoke or a stop is under way.
func (e *Engine) HandingOver() bool { return len(e.handovers) > 0 }

// Lose drops partitions at once, and commits nothing for them.
func (e *Engine) Lose(names []listener.TopicPartition, now clock.Time) {
	e.calls.EndRun()
	ps := e.named(names)
	if e.stopping && e.Err() == nil && slices.ContainsFunc(ps, uncommitted) {
		e.ending.CommitErr = fmt.Errorf("the last commit failed: %w", errors.Join(errLost, e.commits.LastErr()))
	}
	if owed := takeOwedHooks(ps); owed != nil {
		e.emit(RunOnLost{owed})
	}
	e.remove(ps, now)
}

func uncommitted(p *Partition) bool { return p.commits.Uncommitted() }

// takeOwedHooks names those of ps that are owed OnRevoked or OnLost, which each gets once.
func takeOwedHooks(ps []*Partition) (names []listener.TopicPartition) {
	for _, p := range ps {
		if p.owedHook {
			p.owedHook = false
			names = append(names, p.TopicPartition)
		}
	}
	return names
}

func (e *Engine) handOver(ps []*Partition, now clock.Time) {
	h := &Handover{engine: e, deadline: clock.After(now, e.cfg.DrainTimeout), cancelHook: func() {}}
	var draining []*schedule.Partition
	for _, p := range ps {
		if !p.waitsForAny(itsHandover) {
			p.setWaiting(itsHandover, true)
			h.partitions, draining = append(h.partitions, p), append(draining, p.calls)
		}
	}
	if h.partitions != nil {
		e.handovers = append(e.handovers, h)
		e.calls.Drain(draining...)
	}
}

func (e *Engine) advanceHandovers(now clock.Time) {
	// One that ends can end the wait of another, earlier in the list.
	for n := 0; n != len(e.handovers); {
		n = len(e.handovers)
		for _, h := range e.handovers {
			for h.advance(now) {
			}
		}
		e.handovers = slices.DeleteFunc(e.handovers, func(h *Handover) bool { return h.phase == handedOver })
	}
}

// A Handover gives partitions up in good order, for a revoke or a stop. It goes
// through its phases in turn. The first three share DrainTimeout, and the last
// commit has CommitTimeout.
type Handover struct {
	engine     *Engine
	partitions []*Partition
	phase      phase
	deadline   clock.Time
	cancelHook context.CancelFunc
	lastCommit *commit.Wait
}

type phase uint8

const (
	awaitingCalls phase = iota
	awaitingOnRevoked
	awaitingAcks
	awaitingCommit
	handedOver
)

// OnRevokedDone reports that the hook has returned.
func (h *Handover) OnRevokedDone() {
	if h.phase == awaitingOnRevoked {
		h.phase = awaitingAcks
	}
}

// advance goes on to the next phase if this one is over, and reports whether it did.
func (h *Handover) advance(now clock.Time) bool {
	h.partitions = slices.DeleteFunc(h.partitions, isGone)
	late := now >= h.deadline || len(h.partitions) == 0
	switch {
	case h.phase == awaitingCalls && (late || !slices.ContainsFunc(h.partitions, busy)):
		h.phase = awaitingAcks
		if owed := takeOwedHooks(h.partitions); owed != nil {
			ctx, cancel := context.WithCancel(h.engine.cfg.Context)
			h.phase, h.cancelHook = awaitingOnRevoked, cancel
			h.engine.emit(RunOnRevoked{ctx, owed, h})
		}
	case h.phase == awaitingOnRevoked && late:
		h.phase = awaitingAcks
	case h.phase == awaitingAcks && (late || !slices.ContainsFunc(h.partitions, lacksAcks)):
		h.phase = awaitingCommit
		h.commitLast(now)
	case h.phase == awaitingCommit && h.concluded(late):
		h.phase = handedOver
		h.engine.remove(h.partitions, now)
	default:
		return false
	}
	return true
}

// busy reports whether p has a call running, or a seek still to carry out.
func busy(p *Partition) bool {
	return p.search.seek != driver.None && p.topicErr == nil || p.engine.calls.Busy(p.calls)
}

func lacksAcks(p *Partition) bool { return p.ledger.Unacked() > 0 && !p.reading.Closed() }

// commitLast gives up on the calls, hooks and acks that are left, and requests the last commit.
func (h *Handover) commitLast(now clock.Time) {
	e := h.engine
	h.cancelHook()
	var commits []*commit.Partition
	for _, p := range h.partitions {
		commits = append(commits, p.commits)
		if p.reading != nil && p.reading.Running() || lacksAcks(p) {
			offset, _, _ := p.ledger.Oldest()
			e.note(note.Note{Kind: note.Abandoned, TopicPartition: p.TopicPartition, Offset: offset, Count: int64(p.ledger.Open())})
		}
		p.cancelHook()
		e.calls.Cancel(p.calls)
	}
	h.deadline = clock.After(min(now, h.deadline), e.cfg.CommitTimeout)
	h.lastCommit = e.commits.RequestLast(commits, e.stopping, now)
}

// concluded reports whether the last commit is answered or out of time, and notes its failure.
func (h *Handover) concluded(late bool) bool {
	e := h.engine
	answered, err := h.lastCommit.Answer()
	if !answered || slices.ContainsFunc(h.partitions, func(p *Partition) bool { return p.commits.AwaitsRetry(e.stopping) }) {
		if !late {
			return false
		}
		err = e.commits.TimeoutError()
	}
	for _, p := range h.partitions {
		if err := cmp.Or(p.commits.Refused(), err); err != nil && uncommitted(p) {
			err = fmt.Errorf("the last commit failed, so finished records will be repeated: %w", err)
			e.note(note.Note{Kind: note.CommitFailed, TopicPartition: p.TopicPartition, Offset: p.ledger.Safe().Offset, Count: int64(len(h.partitions)), Err: err})
			if e.stopping {
				e.ending.CommitErr = errors.Join(e.ending.CommitErr, err)
			}
			break
		}
	}
	return true
}
