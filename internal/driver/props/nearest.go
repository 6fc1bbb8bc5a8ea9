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
