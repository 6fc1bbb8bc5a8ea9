package credentials

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/props"
)

// A TokenFunc is a value for [driver.Settings.Token].
type TokenFunc = func(context.Context) (driver.Token, error)

// oauth is the properties, read without their prefix "sasl.oauthbearer.".
type oauth map[string]string

const oauthPrefix = "sasl.oauthbearer."

func (o oauth) get(suffix string) string { return strings.TrimSpace(o[oauthPrefix+suffix]) }

// Tokens returns the source of tokens that the properties describe, or nil if
// they describe none that this package has.
func Tokens(properties map[string]string) (TokenFunc, error) {
	o := oauth(maps.Clone(properties))
	switch {
	case props.UsesCloudIdentity(o):
		return nil, nil
	case props.UsesOIDC(o):
		return o.oidc()
	case props.Mechanism(o) == "OAUTHBEARER" && props.Flag(o, "enable.sasl.oauthbearer.unsecure.jwt", false):
		return o.unsigned, nil
	}
	return nil, nil
}

func (o oauth) oidc() (TokenFunc, error) {
	const name = oauthPrefix + "token.endpoint.url"
	endpoint, err := url.Parse(o.get("token.endpoint.url"))
	if err != nil {
		return nil, errors.New(name + " is not a URL; want one that begins with https://")
	}
	if endpoint.Scheme != "file" {
		return o.provider(endpoint)
	}
	// Something else, such as Kubernetes, keeps a token in this file.
	return func(context.Context) (driver.Token, error) {
		path := cmp.Or(endpoint.Path, endpoint.Opaque)
		data, err := readFile(path)
		if err != nil {
			return driver.Token{}, fmt.Errorf("%s %q: %w", name, path, err)
		}
		return o.token(strings.TrimSpace(string(data)), time.Time{})
	}, nil
}

// token completes a token from its claims, if it is a JWT. Checking those is
// left to the broker.
func (o oauth) token(value string, expiry time.Time) (driver.Token, error) {
	var claims map[string]json.RawMessage
	if parts := strings.Split(value, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
		_ = json.Unmarshal(payload, &claims) // without claims, the token counts as opaque
	}
	t := driver.Token{Value: value, Expiry: expiry, Principal: o.get("client.id"), Extensions: props.Extensions(o)}
	_ = json.Unmarshal(claims[cmp.Or(o.get("sub.claim.name"), "sub")], &t.Principal) // else the client's id stays
	if seconds, err := strconv.ParseFloat(string(claims["exp"]), 64); err == nil {
		if at := time.Unix(int64(min(max(seconds, 1), 1e11)), 0); expiry.IsZero() || at.Before(expiry) {
			t.Expiry = at
		}
	}
	switch {
	case t.Expiry.IsZero():
		return driver.Token{}, errors.New(`the token does not say when it expires; have the provider issue a JWT with an "exp" claim`)
	case !t.Expiry.After(time.Now()):
		return driver.Token{}, fmt.Errorf("the token expired at %s; check this machine's clock and the token's source", t.Expiry.Format(time.RFC3339))
	}
	return t, nil
}

// pairs reads items of the form key=value.
func pairs(items []string) map[string]string {
	m := map[string]string{}
	for _, item := range items {
		if key, value, ok := strings.Cut(item, "="); ok {
			m[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return m
}

// unsigned makes a token for a broker in development, which checks no signature.
func (o oauth) unsigned(context.Context) (driver.Token, error) {
	config := pairs(strings.Fields(o.get("config")))
	life, err := strconv.ParseUint(cmp.Or(config["lifeSeconds"], "3600"), 10, 31)
	if err != nil || config["principal"] == "" {
		return driver.Token{}, errors.New(oauthPrefix + "config does not describe a token; want the form: principal=name scope=a,b lifeSeconds=600")
	}
	now := time.Now()
	t := driver.Token{Expiry: now.Add(time.Duration(life) * time.Second), Principal: config["principal"], Extensions: map[string]string{}}
	claims := object{cmp.Or(config["principalClaimName"], "sub"): t.Principal, "iat": now.Unix(), "exp": t.Expiry.Unix()}
	if scope := config["scope"]; scope != "" {
		claims[cmp.Or(config["scopeClaimName"], "scope")] = strings.Split(scope, ",")
	}
	for key, value := range config {
		if name, ok := strings.CutPrefix(key, "extension_"); ok {
			t.Extensions[name] = value
		}
	}
	t.Value = object{"alg": "none"}.encode() + "." + claims.encode() + "."
	return t, nil
}

// An object is the header or the claims of a JWT.
type object map[string]any

func (j object) encode() string {
	data, _ := json.Marshal(j) // it holds only what came from JSON, strings and numbers
	return base64.RawURLEncoding.EncodeToString(data)
}
