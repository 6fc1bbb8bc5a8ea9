// The librdkafka that is bundled for Linux has no Kerberos, and nor has franz-go.

//go:build linux && !dynamic

package secure_test

import (
	"testing"

	"github.com/harken/harken/internal/testing/expect"
)

func TestNewRefusesKerberos(t *testing.T) {
	for _, p := range []settings{
		{"sasl.mechanism": "GSSAPI"},
		{"sasl.jaas.config": `com.sun.security.auth.module.Krb5LoginModule required keyTab="k" principal="billing";`},
		{}, // it is the default
	} {
		p["security.protocol"] = "SASL_SSL"
		ofContainer, ofProducer := check(p)
		expect.Error(t, ofContainer, "no Kerberos", "-tags dynamic")
		expect.Error(t, ofProducer, "no Kerberos", "-tags dynamic")
	}
}
