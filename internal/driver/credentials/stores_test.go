package credentials

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/harken/harken/internal/testing/expect"
)

type settings = map[string]string

// secret is the password of every store in testdata.
const secret = "hunter2"

func text(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	expect.NoError(t, err)
	return string(data)
}

func file(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	expect.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func subjects(t *testing.T, certificates [][]byte) (names []string) {
	for _, der := range certificates {
		c, err := x509.ParseCertificate(der)
		expect.NoError(t, err)
		names = append(names, c.Subject.CommonName)
	}
	return names
}

func keyStore(name, password string) settings {
	return settings{"ssl.keystore.location": "testdata/" + name, "ssl.keystore.password": password}
}

func pemKey(name, password string) settings {
	return settings{"ssl.key.location": "testdata/" + name, "ssl.key.password": password, "ssl.certificate.location": "testdata/chain.pem"}
}

func trustStore(name, password string) settings {
	return settings{"ssl.truststore.location": "testdata/" + name, "ssl.truststore.password": password}
}

func TestEveryKeyStoreGivesTheWholeChain(t *testing.T) {
	both := file(t, "both.pem", "\uFEFF"+strings.ReplaceAll(text(t, "key.pem")+"a comment\n"+text(t, "chain.pem"), "\n", "\r\n"))
	all := []settings{
		{"ssl.key.pem": text(t, "key.pem"), "ssl.certificate.pem": text(t, "root.pem") + text(t, "chain.pem")},
		{"ssl.key.location": both, "ssl.certificate.location": both},
		{"ssl.keystore.location": "testdata/two-passwords.jks", "ssl.keystore.password": secret, "ssl.key.password": "key-" + secret},
	}
	for _, name := range []string{"openssl.p12", "legacy.p12", "keytool.jks", "really-pkcs12.jks"} {
		all = append(all, keyStore(name, secret))
	}
	for _, name := range []string{"key.pem", "key-sec1.pem", "key-traditional.pem", "key-aes.pem", "key-des3.pem", "key-pbe.pem"} {
		all = append(all, pemKey(name, secret))
	}
	for i, p := range all {
		id, err := ForBrokers(p).Identity()
		if err != nil {
			t.Errorf("store %d: %v", i, err)
		} else if got := subjects(t, id.Certificate); !slices.Equal(got, []string{"client", "intermediate", "root"}) {
			t.Errorf("store %d has the chain %q", i, got)
		}
	}
}

func TestEveryTrustStoreGivesItsAuthority(t *testing.T) {
	dir := filepath.Dir(file(t, "0a1b2c3d.0", text(t, "root.pem")))
	expect.NoError(t, os.WriteFile(filepath.Join(dir, "not-hashed.pem"), []byte(text(t, "chain.pem")), 0o600))
	all := []settings{{"ssl.ca.pem": text(t, "root.pem")}, {"ssl.ca.location": dir}, trustStore("trust.jks", "")}
	root, err := x509.ParseCertificate([]byte(text(t, "root.der")))
	expect.NoError(t, err)
	withoutMAC, err := pkcs12.Passwordless.EncodeTrustStore([]*x509.Certificate{root}, "")
	expect.NoError(t, err)
	all = append(all, settings{"ssl.truststore.location": file(t, "cacerts", string(withoutMAC)), "ssl.truststore.password": secret})
	for _, name := range []string{"root.pem", "root.der", "trust.jks", "trust-keytool.p12", "trust-openssl.p12", "trust-legacy.p12"} {
		all = append(all, trustStore(name, secret))
	}
	for i, p := range all {
		certificates, err := ForBrokers(p).Authorities()
		if got := subjects(t, certificates); err != nil || !slices.Equal(got, []string{"root"}) {
			t.Errorf("store %d: got %q, %v", i, got, err)
		}
	}
}

func TestErrorsNameTheFileTheCauseAndTheCure(t *testing.T) {
	const wrong = secret + "2"
	for _, c := range []struct {
		in   settings
		want []string
	}{
		{keyStore("legacy.p12", wrong), []string{"legacy.p12", "password is wrong", "ssl.keystore.password"}},
		{keyStore("keytool.jks", wrong), []string{"keytool.jks", "password is wrong", "ssl.keystore.password"}},
		{keyStore("keytool.jks", secret+"€"), []string{"Latin-1"}},
		{keyStore("legacy.p12", `"`+secret+`"`), []string{"quotation marks"}},
		{keyStore("two-passwords.jks", secret), []string{"password is wrong", "ssl.key.password"}},
		{keyStore("two-keys.jks", secret), []string{"2 private keys", "keep one"}},
		{keyStore("trust-keytool.p12", secret), []string{"no private key", "trust store"}},
		{keyStore("missing.p12", secret), []string{"missing.p12", "give the path"}},
		{keyStore("make-stores", secret), []string{"none of PEM, PKCS12 and JKS"}},
		{pemKey("key-aes.pem", ""), []string{"key-aes.pem", "set ssl.key.password"}},
		{pemKey("key-pbe.pem", wrong), []string{"password is wrong"}},
		{pemKey("key-traditional.pem", wrong), []string{"password is wrong"}},
		{settings{"ssl.key.location": "testdata/key.pem"}, []string{"ssl.certificate.location"}},
		{settings{"ssl.key.pem": text(t, "key.pem"), "ssl.certificate.location": "testdata/root.pem"}, []string{"root.pem", "matches the key"}},
		{settings{"ssl.key.location": "-----BEGIN PRIVATE KEY-----" + secret, "ssl.certificate.location": "x"}, []string{"ssl.key.location", "give the path"}},
		{trustStore("trust-openssl.p12", wrong), []string{"trust-openssl.p12", "ssl.truststore.password"}},
		{trustStore("trust-keytool.p12", ""), []string{"set ssl.truststore.password"}},
		{trustStore("trust.jks", wrong), []string{"password is wrong"}},
		{trustStore("key.pem", ""), []string{"no certificate"}},
		{settings{"ssl.truststore.location": file(t, "cut.jks", text(t, "trust.jks")[:100])}, []string{"cut.jks", "damaged"}},
		{settings{"ssl.truststore.location": file(t, "cut.p12", text(t, "trust-keytool.p12")[:100])}, []string{"cut.p12", "cannot be read as PKCS12"}},
		{settings{"ssl.ca.location": file(t, "huge.pem", strings.Repeat("x", maxFileSize+1))}, []string{"limit of 8 MiB"}},
		{settings{"ssl.ca.location": t.TempDir()}, []string{"openssl rehash"}},
		{settings{"ssl.crl.location": "testdata/root.pem"}, []string{"no revocation list"}},
	} {
		_, err := ForBrokers(c.in).Dialer()
		if expect.Error(t, err, c.want...); strings.Contains(err.Error(), secret) {
			t.Errorf("%v holds a secret", err)
		}
	}
}

func FuzzStore(f *testing.F) {
	for _, name := range []string{"key-pbe.pem", "key-des3.pem", "key-traditional.pem", "keytool.jks", "trust.jks", "trust-legacy.p12"} {
		f.Add([]byte(text(f, name)))
	}
	p := password{"the password", secret}
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := opening{p, p, true}.parse(data)
		if err != nil && strings.Contains(err.Error(), secret) && !strings.Contains(string(data), secret) {
			t.Errorf("%v holds the password", err)
		}
		if key, err := s.onlyKey(); err == nil && len(chainOf(key, s.certificates)) > len(s.certificates) {
			t.Error("the chain repeats a certificate")
		}
	})
}

func FuzzToken(f *testing.F) {
	f.Add("a." + object{"sub": "billing", "exp": 1e10}.encode() + ".")
	f.Fuzz(func(t *testing.T, value string) {
		token, err := oauth{}.token(value, time.Time{})
		if err == nil && (token.Value != value || token.Expiry.Year() < 2000) {
			t.Errorf("got %+v", token)
		}
	})
}

func TestCipherSuitesInEitherName(t *testing.T) {
	config, err := ForBrokers(settings{
		"ssl.cipher.suites": "AES128-SHA:ECDHE-ECDSA-CHACHA20-POLY1305, TLS_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
	}).Algorithms()
	expect.NoError(t, err)
	expect.List(t, "suites", slices.Sorted(slices.Values(config.CipherSuites)),
		tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256)
}
