package container

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/harken/harken/internal/driver"
)

// A Position is a place in a partition, to start at or to seek to. It is a plain
// value; the zero Position is no place, and Seek refuses it.
type Position struct {
	kind positionKind
	at   int64 // an offset, or what driver.Cluster.OffsetsAt takes
}

type positionKind uint8

const (
	byOffset positionKind = iota + 1
	byLookup
)

// Beginning is the earliest record that the broker still has.
func Beginning() Position { return Position{byLookup, driver.Earliest} }

// End is after the last record.
func End() Position { return Position{byLookup, driver.Latest} }

// AtOffset is an offset from the partition's first to its end. Seek refuses any other.
func AtOffset(offset int64) Position { return Position{byOffset, offset} }

// AtTime is the first record with a timestamp at or after t, or the end if there is none.
func AtTime(t time.Time) Position { return Position{byLookup, max(t.UnixMilli(), 0)} }

// String returns "beginning", "end", an offset, or a time in RFC 3339 form. It
// is empty for the zero Position.
func (p Position) String() string {
	switch {
	case p.kind == 0:
		return ""
	case p.kind == byOffset:
		return strconv.FormatInt(p.at, 10)
	case p == Beginning():
		return "beginning"
	case p == End():
		return "end"
	}
	return time.UnixMilli(p.at).UTC().Format(time.RFC3339Nano)
}

// MarshalText returns what String does.
func (p Position) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText takes what String returns, and also Kafka's "earliest" and
// "latest". It ignores case and surrounding space. On an error it leaves p unchanged.
func (p *Position) UnmarshalText(text []byte) error {
	word := strings.ToUpper(strings.TrimSpace(string(text)))
	offset, offsetErr := strconv.ParseInt(word, 10, 64)
	t, timeErr := time.Parse(time.RFC3339, word)
	switch {
	case word == "":
		*p = Position{}
	case word == "BEGINNING", word == "EARLIEST":
		*p = Beginning()
	case word == "END", word == "LATEST":
		*p = End()
	case offsetErr == nil && offset >= 0:
		*p = AtOffset(offset)
	case timeErr == nil && t.UTC().Year() <= 9999:
		*p = AtTime(t)
	default:
		return fmt.Errorf("container: unknown position %.64q; want beginning, end, an offset, or a time such as 2026-01-31T09:00:00Z", text)
	}
	return nil
}
