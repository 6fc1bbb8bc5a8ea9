package sim

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/testing/history"
)

type noticeKind uint8

const (
	assigned noticeKind = iota
	revoked
	lost
)

type notice struct {
	kind  noticeKind
	parts []*partition
}

// poller is the simulated client's poll loop. To keep histories short it
// sleeps when a poll finds nothing, until something happens.
type poller struct {
	notice    *notice // a rebalance to be served by the next poll, or being served
	awake     bool
	stale     bool // something has happened since the last empty poll
	holding   bool
	heldSince time.Duration
}

func (m *member) tell(kind noticeKind, ps []*partition) {
	m.notice = &notice{kind, ps}
	m.wakePoller()
}

func (m *member) wakePoller() {
	if !m.awake {
		m.awake = true
		m.after(m.w.UpTo(history.Pick(m.w.Rand, ms, 20*ms)), m.turn)
	}
}

func (m *member) turn() {
	w := m.w
	plan := m.eng.Plan(w.Now)
	for _, name := range plan.Pause {
		m.held[name.Partition].paused = true
	}
	for _, to := range plan.Seek {
		if h := m.held[to.Partition]; w.fault(10) {
			m.eng.SeekFailed(to.TopicPartition)
		} else {
			h.position, h.topicID, h.toldEnd = max(to.Offset, 0), to.TopicID, -1
		}
	}
	for _, name := range plan.Resume {
		m.held[name.Partition].paused = false
	}
	if plan.WaitUntil != 0 {
		if !m.holding {
			m.holding, m.heldSince = true, w.Now
		} else if w.Now-m.heldSince > 200*ms {
			w.Failf("%v has not polled for %v", m, w.Now-m.heldSince)
		}
		m.after(plan.WaitUntil-w.Now, m.turn)
		return
	}
	m.holding = false
	if m.notice != nil {
		m.serve(*m.notice)
		return
	}
	arrived := m.fetch()
	if arrived == nil {
		m.awake, m.stale = false, plan.Seek != nil
		return
	}
	m.after(w.UpTo(ms), func() { // a seek, a pause or a stop can come in between
		m.eng.Polled(arrived, w.Now)
		m.checkMemory()
		m.after(0, m.turn)
	})
}

func (m *member) fetch() (arrived []engine.Arrival) {
	w := m.w
	first := w.Rand.IntN(len(w.parts))
	for i := range w.parts {
		p := w.parts[(first+i)%len(w.parts)]
		h := m.held[p.name.Partition]
		if h == nil || h.paused || p.missing || h.topicID.Differs(p.topicID) {
			continue
		}
		m.eng.Bounds(p.name, 0, p.end)
		room := m.eng.Room(p.name)
		records, bytes := room.Records, room.Bytes
		for h.position < p.end {
			offset := h.position
			h.position++
			r := p.records[offset]
			if r == nil {
				continue
			}
			arrived = append(arrived, engine.Arrival{
				Message:   &driver.Message{TopicPartition: p.name, Offset: offset, Epoch: int32(offset / 8), Value: payload},
				OrderHash: r.key, PassOver: r.behaviour == foreign, Due: r.due,
			})
			if records, bytes = records-1, bytes-len(payload); records <= 0 || bytes <= 0 || len(arrived) >= w.scenario.MaxPoll {
				return arrived
			}
		}
		if h.position == p.end && h.toldEnd != p.end {
			h.toldEnd = p.end
			arrived = append(arrived, engine.Arrival{Message: &driver.Message{TopicPartition: p.name, Offset: p.end, Epoch: driver.None, End: true}})
		}
	}
	return arrived
}

var payload = make([]byte, 1000)

// serve is the rebalance callback. The client rejoins only once it has
// returned and no plain commit is outstanding.
func (m *member) serve(n notice) {
	w := m.w
	if n.kind == lost {
		n.parts = m.holdings()
	}
	ns := names(n.parts)
	w.Logf("%v %s %v", m, [...]string{"is assigned", "revokes", "loses"}[n.kind], ns)
	unassign := func() {
		for _, p := range n.parts {
			m.held[p.name.Partition] = nil
		}
		m.after(0, m.turn)
	}
	settled := func() bool { return !m.committing || w.scenario.Sink == engine.Transaction }
	switch n.kind {
	case assigned:
		for _, p := range n.parts {
			m.held[p.name.Partition] = newHolding(p, m.eng.Stopping())
		}
		m.eng.Assign(ns, w.Now)
		late := w.Now + 40*ms
		m.after(40*ms, func() {})
		m.when(func() bool { return !m.eng.Preparing(ns) || w.Now >= late }, func() {
			for _, at := range m.eng.Starts(ns) {
				m.held[at.Partition].position, m.held[at.Partition].topicID = max(at.Offset, 0), at.TopicID
			}
			m.served()
			m.after(0, m.turn)
		})
	case revoked:
		m.leaving(n.parts)
		m.eng.Revoke(ns, w.Now)
		m.when(func() bool { return !m.eng.Has(ns) && settled() }, func() {
			unassign()
			w.release(m, n.parts)
			m.served()
		})
	case lost:
		for _, p := range n.parts {
			m.held[p.name.Partition].end()
		}
		m.eng.Lose(ns, w.Now)
		m.checkCancelled(n.parts)
		m.when(settled, func() {
			unassign()
			m.evicted = false
			w.release(m, nil)
			m.served()
		})
	}
}

func (m *member) served() {
	m.notice = nil
	m.w.After(0, m.w.rebalance)
}

var errInjected, errFenced = errors.New("injected"), errors.New("fenced")

// commit sends the commit that is ready. It reaches the broker some time
// later, if at all, and the answer may be later still, or lost.
func (m *member) commit(generation int) {
	w := m.w
	c := m.eng.TakeCommit()
	if c == nil {
		m.committing = false
		return
	}
	if w.Tracing() {
		w.Logf("%v commits %+v with %d records", m, c.Offsets, len(c.Records))
	}
	m.checkCommit(c)
	held := m.held
	there, back := w.UpTo(2*ms), w.UpTo(2*ms)
	var err error
	apply := true
	if w.fault(w.scenario.commitFault) {
		m.lastFault = clock.Never
		switch w.Rand.IntN(4) {
		case 0:
			there = w.UpTo(700 * ms)
		case 1:
			back = w.UpTo(700 * ms)
		case 2: // a transaction's outcome is always learnt
			err, apply = errInjected, w.scenario.Sink != engine.Transaction
		default:
			err, apply = &driver.Error{Class: history.Pick(w.Rand, driver.Retriable, driver.Rebalancing, driver.Rejected), Err: errInjected}, false
		}
	}
	w.After(there, func() { // a crash does not call it back
		var refusal failure.Outcome
		if m.evicted || w.scenario.Sink == engine.Transaction && generation != m.generation {
			err, m.lastFault = &driver.Error{Class: driver.Rebalancing, Err: errFenced}, clock.Never
		} else if refused := w.refusals(c.Offsets, w.scenario.Sink == engine.Transaction); apply && refused != nil {
			w.accept(nil, slices.DeleteFunc(slices.Clone(c.Offsets), func(o driver.Offset) bool { return !stored(o, refused) }), held)
			err = cmp.Or(err, refused)
		} else if i := w.firstRefused(c); apply && i >= 0 {
			err = &driver.RefusedError{Index: i, Err: errInjected}
			refusal, m.lastFault = failure.Outcome{Verdict: history.Pick(w.Rand, failure.Retryable, failure.Permanent), Err: err}, clock.Never
		} else if apply {
			w.accept(c.Records, c.Offsets, held)
		}
		m.after(back, func() {
			if m.committing = false; m.lastFault == clock.Never {
				m.lastFault = w.Now
			}
			w.Logf("%v's commit returns %v", m, err)
			m.answered(c, held, err)
			m.eng.Committed(err, refusal, w.Now)
		})
	})
}
