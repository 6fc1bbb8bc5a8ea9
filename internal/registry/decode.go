package registry

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/harken/harken/listener"
)

var formatNames = map[sr.SchemaType]string{sr.TypeAvro: "Avro", sr.TypeProtobuf: "Protobuf", sr.TypeJSON: "JSON Schema"}

func (s *Schema) checkFormat(want sr.SchemaType) error {
	if s.Format != want {
		return fmt.Errorf("the schema is %s, not %s", formatNames[s.Format], formatNames[want])
	}
	return nil
}

// compile returns what build makes of s. That is done once for each type C, and kept
// for as long as s is.
func compile[C any](s *Schema, build func(*Schema) (C, error)) (C, error) {
	once, _ := s.compiled.LoadOrStore(reflect.TypeFor[C](), sync.OnceValues(func() (C, error) { return build(s) }))
	return once.(func() (C, error))()
}

// A Reader finds the schemas of records, in the form C that a format decodes with.
type Reader[C any] struct {
	client *Client
	format sr.SchemaType
	part   Part
	build  func(*Schema) (C, error)
	// recent spares most records the lock of the client's cache.
	recent [64]atomic.Pointer[compiled[C]]
}

type compiled[C any] struct {
	id    ID
	topic string
	value C
}

var topicSeed = maphash.MakeSeed()

// NewReader returns a Reader of one part of records. What build returns must depend only
// on the schema and on the type C.
func NewReader[C any](c *Client, format sr.SchemaType, part Part, build func(*Schema) (C, error)) *Reader[C] {
	return &Reader[C]{client: c, format: format, part: part, build: build}
}

// Open reads a record whose part is not null into f, and returns its schema. The error
// is a [*listener.DecodeError] or a Nack.
func (r *Reader[C]) Open(ctx context.Context, record *listener.Record, f *Frame) (c C, err error) {
	if err := f.Read(record, r.part); err != nil {
		return c, &listener.DecodeError{Err: fmt.Errorf("the %v: %w", r.part, err)}
	}
	slot := f.ID.Number + uint32(f.ID.GUID[0]) + uint32(maphash.String(topicSeed, record.Topic))
	recent := &r.recent[slot%uint32(len(r.recent))]
	if found := recent.Load(); found != nil && found.id == f.ID && found.topic == record.Topic {
		return found.value, nil
	}
	s, err := r.client.OfRecord(ctx, record, r.part, f.ID)
	if errors.Is(err, ErrUnknown) {
		return c, &listener.DecodeError{Err: fmt.Errorf("the %v: %w", r.part, err)}
	} else if err != nil {
		return c, err
	}
	if err = s.checkFormat(r.format); err == nil {
		c, err = compile(s, r.build)
	}
	if err != nil {
		return c, r.Bad(f, err)
	}
	recent.Store(&compiled[C]{f.ID, record.Topic, c})
	return c, nil
}

// Bad returns the error for a frame that cannot be decoded. The text of err must not
// quote the payload; see [Reworded].
func (r *Reader[C]) Bad(f *Frame, err error) error {
	return &listener.DecodeError{Err: fmt.Errorf("the %v, of schema %v: %w", r.part, f.ID, err)}
}

// Null returns the error for a null key or value, which is nil if T can stand for one.
func Null[T any]() error {
	if reflect.TypeFor[T]().Kind() == reflect.Pointer {
		return nil
	}
	return &listener.DecodeError{Err: listener.ErrTombstone}
}

// Reworded returns an error that wraps err, whose own text may quote a payload, but has another text.
func Reworded(err error, text string) error { return &rewordedError{err, text} }

type rewordedError struct {
	err  error
	text string
}

func (e *rewordedError) Error() string { return e.text }
func (e *rewordedError) Unwrap() error { return e.err }

// Route returns a handler that passes each record to the one for the name of its value's
// type, which name finds in the schema.
func Route[C any](r *Reader[C], name func(C, *Frame) (string, error), routes map[string]listener.Handler) listener.Handler {
	routes = maps.Clone(routes)
	for name, h := range routes {
		if h == nil {
			panic(fmt.Sprintf("schema: the handler of route %q is nil", name))
		}
	}
	return listener.HandlerFunc(func(ctx context.Context, record *listener.Record) error {
		if record.Value == nil {
			return fmt.Errorf("%w for a tombstone, which has no schema", listener.ErrNoRoute)
		}
		var f Frame
		c, err := r.Open(ctx, record, &f)
		if err != nil {
			return err
		}
		found, err := name(c, &f)
		if err != nil {
			return r.Bad(&f, err)
		}
		if h, ok := routes[found]; ok {
			return h.Handle(ctx, record)
		}
		return fmt.Errorf("%w for the name %q, of schema %v", listener.ErrNoRoute, found, f.ID)
	})
}
