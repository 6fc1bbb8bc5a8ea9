package engine

import (
	"cmp"
	"errors"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/note"
)

// An Ending says why a member stops. It is zero for a clean stop.
type Ending struct {
	// Err is a failure that only a person can put right.
	Err error
	// ClientErr is one that a member with a new client would not have.
	ClientErr error
	// CommitErr says that the last commit failed.
	CommitErr error
}

// Curable reports whether the member should be replaced.
func (en Ending) Curable() bool { return en.Err == nil && en.ClientErr != nil }

// Stop starts to give up everything. It is complete once [Engine.Stopped] is true.
func (e *Engine) Stop(now clock.Time) {
	e.stopping = true
	e.handOver(e.partitions, now)
}

// StopBy is Stop with a drain that ends no later than drainEnd.
func (e *Engine) StopBy(drainEnd, now clock.Time) {
	e.Stop(now)
	for _, h := range e.handovers {
		if h.phase < awaitingCommit {
			h.deadline = min(h.deadline, drainEnd)
		}
	}
}

// Fail ends the member for good, after a drain and a last commit.
func (e *Engine) Fail(err error, now clock.Time) {
	if e.ending.Err == nil {
		e.ending.Err = err
	} else if !errors.Is(e.ending.Err, err) {
		e.note(note.Note{Kind: note.AlsoFailed, Err: err})
	}
	e.Stop(now)
}

// Abort is Fail for a member that can no longer commit.
func (e *Engine) Abort(err error, now clock.Time) {
	e.Fail(err, now)
	e.Lose(names(e.partitions), now)
}

// Replace ends the member, after a drain and a last commit, because it needs a new client.
func (e *Engine) Replace(cause error, now clock.Time) {
	// Being fenced may mean a second process, which matters more than any other cause.
	if old := e.ending.ClientErr; old == nil || driver.ClassOf(cause) == driver.Fenced && driver.ClassOf(old) != driver.Fenced {
		e.ending.ClientErr = cause
	}
	e.Stop(now)
}

// ClientEnded ends the member as the class of a driver's error asks.
func (e *Engine) ClientEnded(err error, now clock.Time) {
	switch class := driver.ClassOf(err); {
	case e.Stopped(): // nothing was left for the client to do
	case class == driver.ClientFailed, class == driver.Fenced:
		e.Replace(err, now)
		e.Lose(names(e.partitions), now)
	default:
		e.Fail(err, now)
	}
}

// Stopping reports whether the member has begun to stop, for whatever reason.
func (e *Engine) Stopping() bool { return e.stopping }

// Stopped reports whether the stop is complete, so that the member may leave.
func (e *Engine) Stopped() bool { return e.stopping && len(e.handovers) == 0 }

// Ending returns why the member stops.
func (e *Engine) Ending() Ending { return e.ending }

// Err returns the Ending as one error, or nil after a clean stop.
func (e *Engine) Err() error { return e.ending.Joined() }

// Joined returns the cause of the stop with the last commit's error, or nil.
func (en Ending) Joined() error {
	cause := cmp.Or(en.Err, en.ClientErr)
	if cause == nil || en.CommitErr == nil {
		return cmp.Or(cause, en.CommitErr)
	}
	return errors.Join(cause, en.CommitErr)
}
