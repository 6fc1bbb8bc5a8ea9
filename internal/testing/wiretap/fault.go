package wiretap

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Kind is a family of requests that a fault can meet.
type Kind int

// The kinds of request.
const (
	KindCommit    Kind = iota + 1 // OffsetCommit and TxnOffsetCommit
	KindProduce                   // Produce
	KindEndTxn                    // EndTxn
	KindHeartbeat                 // Heartbeat, ConsumerGroupHeartbeat and ShareGroupHeartbeat
	KindAck                       // ShareAcknowledge and ShareFetch, if they carry acks
)

func kindOf(key kmsg.Key) Kind {
	switch key {
	case kmsg.OffsetCommit, kmsg.TxnOffsetCommit:
		return KindCommit
	case kmsg.Produce:
		return KindProduce
	case kmsg.EndTxn:
		return KindEndTxn
	case kmsg.Heartbeat, kmsg.ConsumerGroupHeartbeat, kmsg.ShareGroupHeartbeat:
		return KindHeartbeat
	case kmsg.ShareFetch, kmsg.ShareAcknowledge:
		return KindAck
	}
	return 0
}

// A Rule says which requests meet a fault, and what happens to them.
type Rule struct {
	Kind  Kind
	Group string // "" is any
	Topic string // "" is any
	Times int    // 0 is until cleared

	Hold       bool          // keep the request until the fault is cleared
	Delay      time.Duration // keep it for this long, or until the fault is cleared
	Code       int16         // answer with this error, for Topic if set, in place of the broker
	DropAnswer bool          // end the connection in place of answering
}

// A Fault is a Rule in force. Any goroutine may use it.
type Fault struct {
	rule    Rule
	hits    atomic.Int64
	cleared chan struct{}
	clear   func()
}

// Inject puts a rule in force. A request meets the oldest fault that matches it.
func (p *Proxy) Inject(rule Rule) *Fault { return p.faults.add(rule) }

// Hits returns how many requests have met the fault.
func (f *Fault) Hits() int { return int(f.hits.Load()) }

// Clear ends the fault and lets the requests that it keeps go on.
func (f *Fault) Clear() { f.clear() }

// A subject is what rules know of a request.
type subject struct {
	kind   Kind
	group  string
	topics []string
}

func describe(msg kmsg.Request) subject {
	s := subject{kind: kindOf(kmsg.Key(msg.Key()))}
	switch m := msg.(type) {
	case *kmsg.OffsetCommitRequest:
		s.group = m.Group
		for _, t := range m.Topics {
			s.topics = append(s.topics, t.Topic)
		}
	case *kmsg.TxnOffsetCommitRequest:
		s.group = m.Group
		for _, t := range m.Topics {
			s.topics = append(s.topics, t.Topic)
		}
	case *kmsg.ProduceRequest:
		for _, t := range m.Topics {
			s.topics = append(s.topics, t.Topic)
		}
	case *kmsg.HeartbeatRequest:
		s.group = m.Group
	case *kmsg.ConsumerGroupHeartbeatRequest:
		s.group = m.Group
	case *kmsg.ShareGroupHeartbeatRequest:
		s.group = m.GroupID
	case *kmsg.ShareFetchRequest, *kmsg.ShareAcknowledgeRequest:
		var acks []Ack
		if s.group, acks = acksOf(m); len(acks) == 0 {
			s.kind = 0
		}
	}
	return s
}

func (r Rule) matches(s subject) bool {
	return r.Kind == s.kind &&
		(r.Group == "" || r.Group == s.group) &&
		(r.Topic == "" || slices.Contains(s.topics, r.Topic))
}

type faults struct {
	mu     sync.Mutex
	active []*Fault
}

func (fs *faults) add(rule Rule) *Fault {
	f := &Fault{rule: rule, cleared: make(chan struct{})}
	f.clear = sync.OnceFunc(func() {
		fs.mu.Lock()
		defer fs.mu.Unlock()
		fs.active = slices.DeleteFunc(fs.active, func(g *Fault) bool { return g == f })
		close(f.cleared)
	})
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.active = append(fs.active, f)
	return f
}

// match returns the fault that a request meets, or nil, and counts the hit.
func (fs *faults) match(s subject) *Fault {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for i, f := range fs.active {
		if f.rule.matches(s) {
			if int(f.hits.Add(1)) == f.rule.Times {
				fs.active = slices.Delete(fs.active, i, i+1)
			}
			return f
		}
	}
	return nil
}
