package errorhandler

import (
	"time"

	"github.com/harken/harken/internal/failure/headers"
	"github.com/harken/harken/listener"
)

// A Letter is what the headers of a dead letter or retry record say about it.
// It is a plain value, from [ReadLetter], and the zero value names no record. Its
// texts are whatever the record's producer wrote, so escape them where they are
// shown. Those that it did not write are empty.
type Letter struct {
	// Origin, Offset and Timestamp are those of the record that first failed.
	// A partition or offset that is not known is -1, and a time zero.
	Origin    listener.TopicPartition
	Offset    int64
	Timestamp time.Time

	Group    string // in which it failed
	Attempts int    // deliveries that failed; only retry topics count them, so 0 without

	ErrorType string // a Go type or a Java class: that of the cause, or else of the error itself
	ErrorText string
	Stack     string // of a panic or exception, or else the chain of causes
}

// ReadLetter decodes the headers that Harken or Spring Kafka adds to a failed
// record, with retry topics or without. A malformed header counts as absent. It
// reports false, with the zero Letter, if hs name neither an origin nor an error.
func ReadLetter(hs listener.Headers) (Letter, bool) {
	f := headers.Decode(hs)
	if f.Origin.Topic == "" && f.Exception == (headers.Exception{}) {
		return Letter{}, false
	}
	return Letter{
		Origin:    listener.TopicPartition{Topic: f.Origin.Topic, Partition: f.Origin.Partition},
		Offset:    f.Origin.Offset,
		Timestamp: f.Origin.Timestamp,
		Group:     f.Group,
		Attempts:  f.Attempts,
		ErrorType: f.Exception.Type(),
		ErrorText: f.Exception.Message,
		Stack:     f.Exception.Stack,
	}, true
}
