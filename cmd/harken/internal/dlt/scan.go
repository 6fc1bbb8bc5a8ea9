package dlt

import (
	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/internal/driver"
)

const (
	// MaxEntries is the most letters that one search lists. A query's Before reaches the rest.
	MaxEntries = 1_000

	// A scan's first step is small, so that there is soon something to show. Each is in offsets.
	firstStep   = 2_000
	largestStep = 64_000
)

// A Query is what a search looks for.
type Query struct {
	Selection
	// Pending leaves out the letters that have been replayed.
	Pending bool
	// Before, unless nil, has only earlier letters listed. Later ones are still counted.
	Before *deadletter.Position
}

// Findings are what a search has found so far.
type Findings struct {
	Causes []deadletter.Tally
	// Letters is how many the query selects, and Pending how many of those have not been replayed.
	Letters, Pending int
	// Entries are the latest of the Listable letters, which are those before the query's Before.
	Entries  []deadletter.Entry
	Listable int
	// Read is how many of the Offsets that may hold selected letters have been read.
	Read, Offsets int64
	Seen          Census

	// Begun is false until the first letters have been read.
	Begun bool
	// Outdated says that letters have since been replayed or deleted, and are being counted again.
	Outdated bool
	// HistoryErr says why no letter is known to be replayed.
	HistoryErr error
	// Err says why the search could not go on. It is tried again when it is next asked for.
	Err error
}

// Complete reports whether every letter has been counted.
func (f Findings) Complete() bool { return f.Begun && f.Read == f.Offsets && !f.Outdated }

// A scan counts the letters of a query in steps, from the ends of the partitions backwards,
// and then takes in those that are added. It does no I/O, and its memory does not grow with the topic.
type scan struct {
	query   Query
	history *deadletter.History
	bounds  []cluster.Span // what the partitions hold
	covered []cluster.Span // what has been read of each
	step    int64

	causes   deadletter.Causes
	newest   deadletter.Newest
	listable int
	seen     Census
}

func newScan(q Query, history *deadletter.History, bounds []cluster.Span) *scan {
	s := &scan{query: q, history: history, bounds: bounds, step: firstStep, newest: deadletter.Newest{Limit: MaxEntries}}
	for _, b := range bounds {
		b.First = b.End
		s.covered = append(s.covered, b)
	}
	return s
}

// extend takes in the partitions as they now are. It returns false if what has been counted no longer holds.
func (s *scan) extend(history *deadletter.History, bounds []cluster.Span) bool {
	if !s.history.Equal(history) || len(bounds) != len(s.bounds) {
		return false
	}
	for i, b := range bounds {
		if b.First > s.covered[i].First || b.End < s.covered[i].End {
			return false
		}
	}
	s.bounds = bounds
	return true
}

// next returns the spans of the next step, which then count as read.
func (s *scan) next() (spans []cluster.Span) {
	var unread []int
	for i, b := range s.bounds {
		if s.covered[i] != b {
			unread = append(unread, i)
		}
	}
	for _, i := range unread {
		share, covered, b := s.step/int64(len(unread))+1, &s.covered[i], s.bounds[i]
		span := *covered
		if covered.End < b.End {
			span.First, span.End = covered.End, min(covered.End+share, b.End)
			covered.End = span.End
		} else {
			span.First, span.End = max(covered.First-share, b.First), covered.First
			covered.First = span.First
		}
		spans = append(spans, span)
	}
	s.step = min(4*s.step, largestStep)
	return spans
}

func (s *scan) add(m driver.Message) {
	l := deadletter.Read(m)
	if s.seen.Add(l); !s.query.Filter.Match(l) {
		return
	}
	replayed := s.history.Replayed(l)
	if replayed && s.query.Pending {
		return
	}
	s.causes.Add(l, replayed)
	if before := s.query.Before; before == nil || l.Position().Compare(*before) < 0 {
		s.listable++
		s.newest.Add(l, replayed)
	}
}

func (s *scan) findings() Findings {
	f := Findings{Begun: true, Entries: s.newest.Entries(), Listable: s.listable, Read: offsetsIn(s.covered), Offsets: offsetsIn(s.bounds), Seen: s.seen}
	for _, t := range s.causes.Tallies() {
		f.Causes, f.Letters, f.Pending = append(f.Causes, *t), f.Letters+t.Letters, f.Pending+t.Pending
	}
	return f
}
