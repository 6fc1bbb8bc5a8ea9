package settings

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/harken/harken/container/settings/internal/source"
)

// policyPrefix may stand before the key of a field of Policy.
const policyPrefix = "error-handler."

// harkenKeys may follow "harken" and "harken.listeners.<name>".
var harkenKeys = func() vocabulary {
	var v vocabulary
	for _, f := range fields {
		v = append(v, f.key)
	}
	for _, key := range v[slices.Index(v, "attempts"):] {
		v = append(v, policyPrefix+key)
	}
	return append(v, "properties.")
}()

// harken returns the layer of the shared keys under "harken".
func (r *reader) harken(matches []source.Match) layer {
	// A slip in "listeners" gets its advice as one in a map's name does.
	return r.layerOf(r.collect("harken", matches, slices.Concat(harkenKeys, vocabulary{"listeners."})))
}

func (r *reader) layerOf(entries map[string]source.Entry) layer {
	l := newLayer()
	for _, key := range slices.SortedFunc(maps.Keys(entries), func(a, b string) int { return entries[a].Compare(entries[b]) }) {
		v, ok := r.expand(entries[key])
		if name, isProperty := strings.CutPrefix(key, "properties."); ok && isProperty {
			r.setProperty(l, name, v)
		} else if ok {
			r.setField(l, strings.TrimPrefix(key, policyPrefix), v)
		}
	}
	r.moveToFields(l)
	return l
}

func isForOneListener(m source.Match) bool {
	rest, ok := m.Rest.Cut("listeners")
	return ok && rest.String() != ""
}

// listeners returns the layer of each named listener's own keys.
func (r *reader) listeners(names []string) map[string]layer {
	names = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool { return name == "" })
	matches := map[string][]source.Match{}
	for _, m := range r.set.Under("harken.listeners") {
		if r.gaveUp || m.Rest.String() == "" {
			continue
		}
		if name, rest, ok := listenerOf(m.Rest, names); ok {
			matches[name] = append(matches[name], source.Match{Entry: m.Entry, Rest: rest})
		} else {
			r.unknown(m.Entry, unknownListener(m.Rest, names))
		}
	}
	layers := map[string]layer{}
	for _, name := range names {
		layers[name] = r.layerOf(r.collect("harken.listeners."+name, matches[name], harkenKeys))
	}
	return layers
}

// listenerOf splits k into a listener's name and a key. Where several names fit,
// as "orders" and "orders-dlt" may in a variable, it prefers one that leaves a
// known key, then one that is spelled exactly so, and then the longest.
func listenerOf(k source.Key, sorted []string) (name string, rest source.Key, found bool) {
	best := -1
	for _, candidate := range sorted {
		after, ok := k.Cut(candidate)
		if !ok {
			continue
		}
		rank := 0
		if _, known := harkenKeys.find(after); known {
			rank += 2
		}
		if k.String() == candidate+"."+after.String() {
			rank++
		}
		if rank > best || rank == best && len(candidate) > len(name) {
			name, rest, best = candidate, after, rank
		}
	}
	return name, rest, best >= 0
}

func unknownListener(k source.Key, names []string) string {
	if len(names) == 0 {
		return "there is no such listener, since no Config has a Name or a Group; set one"
	}
	parts := strings.Split(k.String(), ".")
	for i := range parts {
		if near := nearest(strings.Join(parts[:i+1], "."), names); near != "" {
			return "there is no such listener; did you mean " + strconv.Quote(near) + "?"
		}
	}
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(name)
	}
	return "there is no such listener; the Configs given to Apply are " + strings.Join(quoted, ", ")
}

// checkUsed refuses a listener's own setting that would have no effect, where
// container.New could not tell.
func (r *reader) checkUsed(c config, own layer) {
	for _, key := range []string{"dead-letter.topic", "dead-letter.suffix"} {
		if v, ok := own.fields[key]; ok && !sendsDeadLetters(&c) {
			r.refuse(v.from, "this listener sends no dead letters; set its recover to dead-letter, or remove this")
		}
	}
}
