package engine

import (
	"fmt"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/failure"
)

// An Arrival is an acquired offset, with what its headers and timestamp say.
type Arrival struct {
	*driver.Acquired
	PassOver bool       // it is a replay that is meant for another group
	Due      clock.Time // it is not delivered before
	InFuture bool       // its timestamp is in the future, so Due says nothing of the records after it
}

// A place is an offset in a partition.
type place struct {
	driver.SharePartition
	offset int64
}

func placeOf(a *Arrival) place {
	return place{driver.SharePartition{TopicPartition: a.TopicPartition, TopicID: a.TopicID}, a.Offset}
}

// A Record is a record that the member has acquired. The owner may read its Message,
// which never changes. The scheduler owns the rest.
type Record struct {
	Message driver.Message
	place

	phase      phase
	locked     bool // false once its lock is lost; only a running record is kept then
	deliveries int  // the broker's count
	history    *failure.History
	context    *callContext // of the call that left it unacked

	acquiredAt, due, readyAt, failedAt clock.Time
}

type phase uint8

// A record is in flight in the first four phases.
const (
	waiting phase = iota // for a call
	running
	unacked
	parked
	finished
	givenUp // it is left to another delivery
)

func newRecord(a *Arrival, now clock.Time) *Record {
	return &Record{Message: a.Message, place: placeOf(a), locked: true, deliveries: a.Deliveries, acquiredAt: now, due: a.Due}
}

// attempt counts the broker's deliveries and the member's retries.
func (r *Record) attempt() int { return r.deliveries + r.history.Retries() }

func (r *Record) inRecovery() bool {
	_, cause := r.history.Recovery()
	return cause != nil
}

func (r *Record) named(err error) error {
	return fmt.Errorf("%v offset %d: %w", r.TopicPartition, r.offset, err)
}

func (r *Record) note(kind note.Kind, err error) note.Note {
	return note.Note{Kind: kind, TopicPartition: r.TopicPartition, Offset: r.offset, Attempt: r.attempt(), Err: err}
}

// An identity tells a record from another that has its offset after the log was truncated.
type identity struct {
	epoch     int32
	timestamp int64
}

func (r *Record) identity() identity {
	return identity{r.Message.Epoch, r.Message.Timestamp.UnixMilli()}
}
