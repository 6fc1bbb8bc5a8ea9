package props

import (
	"maps"
	"slices"
	"strings"

	"github.com/harken/harken/internal/spelling"
)

// nearest returns the property that name is a slip for, or "".
func nearest(name string) string {
	if len(name) > 64 {
		return ""
	}
	name = strings.NewReplacer("_", ".", "-", ".").Replace(strings.ToLower(strings.TrimSpace(name)))
	return spelling.Nearest(name, slices.Concat(names, slices.Sorted(maps.Keys(renamed)), translatedAway, javaOnly))
}

// translatedAway are Java's settings that Translate turns into others.
var translatedAway = []string{
	"sasl.jaas.config", "sasl.login.callback.handler.class", "ssl.keystore.certificate.chain", "ssl.keystore.key",
	"ssl.keystore.type", "ssl.truststore.certificates", "ssl.truststore.type",
}

// Unknown reports whether name is a property neither of Java's client nor of
// librdkafka. If so, near is the one that it is a slip for, or "".
func Unknown(name string) (near string, unknown bool) {
	out, _, _ := Translate(map[string]string{name: ""})
	if _, kept := out[name]; !kept || Known(name) {
		return "", false
	}
	return nearest(name), true
}
