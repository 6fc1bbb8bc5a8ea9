package schema

import (
	"context"

	"github.com/harken/harken/listener"
)

// An Encoder sets the value of m to v, in Confluent's wire format; one for keys sets the
// key. m.Topic must be set. Pass m on to [listener.Send] or a producer.
//
// A nil pointer becomes a tombstone. A value that does not fit the schema is an ordinary
// error. What the value is not to blame for is a [listener.Nack], as when the registry is
// down or does not have the schema. Any goroutine may call an Encoder; make it once.
type Encoder[T any] func(ctx context.Context, m *listener.Message, v T) error

// Encoding says which schema an [Encoder] writes with. With the zero value, the encoder's
// own schema must be a version of the subject <topic>-value or <topic>-key already.
type Encoding struct {
	// Subject says under which subject the schema is.
	Subject Strategy
	// Schema is the encoder's own schema, as text. Without it, Avro makes one from the Go
	// type, and JSON Schema needs Latest. Protobuf always uses the generated type's file.
	Schema string
	// Register adds the encoder's own schema to the subject, if that lacks it.
	Register bool
	// Latest writes with the subject's latest version instead, as it is at the first use.
	Latest bool
	// IDInHeader puts the schema's GUID in a header, in place of its id in front of the
	// payload. The registry and every reader must be recent enough for that.
	IDInHeader bool
}

// A Strategy names the subject of a schema, as Confluent's subject name strategies do.
type Strategy uint8

// The strategies. A schema's name is an Avro record's or a Protobuf message's full name,
// or a JSON Schema's title.
const (
	TopicName       Strategy = iota // <topic>-value, or <topic>-key
	RecordName                      // the schema's name
	TopicRecordName                 // <topic>-<the schema's name>
)
