package avro

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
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

// sameDefault reports whether g and other get the same value if the writer lacks them.
func (g goField) sameDefault(other goField) bool {
	if !g.hasDefault || !other.hasDefault {
		return g.hasDefault == other.hasDefault
	}
	return g.defaultText == other.defaultText && g.Type == other.Type
}

// defaultValue returns the default of g's tag, in g's type without its pointers, or nil.
func (g goField) defaultValue() (value any, err error) {
	t := g.Type
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch v := reflect.New(t).Elem(); {
	case g.defaultText == "null" && g.Type.Kind() == reflect.Pointer:
	case t.Kind() == reflect.String:
		text := g.defaultText
		_ = json.Unmarshal([]byte(text), &text) // as for the codec, quotation marks are optional
		v.SetString(text)
		value = v.Interface()
	case t.Kind() == reflect.Bool || v.CanInt() || v.CanUint() || v.CanFloat():
		if json.Unmarshal([]byte(g.defaultText), v.Addr().Interface()) != nil {
			return nil, fmt.Errorf("%q is not a %v", g.defaultText, t)
		}
		value = v.Interface()
	default:
		err = fmt.Errorf("a %v can have none; take a pointer", g.Type)
	}
	return value, err
}
