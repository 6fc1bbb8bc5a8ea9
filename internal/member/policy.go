package member

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
)

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// classify says what the policy makes of an error that is not nil.
func (m *Member) classify(err error) (o engine.Outcome) {
	if perr := guard(func() error { o = m.outcome(err); return nil }); perr != nil {
		return engine.Outcome{Verdict: engine.Fatal, Err: fmt.Errorf("ErrorHandler.Retryable or Outage: %w", errors.Join(perr, err))}
	}
	return o
}

func (m *Member) outcome(err error) engine.Outcome {
	o := engine.Outcome{Verdict: engine.Failure, Err: err}
	if at, ok := errors.AsType[*listener.BatchError](err); ok {
		o.Indexed, o.Index = m.cfg.BatchHandler != nil, at.Index
		o.PrefixPending = is[*delivery.PrefixPendingError](err)
		if err == error(at) && at.Err != nil { //nolint:errorlint // a wrapper's words are worth keeping; the index alone is not
			o.Err = at.Err
		}
	}
	policy := &m.cfg.Policy
	nack, nacked := errors.AsType[*listener.NackError](err)
	switch {
	case is[*errorhandler.StopError](err), errors.Is(err, listener.ErrUnordered): // the latter would fail every record
		o.Verdict = engine.Fatal
	case m.cfg.Store != nil && errors.Is(err, offsetstore.ErrStale):
		o.Verdict = engine.NotOwner
	case nacked:
		o.Verdict, o.Delay = engine.Outage, nack.Delay
	case is[*errorhandler.PermanentError](err), is[*listener.DecodeError](err):
		o.Verdict = engine.Permanent
	case policy.Outage != nil && policy.Outage(o.Err):
		o.Verdict = engine.Outage
	case policy.Retryable != nil && !policy.Retryable(o.Err):
		o.Verdict = engine.Permanent
	}
	return o
}

func exponential(first, most time.Duration) backoff.BackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(first), backoff.WithMaxInterval(most),
		backoff.WithMultiplier(2), backoff.WithRandomizationFactor(0.2), backoff.WithMaxElapsedTime(0))
}

// persistentBackOff paces the member's own requests. It never stops.
func persistentBackOff() backoff.BackOff { return exponential(50*time.Millisecond, time.Second) }

// newBackOff returns the back-off for one failing record.
func (m *Member) newBackOff() backoff.BackOff {
	return &guardedBackOff{m: m, fallback: exponential(100*time.Millisecond, 10*time.Second), create: m.cfg.Policy.BackOff}
}

// A guardedBackOff is the user's back-off, or the default if there is none or
// it panics. The engine uses it under the lock, which a panic must not unwind.
type guardedBackOff struct {
	m        *Member
	create   func() backoff.BackOff
	own      backoff.BackOff
	fallback backoff.BackOff
}

func (g *guardedBackOff) Reset() { g.own = nil; g.fallback.Reset() }

func (g *guardedBackOff) NextBackOff() (d time.Duration) {
	if g.create != nil {
		err := guard(func() error {
			if g.own == nil {
				g.own = g.create()
				g.own.Reset()
			}
			d = g.own.NextBackOff()
			return nil
		})
		if err == nil {
			return d
		}
		g.create = nil
		g.m.spawn(func() {
			g.m.log.limited(policyError, slog.LevelError, "ErrorHandler.BackOff returned nil or panicked; using the default", err)
		})
	}
	return g.fallback.NextBackOff()
}
