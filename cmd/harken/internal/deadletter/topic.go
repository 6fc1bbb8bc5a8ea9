package deadletter

import (
	"regexp"
	"strings"
)

var deadSuffix = regexp.MustCompile(`(?i)^[._-]*(dlt|dlq|dead)`)

// LikelyTopic guesses the dead-letter topic of source, whose suffix a service may
// have chosen: the first of existing that looks like one, or else the usual name.
func LikelyTopic(source string, existing []string) string {
	for _, name := range existing {
		if suffix, ok := strings.CutPrefix(name, source); ok && deadSuffix.MatchString(suffix) {
			return name
		}
	}
	return source + "-dlt"
}
