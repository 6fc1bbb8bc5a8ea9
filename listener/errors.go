package listener

import (
	"errors"
	"fmt"
	"time"
)

// Errors of [Record.Ack] and [Record.AckThrough].
var (
	// ErrNotManual is returned by an ack outside the manual modes. It also ends
	// the container's Run, because that handler believes it holds commits back.
	ErrNotManual = errors.New("listener: a record was acked, but the ack mode is not manual; set Config.AckMode to Manual or ManualImmediate, or do not ack")

	// ErrRevoked is returned by an ack that comes too late: since the record was
	// delivered, its partition was revoked or lost, the container stopped, there
	// was a seek, or its lock in a share group was lost. The ack has no effect.
	ErrRevoked = errors.New("listener: the ack came after a revoke, a stop or a seek, and has no effect")

	// ErrUnordered is returned by AckThrough when the container's Ordering is
	// not ByPartition, where earlier records may not have been handled yet.
	// A handler that returns it ends Run.
	ErrUnordered = errors.New("listener: AckThrough needs Config.Ordering to be ByPartition; use Ack")
)

// Nack returns an error that has the record, or the batch, delivered again
// after delay, for as long as it takes: it uses no attempt and reaches no
// recoverer. It is for an outage, where the record is not at fault.
//
// A delay of zero or less means the error policy's back-off. The cause is
// logged, and may be nil. A Nack survives wrapping with %w.
func Nack(delay time.Duration, cause error) error {
	return &NackError{Delay: max(delay, 0), Cause: cause}
}

// A NackError is what [Nack] returns. The zero value is Nack(0, nil).
type NackError struct {
	Delay time.Duration // zero means the error policy's back-off
	Cause error         // may be nil
}

// Error says that the record was nacked, and why.
func (e *NackError) Error() string { return withCause("nack", e.Cause) }

// Unwrap returns Cause.
func (e *NackError) Unwrap() error { return e.Cause }

// FailedAt returns an error by which a batch handler says that the records
// before index i are done and that record i failed with err, which may be a
// [Nack]. The records after it are delivered again. An index outside the batch
// blames the whole batch. FailedAt never returns nil, and survives wrapping
// with %w.
//
// The records before i are finished and will be committed, in the manual ack
// modes too, acked or not. A handler that has only buffered them, or has undone
// their work as by rolling back its own database transaction, must return a
// plain error instead. With Kafka transactions or an offset store a failed call
// finishes nothing, and they are delivered again.
func FailedAt(i int, err error) error {
	if err == nil {
		err = errors.New("no cause given")
	}
	return &BatchError{Index: i, Err: err}
}

// A BatchError is what [FailedAt] returns. If a chain of errors holds several,
// the outermost counts. The zero value blames the first record.
type BatchError struct {
	Index int
	Err   error
}

// Error names the record and why it failed.
func (e *BatchError) Error() string {
	return withCause(fmt.Sprintf("record %d of the batch failed", e.Index), e.Err)
}

// Unwrap returns Err.
func (e *BatchError) Unwrap() error { return e.Err }

// reindex translates err, from a handler that was given n of a batch's records,
// into the terms of the whole batch, where the i-th of them is at outer(i).
func reindex(err error, n int, outer func(int) int) error {
	b, ok := errors.AsType[*BatchError](err)
	if !ok {
		return err
	}
	// An index outside the part must not land inside the whole, where it would
	// finish records that no handler has seen.
	i := -1
	if 0 <= b.Index && b.Index < n {
		i = outer(b.Index)
	}
	switch {
	case i == b.Index:
		return err
	case i >= 0 && err == error(b): //nolint:errorlint // only an unwrapped one can be replaced without loss
		return &BatchError{Index: i, Err: b.Err}
	}
	return &BatchError{Index: i, Err: err}
}

// A PanicError is the failure of a handler or decoder that panicked. The zero
// value is such a failure with no value or stack.
type PanicError struct {
	Value any    // what was passed to panic
	Stack []byte // of the goroutine, at the panic
}

// Error gives the value, but not the stack.
func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

func withCause(text string, cause error) string {
	if cause == nil {
		return text
	}
	return text + ": " + cause.Error()
}
