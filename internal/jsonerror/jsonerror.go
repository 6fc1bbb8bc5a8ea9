// Package jsonerror describes the errors of encoding/json in words that are safe to log.
package jsonerror

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// Explain says why a payload did not decode into t, without quoting it as
// the errors of encoding/json, time and strconv do.
func Explain(err error, t reflect.Type) string {
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Sprintf("invalid JSON after %d bytes", e.Offset)
	}
	e, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return fmt.Sprintf("unmarshaling JSON into %v failed with a %T", t, err)
	}
	kind, _, _ := strings.Cut(e.Value, " ") // a number is followed by its digits
	switch kind {
	case "array", "bool", "number", "object", "string":
	default:
		kind = "value"
	}
	if e.Field == "" {
		return fmt.Sprintf("a JSON %s does not fit %v", kind, e.Type)
	}
	// A path may also run through the keys of maps, which are payload.
	declared := make(map[string]bool)
	addFieldNames(declared, t, make(map[reflect.Type]bool))
	path := strings.Split(e.Field, ".")
	for i, name := range path {
		if !declared[name] {
			path[i] = "*"
		}
	}
	return fmt.Sprintf("a JSON %s does not fit %v at %s", kind, e.Type, strings.Join(path, "."))
}

// addFieldNames adds the Go and JSON names of all struct fields within t.
func addFieldNames(names map[string]bool, t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] {
		return
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Array, reflect.Map, reflect.Pointer, reflect.Slice:
		addFieldNames(names, t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			tag, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			names[f.Name], names[tag] = true, true
			addFieldNames(names, f.Type, seen)
		}
	}
}
