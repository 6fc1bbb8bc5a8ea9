// Package check judges a run by what was produced, journalled and written to
// other topics. It does no I/O and shares no code with the engine.
package check

import (
	"fmt"
	"strconv"

	"github.com/harken/harken/integration/chaos/internal/journal"
)

// A Record is one record of a topic.
type Record struct {
	Partition int32
	Offset    int64
	Key       string
	ID        int  // unique among the inputs, and kept in what is made of one
	Poison    bool // an input that belongs in the dead-letter topic
	Forwarded bool // an input that goes through a retry topic, and so gives up its order
}

type place struct {
	partition int32
	offset    int64
}

func (p place) String() string { return fmt.Sprintf("partition %d offset %d", p.partition, p.offset) }

func (r Record) place() place       { return place{r.Partition, r.Offset} }
func placeOf(e journal.Event) place { return place{e.Partition, e.Offset} }

// A tenure is one process's hold on one partition.
type tenure struct {
	process, number int
	partition       int32
}

func tenureOf(e journal.Event) tenure { return tenure{e.Process, e.Tenure, e.Partition} }

// A Lane names the records that must stay in order with r.
type Lane func(r Record) string

// ByPartition is the Lane of a partition.
func ByPartition(r Record) string { return strconv.Itoa(int(r.Partition)) }

// ByKey is the Lane of a key.
func ByKey(r Record) string { return ByPartition(r) + "/" + r.Key }

// Unordered gives each record a Lane of its own.
func Unordered(r Record) string { return r.place().String() }

// A Report is the result of a check.
type Report struct {
	Records, DeadLetters       int
	Lost, OutOfOrder, Repeated int
	Endings                    []Ending
	// In a share group, OutOfDeliveries counts the good records among the dead letters,
	// and BusyKills the kills of a process that had begun a record and not finished it.
	OutOfDeliveries, BusyKills int
	// Violations describes broken promises, the first few of each kind.
	Violations []string

	seen map[string]int
}

func (r *Report) violate(format string, args ...any) {
	if r.seen == nil {
		r.seen = map[string]int{}
	}
	if r.seen[format]++; r.seen[format] <= 3 {
		r.Violations = append(r.Violations, fmt.Sprintf(format, args...))
	}
}

// AtLeastOnce checks a group that has committed all of input, which is in
// offset order: nothing is lost, each lane is in order, and repeats are within
// the bounds of s, if it has any.
func AtLeastOnce(s Settings, lane Lane, input, deadLetters []Record, events []journal.Event) Report {
	r := Report{Records: len(input)}
	handled, acked := countEvents(events, journal.Handled), countEvents(events, journal.Acked)
	dead := r.deadLetters(input, deadLetters)
	for _, in := range input {
		at := in.place()
		unacked := s.LateAcks && acked[at] == 0 && !in.Poison
		if handled[at] == 0 || unacked || in.Poison && dead[in.ID] == 0 {
			r.Lost++
			r.violate("lost: %v", at)
		}
		r.Repeated += max(handled[at]-1, 0)
	}
	r.order(lane, input, events)
	if s.bounded() {
		r.repeats(s, events)
	}
	return r
}

// countEvents returns how many events of a kind each record has.
func countEvents(events []journal.Event, kind journal.Kind) map[place]int {
	counts := map[place]int{}
	for _, e := range events {
		if e.Kind == kind {
			counts[placeOf(e)]++
		}
	}
	return counts
}

// deadLetters counts the letters of each input.
func (r *Report) deadLetters(input, letters []Record) map[int]int {
	poison := map[int]bool{}
	for _, in := range input {
		poison[in.ID] = in.Poison
	}
	count := map[int]int{}
	for _, l := range letters {
		count[l.ID]++
		if !poison[l.ID] {
			r.violate("record %d was dead-lettered, though nothing is wrong with it", l.ID)
		}
	}
	r.DeadLetters = len(count)
	return count
}
