package source

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An Entry is one key with its value, as a file or the environment gives it.
type Entry struct {
	Key Key
	// Value still has its placeholders. A list's items are joined with commas,
	// and a list without items is [EmptyList].
	Value string

	file     string
	line     int
	variable string  // in place of file and line
	rank     int     // its place in a Set
	items    []Entry // of a list, for placeholders that name one
}

// EmptyList is the value of a list without items.
const EmptyList = "[]"

// FromEnvironment reports whether e is an environment variable.
func (e Entry) FromEnvironment() bool { return e.variable != "" }

// Compare orders entries as they were read, so that the one that wins comes last.
func (e Entry) Compare(other Entry) int { return cmp.Compare(e.rank, other.rank) }

// Name returns the key or the variable's name, fit to be shown.
func (e Entry) Name() string { return Show(cmp.Or(e.variable, e.Key.path)) }

// String says where e is written. It never holds the value.
func (e Entry) String() string {
	if e.FromEnvironment() {
		return "environment variable " + e.Name()
	}
	return fmt.Sprintf("%s:%d: %s", e.file, e.line, e.Name())
}

var namePart = regexp.MustCompile(`^[\pL\pN._-]{0,120}`)

// Show cuts a name where it stops looking like one, because what follows may be
// a value that was not split off.
func Show(name string) string {
	if shown := namePart.FindString(name); shown != name {
		return shown + "…"
	}
	return name
}

// List returns the items of a value, without the space around them.
func List(value string) []string {
	if value == EmptyList {
		return nil
	}
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// joinLists makes one entry of those that differ only in a last part that is a
// number. So a list replaces that of an earlier document as a whole.
func joinLists(entries []Entry) []Entry {
	type item struct {
		index int
		value string
	}
	var joined []Entry
	place, items := map[string]int{}, map[int][]item{}
	for _, e := range entries {
		dot := strings.LastIndexByte(e.Key.path, '.')
		index, err := strconv.Atoi(e.Key.path[dot+1:])
		if dot < 0 || err != nil {
			joined = append(joined, e)
			continue
		}
		original := e
		e.Key.path = e.Key.path[:dot]
		at, ok := place[relaxed(e.Key.path)]
		if !ok {
			at, joined = len(joined), append(joined, e)
			place[relaxed(e.Key.path)] = at
		}
		items[at], joined[at].items = append(items[at], item{index, e.Value}), append(joined[at].items, original)
	}
	for at, list := range items {
		slices.Reverse(list) // of two with one index, the later counts
		slices.SortStableFunc(list, func(a, b item) int { return cmp.Compare(a.index, b.index) })
		var values []string
		for _, it := range slices.CompactFunc(list, func(a, b item) bool { return a.index == b.index }) {
			values = append(values, it.value)
		}
		joined[at].Value = strings.Join(values, ",")
	}
	return joined
}
