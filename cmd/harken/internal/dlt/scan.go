package dlt

import (
	"math/bits"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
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
// and then takes in those that are added. While it has found none, every other step is a probe:
// a small look further back, so that old letters show long before the count reaches them.
// It reads each offset once, does no I/O, and its memory does not grow with the topic.
type scan struct {
	query      Query
	history    *deadletter.History
	partitions []coverage
	// lead has the offsets before which the first probe looks. It may be nil.
	lead map[listener.TopicPartition]int64

	step     int64
	probes   uint32
	mayProbe bool // the last step was no probe

	causes   deadletter.Causes
	found    bool
	newest   deadletter.Newest
	listable int
	seen     Census
}

func newScan(q Query, history *deadletter.History, bounds []cluster.Span, lead map[listener.TopicPartition]int64) *scan {
	s := &scan{query: q, history: history, lead: lead, step: firstStep, newest: deadletter.Newest{Limit: MaxEntries}}
	for _, b := range bounds {
		s.partitions = append(s.partitions, newCoverage(b))
	}
	return s
}

// extend takes in the partitions as they now are. It returns false if what has been
// counted no longer holds, and the scan is then of no use.
func (s *scan) extend(history *deadletter.History, bounds []cluster.Span) bool {
	holds := s.history.Equal(history) && len(bounds) == len(s.partitions)
	for i := 0; holds && i < len(bounds); i++ {
		holds = s.partitions[i].extend(bounds[i])
	}
	return holds
}

// next returns the spans of the next step, which then count as read.
func (s *scan) next() (spans []cluster.Span) {
	var unfinished []*coverage
	for i := range s.partitions {
		if p := &s.partitions[i]; len(p.unread) > 0 {
			unfinished = append(unfinished, p)
		}
	}
	probe := s.mayProbe && !s.found
	for _, p := range unfinished {
		n, before := s.step/int64(len(unfinished))+1, p.bounds.End
		if probe {
			n = firstStep/int64(len(unfinished)) + 1
			before = s.probeEnd(p.bounds, n)
		}
		spans = append(spans, p.take(before, n))
	}
	switch s.mayProbe = !probe; {
	case !probe:
		s.step = min(4*s.step, largestStep)
	case s.lead != nil:
		s.lead = nil
	default:
		s.probes++
	}
	return spans
}

// probeEnd returns where the next probe of n offsets ends. After the lead, probes look at
// the oldest offsets, then at 1/2 of the partition, then at 1/4, 3/4, 1/8 and so on.
func (s *scan) probeEnd(b cluster.Span, n int64) int64 {
	if end, ok := s.lead[b.TopicPartition]; ok && end == driver.None {
		return b.End
	} else if ok {
		return end
	}
	fraction := float64(bits.Reverse32(s.probes)) / (1 << 32)
	return b.First + int64(fraction*float64(b.End-b.First)) + n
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
	s.found = true
	if before := s.query.Before; before == nil || l.Position().Compare(*before) < 0 {
		s.listable++
		s.newest.Add(l, replayed)
	}
}

func (s *scan) findings() Findings {
	f := Findings{Begun: true, Entries: s.newest.Entries(), Listable: s.listable, Seen: s.seen}
	for _, p := range s.partitions {
		held := p.bounds.End - p.bounds.First
		f.Read, f.Offsets = f.Read+held-offsetsIn(p.unread), f.Offsets+held
	}
	for _, t := range s.causes.Tallies() {
		f.Causes, f.Letters, f.Pending = append(f.Causes, *t), f.Letters+t.Letters, f.Pending+t.Pending
	}
	return f
}
