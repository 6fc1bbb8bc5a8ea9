package call

import (
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// Records makes the records that handlers get. It allocates small ones a few at
// a time. A handler that keeps one of them keeps its neighbours alive, so large
// ones are allocated alone. One goroutine at a time may use it.
type Records struct{ spare []listener.Record }

const (
	recordsAtOnce = 8
	maxSmallSize  = 1024
)

// New returns a new Record, which is never reused.
func (rs *Records) New(m *driver.Message, attempt int, src delivery.Source) *listener.Record {
	var r *listener.Record
	if m.Size() > maxSmallSize {
		r = new(listener.Record)
	} else {
		if len(rs.spare) == 0 {
			rs.spare = make([]listener.Record, recordsAtOnce)
		}
		r, rs.spare = &rs.spare[0], rs.spare[1:]
	}
	r.Topic, r.Partition, r.Offset, r.Timestamp = m.Topic, m.Partition, m.Offset, m.Timestamp
	r.Key, r.Value, r.Headers, r.Attempt = m.Key, m.Value, m.Headers, attempt
	*delivery.TicketOf(r) = delivery.Ticket{Source: src, Offset: m.Offset, LogAppendTime: m.LogAppendTime}
	return r
}
