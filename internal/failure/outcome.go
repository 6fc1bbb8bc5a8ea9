// Package failure decides what follows when a handler fails: how the error is
// classified (outcome.go), whether the record is tried again in place
// (retries.go), and where it goes after that (plan.go). It does no I/O and
// knows nothing of offsets, so any kind of member can use it.
package failure

import (
	"errors"
	"slices"
	"time"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
)

// A Verdict is the kind of a call's result.
type Verdict uint8

// The verdicts.
const (
	Success   Verdict = iota
	Retryable         // worth another attempt
	Permanent         // not worth one
	Outage            // not the record's fault
	Stop              // ends the container
	NotOwner          // the offset store has another owner
	Parked            // the recoverer leaves the record unfinished
)

// An Outcome is a call's result, already classified.
type Outcome struct {
	Verdict Verdict
	Err     error
	Delay   time.Duration // of an Outage; 0 means the policy's back-off
	// Indexed says that the batch's record at Index failed, and those before it did not.
	Indexed bool
	Index   int
	// PrefixPending leaves those before Index to their acks, in a manual mode.
	PrefixPending bool
	// Sends are what a successful call sent, to be written in a transaction.
	Sends []delivery.Outgoing
}

// Classify returns the outcome of a call that failed with err. It calls the
// user's Outage and Retryable, which may panic.
func (p *Plan) Classify(err error) Outcome {
	o := Outcome{Verdict: Retryable, Err: err}
	if at, ok := errors.AsType[*listener.BatchError](err); ok {
		o.Indexed, o.Index = p.Batch, at.Index
		o.PrefixPending = is[*delivery.PrefixPendingError](err)
		if err == error(at) && at.Err != nil { //nolint:errorlint // a wrapper's words are worth keeping; the index alone is not
			o.Err = at.Err
		}
	}
	nack, nacked := errors.AsType[*listener.NackError](err)
	switch {
	case is[*errorhandler.StopError](err), errors.Is(err, listener.ErrUnordered): // the latter would fail every record
		o.Verdict = Stop
	case p.Store && errors.Is(err, offsetstore.ErrStale):
		o.Verdict = NotOwner
	case nacked:
		o.Verdict, o.Delay = Outage, nack.Delay
	case is[*errorhandler.PermanentError](err), is[*listener.DecodeError](err):
		o.Verdict = Permanent
	case p.cannotSend(err), p.Policy.Outage != nil && p.Policy.Outage(o.Err):
		o.Verdict = Outage
	case p.Policy.Retryable != nil && !p.Policy.Retryable(o.Err):
		o.Verdict = Permanent
	}
	return o
}

// cannotSend reports whether err is that of a send to one of SendsTo, which any
// other record would have met too.
func (p *Plan) cannotSend(err error) bool {
	send, ok := errors.AsType[*listener.SendError](err)
	return ok && !send.Refused && slices.Contains(p.SendsTo, send.Topic)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
