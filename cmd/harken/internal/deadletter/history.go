package deadletter

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/harken/harken/internal/driver"
)

// A Journal names the consumer groups in which the replays of one topic keep
// their progress. There is a group for each filter. Its offset in a partition
// says that every earlier letter that the filter selects has been replayed, and
// its metadata holds the filter. So a later replay, whatever its own filter, can
// tell what has been sent.
type Journal struct{ Name, Topic string }

const (
	metadataPrefix = "harken:replay:1:"
	digestLength   = 16
)

// Metadata returns what a replay with filter f commits beside its offsets.
func (f Filter) Metadata() (string, error) {
	f.Since, f.Until = f.Since.UTC(), f.Until.UTC()
	text, err := json.Marshal(f)
	return metadataPrefix + string(text), err
}

func (j Journal) prefix() string { return j.Name + "." + j.Topic + "." }

// Group returns the group of the replay that commits metadata.
func (j Journal) Group(metadata string) string {
	return j.prefix() + Digest([]byte(metadata))[:digestLength]
}

// Holds reports whether group belongs to the journal.
func (j Journal) Holds(group string) bool {
	digest, ok := strings.CutPrefix(group, j.prefix())
	return ok && len(digest) == digestLength && strings.Trim(digest, "0123456789abcdef") == ""
}

// IsProgress reports whether a commit with this metadata is a replay's.
func IsProgress(metadata string) bool { return strings.HasPrefix(metadata, metadataPrefix) }

// A History is what earlier replays have covered. The zero value is empty.
type History struct{ passes map[int32][]pass }

type pass struct {
	filter Filter
	next   int64
}

// Add takes in one commit of a journal's group.
func (h *History) Add(o driver.Offset) error {
	text, ok := strings.CutPrefix(o.Metadata, metadataPrefix)
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	var f Filter
	if !ok || decoder.Decode(&f) != nil {
		return errors.New("its commit does not say which letters were replayed")
	}
	if h.passes == nil {
		h.passes = map[int32][]pass{}
	}
	h.passes[o.Partition] = append(h.passes[o.Partition], pass{f, o.Offset})
	return nil
}

// Covers reports whether an earlier replay has dealt with l.
func (h *History) Covers(l Letter) bool {
	for _, p := range h.passes[l.Partition] {
		if l.Offset < p.next && p.filter.Match(l) {
			return true
		}
	}
	return false
}
