package avro

import (
	"context"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"

	codec "github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/harken/harken/internal/registry"
	"github.com/harken/harken/internal/registry/avroschema"
	"github.com/harken/harken/listener/schema"
)

// Encoder returns an encoder of values. T must have every field of the schema that it
// writes with, apart from those that have a default there. Fields that the schema lacks are
// not written.
//
// The encoder's own schema is e.Schema, or else is derived from T: a struct gives a record,
// and a string, a number, a bool or []byte gives that Avro type. With e.Latest, if the
// subject's latest version is a union, it writes the branch that has its own schema's name.
//
// Encoder panics if e contradicts itself, or if it needs a schema of its own and has none.
func Encoder[T any](r *schema.Registry, e schema.Encoding) schema.Encoder[T] {
	return encoder[T](r, registry.Value, e)
}

// KeyEncoder is [Encoder] for keys.
func KeyEncoder[T any](r *schema.Registry, e schema.Encoding) schema.Encoder[T] {
	return encoder[T](r, registry.Key, e)
}

func encoder[T any](r *schema.Registry, part registry.Part, e schema.Encoding) schema.Encoder[T] {
	name := ""
	own, err := ownSchema[T](e.Schema)
	if err == nil {
		name = avroschema.FullName(own.Root())
	} else if e.Schema != "" || !e.Latest {
		panic(fmt.Sprintf("avro: no schema for %v; give a valid Encoding.Schema, or set Encoding.Latest: %v", reflect.TypeFor[T](), err))
	}
	return registry.NewEncoder(registry.In(r), part, registry.Encoding[schema.Strategy](e), registry.Format[T]{
		Type: sr.TypeAvro, Name: name,
		Own: func(context.Context) (sr.Schema, error) {
			return sr.Schema{Type: sr.TypeAvro, Schema: own.String()}, nil
		},
		Build: func(s *registry.Schema) (registry.Writer[T], error) { return newWriter[T](s, name) },
	}).Encode
}

var primitives = map[reflect.Kind]string{
	reflect.String: "string", reflect.Bool: "boolean", reflect.Int32: "int", reflect.Int: "long", reflect.Int64: "long",
	reflect.Float32: "float", reflect.Float64: "double",
}

func ownSchema[T any](text string) (*codec.Schema, error) {
	t := reflect.TypeFor[T]()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case text != "":
		return codec.Parse(strings.TrimPrefix(text, "\uFEFF"), avroschema.Lax)
	case t == reflect.TypeFor[[]byte]():
		return codec.Parse(`"bytes"`)
	case primitives[t.Kind()] != "":
		return codec.Parse(`"` + primitives[t.Kind()] + `"`)
	}
	return codec.SchemaFor[T]()
}

func newWriter[T any](s *registry.Schema, name string) (w registry.Writer[T], err error) {
	branches, union, err := branchesOf(s)
	if err != nil {
		return w, err
	}
	var branch []byte
	i := 0
	if union {
		if i = branchFor(branches, name); i < 0 {
			return w, fmt.Errorf("its union has no one branch named %q; give an Encoding.Schema with the branch's name", name)
		}
		branch = binary.AppendVarint(nil, int64(i))
	}
	encode, err := encodeFunc(branches[i], reflect.TypeFor[T]())
	if err != nil {
		return w, err
	}
	raw := !union && avroschema.IsBytes(branches[i])
	w.Append = func(b []byte, v T) ([]byte, error) {
		out, err := encode(append(b, branch...), &v)
		if err != nil {
			return nil, explain(err)
		}
		if raw {
			_, n := binary.Varint(out[len(b):])
			out = slices.Delete(out, len(b), len(b)+n)
		}
		return out, nil
	}
	return w, nil
}

// encodeFunc returns the way to append a t, or a pointer to one, as s has it.
func encodeFunc(s *codec.Schema, t reflect.Type) (func([]byte, any, ...codec.Opt) ([]byte, error), error) {
	// Names are not written, so the schema can be given those of t's fields.
	root := s.Root()
	f, err := fit(root, t, true)
	if err != nil {
		return nil, err
	}
	whole, err := root.Schema(avroschema.Lax)
	if err != nil || !f.skips {
		return whole.AppendEncode, err
	}
	// The codec fills in defaults only when it reads. So a value is written without the
	// fields that t lacks, read with them, and written again.
	if err := f.dropUnnamed(); err != nil {
		return nil, err
	}
	partial, err := root.Schema(avroschema.Lax)
	if err != nil {
		return nil, err
	}
	filling, err := codec.Resolve(partial, whole)
	return func(b []byte, v any, _ ...codec.Opt) ([]byte, error) {
		var filled any
		data, err := partial.Encode(v)
		if err == nil {
			_, err = filling.Decode(data, &filled, codec.TaggedUnions())
		}
		if err != nil {
			return nil, err
		}
		return whole.AppendEncode(b, filled)
	}, err
}

// branchFor returns the only branch that has a name, which may lack its namespace, or else
// the only one that is not null. Otherwise it returns -1.
func branchFor(branches []*codec.Schema, name string) int {
	var named, notNull []int
	for i, branch := range branches {
		full := avroschema.FullName(branch.Root())
		if full == name {
			return i
		}
		if strings.HasSuffix(full, "."+name) {
			named = append(named, i)
		}
		if full != "null" {
			notNull = append(notNull, i)
		}
	}
	for _, candidates := range [][]int{named, notNull} {
		if len(candidates) == 1 {
			return candidates[0]
		}
	}
	return -1
}
