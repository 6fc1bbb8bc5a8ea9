package settings

import (
	"slices"
	"strings"

	"github.com/harken/harken/container/settings/internal/source"
	"github.com/harken/harken/internal/spelling"
)

// A vocabulary is the keys that may follow a prefix, in their usual spelling.
// One that ends in a dot is a map, below which any name may stand.
type vocabulary []string

// find returns the usual spelling of k.
func (v vocabulary) find(k source.Key) (key string, ok bool) {
	for _, known := range v {
		name, isMap := strings.CutSuffix(known, ".")
		if rest, ok := k.Cut(name); ok && isMap == (rest.String() != "") {
			return known + rest.String(), true
		}
	}
	return "", false
}

// firstBelow returns a key that k is a heading for, or "".
func (v vocabulary) firstBelow(k source.Key) string {
	for _, known := range v {
		for i := range len(known) {
			if k.String() == "" || known[i] == '.' && k.Is(known[:i]) {
				return known
			}
		}
	}
	return ""
}

// advice says what is wrong with a key that is not in v, and what may be meant.
func (v vocabulary) advice(prefix string, m source.Match) string {
	show := func(key string) string {
		if strings.HasSuffix(key, ".") {
			key += "<name>"
		}
		if key = prefix + "." + key; m.FromEnvironment() {
			return strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(key))
		}
		return key
	}
	if below := v.firstBelow(m.Rest); below != "" {
		return "it takes no value, but keys below it, such as " + show(below)
	}
	if near := v.nearest(m.Rest.String()); near != "" {
		return "there is no such key; did you mean " + show(near) + "?"
	}
	return "there is no such key; look it up in Harken's docs/configuration.md"
}

// nearest returns the key that written is a slip for, or else one that it would
// be at another level of indentation, or "".
func (v vocabulary) nearest(written string) string {
	if near := nearest(written, v); near != "" {
		return near
	}
	parts := strings.Split(written, ".")
	for i := range parts {
		head, tail := strings.Join(parts[:i], "."), strings.Join(parts[i:], ".")
		if near := nearest(head, v); strings.HasSuffix(near, ".") {
			return near + source.Show(tail)
		}
		for _, known := range v {
			for end, more := known, true; more; _, end, more = strings.Cut(end, ".") {
				if letters(end) == letters(tail) && end != "" {
					return known
				}
			}
		}
	}
	return ""
}

// nearest compares names by their letters and digits alone.
func nearest(written string, known []string) string {
	bare := make([]string, len(known))
	for i, name := range known {
		bare[i] = letters(name)
	}
	if near := spelling.Nearest(letters(written), bare); near != "" {
		return known[slices.Index(bare, near)]
	}
	return ""
}

var withoutSeparators = strings.NewReplacer(".", "", "-", "", "_", "")

func letters(name string) string { return withoutSeparators.Replace(strings.ToLower(name)) }
