//go:build cgo

package rdkafka

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/credentials"
	"github.com/harken/harken/internal/driver/props"
)

// createWithCredentials calls create with the stores of config read into it as
// PEM, and sets s.Token if the tokens are fetched in Go.
//
// A store that Go cannot read is left to OpenSSL, which knows more kinds of key.
// If that fails too, the error is Go's, which has the file's name and the cure.
func createWithCredentials[H any](s *driver.Settings, config kafka.ConfigMap, create func(*kafka.ConfigMap) (H, error)) (h H, err error) {
	p := properties{}
	for name, value := range config {
		if text, ok := value.(string); ok {
			p[name] = text
			delete(config, name)
		}
	}
	var trustErr, keyErr error
	if props.UsesTLS(p) {
		trustErr, keyErr = p.readAuthorities(), p.readIdentity()
		if credentials.ForBrokers(p).OnlyTLS13() {
			// librdkafka's list is only for TLS 1.2, and must have a suite of it. A
			// client without a pre-shared key never offers this one.
			p["ssl.cipher.suites"] = "PSK-AES256-GCM-SHA384"
		}
	}
	if trustErr != nil && p["ssl.truststore.location"] != "" {
		return h, errors.Join(trustErr, keyErr) // librdkafka would trust the system's authorities in its place
	}
	if s.Token == nil {
		if s.Token, err = p.tokens(); err != nil {
			return h, err
		}
	}
	if s.Token != nil {
		p.remove("sasl.oauthbearer.", "https.", "enable.sasl.oauthbearer.")
	}
	maps.DeleteFunc(p, func(name, _ string) bool { return props.ReadInGo(name) })
	maps.Copy(config, p.configMap())
	if h, err = create(&config); err != nil {
		err = cmp.Or(errors.Join(trustErr, keyErr), err)
	}
	return h, err
}

// remove takes out the properties that begin with any of prefixes.
func (p properties) remove(prefixes ...string) {
	for _, prefix := range prefixes {
		maps.DeleteFunc(p, func(name, _ string) bool { return strings.HasPrefix(name, prefix) })
	}
}

func (p properties) readAuthorities() error {
	authorities, err := credentials.ForBrokers(p).Authorities()
	if authorities != nil {
		p["ssl.ca.pem"] = credentials.CertificatesPEM(authorities)
		if p["ssl.crl.location"] == "" { // if set, OpenSSL also takes revocation lists from ssl.ca.location
			p.remove("ssl.ca.location")
		}
	}
	return err
}

func (p properties) readIdentity() error {
	identity, err := credentials.ForBrokers(p).Identity()
	if identity == nil {
		return err
	}
	key, err := credentials.KeyPEM(identity.PrivateKey)
	if err == nil {
		p.remove("ssl.key.", "ssl.keystore.", "ssl.certificate.")
		p["ssl.key.pem"], p["ssl.certificate.pem"] = key, credentials.CertificatesPEM(identity.Certificate)
	}
	return err
}

// tokens returns nil for a login that librdkafka does by itself: with a cloud's
// identity, or with an assertion, for which it also takes an id_token as the
// answer. It cannot do the second with a Java store for the token endpoint.
func (p properties) tokens() (credentials.TokenFunc, error) {
	javaStore := cmp.Or(p["https.truststore.location"], p["https.keystore.location"], p["https.key.location"], p["https.key.pem"]) != ""
	if !props.UsesCloudIdentity(p) && (!props.UsesJWTBearer(p) || javaStore) {
		return credentials.Tokens(p)
	}
	if p["https.ca.pem"] == "" && cmp.Or(p["https.ca.location"], "probe") == "probe" {
		p.findSystemAuthorities()
	}
	return nil, nil
}

// findSystemAuthorities names the system's bundle. The curl in the librdkafka of
// confluent-kafka-go 2.15.1 fails without the file at Red Hat's path, even when
// librdkafka is told to probe. See https://github.com/confluentinc/confluent-kafka-python/issues/1782.
func (p properties) findSystemAuthorities() {
	for _, path := range []string{
		os.Getenv("SSL_CERT_FILE"), "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/ca-bundle.pem",
	} {
		if _, err := os.Stat(path); err == nil {
			p["https.ca.location"] = path
			return
		}
	}
}
