// Package backlog tracks the records that existed at one moment, until they are
// all finished. It does no I/O: its owner tells it what brokers and members say.
package backlog

import (
	"maps"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// Progress is how far one partition has been finished.
type Progress struct {
	listener.TopicPartition
	TopicID driver.TopicID
	// Next is the first offset that may hold an unfinished record, or None for
	// the earliest.
	Next int64
	// Busy says that the record at Next has been polled, and so must be finished
	// even if the broker has deleted it since.
	Busy bool
	// Unsettled says that reading may yet start elsewhere, so Next means nothing.
	Unsettled bool
}

// A Backlog is the partitions that still have such records.
type Backlog struct {
	reads  func(listener.TopicPartition) bool
	topics map[string]*topic // each has a partition left, or is yet to be described
}

type topic struct {
	id   driver.TopicID
	left map[int32]*bounds // nil until the topic has been described
}

type bounds struct{ first, end int64 }

// New returns the backlog of those partitions of topics that reads accepts.
func New(topics []string, reads func(listener.TopicPartition) bool) *Backlog {
	b := &Backlog{reads: reads, topics: map[string]*topic{}}
	for _, name := range topics {
		b.topics[name] = &topic{}
	}
	return b
}

// Empty reports whether every record is finished.
func (b *Backlog) Empty() bool { return len(b.topics) == 0 }

// Topics returns, in order, the topics that have something left.
func (b *Backlog) Topics() []string { return slices.Sorted(maps.Keys(b.topics)) }

// Keep gives up the topics that are not among names.
func (b *Backlog) Keep(names []string) {
	maps.DeleteFunc(b.topics, func(name string, _ *topic) bool { return !slices.Contains(names, name) })
}

// Described takes what a broker says of topics, and returns the partitions that
// are left and can be asked for their bounds. A topic that has been created again
// takes the place of the earlier one.
func (b *Backlog) Described(topics map[string]driver.Topic) (ask []listener.TopicPartition) {
	for _, name := range b.Topics() {
		t, now := b.topics[name], topics[name]
		if now.Err != nil || now.Partitions == 0 {
			continue
		}
		if t.left == nil || t.id.Differs(now.ID) {
			t.id, t.left = now.ID, map[int32]*bounds{}
			for n := range int32(now.Partitions) {
				if b.reads(listener.TopicPartition{Topic: name, Partition: n}) {
					t.left[n] = &bounds{end: driver.None}
				}
			}
		}
		for _, n := range slices.Sorted(maps.Keys(t.left)) {
			if !slices.Contains(now.Leaderless, n) { // it would fail the query for all
				ask = append(ask, listener.TopicPartition{Topic: name, Partition: n})
			}
		}
		if len(t.left) == 0 {
			delete(b.topics, name)
		}
	}
	return ask
}

// EndFound takes a partition's end. The first one counts, unless the log has been
// truncated since.
func (b *Backlog) EndFound(p listener.TopicPartition, end int64) {
	if left := b.find(p); left != nil && (left.end == driver.None || end < left.end) {
		left.end = end
	}
}

// FirstFound takes the earliest offset that the broker still has of a partition.
func (b *Backlog) FirstFound(p listener.TopicPartition, first int64) {
	if left := b.find(p); left != nil {
		left.first = first
	}
}

// Advance takes a partition out if p has reached its end.
func (b *Backlog) Advance(p Progress) {
	t, left := b.topics[p.Topic], b.find(p.TopicPartition)
	if left == nil || left.end == driver.None || p.Unsettled || t.id.Differs(p.TopicID) {
		return
	}
	if p.Next < left.end && (p.Busy || left.first < left.end) {
		return
	}
	if delete(t.left, p.Partition); len(t.left) == 0 {
		delete(b.topics, p.Topic)
	}
}

func (b *Backlog) find(p listener.TopicPartition) *bounds {
	if t := b.topics[p.Topic]; t != nil {
		return t.left[p.Partition]
	}
	return nil
}
