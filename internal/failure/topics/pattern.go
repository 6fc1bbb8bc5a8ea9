// Package topics decides which topics a container reads and writes, and makes
// sure that they exist.
package topics

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// Legal reports whether Kafka allows name for a topic.
func Legal(name string) bool {
	const legal = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	return name != "" && name != "." && name != ".." && len(name) <= 249 && strings.Trim(name, legal) == ""
}

// Compile returns a pattern that must match a whole name, as in Java.
func Compile(pattern string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, err
	}
	return regexp.Compile(`^(?:` + pattern + `)$`)
}

// maxSamples bounds the search for a name that shows a pattern to be too wide.
const maxSamples = 256

// OwnMatch returns a retry or dead-letter topic of s that its own pattern
// would match, or "". It tries names made from the pattern, so it may miss a
// contrived case; [Set.Resolve] leaves such topics out all the same.
func (s Set) OwnMatch() string {
	if s.DeadLetter != "" && s.Pattern.MatchString(s.DeadLetter) {
		return s.DeadLetter
	}
	re, err := syntax.Parse(s.Pattern.String(), syntax.Perl)
	if err != nil {
		return ""
	}
	for _, source := range samples(re.Simplify()) {
		for _, suffix := range s.Suffixes {
			if source != "" && s.Pattern.MatchString(source) && s.Pattern.MatchString(source+suffix) {
				return source + suffix
			}
		}
	}
	return ""
}

// samples returns some short strings that re is likely to match.
func samples(re *syntax.Regexp) []string {
	var out []string
	switch re.Op {
	case syntax.OpLiteral:
		return []string{string(re.Rune)}
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return []string{"x", "."}
	case syntax.OpCharClass:
		for _, r := range "xaXA0._-" {
			for span := range slices.Chunk(re.Rune, 2) {
				if span[0] <= r && r <= span[1] && len(out) < 2 {
					out = append(out, string(r))
				}
			}
		}
		if len(out) == 0 && len(re.Rune) > 0 {
			out = []string{string(re.Rune[0])}
		}
	case syntax.OpStar, syntax.OpQuest:
		out = append(samples(re.Sub[0]), "")
	case syntax.OpPlus, syntax.OpCapture, syntax.OpAlternate:
		for _, sub := range re.Sub {
			out = append(out, samples(sub)...)
		}
	case syntax.OpConcat:
		out = []string{""}
		for _, sub := range re.Sub {
			out = product(out, samples(sub))
		}
	default:
		return []string{""}
	}
	return out[:min(len(out), maxSamples)]
}

func product(heads, tails []string) (out []string) {
	for _, h := range heads {
		for _, t := range tails {
			if len(out) < maxSamples {
				out = append(out, h+t)
			}
		}
	}
	return out
}
