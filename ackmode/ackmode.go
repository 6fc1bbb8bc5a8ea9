// Package ackmode names the moments at which a container commits offsets.
//
// In every mode an offset is committed only when all earlier records of its
// partition are finished. A record is finished when its handler returns nil
// (in the manual modes: when it is acked) or its recoverer does. A stop or a
// revoke commits whatever is finished, due or not.
package ackmode

import (
	"fmt"
	"strings"
)

// A Mode says when finished offsets fall due for a commit. The zero Mode is
// [Batch]. It is a plain value, which any goroutine may read.
type Mode int

// The modes, named as in Spring Kafka, which has all but Auto.
const (
	// Batch commits once the records of a poll have been handled.
	Batch Mode = iota
	// Record commits after each record, before the next is delivered. It
	// cannot be used with a batch handler.
	Record
	// Time commits once AckTime has passed since the last time.
	Time
	// Count commits once AckCount records have finished, and the remainder
	// when the consumer is idle.
	Count
	// CountTime commits on whichever of Count and Time comes first. Both then
	// start again.
	CountTime
	// Manual commits as Batch does, but only records that were acked.
	Manual
	// ManualImmediate commits inside Ack, which returns the commit's error.
	// With AsyncCommits, Ack only starts the commit.
	ManualImmediate
	// Auto commits in the background, every AckTime.
	Auto
)

var names = [...]string{
	Batch:           "BATCH",
	Record:          "RECORD",
	Time:            "TIME",
	Count:           "COUNT",
	CountTime:       "COUNT_TIME",
	Manual:          "MANUAL",
	ManualImmediate: "MANUAL_IMMEDIATE",
	Auto:            "AUTO",
}

// Parse returns the mode that s names. It ignores case and surrounding space,
// and takes "-", "_" or nothing between words.
func Parse(s string) (Mode, error) {
	word := strings.TrimSpace(s)
	for m, name := range names {
		for _, sep := range []string{"_", "-", ""} {
			if strings.EqualFold(word, strings.ReplaceAll(name, "_", sep)) {
				return Mode(m), nil
			}
		}
	}
	return Batch, fmt.Errorf("ackmode: unknown mode %.64q; want one of %s", s, strings.Join(names[:], ", "))
}

// String returns Spring's spelling of m, such as "MANUAL_IMMEDIATE".
func (m Mode) String() string {
	if !m.known() {
		return fmt.Sprintf("Mode(%d)", int(m))
	}
	return names[m]
}

// MarshalText returns what String does. It fails if m is none of the modes.
func (m Mode) MarshalText() ([]byte, error) {
	if !m.known() {
		return nil, fmt.Errorf("ackmode: unknown mode %d", int(m))
	}
	return []byte(names[m]), nil
}

// UnmarshalText accepts what [Parse] does. On an error it leaves m unchanged.
func (m *Mode) UnmarshalText(text []byte) error {
	parsed, err := Parse(string(text))
	if err != nil {
		return err
	}
	*m = parsed
	return nil
}

func (m Mode) known() bool { return m >= 0 && int(m) < len(names) }
