// Package schematest runs a schema registry in the process, for tests and examples. It
// speaks Confluent's HTTP API on a loopback port, and keeps its schemas in memory.
//
// It does not check that versions are compatible. And it compares Protobuf schemas as they
// were written, so an encoder finds one that [Registry.Register] added only with Latest.
package schematest

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/harken/harken/listener/schema"
)

// TB is the part of [testing.TB] that a Registry uses.
type TB interface {
	Cleanup(func())
	Fatalf(format string, args ...any)
	Helper()
}

// A Format is the language of a schema.
type Format uint8

// The formats.
const (
	Avro Format = iota
	Protobuf
	JSONSchema
)

var schemaTypes = [...]sr.SchemaType{Avro: sr.TypeAvro, Protobuf: sr.TypeProtobuf, JSONSchema: sr.TypeJSON}

// A Reference lets a schema use another that is registered.
type Reference struct {
	// Name is what the schema calls the other: an Avro type's full name, the path of a
	// Protobuf import, or a $ref.
	Name    string
	Subject string
	Version int // zero means the latest
}

// A Registry is a running registry. Any goroutine may use it. The zero value is not usable.
type Registry struct {
	t        TB // nil after Start
	server   *srfake.Registry
	client   *schema.Registry
	outages  atomic.Int32
	requests atomic.Int64
}

// New returns an empty Registry that is closed when the test ends. Its methods fail the test on an error.
func New(t TB) *Registry {
	r := Start()
	r.t = t
	t.Cleanup(r.Close)
	return r
}

// Start is New for a program that is no test. The caller closes the Registry, whose methods panic on an error.
func Start() *Registry {
	r := &Registry{server: srfake.New()}
	r.server.Intercept(func(w http.ResponseWriter, _ *http.Request) (handled bool) {
		r.requests.Add(1)
		if handled = r.outages.Load() > 0; handled {
			http.Error(w, "the test has begun an outage", http.StatusServiceUnavailable)
		}
		return handled
	})
	var err error
	r.client, err = schema.NewRegistry(schema.Config{URL: r.URL()})
	r.check(err)
	return r
}

func (r *Registry) check(err error) {
	switch {
	case err == nil:
	case r.t == nil:
		panic(fmt.Sprint("schematest: ", err))
	default:
		r.t.Helper()
		r.t.Fatalf("schematest: %v", err)
	}
}

// URL returns the value for [schema.Config.URL].
func (r *Registry) URL() string { return r.server.URL() }

// Client returns a client of r, the same each time, which is closed with it.
func (r *Registry) Client() *schema.Registry { return r.client }

// Register adds a schema to a subject, unless it is there, and returns its id.
func (r *Registry) Register(subject string, f Format, text string, references ...Reference) (id int) {
	if r.t != nil {
		r.t.Helper()
	}
	s := sr.Schema{Type: schemaTypes[f], Schema: text}
	for _, ref := range references {
		if ref.Version == 0 {
			ref.Version = -1
		}
		s.References = append(s.References, sr.SchemaReference(ref))
	}
	id, _, err := r.server.RegisterSchema(subject, s)
	r.check(err)
	return id
}

// Outage has every request answered with 503 Service Unavailable, until restore is called.
func (r *Registry) Outage() (restore func()) {
	r.outages.Add(1)
	return sync.OnceFunc(func() { r.outages.Add(-1) })
}

// Requests returns how many requests have come, also during outages.
func (r *Registry) Requests() int { return int(r.requests.Load()) }

// Close stops the registry. It may be called more than once.
func (r *Registry) Close() {
	r.client.Close()
	r.server.Close()
}
