package avro

import (
	"fmt"
	"slices"

	codec "github.com/twmb/avro"

	"github.com/harken/harken/internal/registry/avroschema"
)

// A missingFieldError says that the writer lacked a field which has no default and cannot be nil.
type missingFieldError struct {
	record string
	field  goField
}

func (e *missingFieldError) Error() string {
	return fmt.Sprintf("%s has no field %q; make %s a pointer, or give it a tag such as `avro:\"%[2]s,default=...\"`", e.record, e.field.name, e.field.Name)
}

// addDefault deals with a field of the Go type that the writer did not have.
func (f *fitting) addDefault(r *record, field goField) error {
	other, seen := r.absent[field.name]
	if seen && !field.sameDefault(other) {
		return fmt.Errorf("%s has no field %q, for which Go types have two defaults; give both the same type and default", avroschema.FullName(r.node), field.name)
	}
	if r.absent[field.name] = field; seen || !field.hasDefault && field.canBeNil() {
		return nil
	}
	var value any
	var missing error // which fails only a value that holds r, and not a union's other branches
	if field.hasDefault {
		var err error
		if value, err = field.defaultValue(); err != nil {
			return fmt.Errorf("the default in the tag of %s: %w", field.Name, err)
		}
	} else {
		missing = &missingFieldError{record: avroschema.FullName(r.node), field: field}
	}
	// A null takes no bytes, and this logical type turns it into the default.
	null := codec.SchemaNode{Type: "null", LogicalType: fmt.Sprint("harken-default-", len(f.defaults))}
	f.defaults = append(f.defaults, codec.CustomType{
		LogicalType: null.LogicalType,
		Decode:      func(any, *codec.SchemaNode) (any, error) { return value, missing },
	})
	r.added, r.changed = append(r.added, codec.SchemaField{Name: field.name, Type: null}), true
	return nil
}

// withNewNames returns a default of the type n in which each record's fields have their new names.
func (f *fitting) withNewNames(value any, n *codec.SchemaNode) any {
	items, isArray := value.([]any)
	entries, isObject := value.(map[string]any)
	holds := func(n *codec.SchemaNode) bool {
		if r := f.uses[n]; r != nil && isObject {
			for name := range entries {
				if !slices.Contains(r.written, name) {
					return false
				}
			}
			return true
		}
		return isObject && n.Type == "map" || isArray && n.Type == "array"
	}
	for i := range n.Branches {
		if holds(&n.Branches[i]) {
			return f.withNewNames(value, &n.Branches[i])
		}
	}
	switch r := f.uses[n]; {
	case isArray && n.Type == "array":
		out := make([]any, len(items))
		for i, item := range items {
			out[i] = f.withNewNames(item, n.Items)
		}
		return out
	case isObject && n.Type == "map":
		out := map[string]any{}
		for key, entry := range entries {
			out[key] = f.withNewNames(entry, n.Values)
		}
		return out
	case isObject && r != nil:
		out := map[string]any{}
		for i, name := range r.written {
			if entry, ok := entries[name]; ok {
				out[r.node.Fields[i].Name] = f.withNewNames(entry, &r.node.Fields[i].Type)
			}
		}
		return out
	}
	return value
}
