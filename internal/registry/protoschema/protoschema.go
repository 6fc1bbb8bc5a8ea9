// Package protoschema parses a registry's Protobuf schemas, for listener/schema/protobuf
// and the command.
package protoschema

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Parse returns the file that a schema describes, with its types not yet linked. A registry
// has two forms for one: the text of a .proto file, and a descriptor in base64.
func Parse(name, text string) (*descriptorpb.FileDescriptorProto, error) {
	if serialized, err := base64.StdEncoding.DecodeString(text); err == nil {
		file := new(descriptorpb.FileDescriptorProto)
		if err := proto.Unmarshal(serialized, file); err != nil {
			return nil, fmt.Errorf("the schema is not valid: %w", err)
		}
		file.Name = &name
		return file, nil
	}
	tree, err := parser.Parse(name, strings.NewReader(text), reporter.NewHandler(nil))
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid: %w", err)
	}
	// It is not validated, since Confluent's registry writes out the entries of maps, which protoc would refuse.
	result, err := parser.ResultFromAST(tree, false, reporter.NewHandler(nil))
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid: %w", err)
	}
	file := result.FileDescriptorProto()
	putEntriesLast(file.GetMessageType())
	return file, nil
}

// putEntriesLast moves the messages that the parser made for map fields behind those that
// the text declares, since Confluent's Java serializer counts only the latter in its indexes.
func putEntriesLast(messages []*descriptorpb.DescriptorProto) {
	for _, m := range messages {
		var declared, entries []*descriptorpb.DescriptorProto
		for _, nested := range m.GetNestedType() {
			if nested.GetOptions().GetMapEntry() { // an option in the text is not yet interpreted
				entries = append(entries, nested)
			} else {
				declared = append(declared, nested)
			}
		}
		putEntriesLast(declared)
		m.NestedType = slices.Concat(declared, entries)
	}
}

// Messages are those of a file or of a message, in order.
type Messages []Message

// A Message is a full name, and the messages that are declared within.
type Message struct {
	Name   string
	Nested Messages
}

// MessagesOf returns the messages of a file.
func MessagesOf(file *descriptorpb.FileDescriptorProto) Messages {
	return messagesOf(file.GetPackage(), file.GetMessageType())
}

func messagesOf(scope string, descriptors []*descriptorpb.DescriptorProto) (ms Messages) {
	for _, d := range descriptors {
		name := strings.TrimPrefix(scope+"."+d.GetName(), ".")
		ms = append(ms, Message{name, messagesOf(name, d.GetNestedType())})
	}
	return ms
}

var errNoMessage = errors.New("its message indexes name no message of the schema")

// Name returns the full name of the message that a frame's indexes lead to.
func (ms Messages) Name(indexes []int) (name string, err error) {
	for _, i := range indexes {
		if i >= len(ms) {
			return "", errNoMessage
		}
		name, ms = ms[i].Name, ms[i].Nested
	}
	return name, nil
}

// Indexes is the reverse of Name. It returns nil if no message has the name.
func (ms Messages) Indexes(name string) []int {
	for i, m := range ms {
		if m.Name == name {
			return []int{i}
		}
		if inner := m.Nested.Indexes(name); inner != nil {
			return append([]int{i}, inner...)
		}
	}
	return nil
}
