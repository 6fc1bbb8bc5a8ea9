package driver

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/harken/harken/listener"
)

// None stands for an offset or a leader epoch that is absent or unknown.
const None = -1

// MaxMetadata is the longest string, in bytes, that Kafka's protocol can carry.
const MaxMetadata = 32767

// An Offset is a position in a partition: the next offset to read.
type Offset struct {
	listener.TopicPartition
	Offset   int64 // or None
	Epoch    int32 // the leader epoch of the record before Offset, or None
	Metadata string
	// TopicID says which topic of that name the position belongs to. It is zero
	// if that is not known. Commits do not store it.
	TopicID TopicID
}

func (o Offset) String() string {
	return strings.TrimSpace(fmt.Sprintf("%v@%d %s", o.TopicPartition, o.Offset, o.Metadata))
}

// A TopicID tells a topic from an earlier one of the same name. It is zero if
// the broker gives none, as before Kafka 2.8.
type TopicID [16]byte

// String returns the id as Kafka's tools print it, or "" for the zero id.
func (id TopicID) String() string {
	if id == (TopicID{}) {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(id[:])
}

// Differs reports whether both ids are known and name different topics.
func (id TopicID) Differs(other TopicID) bool {
	return id != other && id != TopicID{} && other != TopicID{}
}
