package engine

import (
	"cmp"

	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/schedule"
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

// Holds returns, in no order, every call and record that the member's partitions wait
// for, however briefly they have.
func (e *Engine) Holds() (holds []Hold) {
	e.calls.EndRun()
	failed := func(reason HoldReason, records ...*schedule.Entry) {
		first := records[0]
		h := Hold{TopicPartition: first.TopicPartition, Reason: reason, Offset: first.Offset, Since: first.FailedAt(), Err: first.History.LastError()}
		for _, en := range records {
			h.Keys, h.Values = append(h.Keys, en.Key), append(h.Values, en.Value)
		}
		holds = append(holds, h)
	}
	for _, p := range e.partitions {
		if err := cmp.Or(p.topicErr, p.commits.Refused()); err != nil {
			holds = append(holds, Hold{TopicPartition: p.TopicPartition, Reason: Refused, Offset: p.ledger.Safe().Offset, Err: err})
		}
		if offset, polled, ok := p.ledger.Oldest(); ok && p.ledger.OldestIsUnacked() {
			holds = append(holds, Hold{TopicPartition: p.TopicPartition, Reason: Unacked, Offset: offset, Since: polled})
		}
		if p.reading != nil {
			for en := range p.reading.Parked() {
				failed(Parked, en)
			}
		}
	}
	for _, c := range e.calls.Running() {
		en := c.Records[0]
		holds = append(holds, Hold{TopicPartition: en.TopicPartition, Reason: Running, Offset: en.Offset, Since: c.Started})
	}
	for _, c := range e.calls.All() {
		if len(c.Records) > 0 && !c.Records[0].Reading.Closed() && c.Records[0].History.LastError() != nil {
			failed(Failing, c.Unsettled()...)
		}
	}
	return holds
}
