// Package avroschema parses a registry's Avro schemas, for listener/schema/avro and the command.
package avroschema

import (
	"encoding/binary"
	"fmt"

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
	return whole, nil
}

// IsBytes reports whether s is just the type bytes. Confluent's serializers write such a
// value as it is, without Avro's length in front.
func IsBytes(s *avro.Schema) bool { return string(s.Canonical()) == `"bytes"` }

// WithLength returns a payload of a schema that [IsBytes] as Avro would have written it.
func WithLength(payload []byte) []byte {
	return append(binary.AppendVarint(nil, int64(len(payload))), payload...)
}
