package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/settings/internal/source"
	"github.com/harken/harken/internal/driver/props"
)

const maxMistakes = 25

// A reader turns entries into layers, and collects what is wrong with them.
type reader struct {
	set      *source.Set
	expander *source.Expander
	mistakes []error
	gaveUp   bool
	notes    notes
}

// notes are what is no mistake, but is worth a line in the log.
type notes struct {
	warnings   []warning
	passedOver []string
}

type warning struct{ message, setting, advice string }

func (n notes) log(l *slog.Logger) {
	for _, w := range n.warnings {
		l.Warn(w.message, "setting", w.setting, "advice", w.advice)
	}
	if n.passedOver != nil {
		l.Info("passing over Spring settings that do not apply to Harken", "settings", join(n.passedOver))
	}
}

func join(names []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
}

func newReader(set *source.Set) *reader { return &reader{set: set, expander: set.Expander()} }

func (r *reader) err() error { return errors.Join(r.mistakes...) }

func (r *reader) refuse(e source.Entry, format string, args ...any) {
	if r.gaveUp {
		return
	}
	r.mistakes = append(r.mistakes, fmt.Errorf("settings: %v: %s", e, fmt.Sprintf(format, args...)))
	if r.gaveUp = len(r.mistakes) == maxMistakes; r.gaveUp {
		r.mistakes = append(r.mistakes, fmt.Errorf("settings: gave up after %d mistakes", maxMistakes))
	}
}

func (r *reader) warn(e source.Entry, message, advice string) {
	r.notes.warnings = append(r.notes.warnings, warning{message, e.String(), advice})
}

func (r *reader) passOver(e source.Entry) { r.notes.passedOver = append(r.notes.passedOver, e.Name()) }

// unknown reports an entry that means nothing. The environment is shared with
// other programs, so there it is only a warning.
func (r *reader) unknown(e source.Entry, advice string) {
	if !e.FromEnvironment() {
		r.refuse(e, "%s", advice)
	} else if !r.set.InPlaceholder(e) {
		r.warn(e, "passing over an unknown environment variable", advice)
	}
}

// collect returns the entry that is in force for each of v's keys, under the
// key's usual spelling. The matches' keys began with prefix.
func (r *reader) collect(prefix string, matches []source.Match, v vocabulary) map[string]source.Entry {
	found := map[string]source.Entry{}
	for _, m := range matches {
		if r.gaveUp {
			break
		}
		if key, ok := v.find(m.Rest); ok {
			found[key] = m.Entry
		} else if m.Value != "" || v.firstBelow(m.Rest) == "" { // a heading with nothing below it is no mistake
			advice := v.advice(prefix, m)
			if prefix == springPrefix { // Spring Boot passes over such keys, so teams keep their own there
				advice += " (if the key is your own, move it out of " + springPrefix + ")"
			}
			r.unknown(m.Entry, advice)
		}
	}
	return found
}

// expand returns the value of e without placeholders, or false after a mistake.
func (r *reader) expand(e source.Entry) (value, bool) {
	if r.gaveUp {
		return value{}, false
	}
	text, err := r.expander.Expand(e)
	if err != nil {
		r.refuse(e, "%v", err)
		r.gaveUp = r.gaveUp || errors.Is(err, source.ErrUnbounded)
	}
	return value{text, e}, err == nil
}

// setField checks v and gives it to the field called key. A blank v sets nothing.
func (r *reader) setField(l layer, key string, v value) {
	v.text = strings.TrimSpace(v.text)
	switch f := fieldOf(key); {
	case v.text == "":
	case strings.IndexAny(v.text, "“”„‘’") == 0:
		r.refuse(v.from, "it has typographic quotation marks; write plain ones")
	case !f.set(new(container.Config), v.text):
		r.refuse(v.from, "want %s", f.want)
	default:
		l.fields[key] = v
	}
}

// setProperty gives v to the client's property called name, if there is one.
func (r *reader) setProperty(l layer, name string, v value) {
	if r.gaveUp {
		return
	}
	switch near, unknown := props.Unknown(name); {
	case !unknown:
		l.setProperty(name, v)
	case near != "":
		r.unknown(v.from, "there is no such property; did you mean "+near+"?")
	default:
		r.unknown(v.from, "neither Kafka's Java client nor librdkafka has this property; remove it")
	}
}

// moveToFields replaces the properties of l that stand for fields by those
// fields, so that they yield to the code and to other layers as fields do.
func (r *reader) moveToFields(l layer) {
	const autoCommit = "enable.auto.commit"
	if v, ok := l.properties[autoCommit]; ok {
		on, _ := parseAs(r, v, flag)
		if v.text = ""; on {
			v.text = "auto"
		}
		l.properties[autoCommit] = v
	}
	for _, f := range fields {
		name, v, ok := l.property(f.property)
		if !ok {
			continue
		}
		delete(l.properties, name)
		_, taken := l.fields[f.key]
		if f.key == "ack-time" && !isAuto(l) {
			r.passOver(v.from)
		} else if !taken {
			r.setField(l, f.key, v)
		}
	}
}

// parseAs returns what v holds, or false if it is blank or a mistake.
func parseAs[T any](r *reader, v value, k kind[T]) (parsed T, ok bool) {
	text := strings.TrimSpace(v.text)
	if text == "" {
		return parsed, false
	}
	if parsed, ok = k.parse(text); !ok {
		r.refuse(v.from, "want %s", k.want)
	}
	return parsed, ok
}
