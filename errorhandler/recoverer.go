package errorhandler

import (
	"context"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/listener"
)

// A Failure is a record that a container has given up handling. One that a
// container passes has every field set; [DeadLetter] refuses the zero value.
type Failure struct {
	Record *listener.Record // as last delivered, perhaps from a retry topic
	Err    error            // what that delivery failed with
	Group  string           // the container's group, without a retry suffix
}

// A Recoverer takes a record that cannot be handled. When it returns nil the
// record is finished, in every ack mode. When it returns an error it is called
// again after a back-off, without the handler running again, unless that error
// is a [Stop]. It may call [listener.Send], and may be called from several
// goroutines at once.
type Recoverer interface {
	Recover(ctx context.Context, f Failure) error
}

// RecovererFunc lets a plain function serve as a [Recoverer]. It must not be nil.
type RecovererFunc func(ctx context.Context, f Failure) error

// Recover calls fn.
func (fn RecovererFunc) Recover(ctx context.Context, f Failure) error { return fn(ctx, f) }

// Skip returns a recoverer that drops the record, as Spring Kafka does by
// default. All that remains is the line that the container logs for every
// recovery.
func Skip() Recoverer { return skip{} }

type skip struct{}

func (skip) Recover(context.Context, Failure) error { return nil }

// Park returns a recoverer that keeps the record unfinished and lets Run go on. The
// record holds up its partition or, with ByKey, its key. It stays until it is skipped,
// or is delivered again after a restart, a rebalance or a seek. It is logged, and shows
// in the container's Status, its metrics and its ControlTopic.
//
// To park only some records, have a recoverer of your own return Park().Recover(ctx, f).
func Park() Recoverer { return park{} }

type park struct{}

func (park) Recover(context.Context, Failure) error { return delivery.ErrParked }
