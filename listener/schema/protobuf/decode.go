// Package protobuf decodes and encodes Protobuf records whose schemas are in a registry.
// It uses the types that protoc-gen-go generates.
package protobuf

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"

	"github.com/harken/harken/internal/registry"
	"github.com/harken/harken/internal/registry/protoschema"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
)

// Decoder returns a decoder of values, for [listener.Typed] and [listener.TypedBatch]. T is
// a pointer to a generated message, so a tombstone is nil.
//
// Almost any message's bytes parse as any other. So a record whose schema gives its message
// another full name than T's is refused; [RouteByName] is for a topic of several.
func Decoder[T proto.Message](r *schema.Registry) func(context.Context, *listener.Record) (T, error) {
	return decoder[T](r, registry.Value)
}

// KeyDecoder is [Decoder] for keys. A handler calls it, and returns its error as it is.
func KeyDecoder[T proto.Message](r *schema.Registry) func(context.Context, *listener.Record) (T, error) {
	return decoder[T](r, registry.Key)
}

func decoder[T proto.Message](r *schema.Registry, part registry.Part) func(context.Context, *listener.Record) (T, error) {
	var zero T
	messageType, reader := zero.ProtoReflect().Type(), newReader(r, part)
	want := string(messageType.Descriptor().FullName())
	return func(ctx context.Context, record *listener.Record) (T, error) {
		if part.Of(record) == nil {
			return zero, nil
		}
		var f registry.Frame
		messages, err := reader.Open(ctx, record, &f)
		if err != nil {
			return zero, err
		}
		name, payload, err := messageIn(messages, &f)
		if err != nil {
			return zero, reader.Bad(&f, err)
		}
		if name != want {
			return zero, reader.Bad(&f, fmt.Errorf("it is a %s, not a %s", name, want))
		}
		v := messageType.New().Interface().(T)
		// A new message need not be reset, which Merge spares it.
		if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(payload, v); err != nil {
			return zero, reader.Bad(&f, err)
		}
		return v, nil
	}
}

// RouteByName returns a handler that passes each record to the one for the full name of
// its value's message, such as "shop.OrderPlaced". A tombstone, or a name without a route,
// is an error that wraps [listener.ErrNoRoute], for [listener.Fallback]. RouteByName copies
// routes, and panics if a handler in it is nil.
func RouteByName(r *schema.Registry, routes map[string]listener.Handler) listener.Handler {
	return registry.Route(newReader(r, registry.Value), func(ms protoschema.Messages, f *registry.Frame) (string, error) {
		name, _, err := messageIn(ms, f)
		return name, err
	}, routes)
}

func newReader(r *schema.Registry, part registry.Part) *registry.Reader[protoschema.Messages] {
	return registry.NewReader(registry.In(r), sr.TypeProtobuf, part, messagesOf)
}

func messagesOf(s *registry.Schema) (protoschema.Messages, error) {
	file, err := protoschema.Parse("schema.proto", s.Text)
	return protoschema.MessagesOf(file), err
}

// messageIn returns the full name and the bytes of a frame's message.
func messageIn(ms protoschema.Messages, f *registry.Frame) (name string, payload []byte, err error) {
	indexes, payload, err := f.Indexes(make([]int, 0, 4))
	if err == nil {
		name, err = ms.Name(indexes)
	}
	return name, payload, err
}
