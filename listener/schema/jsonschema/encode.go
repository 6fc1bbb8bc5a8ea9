package jsonschema

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/harken/harken/internal/registry"
	"github.com/harken/harken/listener/schema"
)

// Encoder returns an encoder of values, which refuses one that does not meet the schema.
//
// Encoder panics if e contradicts itself, or has neither a Schema nor Latest.
func Encoder[T any](r *schema.Registry, e schema.Encoding) schema.Encoder[T] {
	return encoder[T](r, registry.Value, e)
}

// KeyEncoder is [Encoder] for keys.
func KeyEncoder[T any](r *schema.Registry, e schema.Encoding) schema.Encoder[T] {
	return encoder[T](r, registry.Key, e)
}

func encoder[T any](r *schema.Registry, part registry.Part, e schema.Encoding) schema.Encoder[T] {
	text := strings.TrimPrefix(e.Schema, "\uFEFF")
	if (text != "" || !e.Latest) && !json.Valid([]byte(text)) {
		panic("jsonschema: the encoder has no schema; give an Encoding.Schema that is JSON, or set Encoding.Latest")
	}
	return registry.NewEncoder(registry.In(r), part, registry.Encoding[schema.Strategy](e), registry.Format[T]{
		Type: sr.TypeJSON, Name: newDocument(&registry.Schema{Text: text}).title,
		Own:   func(context.Context) (sr.Schema, error) { return sr.Schema{Type: sr.TypeJSON, Schema: text}, nil },
		Build: newWriter[T],
	}).Encode
}

func newWriter[T any](s *registry.Schema) (w registry.Writer[T], err error) {
	d := newDocument(s)
	if _, err := d.compiled(); err != nil {
		return w, fmt.Errorf("the schema is not valid: %w", err)
	}
	w.Append = func(b []byte, v T) ([]byte, error) {
		data, err := json.Marshal(v)
		if err != nil {
			return nil, registry.Reworded(err, fmt.Sprintf("marshaling a %T as JSON failed with a %T", v, err))
		}
		return append(b, data...), d.validate(data)
	}
	return w, nil
}
