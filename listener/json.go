package listener

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"strings"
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
	return v, &DecodeError{Err: err, text: explainJSON(err, reflect.TypeFor[T]())}
}

// explainJSON says why a payload did not decode into t, without quoting it as
// the errors of encoding/json, time and strconv do.
func explainJSON(err error, t reflect.Type) string {
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Sprintf("invalid JSON after %d bytes", e.Offset)
	}
	e, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return fmt.Sprintf("unmarshaling JSON into %v failed with a %T", t, err)
	}
	kind, _, _ := strings.Cut(e.Value, " ") // a number is followed by its digits
	switch kind {
	case "array", "bool", "number", "object", "string":
	default:
		kind = "value"
	}
	if e.Field == "" {
		return fmt.Sprintf("a JSON %s does not fit %v", kind, e.Type)
	}
	// A path may also run through the keys of maps, which are payload.
	declared := make(map[string]bool)
	addFieldNames(declared, t, make(map[reflect.Type]bool))
	path := strings.Split(e.Field, ".")
	for i, name := range path {
		if !declared[name] {
			path[i] = "*"
		}
	}
	return fmt.Sprintf("a JSON %s does not fit %v at %s", kind, e.Type, strings.Join(path, "."))
}

// addFieldNames adds the Go and JSON names of all struct fields within t.
func addFieldNames(names map[string]bool, t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] {
		return
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Array, reflect.Map, reflect.Pointer, reflect.Slice:
		addFieldNames(names, t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			tag, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			names[f.Name], names[tag] = true, true
			addFieldNames(names, f.Type, seen)
		}
	}
}
