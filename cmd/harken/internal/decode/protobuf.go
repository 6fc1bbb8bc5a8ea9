package decode

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/harken/harken/internal/registry"
	"github.com/harken/harken/internal/registry/protoschema"
)

// rootFile is the name of the schema itself, which no import has.
const rootFile = "(schema)"

const googleType = `syntax = "proto3"; package google.type; `

// builtIn has the commonest of the files that Confluent's registry lets a schema import
// without a reference. Those of google/protobuf come with the compiler.
var builtIn = map[string]string{
	"confluent/meta.proto":         `syntax = "proto3";`, // it has only options
	"confluent/type/decimal.proto": `syntax = "proto3"; package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
	"google/type/date.proto":       googleType + `message Date { int32 year = 1; int32 month = 2; int32 day = 3; }`,
	"google/type/decimal.proto":    googleType + `message Decimal { string value = 1; }`,
	"google/type/latlng.proto":     googleType + `message LatLng { double latitude = 1; double longitude = 2; }`,
	"google/type/money.proto":      googleType + `message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }`,
	"google/type/timeofday.proto":  googleType + `message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }`,
}

func protobufConverter(ctx context.Context, s *registry.Schema) (converter, error) {
	texts := map[string]string{rootFile: s.Text}
	for _, imported := range s.Imports {
		texts[imported.Name] = imported.Text
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(
		func(name string) (found protocompile.SearchResult, err error) {
			text := cmp.Or(texts[name], builtIn[name])
			if text == "" {
				return found, fmt.Errorf("it imports %q, which is not among its references", name)
			}
			if found.Proto, err = protoschema.Parse(name, text); err == nil {
				dropCustomOptions(found.Proto.ProtoReflect())
			}
			return found, err
		}))}
	files, err := compiler.Compile(ctx, slices.Sorted(maps.Keys(texts))...)
	if err != nil {
		return nil, err
	}
	root, types := files.FindFileByPath(rootFile), files.AsResolver()
	read := proto.UnmarshalOptions{Resolver: types, AllowPartial: true}
	write := protojson.MarshalOptions{Resolver: types, AllowPartial: true, UseProtoNames: true, EmitDefaultValues: true}
	return func(f *registry.Frame) ([]byte, error) {
		indexes, payload, err := f.Indexes(nil)
		if err != nil {
			return nil, err
		}
		var descriptor protoreflect.MessageDescriptor
		within := root.Messages()
		for _, i := range indexes {
			if i >= within.Len() {
				return nil, fmt.Errorf("there is no message at the indexes %v", indexes)
			}
			descriptor = within.Get(i)
			within = descriptor.Messages()
		}
		m := dynamicpb.NewMessage(descriptor)
		if err := read.Unmarshal(payload, m); err != nil {
			return nil, err
		}
		return write.Marshal(m)
	}, nil
}

// dropCustomOptions takes options such as (confluent.field_meta) out of a part of a file.
// They do not bear on the bytes, and their definitions may not be at hand.
func dropCustomOptions(m protoreflect.Message) {
	m.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case !field.IsList():
			dropCustomOptions(v.Message())
		default:
			list, kept := v.List(), 0
			for i := range list.Len() {
				item := list.Get(i)
				if o, ok := item.Message().Interface().(*descriptorpb.UninterpretedOption); ok && len(o.GetName()) > 0 && o.GetName()[0].GetIsExtension() {
					continue
				}
				dropCustomOptions(item.Message())
				list.Set(kept, item)
				kept++
			}
			list.Truncate(kept)
		}
		return true
	})
}
