package schema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/credentials"
	"github.com/harken/harken/internal/driver/props"
)

// A login adds its credentials to a request.
type login func(*http.Request) error

func (c Config) login() (login, error) {
	basicSource, bearerSource := c.property("basic.auth.credentials.source"), c.property("bearer.auth.credentials.source")
	if bearerSource == "" && c.property("bearer.auth.token") != "" {
		bearerSource = "STATIC_TOKEN"
	}
	if basicSource == "" && c.property("basic.auth.user.info") != "" {
		basicSource = "USER_INFO"
	}
	hasBasic := c.Username != "" || c.Password != ""
	switch {
	case hasBasic && c.Token != nil:
		return nil, errors.New("there is both a Username and a Token; keep one")
	case hasBasic:
		return basic(c.Username, c.Password), nil
	case c.Token != nil:
		return c.bearer(c.Token), nil
	case basicSource != "" && bearerSource != "":
		return nil, errors.New("the properties have both basic.auth and bearer.auth settings; keep one kind")
	case bearerSource != "":
		token, err := c.tokenFrom(bearerSource)
		return c.bearer(token), err
	}
	return c.basicFrom(basicSource)
}

func basic(username, password string) login {
	return func(r *http.Request) error {
		r.SetBasicAuth(username, password)
		return nil
	}
}

func (c Config) basicFrom(source string) (login, error) {
	switch strings.ToUpper(source) {
	case "", "URL": // net/http sends the user and password of a URL by itself
		return func(*http.Request) error { return nil }, nil
	case "USER_INFO":
		username, password, ok := strings.Cut(c.property("basic.auth.user.info"), ":")
		if !ok {
			return nil, errors.New("basic.auth.user.info is not of the form user:password")
		}
		return basic(username, password), nil
	case "SASL_INHERIT":
		brokers, _, _ := props.Translate(c.Properties) // their mistakes are for a container to report
		if brokers["sasl.username"] == "" {
			return nil, errors.New("basic.auth.credentials.source is SASL_INHERIT, but the brokers' login has no user name; set sasl.jaas.config")
		}
		return basic(brokers["sasl.username"], brokers["sasl.password"]), nil
	}
	return nil, errors.New("basic.auth.credentials.source is unknown; want URL, USER_INFO or SASL_INHERIT")
}

type tokenFunc = func(context.Context) (string, error)

func (c Config) bearer(token tokenFunc) login {
	var inheritedPool string
	if strings.EqualFold(c.property("bearer.auth.credentials.source"), "SASL_OAUTHBEARER_INHERIT") {
		brokers, _, _ := props.Translate(c.Properties) // their mistakes are for a container to report
		inheritedPool = props.Extensions(brokers)["identityPoolId"]
	}
	// Confluent Cloud wants these beside the token.
	headers := map[string]string{
		"target-sr-cluster":          c.property("bearer.auth.logical.cluster"),
		"Confluent-Identity-Pool-Id": cmp.Or(c.property("bearer.auth.identity.pool.id"), inheritedPool),
	}
	return func(r *http.Request) (err error) {
		defer func() { // nothing else on this goroutine would keep a panic from ending the process
			if p := recover(); p != nil {
				err = fmt.Errorf("getting a token: panic: %v", p)
			}
		}()
		value, err := token(r.Context())
		if err != nil {
			return fmt.Errorf("getting a token: %w", err)
		}
		r.Header.Set("Authorization", "Bearer "+value)
		for name, value := range headers {
			if value != "" {
				r.Header.Set(name, value)
			}
		}
		return nil
	}
}

func (c Config) tokenFrom(source string) (tokenFunc, error) {
	provider := map[string]string{}
	switch strings.ToUpper(source) {
	case "STATIC_TOKEN":
		token := c.property("bearer.auth.token")
		if token == "" {
			return nil, errors.New("bearer.auth.token is missing, which STATIC_TOKEN needs")
		}
		return func(context.Context) (string, error) { return token, nil }, nil
	case "SASL_OAUTHBEARER_INHERIT":
		provider, _, _ = props.Translate(c.Properties) // their mistakes are for a container to report
	case "OAUTHBEARER":
		stores, _, _ := props.Translate(c.sslProperties()) // [Config.tls] reports their mistakes
		for name, value := range stores {
			provider["https."+strings.TrimPrefix(name, "ssl.")] = value
		}
	default:
		return nil, errors.New("bearer.auth.credentials.source is unknown; want STATIC_TOKEN, OAUTHBEARER or SASL_OAUTHBEARER_INHERIT, or set Config.Token")
	}
	// The provider is described to package credentials as that of the brokers would be.
	provider["security.protocol"], provider["sasl.mechanism"], provider["sasl.oauthbearer.method"] = "sasl_ssl", "OAUTHBEARER", "oidc"
	for _, names := range [][2]string{
		{"issuer.endpoint.url", "token.endpoint.url"}, {"client.id", "client.id"}, {"client.secret", "client.secret"}, {"scope", "scope"},
	} {
		to := "sasl.oauthbearer." + names[1]
		provider[to] = cmp.Or(c.property("bearer.auth."+names[0]), provider[to])
	}
	endpoint := provider["sasl.oauthbearer.token.endpoint.url"]
	if endpoint == "" {
		return nil, fmt.Errorf("bearer.auth.issuer.endpoint.url is missing, which %s needs", source)
	}
	if strings.EqualFold(source, "OAUTHBEARER") && !strings.HasPrefix(endpoint, "file:") &&
		(provider["sasl.oauthbearer.client.id"] == "" || provider["sasl.oauthbearer.client.secret"] == "") {
		return nil, errors.New("OAUTHBEARER needs both bearer.auth.client.id and bearer.auth.client.secret")
	}
	fetch, err := credentials.Tokens(provider)
	if err == nil && fetch == nil {
		err = errors.New("the brokers' tokens come from the cloud's own identity, which the registry cannot inherit; set Config.Token")
	}
	return reusing(fetch), err
}

// reusing returns the same token until it has a minute left.
func reusing(fetch credentials.TokenFunc) tokenFunc {
	var mu sync.Mutex
	var token driver.Token
	return func(ctx context.Context) (_ string, err error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Until(token.Expiry) < time.Minute {
			token, err = fetch(ctx)
		}
		return token.Value, err
	}
}
