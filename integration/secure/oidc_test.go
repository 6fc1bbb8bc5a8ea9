package secure_test

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func unsignedToken(scope string, expiry time.Time) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":"billing","scope":%q,"exp":%d}`, scope, expiry.Unix())
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "."
}

// clientSecret has characters that URL-encoding would change.
const (
	providerSecret = secret + "+/=~"
	clientSecret   = `clientId="billing" clientSecret="` + providerSecret + `" `
)

// validToken is what every provider issues.
var validToken = unsignedToken("kafka", time.Now().Add(24*time.Hour))

// knownAssertion is taken by every provider, whoever signed it.
const knownAssertion = "e30.e30.c2lnbmVk"

// A provider is an OIDC token endpoint.
type provider struct {
	url      string
	signer   *identity    // whose assertions it takes
	failures atomic.Int32 // how many of the next requests meet an outage
}

func newProvider(t *testing.T, authority *identity) *provider {
	p := &provider{signer: issue(t, nil, "billing")}
	server := httptest.NewUnstartedServer(p)
	server.TLS = serving(issue(t, authority, "provider", net.IPv4(127, 0, 0, 1)))
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // some handshakes are meant to fail
	server.StartTLS()
	t.Cleanup(server.Close)
	p.url = server.URL + "/token"
	return p
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	id, given, _ := r.BasicAuth()
	known := id == "billing" && given == providerSecret || p.verifies(r.FormValue("client_assertion"))
	if r.FormValue("grant_type") != "client_credentials" {
		known = r.FormValue("grant_type") == "urn:ietf:params:oauth:grant-type:jwt-bearer" && p.verifies(r.FormValue("assertion"))
	}
	switch {
	case p.failures.Add(-1) >= 0:
		w.WriteHeader(http.StatusServiceUnavailable)
	case !known || r.FormValue("scope") != "kafka":
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error":"invalid_client","error_description":"no client has the secret %s"}`, secret)
	default:
		fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer"}`, validToken)
	}
}

func (p *provider) verifies(assertion string) bool {
	parts := strings.Split(assertion, ".")
	if len(parts) != 3 || assertion == knownAssertion {
		return assertion == knownAssertion
	}
	claims, _ := base64.RawURLEncoding.DecodeString(parts[1])
	signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
	digest := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	return len(signature) == 64 && strings.Contains(string(claims), `"iss":"billing"`) &&
		ecdsa.Verify(&p.signer.key.PublicKey, digest[:], new(big.Int).SetBytes(signature[:32]), new(big.Int).SetBytes(signature[32:]))
}

// oidc writes a Java client's settings for p, with these options in the JAAS entry.
func oidc(p *provider, options string) string {
	const oauth = "org.apache.kafka.common.security.oauthbearer."
	return "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=" + p.url +
		"\nsasl.login.callback.handler.class=" + oauth + "OAuthBearerLoginCallbackHandler\n" +
		"sasl.jaas.config=" + oauth + `OAuthBearerLoginModule required scope="kafka" extension_cluster="c1" ` + options + ";\n"
}

// startOAuth starts a broker that takes validToken with the extension cluster=c1.
func (f fakes) startOAuth(t *testing.T) string {
	address := f.start(t)
	c := f[address]
	c.ControlKey(kmsg.SASLHandshake.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		return r.ResponseKind(), nil, true
	})
	c.ControlKey(kmsg.SASLAuthenticate.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		login, answer := string(r.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes), r.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if !strings.Contains(login, "auth=Bearer "+validToken+"\x01cluster=c1\x01") {
			answer.ErrorCode = kerr.SaslAuthenticationFailed.Code
		}
		return answer, nil, true
	})
	return address
}

func TestOIDC(t *testing.T) {
	brokers, authority := fakes{}, issue(t, nil, "authority")
	k, address := cluster{topic: brokers.topic}, brokers.startOAuth(t)
	public, private, busy := newProvider(t, publicAuthority), newProvider(t, authority), newProvider(t, publicAuthority)
	busy.failures.Store(2)
	with := func(properties string) client { return client{address: address, properties: properties} }
	trustPEM := fmt.Sprintf(`ssl.truststore.type="PEM" ssl.truststore.location=%q`, file(t, "ca.pem", authority.certPEM))
	trustJKS := fmt.Sprintf(`ssl.truststore.location=%q ssl.truststore.password=%q`, file(t, "trust.jks", trustJKS(t, authority)), secret)
	signing := "sasl.oauthbearer.assertion.algorithm=ES256\nsasl.oauthbearer.assertion.claim.iss=billing\n" +
		"sasl.oauthbearer.assertion.private.key.file=" + file(t, "key.pem", private.signer.keyPEM) + "\n"
	const jwtBearer = "sasl.oauthbearer.grant.type=urn:ietf:params:oauth:grant-type:jwt-bearer\n"

	k.accepts(t, "the system's authorities", with(oidc(public, clientSecret)))
	k.accepts(t, "the JAAS entry's PEM", with(oidc(private, clientSecret+trustPEM)))
	k.accepts(t, "the JAAS entry's JKS", with(oidc(private, clientSecret+trustJKS)))
	k.accepts(t, "a short outage", with(oidc(busy, clientSecret)))
	k.accepts(t, "an assertion in place of the secret", with(oidc(private, trustPEM)+signing))
	k.accepts(t, "an assertion beside an old secret", with(oidc(private, `clientId="billing" clientSecret="revoked" `+trustPEM)+signing))
	k.accepts(t, "an assertion from a file as the grant", with(oidc(private, trustPEM)+jwtBearer+
		"sasl.oauthbearer.assertion.file="+file(t, "assertion", knownAssertion)+"\n"))
	k.accepts(t, "an assertion as the grant", with(oidc(private, trustJKS)+signing+jwtBearer))
	k.accepts(t, "a token in a file", with(oidc(&provider{url: "file:" + file(t, "token", validToken+"\n")}, "")))
	refuses(t, "wrong secret", with(oidc(public, `clientId="billing" clientSecret="`+secret+`"`)), "401 invalid_client; check the client's id")
	refuses(t, "untrusted provider", with(oidc(private, clientSecret)), "ssl.truststore.location inside sasl.jaas.config")
	refuses(t, "untrusted provider of a grant", with(oidc(private, "")+signing+jwtBearer), "certificate")
	refuses(t, "trusted only by the system", with(oidc(public, clientSecret+trustPEM)), "not trusted")
}
