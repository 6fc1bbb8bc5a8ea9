// Package source turns files and the environment into a flat list of keys and
// values, by Spring Boot's rules for documents, profiles, lists and placeholders.
// It does not know what the keys mean. No error holds a value.
package source

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// A Set holds the entries that are in force. It does not change once it is made.
type Set struct {
	entries   []Entry
	exact     map[string]Entry // the last of the files' entries, by key
	relaxed   map[string]Entry // the same, by the key's relaxed form
	variables map[string]Entry // by name
}

// A document is the entries of a file, or of one part between its separators.
type document []Entry

// Load reads the files at paths, and after each its files for the active
// profiles. environ is in the form of [os.Environ].
func Load(paths, environ []string) (*Set, error) {
	variables, inline, err := readEnvironment(environ)
	if err != nil {
		return nil, err
	}
	files := make([][]document, len(paths))
	for i, path := range paths {
		if files[i], err = readFile(path); err != nil {
			return nil, err
		}
	}
	always := slices.DeleteFunc(append(slices.Concat(files...), inline...), document.conditional)
	active, err := activate(newSet(always, variables))
	if err != nil {
		return nil, err
	}
	var documents []document
	for i, path := range paths {
		more, err := readProfileFiles(path, active.profiles, paths)
		if err != nil {
			return nil, err
		}
		documents = append(append(documents, files[i]...), more...)
	}
	if documents, err = active.filter(documents); err != nil {
		return nil, err
	}
	return newSet(append(documents, inline...), variables), nil
}

// readProfileFiles reads application-prod.yml and its like, where they stand
// beside application.yml and are not among the files that were named.
func readProfileFiles(path string, profiles, named []string) ([]document, error) {
	var documents []document
	for _, profile := range profiles {
		for _, extension := range []string{".yaml", ".yml", ".properties"} {
			sibling := strings.TrimSuffix(path, filepath.Ext(path)) + "-" + profile + extension
			if slices.ContainsFunc(named, func(p string) bool { return filepath.Clean(p) == filepath.Clean(sibling) }) {
				continue
			}
			more, err := readFile(sibling)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			documents = append(documents, more...)
		}
	}
	return documents, nil
}

// readEnvironment returns the variables, and the documents in Spring Boot's
// variable for a whole file's worth of settings.
func readEnvironment(environ []string) (variables map[string]Entry, inline []document, err error) {
	variables = map[string]Entry{}
	for _, pair := range environ {
		if name, value, _ := strings.Cut(pair, "="); name != "" {
			variables[name] = Entry{Key: variableKey(name), Value: value, variable: name}
		}
	}
	const name = "SPRING_APPLICATION_JSON"
	inline, err = parse(name, strings.NewReader(variables[name].Value), parseYAML)
	return variables, inline, err
}

func newSet(documents []document, variables map[string]Entry) *Set {
	s := &Set{entries: slices.Concat(documents...), exact: map[string]Entry{}, relaxed: map[string]Entry{}, variables: variables}
	for _, e := range s.entries {
		for _, e := range append([]Entry{e}, e.items...) {
			s.exact[e.Key.path], s.relaxed[relaxed(e.Key.path)] = e, e
		}
	}
	var sorted []Entry
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		sorted = append(sorted, variables[name])
	}
	s.entries = append(s.entries, joinLists(sorted)...)
	for i := range s.entries {
		s.entries[i].rank = i
	}
	return s
}

// Under returns the entries whose keys begin with prefix, each with the rest of
// its key. A later one wins over an earlier one.
func (s *Set) Under(prefix string) []Match {
	var matches []Match
	for _, e := range s.entries {
		if rest, ok := e.Key.Cut(prefix); ok {
			matches = append(matches, Match{e, rest})
		}
	}
	return matches
}

// strongestFirst returns all the entries of a key.
func (s *Set) strongestFirst(key string) (entries []Entry) {
	for _, e := range slices.Backward(s.entries) {
		if e.Key.Is(key) {
			entries = append(entries, e)
		}
	}
	return entries
}

// A Match is an entry, with the part of its key that follows a prefix.
type Match struct {
	Entry
	Rest Key
}

var (
	dotsAsUnderscores = strings.NewReplacer(".", "_", "-", "")
	allAsUnderscores  = strings.NewReplacer(".", "_", "-", "_")
)

// Lookup returns the variable called name, or else the last entry with that key.
func (s *Set) Lookup(name string) (Entry, bool) {
	upper := strings.ToUpper(name)
	for _, variable := range []string{name, allAsUnderscores.Replace(name), dotsAsUnderscores.Replace(upper), allAsUnderscores.Replace(upper)} {
		if e, ok := s.variables[variable]; ok {
			return e, true
		}
	}
	path := fileKey(name).path
	if name == upper { // in "port: ${PORT:80}", the variable is not the key itself
		e, ok := s.exact[path]
		return e, ok
	}
	e, ok := s.relaxed[relaxed(path)]
	return e, ok
}

// InPlaceholder reports whether a file names the variable e in a placeholder.
func (s *Set) InPlaceholder(e Entry) bool {
	return slices.ContainsFunc(s.entries, func(other Entry) bool {
		return strings.Contains(other.Value, "${"+e.variable+"}") || strings.Contains(other.Value, "${"+e.variable+":")
	})
}
