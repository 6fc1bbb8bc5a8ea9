package failure

import (
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// A History is what is remembered of a record that has failed. A nil History is
// that of a record that has not.
type History struct {
	retries        int  // attempts used before the current one
	backOffStopped bool // so it has no attempt left
	attemptBackOff Delays
	outageBackOff  Delays // between tries that use no attempt

	cause     error // set once the record is to be recovered
	retryable bool  // a retry topic may still help it

	last   error // what the last call failed with
	outage bool  // that is being waited out

	alone   bool
	pending *Outcome
}

// Retries returns the number of attempts that were used before the current one.
func (h *History) Retries() int {
	if h == nil {
		return 0
	}
	return h.retries
}

// Recovery returns the error with which the record is to be recovered, or nil
// if it is to be handled.
func (h *History) Recovery() (retryable bool, cause error) {
	if h == nil {
		return false, nil
	}
	return h.retryable, h.cause
}

// Outage returns the error that the record is waiting out without using attempts:
// that of an outage, or of its recovery. It is nil if there is none.
func (h *History) Outage() error {
	if h == nil || !h.outage {
		return nil
	}
	return h.last
}

// LastError returns what the record's last call failed with, or nil.
func (h *History) LastError() error {
	if h == nil {
		return nil
	}
	return h.last
}

// Alone reports whether the record must not share a batch.
func (h *History) Alone() bool { return h != nil && (h.alone || h.cause != nil) }

// Isolated returns a copy of h for a record that must not share a batch. If
// pending is not nil, the record has failed with it outside any call.
func (h *History) Isolated(pending *Outcome) *History {
	next := new(History)
	if h != nil {
		*next = *h
	}
	next.alone, next.pending = true, pending
	return next
}

// TakePending returns, once, the failure that was given to Isolated.
func (h *History) TakePending() (o *Outcome) {
	if h != nil {
		o, h.pending = h.pending, nil
	}
	return o
}

// An Action is what follows a failed call.
type Action uint8

// The actions. The first three come with a delay.
const (
	Retry         Action = iota // deliver again; an attempt has been used
	AwaitOutage                 // deliver again; no attempt has been used
	RetryRecovery               // the recovery failed, and is made again
	Split                       // deliver each half of the batch, to find the bad records
	Recover                     // the record has no attempt left
)

// Retries decide how often, and how soon, a record is tried again in place.
type Retries struct {
	Attempts int // negative: for ever
	BackOff  func() backoff.BackOff
}

// Next returns what follows outcome o for the records that may have caused it,
// and updates their histories, none of which may be nil. alone says that the one
// suspect is known to be the cause.
func (r Retries) Next(o Outcome, suspects []*History, alone bool) (Action, time.Duration) {
	first := suspects[0]
	first.last, first.outage = o.Err, first.cause != nil || o.Verdict == Outage
	if first.outage {
		action, delay := AwaitOutage, o.Delay
		if first.cause != nil {
			action = RetryRecovery
		}
		if delay <= 0 {
			delay, _ = first.outageBackOff.Next(r.BackOff)
		}
		return action, delay
	}
	if o.Verdict != Permanent {
		if delay, ok := r.useAttempt(suspects); ok {
			return Retry, delay
		}
	}
	if !alone {
		return Split, 0 // the search is part of the last attempt, and uses none
	}
	first.cause, first.retryable = o.Err, o.Verdict != Permanent
	return Recover, 0
}

// useAttempt charges each suspect an attempt and returns the wait before the
// next, unless one of them has none left.
func (r Retries) useAttempt(suspects []*History) (time.Duration, bool) {
	forever := r.Attempts < 0
	usedUp := func(h *History) bool { return h.backOffStopped || h.retries+1 >= r.Attempts }
	if !forever && slices.ContainsFunc(suspects, usedUp) {
		return 0, false
	}
	delay, ok := suspects[0].attemptBackOff.Next(r.BackOff)
	ok = ok || forever
	for _, h := range suspects {
		if ok {
			h.retries++
		} else {
			h.backOffStopped = true
		}
	}
	return delay, ok
}

// leastDelay is the wait when a back-off has never given one, and giving up is not allowed.
const leastDelay = 100 * time.Millisecond

// Delays is a back-off that is made when first needed and remembers its last delay.
type Delays struct {
	backOff backoff.BackOff
	last    time.Duration
}

// Next returns the next delay, or the last one and false once the back-off has stopped.
func (d *Delays) Next(create func() backoff.BackOff) (time.Duration, bool) {
	if d.backOff == nil {
		d.backOff, d.last = create(), leastDelay
	}
	next := d.backOff.NextBackOff()
	if next < 0 {
		return d.last, false
	}
	d.last = next
	return next, true
}

// Exponential returns a back-off that doubles from first to most and never stops.
func Exponential(first, most time.Duration) backoff.BackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(first), backoff.WithMaxInterval(most),
		backoff.WithMultiplier(2), backoff.WithRandomizationFactor(0.2), backoff.WithMaxElapsedTime(0))
}
