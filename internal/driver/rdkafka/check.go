//go:build cgo

package rdkafka

import (
	"errors"
	"slices"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver/props"
	"github.com/harken/harken/internal/driver/shared"
)

// Check returns every mistake in properties that can be found without I/O.
// No error holds the value of a secret.
func Check(properties map[string]string) []error {
	errs := props.Check(properties, checkOne)
	if try("builtin.features", "sasl_gssapi") != nil {
		errs = append(errs, props.RefuseKerberos(properties, "build with -tags dynamic against a librdkafka that has it")...)
	}
	return errs
}

// PassesOver implements [driver.Selective].
func (Driver) PassesOver(name string) bool {
	return name == "ssl.enabled.protocols" // librdkafka has no setting for the version of TLS
}

// checkOne asks the library that is linked in, which may be newer than the
// vocabulary or built without some feature.
func checkOne(name, value string) error {
	switch {
	case props.ReadInGo(name), name == "auto.offset.reset":
		return nil // librdkafka is not given these
	case name == "plugin.library.paths":
		return nil // trying it would load the libraries
	}
	err := try(name, value)
	switch {
	case err == nil:
		return nil
	case isSecret(name):
		return errors.New("librdkafka refuses its value; see librdkafka's CONFIGURATION.md")
	}
	return shared.Explain("", err, "see librdkafka's CONFIGURATION.md")
}

func isSecret(name string) bool {
	return slices.ContainsFunc([]string{"password", "secret", "passphrase", "key", "jaas", "oauthbearer.config", "username"},
		func(word string) bool { return strings.Contains(name, word) })
}

// A witness is a property's value that notices being read.
type witness struct {
	value string
	read  bool
}

func (w *witness) String() string {
	w.read = true
	return w.value
}

// try asks librdkafka whether it takes one property. The binding checks
// properties only on the way to starting a client, so a second property that
// does not exist stops it short. It visits the two in random order, hence the
// loop.
func try(name, value string) error {
	const stop = "harken.check.only"
	if name == "delivery.report.only.error" {
		return nil // the binding takes this one out unread
	}
	w := &witness{value: value}
	var err error
	for !w.read {
		_, err = kafka.NewProducer(&kafka.ConfigMap{name: w, stop + name: ""})
	}
	if err != nil && strings.Contains(err.Error(), `"`+stop) && !strings.HasPrefix(name, stop) {
		return nil
	}
	return err
}
