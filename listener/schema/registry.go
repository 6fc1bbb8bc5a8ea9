// Package schema connects to a schema registry, for records in Confluent's wire format.
// The decoders and encoders are in the packages avro, protobuf and jsonschema below it,
// so that a service compiles only the formats that it uses. Package schematest has a
// registry for tests.
//
// A registry that is down, slow or refuses the login is an outage: a decoder or an encoder
// returns a [listener.Nack], and no record uses an attempt. Bad bytes, and an id that the
// registry does not know, are a [*listener.DecodeError].
package schema

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/harken/harken/internal/registry"
)

// Config describes a registry. Only a URL is required, here or in Properties. A field
// wins over the properties for the same thing.
type Config struct {
	// URL is the registry's. Several, with commas between them, are tried in order until
	// one answers with a status below 500, other than 408 and 429.
	URL string
	// Username and Password are for a basic login.
	Username, Password string
	// Token returns a bearer token. It is called for each request, on a goroutine of its own.
	Token func(context.Context) (string, error)
	// TLS is for https. Nil means the system's authorities, and no client certificate.
	TLS *tls.Config
	// Timeout bounds each request. Zero means 10 s.
	Timeout time.Duration
	// Properties are settings in the names of Confluent's Java serializers, such as
	// schema.registry.url and basic.auth.user.info. Others are passed over, so one
	// client.properties can serve a container too.
	Properties map[string]string
}

// A Registry is the client of a schema registry. It keeps the last 1,000 schemas that were
// used, and asks for each once per topic, however many workers need it. Any goroutine may
// use it, and a process seldom needs more than one. The zero value is not usable.
type Registry struct {
	slot
	transport *transport
}

type slot = registry.Slot

// lookupTimeouts is how many Timeouts a lookup may take for each URL, with the schemas that it refers to.
const lookupTimeouts = 3

// NewRegistry returns a registry's client, or every mistake in c. It reads the files that
// Properties name, but makes no request.
func NewRegistry(c Config) (*Registry, error) {
	urls, urlErr := c.urls()
	timeout, timeoutErr := c.timeout()
	login, loginErr := c.login()
	tlsFor, tlsErr := c.tls()
	if err := errors.Join(urlErr, timeoutErr, loginErr, tlsErr); err != nil {
		return nil, fmt.Errorf("schema: %w", err)
	}
	timeout = cmp.Or(timeout, 10*time.Second)
	t := newTransport(urls, tlsFor)
	var addresses []string
	for _, u := range urls {
		addresses = append(addresses, u.String())
	}
	api, err := sr.NewClient(sr.URLs(addresses...), sr.HTTPClient(t.client(timeout)), sr.PreReq(login), sr.UserAgent("harken"))
	if err != nil {
		return nil, fmt.Errorf("schema: %w", err)
	}
	return &Registry{registry.NewSlot(registry.NewClient(api, timeout*time.Duration(lookupTimeouts*len(urls)))), t}, nil
}

// Close closes the connections that are not in use. A later lookup opens a new one.
func (r *Registry) Close() { r.transport.closeIdle() }
