package registry

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/harken/harken/listener"
)

// maxTopics is for how many topics an encoder remembers its schema.
const maxTopics = 1_000

// A Strategy is the public schema.Strategy, whose constants have the same values.
type Strategy uint8

const (
	topicName Strategy = iota
	recordName
	topicRecordName
)

// Encoding is the public schema.Encoding.
type Encoding[S ~uint8] struct {
	Subject    S
	Schema     string
	Register   bool
	Latest     bool
	IDInHeader bool
}

// check panics if no message could be encoded, which is a mistake in the program.
func (e Encoding[S]) check(name string) {
	switch strategy := Strategy(e.Subject); {
	case e.Register && e.Latest:
		panic("schema: Encoding has both Register and Latest; choose one")
	case strategy > topicRecordName:
		panic("schema: Encoding.Subject is not TopicName, RecordName or TopicRecordName")
	case strategy != topicName && name == "":
		panic("schema: Encoding.Subject needs the schema's name; give an Encoding.Schema that has one")
	}
}

func (s Strategy) subject(topic string, part Part, name string) string {
	switch s {
	case recordName:
		return name
	case topicRecordName:
		return topic + "-" + name
	default:
		return topic + "-" + part.String()
	}
}

// A Format is how one format encodes the Go type T.
type Format[T any] struct {
	Type sr.SchemaType
	// Name is the full name of T's schema, or "".
	Name string
	// Own returns T's schema, as a registry takes it. It is not called with Latest.
	Own func(context.Context) (sr.Schema, error)
	// Build returns the way to write a T with a schema that is Own, or a subject's latest.
	Build func(*Schema) (Writer[T], error)
}

// A Writer writes values with one schema.
type Writer[T any] struct {
	Indexes []byte // what follows the id
	Append  func([]byte, T) ([]byte, error)
}

// An Encoder sets one part of messages.
type Encoder[T any] struct {
	client   *Client
	part     Part
	encoding Encoding[Strategy]
	format   Format[T]
	topics   *lru.Cache[string, Writer[T]] // whose Indexes begin with the id
}

// NewEncoder returns an Encoder that has asked the registry nothing yet.
func NewEncoder[T any, S ~uint8](c *Client, part Part, e Encoding[S], f Format[T]) *Encoder[T] {
	e.check(f.Name)
	topics, _ := lru.New[string, Writer[T]](maxTopics) // it refuses only a size below 1
	return &Encoder[T]{c, part, Encoding[Strategy]{Strategy(e.Subject), e.Schema, e.Register, e.Latest, e.IDInHeader}, f, topics}
}

// Encode sets m's part to v. After an error m is as it was.
func (e *Encoder[T]) Encode(ctx context.Context, m *listener.Message, v T) error {
	var data, header []byte
	if value := reflect.ValueOf(v); value.Kind() != reflect.Pointer || !value.IsNil() {
		w, err := e.writer(ctx, m.Topic)
		if err != nil {
			return err
		}
		if data = make([]byte, 0, 128); e.encoding.IDInHeader {
			header = slices.Clone(w.Indexes)
		} else {
			data = append(data, w.Indexes...)
		}
		if data, err = w.Append(data, v); err != nil {
			return fmt.Errorf("schema: cannot encode the %v: %w", e.part, err)
		}
	}
	// Headers that were copied from another record must not name that one's schema.
	m.Headers = slices.DeleteFunc(slices.Clone(m.Headers), func(h listener.Header) bool { return h.Key == e.part.header() })
	if header != nil {
		m.Headers = append(m.Headers, listener.Header{Key: e.part.header(), Value: header})
	}
	if e.part == Key {
		m.Key = data
	} else {
		m.Value = data
	}
	return nil
}

func (e *Encoder[T]) writer(ctx context.Context, topic string) (w Writer[T], err error) {
	if w, ok := e.topics.Get(topic); ok {
		return w, nil
	}
	if topic == "" {
		return w, errors.New("schema: the message has no Topic, which names the subject; set it before encoding " +
			"(for listener.Reply, set your usual reply topic, and clear it after encoding)")
	}
	subject := e.encoding.Subject.subject(topic, e.part, e.format.Name)
	s, err := e.schema(ctx, subject)
	if err != nil {
		return w, err
	}
	id, err := s.id(e.encoding.IDInHeader)
	if err != nil {
		return w, err
	}
	if err = s.checkFormat(e.format.Type); err == nil {
		w, err = e.format.Build(s)
	}
	if err != nil { // every record would meet it, so none is to blame
		return w, listener.Nack(0, fmt.Errorf("schema: cannot encode with version %d of subject %q: %w", s.Version, subject, err))
	}
	w.Indexes = append(id.appendTo(nil), w.Indexes...)
	e.topics.Add(topic, w)
	return w, nil
}

func (e *Encoder[T]) schema(ctx context.Context, subject string) (*Schema, error) {
	if e.encoding.Latest {
		return e.client.Latest(ctx, subject)
	}
	own, err := e.format.Own(ctx)
	if err != nil {
		return nil, err
	}
	return e.client.Find(ctx, subject, own, e.encoding.Register)
}
