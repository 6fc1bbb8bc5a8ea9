package avro

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	codec "github.com/twmb/avro"

	"github.com/harken/harken/internal/registry/avroschema"
)

// resolve returns a schema that decodes what writer wrote into a t, with the options for that.
//
// Avro resolves a writer's schema against a reader's. One made from the Go type alone would
// have to guess each record's name, each enum's symbols and each timestamp's unit. So the
// reader's schema is the writer's, with the names and the defaults of t's fields put in.
// It describes the same bytes, so the codec need not resolve anything, which is three
// times as slow.
func resolve(writer *codec.Schema, t reflect.Type) (*codec.Schema, []codec.Opt, error) {
	root := writer.Root()
	f, err := fit(root, t, false)
	if err != nil {
		return nil, nil, err
	}
	var options []codec.Opt
	if f.skips {
		options = append(options, codec.SkipUnknown())
	}
	if !f.changed {
		return writer, options, nil
	}
	reader, err := root.Schema(append(f.defaults, avroschema.Lax)...)
	// A record that two Go types share may have gained fields that only one of them has.
	return reader, []codec.Opt{codec.SkipUnknown()}, err
}

// A fitting changes a schema so that its fields have the names of a Go type's.
type fitting struct {
	writing    bool // so the Go type's further fields are left out, and need no default
	records    map[string]*record
	uses       map[*codec.SchemaNode]*record // what a node defines or names, if that is a record
	outerFirst []*record
	visited    map[visit]bool
	defaults   []codec.SchemaOpt // the logical types of the added fields

	changed bool // the schema has
	skips   bool // the Go type lacks some of its fields
}

type record struct {
	node    *codec.SchemaNode
	written []string       // the names of its fields before any change
	named   map[int]string // what Go types call them
	fewest  int            // how many of them each Go type has at least
	added   []codec.SchemaField
	absent  map[string]goField // the fields of Go types that it lacks
}

type visit struct {
	record *record
	t      reflect.Type
}

func fit(root *codec.SchemaNode, t reflect.Type, writing bool) (*fitting, error) {
	f := &fitting{writing: writing, records: map[string]*record{}, uses: map[*codec.SchemaNode]*record{}, visited: map[visit]bool{}}
	f.collect(root, "")
	err := f.node(root, t)
	// Adding a field may move the records within, so those come first.
	for _, r := range slices.Backward(f.outerFirst) {
		r.node.Fields = append(r.node.Fields, r.added...)
	}
	return f, err
}

// collect finds the definition of each record, which later uses only name, perhaps without
// the namespace of the record around them. That namespace is empty or ends in a dot.
func (f *fitting) collect(n *codec.SchemaNode, namespace string) {
	if n == nil {
		return
	}
	if f.uses[n] = f.records[namespace+n.Type]; f.uses[n] == nil {
		f.uses[n] = f.records[n.Type]
	}
	if n.Type == "record" || n.Type == "error" {
		r := &record{node: n, fewest: len(n.Fields), named: map[int]string{}, absent: map[string]goField{}}
		f.records[fullName(n)], f.outerFirst = r, append(f.outerFirst, r)
		f.uses[n], namespace = r, fullName(n)[:strings.LastIndex(fullName(n), ".")+1]
		for i := range n.Fields {
			r.written = append(r.written, n.Fields[i].Name)
			n.Fields[i].Aliases = nil // a writer's have no effect, but could collide with a Go type's names
			f.collect(&n.Fields[i].Type, namespace)
		}
	}
	for i := range n.Branches {
		f.collect(&n.Branches[i], namespace)
	}
	f.collect(n.Items, namespace)
	f.collect(n.Values, namespace)
}

// node leaves a Go type of the wrong kind for the codec to refuse.
func (f *fitting) node(n *codec.SchemaNode, t reflect.Type) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch kind := t.Kind(); {
	case n.Type == "union":
		for i := range n.Branches {
			if err := f.node(&n.Branches[i], t); err != nil {
				return err
			}
		}
	case n.Type == "array" && (kind == reflect.Slice || kind == reflect.Array):
		return f.node(n.Items, t.Elem())
	case n.Type == "map" && kind == reflect.Map:
		return f.node(n.Values, t.Elem())
	case kind == reflect.Struct && f.uses[n] != nil:
		return f.record(f.uses[n], t)
	}
	return nil
}

func (f *fitting) record(r *record, t reflect.Type) error {
	if f.visited[visit{r, t}] {
		return nil
	}
	f.visited[visit{r, t}] = true
	fields, found := fieldsOf(t), 0
	if len(fields) == 0 && t.NumField() > 0 { // such as a time.Time, which would stay zero
		return fmt.Errorf("%s is a record, and %v has no exported field", fullName(r.node), t)
	}
	for _, field := range fields {
		i := field.indexIn(r.written, fields)
		var err error
		if i >= 0 {
			found++
			if err = f.rename(r, i, field); err == nil {
				err = f.node(&r.node.Fields[i].Type, field.Type)
			}
		} else if !f.writing {
			err = f.addDefault(r, field)
		}
		if err != nil {
			return err
		}
	}
	f.skips, r.fewest = f.skips || found < len(r.written), min(r.fewest, found)
	return nil
}

func (f *fitting) rename(r *record, i int, field goField) error {
	if earlier, ok := r.named[i]; ok && earlier != field.name {
		return fmt.Errorf("the field %q of %s is read as both %s and %s; give both the tag `avro:%[1]q`", r.written[i], fullName(r.node), earlier, field.name)
	}
	r.named[i] = field.name
	if own := &r.node.Fields[i]; own.Name != field.name {
		own.Name, f.changed = field.name, true
	}
	return nil
}

// addDefault deals with a field of the Go type that the writer did not have.
func (f *fitting) addDefault(r *record, field goField) error {
	other, seen := r.absent[field.name]
	if seen && !field.sameDefault(other) {
		return fmt.Errorf("%s has no field %q, for which Go types have two defaults; give both the same type and default", fullName(r.node), field.name)
	}
	if r.absent[field.name] = field; !field.hasDefault {
		if slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface}, field.Type.Kind()) {
			return nil
		}
		return fmt.Errorf("%s has no field %q; make %s a pointer, or give it a tag such as `avro:\"%[2]s,default=...\"`", fullName(r.node), field.name, field.Name)
	}
	if seen {
		return nil // another Go type has added it
	}
	value, err := field.defaultValue()
	if err != nil {
		return fmt.Errorf("the default in the tag of %s: %w", field.Name, err)
	}
	// A null takes no bytes, and this logical type turns it into the default.
	null := codec.SchemaNode{Type: "null", LogicalType: fmt.Sprint("harken-default-", len(f.defaults))}
	f.defaults = append(f.defaults, codec.CustomType{
		LogicalType: null.LogicalType,
		Decode:      func(any, *codec.SchemaNode) (any, error) { return value, nil },
	})
	r.added, f.changed = append(r.added, codec.SchemaField{Name: field.name, Type: null}), true
	return nil
}

// dropUnnamed takes out the fields that the Go types lack, which must have defaults.
func (f *fitting) dropUnnamed() error {
	for _, r := range slices.Backward(f.outerFirst) { // fields are copied, so inner records come first
		if r.fewest == len(r.written) {
			continue
		}
		if r.fewest < len(r.named) {
			return fmt.Errorf("the Go types for %s have different fields; give them the same", fullName(r.node))
		}
		var kept []codec.SchemaField
		for i, field := range r.node.Fields {
			if _, ok := r.named[i]; ok {
				kept = append(kept, field)
			} else if !field.HasDefault {
				return fmt.Errorf("the field %q of %s has no default, and the Go type lacks it", field.Name, fullName(r.node))
			}
		}
		r.node.Fields = kept
	}
	return nil
}
