package deadletter

import (
	"regexp"
	"strings"
)

var deadSuffix = regexp.MustCompile(`(?i)^[._-]*(dlt|dlq|dead)`)

var deadWord = regexp.MustCompile(`(?i)(^|[._-])(dlt|dlq|dead[._-]?letters?|dead)($|[._-])`)

// LooksDead reports whether a topic is named as dead-letter topics are.
func LooksDead(topic string) bool { return deadWord.MatchString(topic) }

// Serves reports whether topic is named as a dead-letter topic of source would be.
func Serves(topic, source string) bool {
	suffix, ok := strings.CutPrefix(topic, source)
	return ok && deadSuffix.MatchString(suffix)
}

// LikelyTopic guesses the dead-letter topic of source, whose suffix a service may
// have chosen: the first of existing that looks like one, or else the usual name.
func LikelyTopic(source string, existing []string) string {
	for _, name := range existing {
		if Serves(name, source) {
			return name
		}
	}
	return source + "-dlt"
}
