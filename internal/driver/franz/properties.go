package franz

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// properties are a client's settings, in librdkafka's names. A method that takes
// several names reads the first that is set; the others are its aliases.
type properties map[string]string

func (p properties) text(names ...string) string {
	for _, name := range names {
		if value := strings.TrimSpace(p[name]); value != "" {
			return value
		}
	}
	return ""
}

// word returns a value that is one of a fixed set, in lower case.
func (p properties) word(fallback string, names ...string) string {
	return cmp.Or(strings.ToLower(p.text(names...)), fallback)
}

// number returns fallback for a value that is no number. Check reports those.
func (p properties) number(fallback int32, names ...string) int32 {
	if n, err := strconv.ParseInt(p.text(names...), 10, 32); err == nil {
		return int32(n)
	}
	return fallback
}

// millis returns a number of milliseconds as a duration.
func (p properties) millis(fallback int32, names ...string) time.Duration {
	return time.Duration(p.number(fallback, names...)) * time.Millisecond
}

func (p properties) flag(fallback bool, names ...string) bool {
	if on, err := strconv.ParseBool(p.word("", names...)); err == nil {
		return on
	}
	return fallback
}

// list returns the items of a value that has commas between them.
func (p properties) list(names ...string) []string {
	return strings.FieldsFunc(p.text(names...), func(r rune) bool { return r == ',' || r == ' ' })
}
