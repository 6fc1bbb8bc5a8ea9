package deadletter

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/harken/harken/internal/driver"
)

// A Journal names the consumer groups in which the replays of one topic keep
// their progress. There is a group for each filter. Its offset in a partition
// says that every earlier letter that the filter selects has been replayed, and
// its metadata holds the filter and the topic's id. So a later replay, whatever
// its own filter, can tell what has been sent.
type Journal struct{ Name, Topic string }

// The metadata is harken:replay:2:<topic id>:<filter>. Where the id is unknown it
// is harken:replay:1:<filter>, which the first release always wrote.
const (
	progressPrefix = "harken:replay:"
	withoutID      = progressPrefix + "1:"
	withID         = progressPrefix + "2:"
	digestLength   = 16
)

func (j Journal) prefix() string { return j.Name + "." + j.Topic + "." }

// Entry returns the group to which a replay with filter f commits, and the
// metadata of its commits.
func (j Journal) Entry(f Filter, id driver.TopicID) (group, metadata string, err error) {
	f.Since, f.Until = f.Since.UTC(), f.Until.UTC()
	filter, err := json.Marshal(f)
	metadata = withoutID + string(filter)
	group = j.prefix() + Digest([]byte(metadata))[:digestLength]
	if id.String() != "" {
		metadata = withID + id.String() + ":" + string(filter)
	}
	return group, metadata, err
}

// Holds reports whether group belongs to the journal.
func (j Journal) Holds(group string) bool {
	digest, ok := strings.CutPrefix(group, j.prefix())
	return ok && len(digest) == digestLength && strings.Trim(digest, "0123456789abcdef") == ""
}

// IsProgress reports whether a commit with this metadata is a replay's.
func IsProgress(metadata string) bool { return strings.HasPrefix(metadata, progressPrefix) }

// A History is what earlier replays of a topic have covered. The zero value is empty.
type History struct {
	TopicID driver.TopicID // zero if unknown
	passes  map[int32][]pass
}

type pass struct {
	filter   Filter
	next     int64
	metadata string // that filter was read from
}

// Add takes in one commit of a journal's group, unless that is about an earlier
// topic of the same name.
func (h *History) Add(o driver.Offset) error {
	text, ok := strings.CutPrefix(o.Metadata, withoutID)
	var id string
	if rest, found := strings.CutPrefix(o.Metadata, withID); found {
		id, text, ok = strings.Cut(rest, ":")
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	var f Filter
	if !ok || decoder.Decode(&f) != nil {
		return errors.New("its commit does not say which letters were replayed")
	}
	if own := h.TopicID.String(); id != "" && own != "" && id != own {
		return nil
	}
	if h.passes == nil {
		h.passes = map[int32][]pass{}
	}
	h.passes[o.Partition] = append(h.passes[o.Partition], pass{f, o.Offset, o.Metadata})
	return nil
}

// Empty reports whether there has been no replay.
func (h *History) Empty() bool { return len(h.passes) == 0 }

// Equal reports whether h and other were made from the same commits, in any order.
func (h *History) Equal(other *History) bool {
	return h.TopicID == other.TopicID && maps.EqualFunc(h.passes, other.passes, func(a, b []pass) bool {
		reached := make(map[string]int64, len(a))
		for _, p := range a {
			reached[p.metadata] = p.next
		}
		return len(a) == len(b) && !slices.ContainsFunc(b, func(p pass) bool { return reached[p.metadata] != p.next })
	})
}

// Replayed reports whether an earlier replay has sent l. None sends a letter that has no source.
func (h *History) Replayed(l Letter) bool { return l.Origin.Topic != "" && h.Covers(l) }

// Covers reports whether an earlier replay has dealt with l.
func (h *History) Covers(l Letter) bool {
	for _, p := range h.passes[l.Partition] {
		if l.Offset < p.next && p.filter.Match(l) {
			return true
		}
	}
	return false
}
