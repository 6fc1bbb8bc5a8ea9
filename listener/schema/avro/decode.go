// Package avro decodes and encodes Avro records whose schemas are in a registry.
//
// A record's fields go to the struct's fields of the same name, whatever the case and the
// underscores; the tag `avro:"id"` names one. The struct need not have the record's name,
// or all of its fields. If the writer's schema lacks one of the struct's fields, that gets
// the default of a tag such as `avro:"currency,default=EUR"`, and a pointer, slice or map
// stays nil. Any other field that is missing is an error, so that no amount silently reads
// as zero. `avro:"total,alias=amount"` also takes a field's earlier name. A default comes
// last in its tag.
//
// The writer's schema says what each field is. Take a pointer for a union with null, a
// string for an enum, a [time.Time] for a timestamp or a date, a [*math/big.Rat] for a
// decimal, and any for a wider union. The codec is [github.com/twmb/avro], which has the
// whole table. A null that goes to a field which is no pointer leaves it zero.
package avro

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"

	codec "github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/harken/harken/internal/registry"
	"github.com/harken/harken/internal/registry/avroschema"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
)

// Decoder returns a decoder of values, for [listener.Typed] and [listener.TypedBatch]. If T
// is a pointer type, a tombstone is nil; otherwise it is an error that wraps
// [listener.ErrTombstone].
func Decoder[T any](r *schema.Registry) func(context.Context, *listener.Record) (T, error) {
	return decoder[T](r, registry.Value)
}

// KeyDecoder is [Decoder] for keys. A handler calls it, and returns its error as it is.
func KeyDecoder[T any](r *schema.Registry) func(context.Context, *listener.Record) (T, error) {
	return decoder[T](r, registry.Key)
}

func decoder[T any](r *schema.Registry, part registry.Part) func(context.Context, *listener.Record) (T, error) {
	reader := registry.NewReader(registry.In(r), sr.TypeAvro, part, newPlan[T])
	return func(ctx context.Context, record *listener.Record) (zero T, err error) {
		if part.Of(record) == nil {
			return zero, registry.Null[T]()
		}
		var f registry.Frame
		p, err := reader.Open(ctx, record, &f)
		if err != nil {
			return zero, err
		}
		v := new(T)
		if err = p.decode(f.Data, v); err == nil {
			return *v, nil
		}
		if errors.Is(err, listener.ErrTombstone) {
			return zero, registry.Null[T]()
		}
		return zero, reader.Bad(&f, err)
	}
}

// A plan decodes the records of one writer's schema into a T.
type plan[T any] struct {
	// A schema that is a union has one choice for each branch, since a topic of several
	// types may be read into a different T for each. Any other schema has one.
	choices []choice
	union   bool
}

type choice struct {
	schema  *codec.Schema // nil for null
	options []codec.Opt
	bytes   bool
	err     error // why T cannot take it
}

func newPlan[T any](s *registry.Schema) (*plan[T], error) {
	branches, union, err := branchesOf(s)
	p := &plan[T]{union: union}
	for _, branch := range branches {
		c := choice{bytes: !union && avroschema.IsBytes(branch)}
		if branch.Root().Type != "null" {
			c.schema, c.options, c.err = resolve(branch, reflect.TypeFor[T]())
		}
		p.choices = append(p.choices, c)
	}
	return p, err
}

// branchesOf returns the branches of s if it is a union, and otherwise s.
func branchesOf(s *registry.Schema) (branches []*codec.Schema, union bool, err error) {
	whole, err := avroschema.Parse(s)
	if err != nil {
		return nil, false, err
	}
	root := whole.Root()
	if root.Type != "union" {
		return []*codec.Schema{whole}, false, nil
	}
	for _, node := range root.Branches {
		branch, err := node.Schema(avroschema.Lax)
		if err != nil {
			return nil, false, err
		}
		branches = append(branches, branch)
	}
	return branches, true, nil
}

// cutBranch returns which of a union's so many branches a payload holds, and the rest of it.
func cutBranch(data []byte, branches int) (branch int, rest []byte, err error) {
	index, n := binary.Varint(data)
	if n <= 0 || index < 0 || index >= int64(branches) {
		return 0, nil, errors.New("it holds no branch of the schema's union")
	}
	return int(index), data[n:], nil
}

func (p *plan[T]) decode(data []byte, v *T) (err error) {
	branch := 0
	if p.union {
		if branch, data, err = cutBranch(data, len(p.choices)); err != nil {
			return err
		}
	}
	c := &p.choices[branch]
	if c.err != nil {
		return c.err
	}
	if c.schema == nil && len(data) == 0 {
		return listener.ErrTombstone
	} else if c.schema == nil {
		return leftOver(data)
	}
	if c.bytes {
		data = avroschema.WithLength(data)
	}
	rest, err := c.schema.Decode(data, v, c.options...)
	if err != nil {
		return explain(err)
	}
	if len(rest) > 0 {
		return leftOver(rest)
	}
	return nil
}

func leftOver(rest []byte) error {
	return fmt.Errorf("%d bytes are left over, so it was not written with that schema", len(rest))
}

// explain rewords an error of the codec, which may quote the payload.
func explain(err error) error {
	if missing, ok := errors.AsType[*missingFieldError](err); ok {
		return missing
	}
	text := "it does not fit the schema"
	if _, short := errors.AsType[*codec.ShortBufferError](err); short {
		text = "it ends in the middle of a value"
	} else if e, ok := errors.AsType[*codec.SemanticError](err); ok && e.GoType != nil && e.AvroType != "" {
		text = fmt.Sprintf("an Avro %s and this %v do not fit each other", e.AvroType, e.GoType)
	}
	if e, ok := errors.AsType[*codec.SemanticError](err); ok && e.Field != "" {
		text += fmt.Sprintf(", at %.200s", e.Field)
	}
	return registry.Reworded(err, text)
}
