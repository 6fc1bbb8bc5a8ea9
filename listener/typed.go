package listener

import (
	"context"
	"errors"
	"runtime/debug"

	"github.com/harken/harken/internal/delivery"
)

// ErrTombstone is wrapped by the [DecodeError] for a tombstone, or JSON's null,
// that met a handler whose type has no way to say so.
var ErrTombstone = errors.New("the value is null; take a pointer type to receive tombstones")

// A DecodeError says that a record could not be decoded. It is permanent: the
// record goes straight to the recoverer, with its bytes intact. The zero value
// does the same, and gives no cause.
type DecodeError struct {
	// Err is the decoder's error, or a [*PanicError]. Its text may quote the
	// payload.
	Err error

	text string // if set, it stands in for the text of Err
}

// Error says what was wrong. From [JSON] and [JSONBatch] it never quotes the
// payload; from another decoder it has the text of Err.
func (e *DecodeError) Error() string {
	const prefix = "listener: cannot decode the record"
	if e.text != "" {
		return prefix + ": " + e.text
	}
	return withCause(prefix, e.Err)
}

// Unwrap returns Err.
func (e *DecodeError) Unwrap() error { return e.Err }

// Typed returns a handler that decodes each record and passes the result to h.
// It panics if either function is nil.
//
// An error or panic in decode becomes a [*DecodeError], which is never retried.
// A decoder that fails through no fault of the record, as when a schema
// registry is down, returns a [Nack]; that and an ended context are passed on
// as they are.
//
// decode sees tombstones too. If it would make a zero value of one, as Protocol
// Buffers do, it should return [ErrTombstone] when r.Value is nil.
func Typed[T any](decode func(context.Context, *Record) (T, error), h func(context.Context, T, *Record) error) Handler {
	if decode == nil || h == nil {
		panic("listener: a typed handler was given a nil function")
	}
	return HandlerFunc(func(ctx context.Context, r *Record) error {
		v, err := tryDecode(ctx, decode, r)
		if err != nil {
			return err
		}
		return h(ctx, v, r)
	})
}

// TypedBatch is [Typed] for batches. h gets the values and their records, index
// for index, and is never called with none.
//
// A record that cannot be decoded ends the batch: h gets those before it, that
// record alone fails, and those after it are delivered again. In the manual ack
// modes the ones that h got still wait for their acks.
func TypedBatch[T any](decode func(context.Context, *Record) (T, error), h func(context.Context, []T, []*Record) error) BatchHandler {
	if decode == nil || h == nil {
		panic("listener: a typed handler was given a nil function")
	}
	return BatchHandlerFunc(func(ctx context.Context, rs []*Record) error {
		var failure error
		vs := make([]T, 0, len(rs))
		for i, r := range rs {
			v, err := tryDecode(ctx, decode, r)
			if err != nil {
				failure = FailedAt(i, &delivery.PrefixPendingError{Err: err})
				break
			}
			vs = append(vs, v)
		}
		if n := len(vs); n > 0 {
			// The slice's capacity is cut so that an append cannot reach the rest.
			if err := h(ctx, vs, rs[:n:n]); err != nil {
				return reindex(err, n, func(i int) int { return i })
			}
		}
		return failure
	})
}

func tryDecode[T any](ctx context.Context, decode func(context.Context, *Record) (T, error), r *Record) (v T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = &DecodeError{Err: &PanicError{Value: p, Stack: debug.Stack()}}
		}
	}()
	v, err = decode(ctx, r)
	if err == nil || blameless(err) {
		return v, err
	}
	if _, ok := errors.AsType[*DecodeError](err); ok || ctx.Err() != nil {
		return v, err
	}
	return v, &DecodeError{Err: err}
}

// blameless reports whether a decoder's error says nothing about the record.
func blameless(err error) bool {
	_, nack := errors.AsType[*NackError](err)
	return nack || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}
