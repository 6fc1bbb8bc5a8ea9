// Package deadletter decides which dead letters an operator means, and which of
// them have been replayed already. It does no I/O.
package deadletter

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/failure/headers"
	"github.com/harken/harken/listener"
)

// A Letter is a record of a dead-letter topic, with what its headers say.
type Letter struct {
	driver.Message
	headers.Facts
}

// Read decodes a record's headers.
func Read(m driver.Message) Letter { return Letter{m, headers.Decode(m.Headers)} }

// Failed reports whether l's headers say anything of a failure, as those of an
// ordinary record do not.
func (l Letter) Failed() bool { return l.Origin.Topic != "" || l.Exception != headers.Exception{} }

// OwnHeaders returns the headers that the record had before it failed.
func (l Letter) OwnHeaders() listener.Headers { return headers.Replay(l.Headers, "", "") }

// Replay returns the record that takes l back, for group, to its source topic,
// which now has so many partitions. PartitionIsHint would spare the count, but
// such records are sent one at a time.
func (l Letter) Replay(group string, partitions int) delivery.Outgoing {
	out := delivery.Outgoing{Topic: l.Origin.Topic, Partition: delivery.AnyPartition, Key: l.Key, Value: l.Value, MayCompress: true}
	if 0 <= l.Origin.Partition && int(l.Origin.Partition) < partitions {
		out.Partition = l.Origin.Partition
	}
	hs := headers.Replay(l.Headers, l.Origin.Topic, group)
	out.Headers = make([]delivery.Header, len(hs))
	for i, h := range hs {
		out.Headers[i] = delivery.Header(h)
	}
	return out
}

// A Filter selects the letters that meet all of its conditions. The zero value
// selects every letter. Its JSON is stored with a replay's progress.
type Filter struct {
	Since     time.Time `json:"since,omitzero"`
	Until     time.Time `json:"until,omitzero"`
	Error     string    `json:"error,omitzero"`
	KeyDigest string    `json:"key_sha256,omitzero"` // from Digest
	Group     string    `json:"group,omitzero"`
	Partition *int32    `json:"partition,omitzero"`
	Offset    *int64    `json:"offset,omitzero"`
	// OnlyWithGroup leaves out the letters that do not name their group.
	OnlyWithGroup bool `json:"only_with_group,omitzero"`
}

// MaxFilterText is the most bytes in a Filter's Error and Group. It keeps a filter within
// the 4,096 bytes of a commit's metadata, however JSON escapes it.
const MaxFilterText = 255

// Digest stands for a key, which may be long or private, in a [Filter].
func Digest(key []byte) string {
	sum := sha256.Sum256(key)
	return hex.EncodeToString(sum[:])
}

// Match reports whether f selects l.
func (f Filter) Match(l Letter) bool {
	return (f.Since.IsZero() || !l.Timestamp.Before(f.Since)) &&
		(f.Until.IsZero() || l.Timestamp.Before(f.Until)) &&
		(f.Group == "" || f.Group == l.Group) &&
		(!f.OnlyWithGroup || l.Group != "") &&
		(f.Partition == nil || *f.Partition == l.Partition) &&
		(f.Offset == nil || *f.Offset == l.Offset) &&
		(f.KeyDigest == "" || l.Key != nil && f.KeyDigest == Digest(l.Key)) &&
		(f.Error == "" || mentions(l.Exception, f.Error))
}

func mentions(e headers.Exception, text string) bool {
	return strings.Contains(strings.ToLower(e.Class+"\n"+e.Cause+"\n"+e.Message), strings.ToLower(text))
}
