package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/commit"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/listener"
)

// shortestPacedCommit is how long a rate limit must hold back the next call for that to
// end the cycle. Otherwise a high rate would cost a commit for each record.
const shortestPacedCommit = 100 * time.Millisecond

// startCall returns a call for a free worker, or nil.
func (e *Engine) startCall(now clock.Time) *schedule.Call {
	for free := e.freeWorkers(); free > 0; free = e.freeWorkers() {
		e.fetches.Wake(now) // a call that was released may have made room
		c, kind := e.calls.Pick(free, now)
		switch {
		case c == nil:
			if until := e.calls.PacedUntil(); until == 0 || until-now >= shortestPacedCommit {
				e.commit(e.trigger.NothingToStart(), nil, now)
			}
			return nil
		case kind == schedule.Fresh:
			e.trigger.NotIdle(now)
		case kind == schedule.Retry && e.trigger.InCycle() && e.commit(e.trigger.EndCycle(), c, now):
			continue // a retry belongs to the next cycle, and waits for this one's commit
		}
		if e.calls.Start(c, now) {
			if e.trigger.CallStarted(); !e.trigger.InCycle() {
				e.trigger.BeginCycle(e.calls.Ready(c))
			}
			if kind == schedule.Fresh && e.cfg.Workers == 1 {
				records, until := e.trigger.BeforeCommit()
				e.calls.StartRun(c, records, until, now)
			}
			return c
		}
	}
	return nil
}

// Done reports the end of a call, which the owner must not touch again.
func (e *Engine) Done(c *schedule.Call, o failure.Outcome, now clock.Time) {
	e.calls.EndRun()
	urgent := len(o.Sends) > 0 && e.keepSends(c, o.Sends)
	outboxFull := urgent
	if first := c.Records[0]; c.Skips && o.Verdict == failure.Success && !first.Reading.Closed() {
		e.byName[first.TopicPartition].skipped(first.Offset)
		urgent = true
	}
	var progress schedule.Progress
	cutShort := c.Context.Err() != nil || e.stopping && errors.Is(o.Err, context.Canceled)
	if cutShort && o.Verdict != failure.Success && o.Verdict != failure.NotOwner {
		progress = e.calls.Interrupted(c, now)
	} else {
		progress = e.calls.Returned(c, o, now)
		switch o.Verdict {
		case failure.Stop:
			e.Fail(recordError(c.Records[0].TopicPartition, c.Records[0].Offset, o.Err), now)
		case failure.NotOwner:
			if r := c.Records[0].Reading; !r.Closed() {
				e.byName[r.Name()].disown(o.Err, now)
			}
		}
	}
	if progress.Late {
		e.findPositions()
	}
	seq := e.request(e.trigger.CallEnded(progress.Settled, progress.Finished, urgent, now), now)
	if seq != 0 && (outboxFull || e.awaitsCommits()) {
		e.workerWaits(seq, c, now)
	} else {
		e.calls.Release(c, now)
	}
}

func recordError(p listener.TopicPartition, offset int64, err error) error {
	return fmt.Errorf("%v offset %d: %w", p, offset, err)
}

// keepSends puts what c sent into its partition's outbox, and reports whether
// that is now full. Even with AsyncCommits a worker then waits for a commit.
func (e *Engine) keepSends(c *schedule.Call, sends []delivery.Outgoing) (full bool) {
	first := c.Records[0]
	if first.Reading.Closed() {
		return false
	}
	offsets := make([]int64, len(c.Records))
	for i, en := range c.Records {
		offsets[i] = en.Offset
	}
	p := e.byName[first.TopicPartition]
	p.commits.AddSends(offsets, first.History, sends)
	return e.fetches.FillsQuota(p.commits.Sends())
}

// Ack finishes records of r on the user's word. A channel, if one is returned,
// will receive the result of the commit that the caller must wait for.
func (e *Engine) Ack(r *schedule.Reading, offset int64, kind delivery.AckKind, now clock.Time) (<-chan error, error) {
	switch {
	case !e.rule.Manual && kind == delivery.AckDiscard:
		return nil, nil
	case !e.rule.Manual:
		e.Fail(recordError(r.Name(), offset, listener.ErrNotManual), now)
		return nil, listener.ErrNotManual
	case kind == delivery.AckThrough && e.cfg.Ordering != schedule.ByPartition:
		return nil, listener.ErrUnordered
	case r.Closed():
		return nil, listener.ErrRevoked
	}
	p := e.byName[r.Name()]
	safe, unacked := p.ledger.Safe(), p.ledger.Unacked()
	finish := p.ledger.Finish
	if kind == delivery.AckThrough {
		finish = p.ledger.FinishThrough
	}
	if !finish(offset) {
		return nil, nil
	}
	e.calls.Acked(r, offset)
	e.commits.Changed(p.commits)
	e.fetches.Shrunk(p.fetches)
	if p.ledger.Unacked() < unacked || !r.Running() {
		e.trigger.FinishedOutsideCall()
	}
	// Under ByPartition an ack that leaves an earlier record unfinished moves
	// no offset, and its mark can wait for the end of the cycle.
	moved := p.ledger.Safe() != safe || e.cfg.Ordering != schedule.ByPartition
	if !e.rule.OnAck || !moved || kind == delivery.AckDiscard {
		return nil, nil
	}
	switch seq := e.request(commit.DueNow, now); {
	case !e.awaitsCommits():
		return nil, nil
	case seq == 0 || p.commits.Refused() != nil:
		return nil, p.commits.Refused()
	default:
		return e.commits.AckWaits(seq, p.commits, now), nil
	}
}
