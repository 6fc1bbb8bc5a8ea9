// Package jsonschema decodes and encodes JSON records whose JSON Schemas are in a
// registry. Values are converted by encoding/json.
package jsonschema

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/harken/harken/internal/jsonerror"
	"github.com/harken/harken/internal/registry"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
)

// An Option changes a decoder.
type Option uint8

// Validate has a decoder refuse a record that does not meet its own schema. That takes
// several times as long as decoding alone. It also refuses one that is nested over 100 deep,
// or has a number of over 1,000 digits.
const Validate Option = 1

// Decoder returns a decoder of values, for [listener.Typed] and [listener.TypedBatch]. If T
// is a pointer type, a tombstone or JSON's null is nil; otherwise it is an error that wraps
// [listener.ErrTombstone].
func Decoder[T any](r *schema.Registry, options ...Option) func(context.Context, *listener.Record) (T, error) {
	return decoder[T](r, registry.Value, options)
}

// KeyDecoder is [Decoder] for keys. A handler calls it, and returns its error as it is.
func KeyDecoder[T any](r *schema.Registry, options ...Option) func(context.Context, *listener.Record) (T, error) {
	return decoder[T](r, registry.Key, options)
}

func decoder[T any](r *schema.Registry, part registry.Part, options []Option) func(context.Context, *listener.Record) (T, error) {
	reader, validates := newReader(r, part), slices.Contains(options, Validate)
	return func(ctx context.Context, record *listener.Record) (v T, err error) {
		if part.Of(record) == nil {
			return v, registry.Null[T]()
		}
		var f registry.Frame
		d, err := reader.Open(ctx, record, &f)
		if err != nil {
			return v, err
		}
		if validates {
			if err := d.validate(f.Data); err != nil {
				return v, reader.Bad(&f, err)
			}
		}
		if string(bytes.TrimSpace(f.Data)) == "null" {
			return v, registry.Null[T]()
		}
		if err := json.Unmarshal(f.Data, &v); err != nil {
			var zero T
			return zero, reader.Bad(&f, registry.Reworded(err, jsonerror.Explain(err, reflect.TypeFor[T]())))
		}
		return v, nil
	}
}

// RouteByName returns a handler that passes each record to the one for the title of its
// value's schema. A tombstone, or a title without a route, is an error that wraps
// [listener.ErrNoRoute], for [listener.Fallback]. RouteByName copies routes, and panics if
// a handler in it is nil.
func RouteByName(r *schema.Registry, routes map[string]listener.Handler) listener.Handler {
	return registry.Route(newReader(r, registry.Value), func(d *document, _ *registry.Frame) (string, error) { return d.title, nil }, routes)
}

func newReader(r *schema.Registry, part registry.Part) *registry.Reader[*document] {
	return registry.NewReader(registry.In(r), sr.TypeJSON, part, func(s *registry.Schema) (*document, error) { return newDocument(s), nil })
}
