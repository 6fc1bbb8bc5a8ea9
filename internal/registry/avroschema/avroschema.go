// Package avroschema parses a registry's Avro schemas, for listener/schema/avro and the command.
package avroschema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/avro"

	"github.com/harken/harken/internal/registry"
)

// Lax accepts every name that Java's Avro library does.
var Lax = avro.WithLaxNames(avro.JavaNaming)

// Parse returns s with the types that it refers to written into it.
func Parse(s *registry.Schema) (*avro.Schema, error) {
	var known avro.SchemaCache
	parsed := map[string]bool{}
	for _, imported := range s.Imports {
		if parsed[imported.Text] {
			continue
		}
		parsed[imported.Text] = true
		if _, err := known.Parse(imported.Text, Lax); err != nil {
			return nil, fmt.Errorf("%q, which the schema refers to, is not valid: %w", imported.Name, err)
		}
	}
	whole, err := known.Parse(s.Text, Lax)
	if err == nil && len(s.Imports) > 0 {
		whole, err = whole.Root().Schema(Lax)
	}
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid: %w", err)
	}
	if _, found := (emptyTypes{}).walk(whole.Root(), ""); found {
		return nil, errors.New("the schema has an array whose items take no bytes, with which a few bytes could claim any amount of memory; use a count instead")
	}
	return whole, nil
}

// emptyTypes has the full names of the types that take no bytes.
type emptyTypes map[string]bool

// walk reports whether a value of the type n takes no bytes, and whether n has an array of such.
// namespace is that of the record around n.
func (e emptyTypes) walk(n *avro.SchemaNode, namespace string) (empty, found bool) {
	switch n.Type {
	case "null":
		return true, false
	case "array":
		empty, found = e.walk(n.Items, namespace)
		return false, empty || found
	case "map":
		_, found = e.walk(n.Values, namespace)
		return false, found
	case "union":
		for i := range n.Branches {
			_, within := e.walk(&n.Branches[i], namespace)
			found = found || within
		}
		return false, found
	case "record", "error":
		empty = true
		for i := range n.Fields {
			field, within := e.walk(&n.Fields[i].Type, n.Namespace)
			empty, found = empty && field, found || within
		}
	case "fixed":
		empty = n.Size == 0
	default:
		empty, known := e[qualify(namespace, n.Type)]
		return empty || !known && e[n.Type], false
	}
	e[FullName(n)] = empty
	return empty, found
}

// FullName returns the name of a named type with its namespace, or else the type.
func FullName(n *avro.SchemaNode) string {
	if n.Name == "" {
		return n.Type
	}
	return qualify(n.Namespace, n.Name)
}

// qualify puts a namespace before a name, unless that has one.
func qualify(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

// IsBytes reports whether s is just the type bytes. Confluent's serializers write such a
// value as it is, without Avro's length in front.
func IsBytes(s *avro.Schema) bool { return string(s.Canonical()) == `"bytes"` }

// WithLength returns a payload of a schema that [IsBytes] as Avro would have written it.
func WithLength(payload []byte) []byte {
	return append(binary.AppendVarint(nil, int64(len(payload))), payload...)
}
