package props

import (
	"maps"
	"slices"
	"strings"
)

// nearest returns the property that name is a slip for, or "".
func nearest(name string) string {
	if len(name) > 64 {
		return ""
	}
	name = strings.NewReplacer("_", ".", "-", ".").Replace(strings.ToLower(strings.TrimSpace(name)))
	best, least := "", min(3, len(name)/3)+1
	for _, known := range slices.Concat(names, slices.Sorted(maps.Keys(renamed)), translatedAway, javaOnly) {
		if d := distance(name, known); d < least {
			best, least = known, d
		}
	}
	return best
}

// translatedAway are Java's settings that Translate turns into others.
var translatedAway = []string{
	"sasl.jaas.config", "sasl.login.callback.handler.class", "ssl.keystore.certificate.chain", "ssl.keystore.key",
	"ssl.keystore.type", "ssl.truststore.certificates", "ssl.truststore.type",
}

// distance counts the insertions, deletions and changes that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
