//go:build cgo

package rdkafka_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/harken/harken/internal/driver/franz"
	"github.com/harken/harken/internal/driver/props"
	"github.com/harken/harken/internal/driver/rdkafka"
)

func TestBothDriversFindTheSameMistakes(t *testing.T) {
	names := append(props.Names(), "colour", "sesion.timeout.ms", "error_cb", "go.events.channel.size", "topic.acks")
	for _, name := range names {
		if slices.Contains([]string{"broker.version.fallback", "builtin.features", "ssl.ca.certificate.stores"}, name) {
			continue // their values depend on how librdkafka was built
		}
		for _, value := range []string{"", "x", "-2", "0", "1", "5000", "true", "99999999999"} {
			p, _, _ := props.Translate(map[string]string{name: value})
			ours, theirs := errors.Join(rdkafka.Driver{}.Check(p)...), errors.Join(franz.Driver{}.Check(p)...)
			// franz-go refuses more: what it cannot honour.
			if ours != nil && ours.Error() != fmt.Sprint(theirs) {
				t.Errorf("%s=%s: librdkafka says %v, and franz-go %v", name, value, ours, theirs)
			}
		}
	}
}
