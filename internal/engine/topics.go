package engine

import (
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/listener"
)

// quietAfter is how long polls wait for a partition before the broker is asked
// whether it has records for it.
const quietAfter = 3 * time.Second

// topicErrExplains is how long a topic's error is taken as the reason why a partition
// gets no records. librdkafka reports such an error once, and never says that it is over.
const topicErrExplains = 10 * time.Minute

// TopicFound reports a topic's present id. Partitions that were being read from an
// earlier topic of that name drop their work, and start again at the beginning.
func (e *Engine) TopicFound(topic string, id driver.TopicID) {
	for _, p := range e.partitions {
		if p.Topic != topic {
			continue
		}
		if driver.CodeOf(p.topicErr) == driver.UnknownTopicOrPartition {
			p.topicErr = nil
		}
		if p.topicID.Differs(id) && p.Context().Err() == nil {
			p.forgetPosition()
			p.search.seek = 0
		}
	}
	e.findPositions()
}

// TopicFailed reports why a topic cannot be read. That stands for each of its
// partitions until it gets a message.
func (e *Engine) TopicFailed(topic string, err error) {
	for _, p := range e.partitions {
		if p.Topic == topic {
			p.topicErr = err
		}
	}
}

// Waited reports the time of a poll that took everything the client had.
func (e *Engine) Waited(d time.Duration) { e.fetches.Waited(d) }

// Unfetched returns the partitions whose bounds no fetch keeps up to date. With
// quiet, that includes those which have had no message for a while.
func (e *Engine) Unfetched(quiet bool) []listener.TopicPartition {
	var names []listener.TopicPartition
	for _, p := range e.partitions {
		if !p.waitsForAny(itsHandover) && (e.fetches.EndIsStale(p.fetches) || quiet && e.fetches.Quiet(p.fetches) >= quietAfter) {
			names = append(names, p.TopicPartition)
		}
	}
	return names
}

// EndFound reports the end offset that a broker has just given for a partition,
// and says whether it has records that the client has not delivered. An end of
// None means that the broker gave none, which is no fault of the client.
func (e *Engine) EndFound(name listener.TopicPartition, first, end int64) (behind bool) {
	p := e.byName[name]
	if p == nil {
		return false
	}
	if end == driver.None {
		e.fetches.Heard(p.fetches)
		return false
	}
	e.Bounds(name, first, end)
	return e.fetches.Compare(p.fetches)
}

// Starved returns the partition that polls have waited for longest, although the
// broker has records for it and no error explains it, and for how long.
func (e *Engine) Starved() (name listener.TopicPartition, longest clock.Time) {
	for _, p := range e.partitions {
		if d := e.fetches.Starved(p.fetches); d > longest && (p.topicErr == nil || d >= topicErrExplains) {
			name, longest = p.TopicPartition, d
		}
	}
	return name, longest
}
