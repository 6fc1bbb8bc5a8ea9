// Package decode turns keys and values in Confluent's wire format into JSON, with nothing
// but their schemas in a registry.
package decode

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/harken/harken/internal/registry"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
)

const (
	maxSchemas  = 1_000
	maxWarnings = 20
	// A lookup that has failed is not made again for this long.
	rest = 30 * time.Second
	// All lookups rest after one that took this long to fail.
	slow = 500 * time.Millisecond
	// Those of keys, or of values, rest after so many have failed. Binary keys may only
	// look like the format, and must not use up the failures that the registry's client allows.
	maxFailures = 8
)

// A Result is a key or a value. It is zero if that is not in the format.
type Result struct {
	JSON   json.RawMessage // on one line; nil with Err
	Schema Schema
	Err    error
}

// A Schema is what is known of a record's schema.
type Schema struct {
	ID     uint32 `json:"id,omitzero"`
	GUID   string `json:"guid,omitzero"`
	Format string `json:"format,omitzero"`
}

// A Decoder is for one goroutine at a time. A nil one decodes nothing.
type Decoder struct {
	registry *schema.Registry
	warn     func(string)
	now      func() time.Time
	schemas  *lru.Cache[schemaKey, entry]
	failures [2]failures // by part
	warned   map[string]bool
}

// A schemaKey has the topic too, because an id may mean another schema in another topic's context.
type schemaKey struct {
	topic string
	part  registry.Part
	id    registry.ID
}

// A converter returns the JSON of a frame's payload.
type converter func(*registry.Frame) ([]byte, error)

// An entry has a converter, or the reason why not.
type entry struct {
	format  string
	convert converter
	err     error
	expires time.Time // only if the lookup failed
}

type failures struct {
	count int
	until time.Time // when they are forgotten
	last  error
}

// New returns a Decoder that calls warn once for each cause of failure. It makes no request.
func New(c schema.Config, warn func(string)) (*Decoder, error) {
	r, err := schema.NewRegistry(c)
	if err != nil {
		return nil, err
	}
	schemas, _ := lru.New[schemaKey, entry](maxSchemas) // it refuses only a size below 1
	return &Decoder{registry: r, warn: warn, now: time.Now, schemas: schemas, warned: map[string]bool{}}, nil
}

// Close frees the connections.
func (d *Decoder) Close() {
	if d != nil {
		d.registry.Close()
	}
}

// Record decodes a record. The only error is that of ctx.
func (d *Decoder) Record(ctx context.Context, r *listener.Record) (key, value Result, err error) {
	if d == nil {
		return key, value, nil
	}
	value = d.part(ctx, r, registry.Value)
	key = d.part(ctx, r, registry.Key)
	return key, value, ctx.Err()
}

// HasFramedValue reports whether a record's value looks to be in the format.
func HasFramedValue(r *listener.Record) bool {
	_, ok := frameOf(r, registry.Value)
	return ok
}

func frameOf(r *listener.Record, part registry.Part) (f registry.Frame, ok bool) {
	// A small big-endian number begins like a frame with the id 0, which no schema has.
	ok = part.Of(r) != nil && f.Read(r, part) == nil && f.ID.Valid()
	return f, ok
}

func (d *Decoder) part(ctx context.Context, r *listener.Record, part registry.Part) (result Result) {
	f, ok := frameOf(r, part)
	if !ok {
		return result
	}
	e := d.entry(ctx, r, part, f.ID)
	result = Result{Schema: Schema{ID: f.ID.Number, Format: e.format}, Err: e.err}
	if f.ID.IsGUID {
		result.Schema.GUID = f.ID.String()
	}
	if e.err == nil {
		if result.JSON, result.Err = oneLine(e.convert(&f)); result.Err == nil {
			return result
		}
		result.Err = fmt.Errorf("it does not fit schema %v: %w", f.ID, result.Err)
	}
	cause := fmt.Sprint(part, f.ID)
	if errors.Is(e.err, registry.ErrUnknown) {
		cause = part.String()
	} else if !e.expires.IsZero() {
		cause = "outage"
	}
	if ctx.Err() == nil && !d.warned[cause] && len(d.warned) < maxWarnings {
		d.warned[cause] = true
		d.warn(fmt.Sprintf("the %v of %s[%d]@%d, and any like it, is shown as raw bytes: %v", part, r.Topic, r.Partition, r.Offset, result.Err))
	}
	return result
}

func (d *Decoder) entry(ctx context.Context, r *listener.Record, part registry.Part, id registry.ID) entry {
	origin, _ := r.Origin()
	key := schemaKey{origin.Topic, part, id}
	began, failed := d.now(), &d.failures[part]
	if e, ok := d.schemas.Get(key); ok && (e.expires.IsZero() || began.Before(e.expires)) {
		return e
	}
	if !began.Before(failed.until) {
		*failed = failures{}
	} else if failed.count >= maxFailures {
		return entry{err: fmt.Errorf("schema %v was not looked up, after: %w", id, failed.last), expires: failed.until}
	}
	var e entry
	s, err := registry.In(d.registry).OfRecord(ctx, r, part, id)
	if err == nil {
		if e = compile(ctx, s); e.err != nil {
			e.err = fmt.Errorf("schema %v: %w", id, e.err)
		}
	}
	if ctx.Err() != nil { // the caller has left, which says nothing of the schema or the registry
		return entry{err: ctx.Err()}
	}
	if err != nil {
		if !errors.Is(err, registry.ErrUnknown) && errors.Unwrap(err) != nil {
			err = errors.Unwrap(err) // a Nack means nothing here
		}
		e = entry{err: err, expires: d.now().Add(rest)}
		*failed = failures{failed.count + 1, e.expires, err}
		if d.now().Sub(began) >= slow && !errors.Is(err, registry.ErrUnknown) {
			failed.count = maxFailures
			d.failures = [2]failures{*failed, *failed}
		}
	}
	d.schemas.Add(key, e)
	return e
}

func compile(ctx context.Context, s *registry.Schema) (e entry) {
	switch s.Format {
	case sr.TypeAvro:
		e.format = "avro"
		e.convert, e.err = avroConverter(s)
	case sr.TypeProtobuf:
		e.format = "protobuf"
		e.convert, e.err = protobufConverter(ctx, s)
	default:
		e.format = "json"
		e.convert = func(f *registry.Frame) ([]byte, error) { return f.Data, nil }
	}
	return e
}

// oneLine checks and compacts a converter's result.
func oneLine(data []byte, err error) (json.RawMessage, error) {
	if err != nil {
		return nil, err
	}
	var line bytes.Buffer
	if json.Compact(&line, data) != nil || !utf8.Valid(data) {
		return nil, errors.New("it is not JSON")
	}
	return line.Bytes(), nil
}
