package listener

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"runtime/debug"

	"github.com/harken/harken/internal/jsonerror"
)

// JSON returns a handler that decodes each record's value with encoding/json
// and passes the result to h. A byte order mark and surrounding white space are
// allowed; anything else after the value is not. A value that does not decode
// is a [*DecodeError]. JSON panics if h is nil.
//
// If T is a pointer type, a tombstone or JSON's null reaches h as nil. For any
// other T it is a DecodeError that wraps [ErrTombstone].
func JSON[T any](h func(context.Context, T, *Record) error) Handler {
	return Typed(decodeJSON[T], h)
}

// JSONBatch is [JSON] for batches, which it treats as [TypedBatch] does.
func JSONBatch[T any](h func(context.Context, []T, []*Record) error) BatchHandler {
	return TypedBatch(decodeJSON[T], h)
}

func decodeJSON[T any](_ context.Context, r *Record) (v T, err error) {
	data := bytes.TrimPrefix(r.Value, []byte("\uFEFF"))
	if r.Value == nil || string(bytes.Trim(data, " \t\r\n")) == "null" {
		if reflect.TypeFor[T]().Kind() == reflect.Pointer {
			return v, nil
		}
		return v, &DecodeError{Err: ErrTombstone}
	}
	defer func() {
		if p := recover(); p != nil {
			err = &DecodeError{
				Err:  &PanicError{Value: p, Stack: debug.Stack()},
				text: fmt.Sprintf("panic while unmarshaling JSON into %v", reflect.TypeFor[T]()),
			}
		}
	}()
	if err = json.Unmarshal(data, &v); err == nil || blameless(err) {
		return v, err
	}
	return v, &DecodeError{Err: err, text: jsonerror.Explain(err, reflect.TypeFor[T]())}
}
