package engine

import (
	"cmp"

	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/engine/status"
)

// Holds returns, in no order, every call and record that the member's partitions wait
// for, however briefly they have.
func (e *Engine) Holds() (holds []status.Hold) {
	e.calls.EndRun()
	failed := func(reason status.HoldReason, records ...*schedule.Entry) {
		first := records[0]
		h := status.Hold{TopicPartition: first.TopicPartition, Reason: reason, Offset: first.Offset, Since: first.FailedAt(), Err: first.History.LastError()}
		for _, en := range records {
			h.Keys, h.Values = append(h.Keys, en.Key), append(h.Values, en.Value)
		}
		holds = append(holds, h)
	}
	for _, p := range e.partitions {
		if err := cmp.Or(p.topicErr, p.commits.Refused()); err != nil {
			holds = append(holds, status.Hold{TopicPartition: p.TopicPartition, Reason: status.Refused, Offset: p.ledger.Safe().Offset, Err: err})
		}
		if offset, polled, ok := p.ledger.Oldest(); ok && p.ledger.OldestIsUnacked() {
			holds = append(holds, status.Hold{TopicPartition: p.TopicPartition, Reason: status.Unacked, Offset: offset, Since: polled})
		}
		if p.reading != nil {
			for en := range p.reading.Parked() {
				failed(status.Parked, en)
			}
		}
	}
	for _, c := range e.calls.Running() {
		en := c.Records[0]
		holds = append(holds, status.Hold{TopicPartition: en.TopicPartition, Reason: status.Running, Offset: en.Offset, Since: c.Started})
	}
	for _, c := range e.calls.All() {
		if len(c.Records) > 0 && !c.Records[0].Reading.Closed() && c.Records[0].History.LastError() != nil {
			failed(status.Failing, c.Unsettled()...)
		}
	}
	return holds
}
