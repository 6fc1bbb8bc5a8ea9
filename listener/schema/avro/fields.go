package avro

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// A goField is a struct's field as the codec sees it.
type goField struct {
	reflect.StructField
	name        string
	tagged      bool
	aliases     []string
	hasDefault  bool
	defaultText string
}

func fieldsOf(t reflect.Type) (fields []goField) {
	for sf := range t.Fields() {
		field := goField{StructField: sf}
		tag := sf.Tag.Get("avro")
		tag, field.defaultText, field.hasDefault = strings.Cut(tag, ",default=")
		name, options, _ := strings.Cut(tag, ",")
		inner := sf.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch inline := sf.Anonymous && name == "" || slices.Contains(strings.Split(options, ","), "inline"); {
		case name == "-":
		case inline && inner.Kind() == reflect.Struct && inner != t:
			fields = append(fields, fieldsOf(inner)...)
		case sf.IsExported():
			if field.name, field.tagged = name, name != ""; !field.tagged {
				field.name = sf.Name
			}
			field.aliases = aliasesIn(options)
			fields = append(fields, field)
		}
	}
	return fields
}

// aliasesIn reads a tag's options alias=a and alias=[a,b].
func aliasesIn(options string) (aliases []string) {
	for _, rest := range strings.Split(","+options, ",alias=")[1:] {
		list, _, _ := strings.Cut(rest, ",")
		if inner, isList := strings.CutPrefix(rest, "["); isList {
			list, _, _ = strings.Cut(inner, "]")
		}
		aliases = append(aliases, strings.Split(list, ",")...)
	}
	return aliases
}

// indexIn returns which of a record's fields is g, or -1. all are g and its siblings, and
// a name that one of them has exactly is no other's.
func (g goField) indexIn(names []string, all []goField) int {
	if i := slices.Index(names, g.name); i >= 0 {
		return i
	}
	loosely := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
	return slices.IndexFunc(names, func(name string) bool {
		taken := slices.ContainsFunc(all, func(other goField) bool { return other.name == name })
		return !taken && (slices.Contains(g.aliases, name) || !g.tagged && loosely(name) == loosely(g.name))
	})
}

func (g goField) canBeNil() bool {
	return slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface}, g.Type.Kind())
}

// sameDefault reports whether g and other get the same value if the writer lacks them.
func (g goField) sameDefault(other goField) bool {
	if !g.hasDefault && !other.hasDefault {
		return g.canBeNil() == other.canBeNil()
	}
	return g.hasDefault == other.hasDefault && g.defaultText == other.defaultText && g.Type == other.Type
}

// defaultValue returns the default of g's tag, in g's type without its pointers, or nil.
// Every record gets that one value, so it is never of a type that refers to memory.
func (g goField) defaultValue() (value any, err error) {
	t := g.Type
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	v := reflect.New(t).Elem()
	text := g.defaultText
	_ = json.Unmarshal([]byte(text), &text) // as for the codec, quotation marks are optional
	parser, parses := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr())
	scalar := t.Kind() == reflect.String || t.Kind() == reflect.Bool || v.CanInt() || v.CanUint() || v.CanFloat()
	switch {
	case g.canBeNil() && (g.defaultText == "null" || !scalar && (text == "[]" || text == "{}")):
		return value, nil
	case !scalar || t == reflect.TypeFor[time.Duration](): // whose unit only a schema could tell
		return nil, fmt.Errorf("a %v can have none; take a pointer", g.Type)
	case parses && parser.UnmarshalText([]byte(text)) == nil:
	case t.Kind() == reflect.String && !parses:
		v.SetString(text)
	case text == "null" || json.Unmarshal([]byte(g.defaultText), v.Addr().Interface()) != nil:
		return nil, fmt.Errorf("%q is not a %v", g.defaultText, t)
	}
	return v.Interface(), nil
}
