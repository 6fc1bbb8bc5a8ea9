// Package props knows the vocabulary of Properties, which is librdkafka's on
// every driver. It translates the settings of Kafka's Java client into it, and
// finds mistakes. It does no I/O.
package props

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Translate returns in with librdkafka's names and values, and one name for
// each setting that has several. Names that it does not know pass through.
//
// ignored lists the settings that mean nothing outside a Java client, sorted.
// errs has one error for each setting that cannot be honoured, in a fixed
// order; none holds a credential. Translating out again changes nothing.
func Translate(in map[string]string) (out map[string]string, ignored []string, errs []error) {
	t := translation{
		rest:   maps.Clone(in),
		out:    make(map[string]string, len(in)),
		source: make(map[string]string, len(in)),
	}
	t.trustStore()
	t.keyStore()
	t.login()
	for _, name := range slices.Sorted(maps.Keys(t.rest)) {
		t.plain(name, t.rest[name])
	}
	t.backOff()
	slices.Sort(t.ignored)
	return t.out, t.ignored, t.errs
}

// A translation moves settings from rest to out, ignored or errs.
type translation struct {
	rest    map[string]string
	out     map[string]string
	source  map[string]string // for each name in out, the name it came from
	ignored []string
	errs    []error
}

// take removes a setting from those still to translate, and returns its value
// without the surrounding space, as Java reads it.
func (t *translation) take(name string) string {
	value := t.rest[name]
	delete(t.rest, name)
	return strings.TrimSpace(value)
}

func (t *translation) ignore(name string) {
	if _, ok := t.rest[name]; ok {
		delete(t.rest, name)
		t.ignored = append(t.ignored, name)
	}
}

func (t *translation) refuse(name, format string, args ...any) {
	t.errs = append(t.errs, fmt.Errorf("%s: %s", name, fmt.Sprintf(format, args...)))
}

// set gives name the value that the setting from asked for.
func (t *translation) set(from, name, value string) {
	if old, ok := t.out[name]; ok {
		if old != value {
			t.refuse(from, "it and %s give different values for the same setting; remove one", t.source[name])
		}
		return
	}
	t.out[name], t.source[name] = value, from
}

// plain translates a setting that depends on no other.
func (t *translation) plain(from, value string) {
	if meaningless(from) {
		t.ignore(from)
		return
	}
	if u, ok := unsupported[from]; ok {
		if u.harmless(strings.TrimSpace(value)) {
			t.ignore(from)
		} else {
			t.refuse(from, "%s", u.why)
		}
		return
	}
	name := usualName(from)
	convert, ok := converters[from]
	if !ok {
		convert, ok = converters[name]
	}
	if ok {
		var err error
		if value, err = convert(strings.TrimSpace(value)); err != nil {
			t.refuse(from, "%v", err)
			return
		}
	}
	t.set(from, name, withinRange(name, value))
}

// backOff does as Java does if the first wait before a reconnection is above
// the greatest: it waits the greatest. librdkafka would refuse the pair.
func (t *translation) backOff() {
	const first, greatest = "reconnect.backoff.ms", "reconnect.backoff.max.ms"
	if limit := number(t.out, greatest, maxInt); number(t.out, first, 100) > limit {
		t.out[first] = t.out[greatest]
	}
}
