package deadletter

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/harken/harken/internal/failure/headers"
)

// entryBytes is the most of each text that an Entry keeps.
const entryBytes = 300

// A Position orders the letters of a topic by their time.
type Position struct {
	Time      time.Time
	Partition int32
	Offset    int64
}

// Position returns l's position.
func (l Letter) Position() Position { return Position{l.Timestamp, l.Partition, l.Offset} }

// Compare is negative if p is the earlier.
func (p Position) Compare(other Position) int {
	return cmp.Or(p.Time.Compare(other.Time), cmp.Compare(p.Partition, other.Partition), cmp.Compare(p.Offset, other.Offset))
}

// An Entry is as much of a letter as a list shows. Its texts are cut, and it has no value.
type Entry struct {
	Position
	Origin                       headers.Origin
	Key, Group, ErrorType, Error string
	Replayed                     bool
}

// Entry returns l's entry, which shares no memory with l.
func (l Letter) Entry(replayed bool) Entry {
	return Entry{l.Position(), l.Origin, cut(l.Key), cut(l.Group), cut(l.Exception.Type()), cut(l.Exception.Message), replayed}
}

func cut[S string | []byte](s S) string {
	return strings.Clone(string(s[:min(len(s), entryBytes)]))
}

// Newest keeps the entries of the latest Limit letters that it is given, in whatever order.
type Newest struct {
	Limit   int
	entries []Entry   // up to twice Limit
	floor   *Position // a letter before it is known not to be among the latest
}

// Add offers a letter.
func (n *Newest) Add(l Letter, replayed bool) {
	if n.floor != nil && l.Position().Compare(*n.floor) < 0 {
		return
	}
	if n.entries = append(n.entries, l.Entry(replayed)); len(n.entries) >= 2*n.Limit {
		n.trim()
	}
}

func (n *Newest) trim() {
	slices.SortFunc(n.entries, func(a, b Entry) int { return b.Compare(a.Position) })
	if len(n.entries) >= n.Limit {
		n.entries = slices.Delete(n.entries, n.Limit, len(n.entries))
		n.floor = new(n.entries[n.Limit-1].Position)
	}
}

// Entries returns a copy of the entries, the latest first.
func (n *Newest) Entries() []Entry {
	n.trim()
	return slices.Clone(n.entries)
}
