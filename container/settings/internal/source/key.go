package source

import "strings"

// A Key is a path of names with dots between them, or what is left of one.
//
// As in Spring Boot, case, hyphens and underscores do not count when keys are
// compared. A variable's name cannot tell a dot from a hyphen, so in a key from
// the environment dots do not count either.
type Key struct {
	path     string
	variable bool
}

// fileKey takes a.b, a[b] and a.[b] for the same key.
func fileKey(written string) Key {
	parts := strings.FieldsFunc(written, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
	return Key{path: strings.Join(parts, ".")}
}

func variableKey(name string) Key {
	return Key{path: fileKey(strings.ToLower(strings.ReplaceAll(name, "_", "."))).path, variable: true}
}

// String returns the path as it was written, or in lower case if it is a variable's.
func (k Key) String() string { return k.path }

// Is reports whether k is the key called name.
func (k Key) Is(name string) bool {
	rest, ok := k.Cut(name)
	return ok && rest.path == ""
}

// Cut returns what follows prefix in k, if k begins with the whole names of prefix.
func (k Key) Cut(prefix string) (rest Key, ok bool) {
	ignored := func(c byte) bool { return c == '-' || c == '_' || c == '.' && k.variable }
	path := k.path
	for i := range len(prefix) {
		if ignored(prefix[i]) {
			continue
		}
		for path != "" && ignored(path[0]) {
			path = path[1:]
		}
		if path == "" || lower(path[0]) != lower(prefix[i]) {
			return Key{}, false
		}
		path = path[1:]
	}
	after, atDot := strings.CutPrefix(path, ".")
	return Key{after, k.variable}, atDot || path == ""
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

var withoutSeparators = strings.NewReplacer("-", "", "_", "")

// relaxed returns the one form that all spellings of a file's key share.
func relaxed(path string) string { return withoutSeparators.Replace(strings.ToLower(path)) }
