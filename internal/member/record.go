package member

import (
	"strings"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/listener"
)

// A slab allocates small records a few at a time. A handler that keeps one of
// them keeps its neighbours alive, so large ones are allocated alone.
type slab []listener.Record

const (
	slabRecords    = 8
	maxSlabbedSize = 1024
)

// record returns a new Record, which is never reused.
func (s *slab) record(m *driver.Message, attempt int, src delivery.Source) *listener.Record {
	var r *listener.Record
	if engine.Size(m) > maxSlabbedSize {
		r = new(listener.Record)
	} else {
		if len(*s) == 0 {
			*s = make(slab, slabRecords)
		}
		r, *s = &(*s)[0], (*s)[1:]
	}
	r.Topic, r.Partition, r.Offset, r.Timestamp = m.Topic, m.Partition, m.Offset, m.Timestamp
	r.Key, r.Value, r.Headers, r.Attempt = m.Key, m.Value, m.Headers, attempt
	*delivery.TicketOf(r) = delivery.Ticket{Source: src, Offset: m.Offset, LogAppendTime: m.LogAppendTime}
	return r
}

// A source takes the acks of one reading's records to the engine.
type source struct {
	m       *Member
	reading *engine.Reading
}

func (m *Member) newSource(r *engine.Reading) delivery.Source { return &source{m, r} }

func (s *source) Chain() delivery.Chain { return s.m.chain(s.reading.Partition().Topic) }

func (s *source) Ack(offset int64, kind delivery.AckKind) error {
	m := s.m
	m.lock()
	reply, err := m.eng.Ack(s.reading, offset, kind, m.now)
	m.unlock()
	if reply != nil {
		return <-reply // the engine answers within CommitTimeout
	}
	return err
}

func (m *Member) chain(topic string) delivery.Chain {
	c := delivery.Chain{Retries: len(m.cfg.Policy.RetryTopics.Delays) > 0}
	if l := m.cfg.Level; l != nil {
		c.SourceTopic, c.Hops = strings.TrimSuffix(topic, l.Suffix), l.Hops
	}
	return c
}

// chainOnly is the source of a record that has not been delivered, such as one
// shown to OrderKey.
type chainOnly delivery.Chain

func (c chainOnly) Chain() delivery.Chain           { return delivery.Chain(c) }
func (chainOnly) Ack(int64, delivery.AckKind) error { return listener.ErrRevoked }
