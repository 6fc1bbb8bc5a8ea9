// Package status holds what a member tells its container about itself. The members of
// consumer groups and of share groups give the same values.
package status

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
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

	// Window, unless 0, says that the broker gives the share group no record so many
	// offsets beyond Oldest, and that this is holding others up.
	Window int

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

// Merge joins the descriptions of each partition that several members of a share group
// have. The result is in order of topic and number.
func Merge(ps []Partition) (merged []Partition) {
	slices.SortStableFunc(ps, func(a, b Partition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	for _, p := range ps {
		if last := len(merged) - 1; last >= 0 && merged[last].TopicPartition == p.TopicPartition {
			merged[last].add(p)
		} else {
			merged = append(merged, p)
		}
	}
	return merged
}

func (p *Partition) add(other Partition) {
	if other.Committed > p.Committed {
		p.Committed, p.Lag = other.Committed, other.Lag
	}
	if other.InFlight > 0 && (p.InFlight == 0 || other.Oldest < p.Oldest) {
		p.Oldest, p.OldestAge, p.NotDue, p.Window = other.Oldest, other.OldestAge, other.NotDue, other.Window
	}
	if other.CallAge > p.CallAge {
		p.CallOffset, p.CallAge = other.CallOffset, other.CallAge
	}
	if other.Outage != nil && (p.Outage == nil || other.OutageOffset < p.OutageOffset) {
		p.Outage, p.OutageOffset = other.Outage, other.OutageOffset
	}
	if other.Parked > 0 && (p.Parked == 0 || other.ParkedOffset < p.ParkedOffset) {
		p.ParkedOffset, p.ParkedErr = other.ParkedOffset, other.ParkedErr
	}
	p.InFlight, p.Unacked, p.Parked = p.InFlight+other.InFlight, p.Unacked+other.Unacked, p.Parked+other.Parked
	p.Full, p.TopicErr = p.Full || other.Full, cmp.Or(p.TopicErr, other.TopicErr)
}

// StarvedAfter is how long a partition may be starved before that is shown as trouble.
const StarvedAfter = 2 * time.Second

// ErrUnreachable is in the reason why a member is not ready while no broker answers.
var ErrUnreachable = errors.New("no broker answers")

// Stuck returns the reason why a member is not live while the user's code has run for too long.
func Stuck(what string, age, limit time.Duration) error {
	return fmt.Errorf("%s has not returned in %v (StuckAfter is %v)", what, age.Round(time.Millisecond), limit)
}
