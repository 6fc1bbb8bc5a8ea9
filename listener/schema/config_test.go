package schema_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/internal/registry/registrytest"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener/schema"
)

const secret = registrytest.Secret

// settings returns the Config of properties that are each name=value.
func settings(lines ...string) schema.Config {
	c := schema.Config{Properties: map[string]string{}}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, "=")
		c.Properties[name] = value
	}
	return c
}

func token(value string, err error) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return value, err }
}

// wanting serves a registry that checks the headers of each request, which are each name=value.
func wanting(t *testing.T, headers ...string) *server {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		for name, want := range settings(headers...).Properties {
			expect.Equal(t, name, r.Header.Get(name), want)
		}
		aString(w, r)
	})
}

func TestLogins(t *testing.T) {
	t.Parallel()
	basic := "Authorization=Basic " + base64.StdEncoding.EncodeToString([]byte("me:a:b"))
	const jaas = `sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="me" password="a:b";`
	for name, test := range map[string]struct {
		config  schema.Config
		headers []string
	}{
		"none, not even the brokers'": {settings(jaas), []string{"Authorization="}},
		"a field wins":                {schema.Config{Username: "me", Password: "a:b", Properties: settings("bearer.auth.token=x").Properties}, []string{basic}},
		"user info":                   {settings("basic.auth.credentials.source=USER_INFO", "basic.auth.user.info=me:a:b"), []string{basic}},
		"with the prefix":             {settings("schema.registry.basic.auth.user.info=me:a:b", "basic.auth.user.info=x:y"), []string{basic}},
		"inherited":                   {settings("basic.auth.credentials.source=SASL_INHERIT", "sasl.mechanism=PLAIN", jaas), []string{basic}},
		"a function":                  {schema.Config{Token: token("t", nil)}, []string{"Authorization=Bearer t"}},
		"a static token": {
			settings("bearer.auth.token=t", "bearer.auth.logical.cluster=lsrc", "bearer.auth.identity.pool.id=pool"),
			[]string{"Authorization=Bearer t", "target-sr-cluster=lsrc", "Confluent-Identity-Pool-Id=pool"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			test.config.URL = wanting(t, test.headers...).URL
			expect.NoError(t, lookUp(t.Context(), connect(t, test.config), 1))
		})
	}
	expect.NoError(t, lookUp(t.Context(), connect(t, schema.Config{URL: strings.Replace(wanting(t, basic).URL, "//", "//me:a%3Ab@", 1)}), 1))
	registrytest.Outage(t, lookUp(t.Context(), connect(t, schema.Config{URL: wanting(t).URL, Token: token("", errors.New("expired"))}), 1), "getting a token: expired")
	registrytest.Outage(t, lookUp(t.Context(), connect(t, schema.Config{URL: wanting(t).URL, Token: token(secret+"\n", nil)}), 1), "Authorization")
	panics := func(context.Context) (string, error) { panic("no vault") }
	registrytest.Outage(t, lookUp(t.Context(), connect(t, schema.Config{URL: wanting(t).URL, Token: panics}), 1), "no vault")
}

func TestOAuthClientCredentials(t *testing.T) {
	t.Parallel()
	provider := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, password, _ := r.BasicAuth(); id != "me" || password != secret || r.FormValue("grant_type") != "client_credentials" || r.FormValue("scope") != "read" {
			answer(http.StatusUnauthorized, `{"error":"invalid_client"}`)(w, r)
			return
		}
		answer(http.StatusOK, `{"access_token":"t","token_type":"Bearer","expires_in":3600}`)(w, r)
	})
	address := "schema.registry.url=" + wanting(t, "Authorization=Bearer t").URL
	own := settings(address, "bearer.auth.credentials.source=OAUTHBEARER", "bearer.auth.issuer.endpoint.url="+provider.URL,
		"bearer.auth.client.id=me", "bearer.auth.client.secret="+secret, "bearer.auth.scope=read")
	inherited := settings("schema.registry.url="+wanting(t, "Authorization=Bearer t", "Confluent-Identity-Pool-Id=a,b").URL, "bearer.auth.credentials.source=SASL_OAUTHBEARER_INHERIT",
		"security.protocol=SASL_SSL", "sasl.mechanism=OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url="+provider.URL,
		`sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required clientId="me" clientSecret="`+secret+`" scope="read" extension_identityPoolId="a,b";`)
	for _, c := range []schema.Config{own, inherited} {
		r := connect(t, c)
		expect.NoError(t, errors.Join(lookUp(t.Context(), r, 1), lookUp(t.Context(), r, 2)))
		expect.Equal(t, "requests for a token", provider.requests.Swap(0), 1)
	}
	own.Properties["bearer.auth.client.id"] = "another"
	registrytest.Outage(t, lookUp(t.Context(), connect(t, own), 1), "invalid_client")
}

// issue returns a certificate for 127.0.0.1, which without a parent is an authority's.
func issue(t *testing.T, name string, parent *tls.Certificate) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	expect.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{{127, 0, 0, 1}}, IsCA: parent == nil, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	if parent == nil {
		parent = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, &key.PublicKey, parent.PrivateKey)
	expect.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	expect.NoError(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, Leaf: leaf, PrivateKey: key}
}

func TestTLSWithAPrivateAuthorityAndAClientCertificate(t *testing.T) {
	t.Parallel()
	authority, pool := issue(t, "authority", nil), x509.NewCertPool()
	pool.AddCert(authority.Leaf)
	client, s := issue(t, "client", &authority), httptest.NewUnstartedServer(aString)
	s.TLS = &tls.Config{Certificates: []tls.Certificate{issue(t, "server", &authority)}, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)
	try := func(c schema.Config) error {
		c.URL = s.URL
		return lookUp(t.Context(), connect(t, c), 1)
	}
	expect.NoError(t, try(schema.Config{TLS: &tls.Config{RootCAs: pool, Certificates: []tls.Certificate{client}}}))
	registrytest.Outage(t, try(schema.Config{TLS: &tls.Config{RootCAs: pool}}))

	file := func(blocks ...*pem.Block) string {
		var data []byte
		for _, block := range blocks {
			data = append(data, pem.EncodeToMemory(block)...)
		}
		path := filepath.Join(t.TempDir(), "store.pem")
		expect.NoError(t, os.WriteFile(path, data, 0o600))
		return path
	}
	certificate := func(c tls.Certificate) *pem.Block { return &pem.Block{Type: "CERTIFICATE", Bytes: c.Leaf.Raw} }
	key, err := x509.MarshalPKCS8PrivateKey(client.PrivateKey)
	expect.NoError(t, err)
	stores := func(prefix string, trusted tls.Certificate) schema.Config {
		return settings(prefix+"truststore.type=PEM", prefix+"truststore.location="+file(certificate(trusted)),
			prefix+"keystore.type=PEM", prefix+"keystore.location="+file(&pem.Block{Type: "PRIVATE KEY", Bytes: key}, certificate(client)))
	}
	expect.NoError(t, try(stores("schema.registry.ssl.", authority)))
	registrytest.Outage(t, try(stores("schema.registry.ssl.", issue(t, "another", nil))), "certificate")
	registrytest.Outage(t, try(stores("ssl.", authority)), "certificate") // those are the brokers'
}

func TestMistakesAreNamedWithoutTheirSecrets(t *testing.T) {
	t.Parallel()
	const address, source = "schema.registry.url=https://registry.invalid", "bearer.auth.credentials.source="
	missing := filepath.Join(t.TempDir(), "missing.p12")
	for want, c := range map[string]schema.Config{
		"has no URL":                  {URL: " , "},
		"URL 1 ":                      {URL: "me:" + secret + "@registry.invalid"},
		"URL 2 ":                      {URL: "https://registry.invalid,https://me:" + secret + "%@registry.invalid"},
		"the Timeout is 10ns":         {Timeout: 10},
		"both a Username and a Token": {Password: secret, Token: token(secret, nil)},
		"number of milliseconds":      settings(address, "http.read.timeout.ms=1s"),
		"user:password":               settings(address, "basic.auth.user.info="+secret),
		"keep one kind":               settings(address, "basic.auth.user.info=me:"+secret, "bearer.auth.token="+secret),
		"want URL, USER_INFO":         settings(address, "basic.auth.credentials.source=me:"+secret),
		"set sasl.jaas.config":        settings(address, "basic.auth.credentials.source=SASL_INHERIT"),
		"want STATIC_TOKEN":           settings(address, source+secret),
		"bearer.auth.token is":        settings(address, source+"STATIC_TOKEN"),
		"issuer.endpoint.url is":      settings(address, source+"OAUTHBEARER", "bearer.auth.client.secret="+secret),
		"bearer.auth.client.id":       settings(address, source+"OAUTHBEARER", "bearer.auth.issuer.endpoint.url=https://provider.invalid", "bearer.auth.client.secret="+secret),
		"missing.p12":                 settings(address, "schema.registry.ssl.keystore.location="+missing, "schema.registry.ssl.keystore.password="+secret),
	} {
		_, err := schema.NewRegistry(c)
		registrytest.Ordinary(t, err, want)
	}
}
