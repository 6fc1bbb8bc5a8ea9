package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/note"
)

// fetchGrace is how long after its MaxWait a stop still waits for the answer to a fetch.
const fetchGrace = time.Second

// A stop first drains: it waits for running calls, for acks, and for fetches under way. It
// then waits for the brokers to confirm what it has told them.
type stop struct {
	drainEnd   clock.Time
	confirmEnd clock.Time // Never while it drains
	complete   bool
	err        error // the first thing that it has left undone
}

// Stop releases what has not been started, and lets the rest finish within DrainTimeout.
func (e *Engine) Stop(now clock.Time) { e.StopBy(clock.After(now, e.cfg.DrainTimeout), now) }

// StopBy is Stop with a drain that ends no later than drainEnd.
func (e *Engine) StopBy(drainEnd, now clock.Time) {
	if e.stop == nil {
		e.stop = &stop{drainEnd: clock.After(now, e.cfg.DrainTimeout), confirmEnd: clock.Never}
		e.calls.stop(now)
	}
	e.stop.drainEnd = min(e.stop.drainEnd, drainEnd)
}

// Fail stops the member because of something that only a person can put right.
func (e *Engine) Fail(err error, now clock.Time) {
	if e.err == nil {
		e.err = err
	} else if e.err.Error() != err.Error() {
		e.cfg.Note(note.Note{Kind: note.AlsoFailed, Err: err})
	}
	e.Stop(now)
}

// failStop has the stop, if one is under way, end with err unless it has an error already.
func (e *Engine) failStop(err error) {
	if e.stop != nil && e.stop.err == nil {
		e.stop.err = err
	}
}

func (e *Engine) advanceStop(now clock.Time) {
	s := e.stop
	if s == nil || s.complete {
		return
	}
	if s.confirmEnd == clock.Never && (now >= s.drainEnd || e.calls.idle() && now >= e.fetchesEnd()) {
		e.calls.abandon()
		s.confirmEnd = clock.After(min(now, s.drainEnd), e.cfg.CommitTimeout)
	}
	if s.complete = s.confirmEnd != clock.Never && (e.locks.unconfirmed == 0 || now >= s.confirmEnd); !s.complete {
		return
	}
	// What is left goes back to the group when the sessions end.
	e.locks.loseAll(func(*lock) bool { return true }, fmt.Errorf("no answer within CommitTimeout (%v)", e.cfg.CommitTimeout), now)
}

// fetchesEnd returns until when the fetches under way are waited for.
func (e *Engine) fetchesEnd() (end clock.Time) {
	for _, s := range e.sessions {
		if r := s.request; r != nil && len(r.Fetch) > 0 {
			end = max(end, r.sentAt+r.MaxWait+fetchGrace)
		}
	}
	return end
}

func (e *Engine) stopDeadline(now clock.Time) clock.Time {
	switch s := e.stop; {
	case s == nil || s.complete:
		return clock.Never
	case s.confirmEnd != clock.Never:
		return s.confirmEnd
	case e.fetchesEnd() > now:
		return min(s.drainEnd, e.fetchesEnd())
	default:
		return s.drainEnd
	}
}

// Stopping reports whether the member has begun to stop, for whatever reason.
func (e *Engine) Stopping() bool { return e.stop != nil }

// Stopped reports whether the stop is complete, so that the member may end its sessions.
func (e *Engine) Stopped() bool { return e.stop != nil && e.stop.complete }

// Err returns why the member has stopped and what its stop left undone, or nil.
func (e *Engine) Err() error {
	if e.stop == nil || e.stop.err == nil {
		return e.err
	}
	return errors.Join(e.err, e.stop.err)
}
