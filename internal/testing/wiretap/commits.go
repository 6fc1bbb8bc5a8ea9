package wiretap

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Commit is one OffsetCommit or TxnOffsetCommit request.
type Commit struct {
	Time            time.Time
	Group, Member   string
	Generation      int32
	TransactionalID string
	Offsets         []Offset
	Answered        bool // by the broker or a fault; the client may not have been told
}

// An Offset is one partition of a Commit, with the error code of its answer.
type Offset struct {
	Topic       string
	Partition   int32
	Offset      int64
	LeaderEpoch int32
	Metadata    string
	Code        int16
}

// Commits returns a group's commit requests in order of arrival. It first waits,
// for as long as ctx allows, for answers that the broker owes, so that a commit
// whose effect the caller has seen is never listed as unanswered.
func (p *Proxy) Commits(ctx context.Context, group string) []Commit {
	p.commits.mu.Lock()
	entries := p.commits.byGroup[group]
	p.commits.mu.Unlock()

	commits := make([]Commit, len(entries))
	for i, e := range entries {
		commits[i] = e.read(ctx)
	}
	return commits
}

type commitLog struct {
	mu      sync.Mutex
	byGroup map[string][]*entry
}

// add records msg. It returns nil, whose methods do nothing, unless msg is a commit.
func (l *commitLog) add(msg kmsg.Request) *entry {
	var c Commit
	note := func(topic string, partition int32, offset int64, epoch int32, metadata *string) {
		o := Offset{Topic: topic, Partition: partition, Offset: offset, LeaderEpoch: epoch}
		if metadata != nil {
			o.Metadata = *metadata
		}
		c.Offsets = append(c.Offsets, o)
	}
	switch m := msg.(type) {
	case *kmsg.OffsetCommitRequest:
		c = Commit{Group: m.Group, Member: m.MemberID, Generation: m.Generation}
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				note(t.Topic, p.Partition, p.Offset, p.LeaderEpoch, p.Metadata)
			}
		}
	case *kmsg.TxnOffsetCommitRequest:
		c = Commit{Group: m.Group, Member: m.MemberID, Generation: m.Generation, TransactionalID: m.TransactionalID}
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				note(t.Topic, p.Partition, p.Offset, p.LeaderEpoch, p.Metadata)
			}
		}
	default:
		return nil
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	c.Time = time.Now()
	e := &entry{commit: c}
	if l.byGroup == nil {
		l.byGroup = map[string][]*entry{}
	}
	l.byGroup[c.Group] = append(l.byGroup[c.Group], e)
	return e
}

type entry struct {
	mu      sync.Mutex
	commit  Commit
	settled chan struct{} // nil until the request is on its way to the broker
}

func (e *entry) send() {
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.settled = make(chan struct{})
}

// settle records the answer, which is nil if the connection ended first.
func (e *entry) settle(resp kmsg.Response) {
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	defer close(e.settled)
	e.commit.Answered = resp != nil
	note := func(topic string, partition int32, code int16) {
		if code == 0 {
			return
		}
		for i, o := range e.commit.Offsets {
			if o.Partition == partition && o.Topic == topic {
				e.commit.Offsets[i].Code = code
			}
		}
	}
	switch r := resp.(type) {
	case *kmsg.OffsetCommitResponse:
		for _, t := range r.Topics {
			for _, p := range t.Partitions {
				note(t.Topic, p.Partition, p.ErrorCode)
			}
		}
	case *kmsg.TxnOffsetCommitResponse:
		for _, t := range r.Topics {
			for _, p := range t.Partitions {
				note(t.Topic, p.Partition, p.ErrorCode)
			}
		}
	}
}

func (e *entry) read(ctx context.Context) Commit {
	e.mu.Lock()
	settled := e.settled
	e.mu.Unlock()
	if settled != nil {
		select {
		case <-settled:
		case <-ctx.Done():
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	c := e.commit
	c.Offsets = slices.Clone(c.Offsets)
	return c
}
