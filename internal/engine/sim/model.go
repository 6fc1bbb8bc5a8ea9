package sim

import (
	"context"
	"time"

	"github.com/harken/harken/internal/driver"
)

// A holding is a partition as one member has it, for one assignment.
type holding struct {
	log *partition // what it reads, which may belong to a deleted topic

	// The client's state.
	topicID           driver.TopicID // of its position
	position, toldEnd int64
	paused            bool

	claim *claim // the member's, in the offset store

	// The model's.
	ctx      context.Context // the partition's, once it has been located
	pass     *pass           // nil while its position is unknown
	passes   []*pass
	seek     int64 // asked for, and not yet located
	sought   bool
	disowned bool
	found    int64          // the highest offset that it has read from Kafka
	leftAt   time.Duration  // when its handover began, or -1
	ended    bool           // the engine has dropped it
	hookRan  bool           // OnRevoked or OnLost
	acked    *driver.Offset // the last commit, if it is known to have succeeded
}

// A claim is what a member believes of a row in the offset store.
type claim struct {
	owner  string
	offset int64
}

// A pass is what has happened to a partition since its position was last set.
type pass struct {
	log       *partition
	skipped   set // before the start, or marked by an earlier owner
	delivered set
	unacked   set // handled, and left to an ack
	finished  set
	unsure    set // finished in an earlier pass; the visible outputs show whether that was enough
}

func (p *pass) settled() set { return p.skipped | p.finished | p.unsure }

func newHolding(p *partition, ignored bool) *holding {
	return &holding{log: p, toldEnd: -1, seek: driver.None, leftAt: -1, ended: ignored, paused: ignored}
}

func (h *holding) begin(start int64, p *partition, inherit bool) {
	h.log, h.pass, h.seek = p, &pass{log: p, skipped: below(start)}, driver.None
	if inherit {
		h.pass.skipped = covered(p.committed, p.metadata)
	}
	h.passes = append(h.passes, h.pass)
}

func (h *holding) end() { h.ended = true }

func (m *member) leaving(ps []*partition) {
	for _, p := range ps {
		if h := m.held[p.name.Partition]; h.leftAt < 0 {
			h.leftAt = m.w.Now
		}
	}
}

// rewind follows a refused transaction. The engine reads again from somewhere
// between the broker's offset and the refused record, so what had finished
// there may be delivered again, or not.
func (h *holding) rewind(p *partition, evicted bool) {
	var unsure set
	for _, old := range h.passes {
		if old.log == p {
			unsure |= old.settled()
		}
	}
	from := below(p.committed)
	// A refusal from before a seek undoes it, and an evicted member knows nothing of its successor's commits.
	if h.sought || evicted {
		from = 0
	}
	h.pass = &pass{log: p, skipped: from, unsure: unsure &^ from}
	h.passes = append(h.passes, h.pass)
}
