package status

import (
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/listener"
)

// A Hold is something that keeps a partition's commit from moving.
type Hold struct {
	listener.TopicPartition
	Reason HoldReason
	Offset int64
	// Since is when a record first failed, a call started, or a record that lacks its ack
	// was polled. It is 0 for trouble with the topic or with commits.
	Since clock.Time
	Err   error // may be nil
	// Keys and Values are those of the records whose call failed with Err. They are only to be read.
	Keys, Values [][]byte
}

// A HoldReason is the kind of a Hold.
type HoldReason uint8

// The reasons, from the one that most needs a person.
const (
	Parked  HoldReason = iota
	Refused            // the broker refuses the partition's topic or its commits
	Running            // a call has not returned
	Unacked
	Failing // a record waits to be tried again
)
