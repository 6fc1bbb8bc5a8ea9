package sim

import (
	"slices"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/marks"
	"github.com/harken/harken/listener"
)

// A set is a set of offsets, all below 64.
type set uint64

func below(offset int64) set        { return 1<<max(offset, 0) - 1 }
func only(offset int64) set         { return 1 << offset }
func (s set) has(offset int64) bool { return s&only(offset) != 0 }

// covered returns the offsets that a commit says need no handling.
func covered(offset int64, metadata string) set {
	s := below(offset)
	for _, r := range marks.Decode(offset, metadata) {
		s |= below(r.To) &^ below(r.From)
	}
	return s
}

type record struct {
	key       uint64
	behaviour behaviour
	times     int // failures left, if flaky or nacked
	due       time.Duration
	failed    bool
	parks     bool // its recoverer does, and the operator then skips it
	effects   int  // how often its output became visible, or its database write was committed
}

// A partition is a log, with all that the cluster and the database know of it.
type partition struct {
	name      listener.TopicPartition
	records   [64]*record
	end, size int64 // now, and in the end

	topicID  driver.TopicID // its first byte numbers the topics that have had this name
	replaced bool           // by a later topic of its name
	missing  bool           // its predecessor is deleted, and it has yet to be created
	refusal  error          // of its commits, and no other's
	troubled bool           // it has been missing or refused
	late     *driver.Offset // a commit for an earlier topic, which is all that the broker has

	owner         *member
	committed     int64
	metadata      string
	highestCommit int64
	row           int64 // in the offset store
	rowOwner      string
	rowTopic      driver.TopicID
	hasRow        bool

	finished set // by anyone, ever
	excused  set // sought past
	sought   bool
}

// wanted returns the offsets of the records that this group must handle.
func (p *partition) wanted() (s set) {
	for offset, r := range p.records[:p.size] {
		if r != nil && r.behaviour != foreign {
			s |= only(int64(offset))
		}
	}
	return s
}

// healthyCaughtUp reports whether every partition is committed to its end that is
// neither missing nor refused.
func (w *world) healthyCaughtUp() bool {
	return !slices.ContainsFunc(w.parts, func(p *partition) bool { return p.refusal == nil && p.committed != p.size })
}

func (w *world) caughtUp() bool {
	if !w.healthyCaughtUp() {
		return false
	}
	// A seek back may still be on its way to the broker.
	return !slices.ContainsFunc(w.members, (*member).unsettled)
}

// rebalance moves the group one step towards its target: a partition goes to
// a new member only once the old one has let go, or is out of the group.
func (w *world) rebalance() {
	group := slices.DeleteFunc(slices.Clone(w.members), func(m *member) bool { return m.evicted })
	for _, m := range group {
		var give, take []*partition
		for i, p := range w.parts {
			switch target := group[i%len(group)]; {
			case p.owner == m && target != m:
				give = append(give, p)
			case p.owner == nil && target == m:
				take = append(take, p)
			}
		}
		switch {
		case m.notice != nil: // it has yet to deal with the last
		case give != nil || take != nil && w.scenario.eager && m.holdings() != nil:
			if w.scenario.eager {
				give = m.holdings()
			}
			m.tell(revoked, give)
		case take != nil:
			for _, p := range take {
				p.owner = m
			}
			m.tell(assigned, take)
		}
	}
}

// release frees a member's partitions at the coordinator, and so starts a new generation.
func (w *world) release(m *member, ps []*partition) {
	for _, p := range ps {
		if p = w.parts[p.name.Partition]; p.owner == m {
			p.owner = nil
		}
	}
	m.generation++
	w.After(w.UpTo(10*ms), w.rebalance)
}
