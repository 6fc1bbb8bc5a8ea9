package wiretap

import (
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// An Ack is a share group's acknowledgement of the offsets from First to Last.
type Ack struct {
	TopicID     [16]byte
	Partition   int32
	First, Last int64
	Type        int8
}

// Acks returns what a share group's members have sent, in order of arrival.
func (p *Proxy) Acks(group string) []Ack {
	p.acks.mu.Lock()
	defer p.acks.mu.Unlock()
	return slices.Clone(p.acks.byGroup[group])
}

type ackLog struct {
	mu      sync.Mutex
	byGroup map[string][]Ack
}

func (l *ackLog) add(msg kmsg.Request) {
	group, acks := acksOf(msg)
	if len(acks) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byGroup == nil {
		l.byGroup = map[string][]Ack{}
	}
	l.byGroup[group] = append(l.byGroup[group], acks...)
}

// acksOf returns the acks that a request carries, if any.
func acksOf(msg kmsg.Request) (group string, acks []Ack) {
	// A batch has one type for all its offsets, or one for each.
	add := func(topic [16]byte, partition int32, first, last int64, types []int8) {
		for i, t := range types {
			a := Ack{topic, partition, first, last, t}
			if len(types) > 1 {
				a.First, a.Last = first+int64(i), first+int64(i)
			}
			acks = append(acks, a)
		}
	}
	var id *string
	switch m := msg.(type) {
	case *kmsg.ShareFetchRequest:
		id = m.GroupID
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				for _, b := range p.AcknowledgementBatches {
					add(t.TopicID, p.Partition, b.FirstOffset, b.LastOffset, b.AcknowledgeTypes)
				}
			}
		}
	case *kmsg.ShareAcknowledgeRequest:
		id = m.GroupID
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				for _, b := range p.AcknowledgementBatches {
					add(t.TopicID, p.Partition, b.FirstOffset, b.LastOffset, b.AcknowledgeTypes)
				}
			}
		}
	}
	if id == nil {
		return "", nil
	}
	return *id, acks
}
