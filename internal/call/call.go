// Package call makes one call of the user's code: it runs a handler or recovers
// a record, reports that to telemetry, and classifies the result. It knows
// nothing of offsets or groups, so any kind of member can use it.
package call

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/logging"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/listener"
)

// A Caller calls one container's handler and recoverer. Any goroutine may use it.
type Caller struct {
	Handler      listener.Handler
	BatchHandler listener.BatchHandler
	Timeout      time.Duration // of a handler; 0 means none
	Plan         *failure.Plan
	Scope        Scope
	Telemetry    *telemetry.Telemetry
	Log          *logging.Logger
}

// A Scope surrounds each call with what makes its writes durable, such as a
// database transaction.
type Scope interface {
	// Run calls in.Run. It returns what the call sent, if that is to wait for a
	// Kafka transaction.
	Run(ctx context.Context, in Invocation) ([]delivery.Outgoing, error)
}

// Plain is the Scope of a call whose writes need nothing around them.
type Plain struct{}

// Run implements [Scope].
func (Plain) Run(ctx context.Context, in Invocation) ([]delivery.Outgoing, error) {
	return nil, in.Run(ctx)
}

// An Invocation is the user's function with its arguments. It is a small value,
// not a closure, so that a plain call allocates nothing and passes it in registers.
type Invocation struct {
	// Last is the call's record, or the last of its batch.
	Last *listener.Record

	caller *Caller                     // nil for a recovery, which has no Timeout
	run    func(context.Context) error // nil for the Handler
}

// Run calls the function, and returns a panic as an error.
func (in Invocation) Run(ctx context.Context) (err error) {
	defer catch(&err)
	defer func() {
		if err != nil {
			_ = err.Error() // a nil pointer as an error panics here, where it is one more failure
		}
	}()
	if c := in.caller; c != nil && c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}
	if in.run != nil {
		return in.run(ctx)
	}
	return in.caller.Handler.Handle(ctx, in.Last)
}

// Handle gives r to the Handler. Both arguments come from [Records.ForHandler].
func (c *Caller) Handle(ctx context.Context, r *listener.Record) (o failure.Outcome) {
	in := Invocation{Last: r, caller: c}
	if c.Telemetry.Active() {
		ctx, span := c.Telemetry.StartCall(ctx, []*listener.Record{r}, false)
		return c.run(ctx, in, &span)
	}
	var err error
	if o.Sends, err = c.Scope.Run(ctx, in); err != nil {
		o = c.Classify(err)
	}
	return o
}

// HandleBatch gives rs to the BatchHandler.
func (c *Caller) HandleBatch(ctx context.Context, rs []*listener.Record) failure.Outcome {
	ctx, span := c.Telemetry.StartCall(logging.WithBatch(ctx, rs), rs, true)
	run := func(ctx context.Context) error {
		err := c.BatchHandler.HandleBatch(ctx, rs)
		// A handler that a skip has cut short may return nil with records left undone.
		if err == nil && errors.Is(context.Cause(ctx), delivery.ErrSkipped) {
			return delivery.ErrSkipped
		}
		return err
	}
	return c.run(ctx, Invocation{Last: rs[len(rs)-1], caller: c, run: run}, &span)
}

func (c *Caller) run(ctx context.Context, in Invocation, span *telemetry.Call) failure.Outcome {
	sends, err := c.Scope.Run(ctx, in)
	span.End(err)
	if err != nil {
		return c.Classify(err)
	}
	return failure.Outcome{Sends: sends}
}

// Recover sends r, which has failed with cause, to its next retry topic or to
// the recoverer.
func (c *Caller) Recover(ctx context.Context, r *listener.Record, cause error, retryable bool) failure.Outcome {
	f := errorhandler.Failure{Record: r, Err: cause, Group: c.Plan.Group}
	topic, attrs := r.Topic, append(logging.At(r.TopicPartition(), r.Offset), slog.Int("attempt", r.Attempt))
	in := Invocation{Last: r, run: func(ctx context.Context) error { return c.Plan.Policy.Recover.Recover(ctx, f) }}
	route, retry := c.Plan.Route(f, retryable, time.Now())
	switch route {
	case failure.Nowhere:
		err := fmt.Errorf("gave up after attempt %d, and ErrorHandler.Recover is not set "+
			"(see errorhandler.DeadLetter, errorhandler.Park and errorhandler.Skip): %w", r.Attempt, cause)
		return failure.Outcome{Verdict: failure.Stop, Err: gaveUpError{&errorhandler.StopError{Err: err}}}
	case failure.ToRetryTopic:
		in.run = func(ctx context.Context) error { return delivery.SenderOf(ctx).Send(ctx, []delivery.Outgoing{retry}) }
	}
	ctx, span := c.Telemetry.StartRecovery(logging.WithRecord(ctx, r), r)
	o := c.run(ctx, in, &span)
	switch {
	case o.Verdict != failure.Stop && errors.Is(o.Err, delivery.ErrParked):
		return failure.Outcome{Verdict: failure.Parked, Err: cause}
	case o.Verdict != failure.Success:
	case route == failure.ToRetryTopic:
		c.Telemetry.Count(telemetry.Forwarded, topic, 1)
		// Its failure has had a warning already.
		c.Log.Limited(slog.LevelInfo, "record sent to a retry topic", nil, append(attrs, slog.String("to", retry.Topic))...)
	case route == failure.ToDeadLetter:
		c.Telemetry.Count(telemetry.DeadLettered, topic, 1)
		c.Log.Limited(slog.LevelError, "record sent to its dead-letter topic", cause, attrs...)
	default:
		c.Telemetry.Count(telemetry.Recovered, topic, 1)
		c.Log.Always(slog.LevelError, "record recovered", cause, attrs...) // it may be a skipped record's only trace
	}
	return o
}

// Skip does nothing with r, but in its Scope, which thereby moves past it.
func (c *Caller) Skip(ctx context.Context, r *listener.Record) failure.Outcome {
	if _, err := c.Scope.Run(ctx, Invocation{Last: r, run: func(context.Context) error { return nil }}); err != nil {
		return c.Classify(err)
	}
	return failure.Outcome{}
}

// Retries returns the plan's rules for trying a record again in place. An engine uses them
// under its member's lock, so later must run its argument outside that lock.
func (c *Caller) Retries(later func(func())) failure.Retries {
	panicked := func(err error) {
		later(func() {
			c.Log.Limited(slog.LevelError, "ErrorHandler.BackOff returned nil or panicked; using the default", err)
		})
	}
	return failure.Retries{Attempts: c.Plan.Attempts(), BackOff: func() backoff.BackOff { return BackOff(c.Plan.Policy.BackOff, panicked) }}
}

// A gaveUpError is a StopError whose text does not speak of a request, since
// nobody made one.
type gaveUpError struct{ stop *errorhandler.StopError }

func (e gaveUpError) Error() string { return e.stop.Err.Error() }
func (e gaveUpError) Unwrap() error { return e.stop }

// Classify says what the plan makes of an error that is not nil.
func (c *Caller) Classify(err error) (o failure.Outcome) {
	if panicked := Safely(func() error { o = c.Plan.Classify(err); return nil }); panicked != nil {
		return failure.Outcome{Verdict: failure.Stop, Err: fmt.Errorf("ErrorHandler.Retryable or Outage: %w", errors.Join(panicked, err))}
	}
	return o
}
