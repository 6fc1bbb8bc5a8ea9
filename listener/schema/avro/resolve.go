package avro

import (
	"cmp"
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
	if !slices.ContainsFunc(f.outerFirst, func(r *record) bool { return r.changed }) {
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
	skips      bool              // the Go type lacks some of the schema's fields
}

type record struct {
	node    *codec.SchemaNode
	written []string       // the names of its fields before any change
	named   map[int]string // what Go types call them
	fewest  int            // how many of them each Go type has at least
	added   []codec.SchemaField
	absent  map[string]goField // the fields of Go types that it lacks
	changed bool               // a field has been renamed or added
	untyped bool               // a map or an interface holds it too, and would see any change
}

type visit struct {
	record *record
	t      reflect.Type
}

func fit(root *codec.SchemaNode, t reflect.Type, writing bool) (*fitting, error) {
	f := &fitting{writing: writing, records: map[string]*record{}, uses: map[*codec.SchemaNode]*record{}, visited: map[visit]bool{}}
	f.collect(root, "")
	err := f.node(root, t)
	for _, r := range f.outerFirst {
		if err == nil && r.untyped && (r.changed || writing && r.fewest < len(r.written)) {
			err = fmt.Errorf("%s is both a struct and a map or an interface; use structs for both, or tag the struct's fields with exactly its names", avroschema.FullName(r.node))
		}
		for i := range r.node.Fields {
			if field := &r.node.Fields[i]; writing {
				field.Default = f.withNewNames(field.Default, &field.Type)
			} else {
				field.Default, field.HasDefault = nil, false // a writer's have no effect on reading
			}
		}
	}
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
		f.records[avroschema.FullName(n)], f.outerFirst = r, append(f.outerFirst, r)
		f.uses[n], namespace = r, avroschema.FullName(n)[:strings.LastIndex(avroschema.FullName(n), ".")+1]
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
	case kind == reflect.Map && f.uses[n] != nil:
		return f.untypedRecord(f.uses[n], t.Elem())
	case kind == reflect.Interface && f.uses[n] != nil:
		return f.untypedRecord(f.uses[n], t)
	case kind == reflect.Interface && (n.Type == "array" || n.Type == "map"):
		return f.node(cmp.Or(n.Items, n.Values), t)
	}
	return nil
}

// untypedRecord notes that r is held as a map, whose values have the type t.
func (f *fitting) untypedRecord(r *record, t reflect.Type) error {
	seen := visit{r, reflect.MapOf(reflect.TypeFor[string](), t)}
	if f.visited[seen] {
		return nil
	}
	f.visited[seen], r.untyped = true, true
	for i := range r.node.Fields {
		if err := f.node(&r.node.Fields[i].Type, t); err != nil {
			return err
		}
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
		return fmt.Errorf("%s is a record, and %v has no exported field", avroschema.FullName(r.node), t)
	}
	for _, field := range fields {
		if strings.Contains(field.defaultText, ",alias=") {
			return fmt.Errorf("the default in the tag of %s takes the rest of the tag; put alias= before it", field.Name)
		}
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
		return fmt.Errorf("the field %q of %s is read as both %s and %s; give both the tag `avro:%[1]q`", r.written[i], avroschema.FullName(r.node), earlier, field.name)
	}
	r.named[i] = field.name
	if own := &r.node.Fields[i]; own.Name != field.name {
		own.Name, r.changed = field.name, true
	}
	return nil
}

// dropUnnamed takes out the fields that the Go types lack, which must have defaults.
func (f *fitting) dropUnnamed() error {
	for _, r := range slices.Backward(f.outerFirst) { // fields are copied, so inner records come first
		if r.fewest == len(r.written) {
			continue
		}
		if r.fewest < len(r.named) {
			return fmt.Errorf("the Go types for %s have different fields; give them the same", avroschema.FullName(r.node))
		}
		var kept []codec.SchemaField
		for i, field := range r.node.Fields {
			if _, ok := r.named[i]; ok {
				kept = append(kept, field)
			} else if !field.HasDefault {
				return fmt.Errorf("the field %q of %s has no default, and the Go type lacks it", field.Name, avroschema.FullName(r.node))
			}
		}
		r.node.Fields = kept
	}
	return nil
}
