package protobuf

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/harken/harken/internal/registry"
	"github.com/harken/harken/listener/schema"
)

// Encoder returns an encoder of values. Its own schema is the file of T. Each file which
// that imports is a subject named by its path, apart from those that every registry knows.
//
// Encoder panics if e contradicts itself or has a Schema.
func Encoder[T proto.Message](r *schema.Registry, e schema.Encoding) schema.Encoder[T] {
	return encoder[T](r, registry.Value, e)
}

// KeyEncoder is [Encoder] for keys. Equal keys have equal bytes within one build of a
// program, but Protobuf does not promise that across builds or languages.
func KeyEncoder[T proto.Message](r *schema.Registry, e schema.Encoding) schema.Encoder[T] {
	return encoder[T](r, registry.Key, e)
}

func encoder[T proto.Message](r *schema.Registry, part registry.Part, e schema.Encoding) schema.Encoder[T] {
	if e.Schema != "" {
		panic("protobuf: Encoding.Schema is set, but the schema is that of the generated type; leave it out")
	}
	var zero T
	client, descriptor := registry.In(r), zero.ProtoReflect().Descriptor()
	name, marshal := string(descriptor.FullName()), proto.MarshalOptions{Deterministic: part == registry.Key}
	return registry.NewEncoder(client, part, registry.Encoding[schema.Strategy](e), registry.Format[T]{
		Type: sr.TypeProtobuf, Name: name,
		Own: func(ctx context.Context) (sr.Schema, error) {
			return schemaOf(ctx, client, descriptor.ParentFile(), e.Register)
		},
		Build: func(s *registry.Schema) (w registry.Writer[T], err error) {
			messages, err := messagesOf(s)
			if err != nil {
				return w, err
			}
			indexes := messages.Indexes(name)
			if indexes == nil {
				return w, fmt.Errorf("it has no message %s", name)
			}
			w.Indexes = registry.AppendIndexes(nil, indexes)
			w.Append = func(b []byte, v T) ([]byte, error) { return marshal.MarshalAppend(b, v) }
			return w, nil
		},
	}).Encode
}

// schemaOf returns a file as a registry takes it, after finding or registering its imports.
func schemaOf(ctx context.Context, client *registry.Client, file protoreflect.FileDescriptor, register bool) (sr.Schema, error) {
	serialized, err := proto.MarshalOptions{Deterministic: true}.Marshal(protodesc.ToFileDescriptorProto(file))
	if err != nil {
		return sr.Schema{}, err
	}
	s := sr.Schema{Type: sr.TypeProtobuf, Schema: base64.StdEncoding.EncodeToString(serialized)}
	for i := range file.Imports().Len() {
		imported := file.Imports().Get(i)
		path := imported.Path()
		if strings.HasPrefix(path, "google/protobuf/") || strings.HasPrefix(path, "google/type/") || strings.HasPrefix(path, "confluent/") {
			continue
		}
		own, err := schemaOf(ctx, client, imported, register)
		if err != nil {
			return s, err
		}
		found, err := client.Find(ctx, path, own, register)
		if err != nil {
			return s, err
		}
		s.References = append(s.References, sr.SchemaReference{Name: path, Subject: path, Version: found.Version})
	}
	return s, nil
}
