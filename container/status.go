package container

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/harken/harken/internal/engine/status"
)

// A State is where a container is in its life. It is a plain value, and the zero
// value is [Created].
type State int

// The states, in order.
const (
	Created  State = iota // Run has not been called
	Starting              // connecting, and checking topics
	Running
	Stopping // draining and committing
	Stopped  // Run has returned
)

// String returns the state's name in lower case.
func (s State) String() string {
	if s < Created || s > Stopped {
		return "State(" + strconv.Itoa(int(s)) + ")"
	}
	return [...]string{"created", "starting", "running", "stopping", "stopped"}[s]
}

// MarshalText returns what String does. A State is not read back from text.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// A Status is a container at one moment. It is a copy, and the caller's to keep.
// The zero value is that of a container that has not run.
type Status struct {
	State State
	// LastPoll is the last turn of the slowest member's loop, or zero before Run.
	LastPoll time.Time
	// LastError is what Run returned, or else the latest failure of any kind,
	// which may long since have passed. It is nil if there has been none.
	LastError   error
	LastErrorAt time.Time
	// Waiting says, for people, what keeps a running container from being ready,
	// such as a broker or its group. It is empty if nothing does. Its wording may change.
	Waiting string
	// Workers and RateLimit are those in force: of an order in the ControlTopic, or else
	// of SetWorkers and SetRateLimit, or else of the Config.
	Workers   int
	RateLimit float64
	// BreakerOpen says that the handler gets only probes; see [errorhandler.Policy].
	BreakerOpen bool
	// Partitions are those assigned, retry topics' included, by topic and number.
	Partitions []PartitionStatus
}

// A PartitionStatus describes one assigned partition. It is a plain value, and
// the zero value names no partition. In a [ShareGroup], Committed is an offset before
// which the group has finished every record, and Lag counts those that it has not.
type PartitionStatus struct {
	TopicPartition
	Committed int64 // -1 if there is none, or it is not known yet
	Lag       int64 // offsets from Committed, or the start, to the end; -1 if not known yet
	InFlight  int   // records given to the workers and not finished
	Unacked   int   // those of them that only lack an ack
	Paused    bool  // by Pause, PausePartitions or an order
	Parked    int   // records that [errorhandler.Park] keeps unfinished

	OldestOffset int64         // the first unfinished record, or -1
	OldestAge    time.Duration // since it was polled
	// Waiting says, for people, why the partition is held up and what would
	// help. It is empty if nothing is amiss. Its wording may change.
	Waiting string
}

// String describes the partition in one line.
func (p PartitionStatus) String() string {
	s := fmt.Sprintf("%v: committed %d, lag %d, %d in flight", p.TopicPartition, p.Committed, p.Lag, p.InFlight)
	if p.Waiting != "" {
		s += "; " + p.Waiting
	}
	return s
}

// Status describes the container now. It does no I/O.
func (c *ListenerContainer) Status() Status {
	c.mu.Lock()
	s, members, err := Status{State: c.state}, c.members, c.err
	c.mu.Unlock()
	outage := c.settings.controls.pacer.Outage()
	if s.State != Created {
		_, s.Workers, s.RateLimit = c.settings.controls.inForce()
		s.BreakerOpen = outage != nil
	}
	var partitions []status.Partition
	for i, m := range members {
		ms := m.Status()
		if i == 0 || ms.LastPoll.Before(s.LastPoll) {
			s.LastPoll = ms.LastPoll
		}
		if ms.LastErrorAt.After(s.LastErrorAt) {
			s.LastError, s.LastErrorAt = ms.LastError, ms.LastErrorAt
		}
		partitions = append(partitions, ms.Partitions...)
	}
	for _, p := range status.Merge(partitions) {
		if c.settings.GroupType == NoGroup {
			p.Committed = -1 // the member keeps it only in memory
		}
		s.Partitions = append(s.Partitions, PartitionStatus{
			TopicPartition: p.TopicPartition, Committed: p.Committed, Lag: p.Lag,
			InFlight: p.InFlight, Unacked: p.Unacked, Paused: p.Paused, Parked: p.Parked,
			OldestOffset: p.Oldest, OldestAge: p.OldestAge, Waiting: c.settings.waiting(p, outage),
		})
	}
	if err != nil {
		s.LastError = err
	}
	if s.State == Running {
		var texts []string
		for _, cause := range causes(members, groupMember.Ready) {
			texts = append(texts, cause.Error())
		}
		s.Waiting = strings.Join(texts, "\n")
	}
	return s
}

// waiting says why p is held up. outage is what keeps the breaker open, or nil.
func (s *settings) waiting(p status.Partition, outage error) string {
	why := s.whyWaiting(p, outage)
	if p.Window == 0 {
		return why
	}
	return strings.TrimPrefix(fmt.Sprintf("%s; until offset %d is finished, the broker gives the group no record %d offsets beyond it", why, p.Oldest, p.Window), "; ")
}

func (s *settings) whyWaiting(p status.Partition, outage error) string {
	stuckAfter := s.StuckAfter
	oldest := fmt.Sprintf("offset %d has waited %v", p.Oldest, p.OldestAge.Round(time.Millisecond))
	switch {
	case p.CallAge >= stuckAfter:
		return fmt.Sprintf("stuck: the call for offset %d has not returned in %v", p.CallOffset, p.CallAge.Round(time.Millisecond))
	case p.TopicErr != nil:
		return "its topic cannot be read: " + p.TopicErr.Error()
	case p.BehindOldCall:
		return fmt.Sprintf("the call for offset %d, from before a seek or a rebalance, has not returned; its context ends after DrainTimeout", p.CallOffset)
	case p.Preparing:
		return "finding its position, or in OnAssigned"
	case p.Paused:
		return "paused"
	case p.Parked > 1:
		return fmt.Sprintf("%d records are parked, the first at offset %d: %v", p.Parked, p.ParkedOffset, p.ParkedErr)
	case p.Parked == 1:
		return fmt.Sprintf("offset %d is parked: %v", p.ParkedOffset, p.ParkedErr)
	case outage != nil && p.InFlight > 0:
		return "the breaker is open: " + outage.Error()
	case p.Outage != nil:
		return fmt.Sprintf("offset %d is waiting out an outage: %v", p.OutageOffset, p.Outage)
	case p.CommitErr != nil:
		return "the broker refuses its commits: " + p.CommitErr.Error()
	case p.Starved >= status.StarvedAfter:
		return "the broker has records, but the client delivers none; it is replaced if that lasts"
	case p.NotDue && s.Delay > 0:
		return "its next record is not due yet"
	case p.NotDue:
		return "its next retry is not due yet"
	case p.Full && p.InFlight > 0 && p.Unacked == p.InFlight:
		return "full of unacked records, and " + oldest + "; ack on a timer too, or raise MaxInFlight or MaxInFlightBytes"
	case p.Full && p.InFlight > 0:
		return "full, and " + oldest + "; MaxInFlight and MaxInFlightBytes set the limit"
	case p.OldestAge >= stuckAfter:
		return "stuck: " + oldest
	}
	return ""
}
