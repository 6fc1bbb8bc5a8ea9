package credentials

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/props"
)

// provider returns a source that asks an OIDC provider for each token.
func (o oauth) provider(endpoint *url.URL) (TokenFunc, error) {
	settings := ForTokenEndpoint(o)
	if endpoint.Scheme != "https" {
		settings = ForTokenEndpoint(nil) // its stores need not exist
	}
	dialer, err := settings.Dialer()
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: &transport{o, dialer, endpoint.Scheme}}
	return func(ctx context.Context) (driver.Token, error) {
		request, err := o.request(endpoint)
		if err != nil {
			return driver.Token{}, err
		}
		// A failure ends a start, so a short outage of the provider is waited out here.
		waits := backoff.NewExponentialBackOff(backoff.WithInitialInterval(100*time.Millisecond), backoff.WithMaxElapsedTime(4*time.Second))
		t, err := backoff.RetryWithData(func() (*oauth2.Token, error) {
			t, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
			return t, explainProvider(err)
		}, backoff.WithContext(waits, ctx))
		if err != nil {
			shown := url.URL{Scheme: endpoint.Scheme, Host: endpoint.Host, Path: endpoint.Path}
			return driver.Token{}, fmt.Errorf("no token from %s: %w", &shown, err)
		}
		return o.token(t.AccessToken, t.Expiry)
	}, nil
}

// request describes one request for a token. The client proves who it is with
// an assertion (RFC 7523) if it has one, as in Java, and otherwise with its secret.
func (o oauth) request(endpoint *url.URL) (*clientcredentials.Config, error) {
	c := &clientcredentials.Config{TokenURL: endpoint.String(), Scopes: strings.Fields(o.get("scope")), AuthStyle: oauth2.AuthStyleInParams}
	asserts := props.HasAssertion(o) && (o.get("assertion.file") != "" || o.get("assertion.claim.iss") != "")
	if !props.UsesJWTBearer(o) && !asserts && o.get("client.secret") != "" {
		c.ClientID, c.ClientSecret, c.AuthStyle = o.get("client.id"), o[oauthPrefix+"client.secret"], oauth2.AuthStyleInHeader
		return c, nil
	}
	assertion, err := o.assertion()
	if props.UsesJWTBearer(o) {
		c.EndpointParams = url.Values{"grant_type": {props.JWTBearer}, "assertion": {assertion}}
	} else {
		c.ClientID = o.get("client.id")
		c.EndpointParams = url.Values{"client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"}, "client_assertion": {assertion}}
	}
	return c, err
}

// A transport makes a new connection for each request, which are minutes apart.
type transport struct {
	oauth  oauth
	dialer *Dialer
	scheme string // of the endpoint
}

var errDowngrade = errors.New("it redirects to an address without TLS")

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if t.scheme == "https" && r.URL.Scheme != "https" {
		return nil, errDowngrade
	}
	// x/oauth2 URL-encodes the id and the secret. librdkafka never does, and Java only if told to.
	if _, _, ok := r.BasicAuth(); ok && t.oauth.get("client.secret") != "" && !props.Flag(t.oauth, oauthPrefix+"header.urlencode", false) {
		r = r.Clone(r.Context())
		r.SetBasicAuth(t.oauth.get("client.id"), t.oauth[oauthPrefix+"client.secret"])
	}
	once := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: t.dialer.ConfigFor(r.URL.Hostname()), DisableKeepAlives: true}
	return once.RoundTrip(r)
}

// errorCode matches the codes of RFC 6749. The rest of a provider's answer is
// not shown, since it may repeat the request.
var errorCode = regexp.MustCompile(`^(invalid|unauthorized|unsupported|access|server|temporarily)_[a-z_]{1,20}$`)

// explainProvider adds the cure to err, and marks it permanent unless it may
// pass by itself.
func explainProvider(err error) error {
	const checkURL = "check " + oauthPrefix + "token.endpoint.url"
	if e, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := e.Response.StatusCode
		answer := strings.TrimSpace(fmt.Sprintf("it answered %d %s", status, errorCode.FindString(e.ErrorCode)))
		if status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
			return errors.New(answer + "; check that the provider is up")
		}
		return backoff.Permanent(errors.New(answer + "; check the client's id, its secret or assertion, and the scope, and " + checkURL))
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return backoff.Permanent(fmt.Errorf("its certificate is not trusted, or not for this host name (%w); "+
			"name its authority in ssl.truststore.location inside sasl.jaas.config, or in https.ca.location", e.Err))
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		if err = fmt.Errorf("%w; %s", e.Err, checkURL); errors.Is(err, errDowngrade) {
			return backoff.Permanent(err)
		}
		return err
	}
	if err != nil {
		return backoff.Permanent(errors.New("its answer holds no access_token; " + checkURL))
	}
	return nil
}
