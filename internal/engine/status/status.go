// Package status holds what a member tells its container about itself. The members of
// consumer groups and of share groups give the same values.
package status

import (
	"errors"
	"fmt"
	"time"

	"github.com/harken/harken/listener"
)

// A Member is one member's share of a container's status.
type Member struct {
	Partitions  []Partition
	LastPoll    time.Time
	LastError   error
	LastErrorAt time.Time
}

// A Partition describes one partition. An offset or lag that is unknown is -1.
type Partition struct {
	listener.TopicPartition
	Committed, Lag int64
	InFlight       int
	ReadAhead      int
	Unacked        int
	Oldest         int64 // the first unfinished offset
	OldestAge      time.Duration
	CallOffset     int64 // the first offset of the call that has run longest
	CallAge        time.Duration

	Paused, Full, NotDue, Preparing, BehindOldCall bool

	Starved   time.Duration // how long polls have waited in vain for records that the broker has
	TopicErr  error         // why its topic cannot be read
	CommitErr error         // why the broker refuses its commits, and no other's
	// Outage is what the record at OutageOffset, the first such, is waiting out.
	Outage       error
	OutageOffset int64
	// Parked counts the parked records. The first is at ParkedOffset, and failed with ParkedErr.
	Parked       int
	ParkedOffset int64
	ParkedErr    error
}

// StarvedAfter is how long a partition may be starved before that is shown as trouble.
const StarvedAfter = 2 * time.Second

// ErrUnreachable is in the reason why a member is not ready while no broker answers.
var ErrUnreachable = errors.New("no broker answers")

// Stuck returns the reason why a member is not live while the user's code has run for too long.
func Stuck(what string, age, limit time.Duration) error {
	return fmt.Errorf("%s has not returned in %v (StuckAfter is %v)", what, age.Round(time.Millisecond), limit)
}
