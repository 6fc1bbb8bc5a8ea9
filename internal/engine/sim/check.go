package sim

import (
	"errors"
	"math/bits"
	"slices"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/commit"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/listener"
)

// lane returns the offsets that must stay in order with a record.
func (w *world) lane(p *partition, offset int64) (s set) {
	for o, r := range p.records[:p.size] {
		if r == nil || r.behaviour == foreign {
			continue
		}
		if by := w.scenario.Ordering; by == schedule.ByPartition || by == schedule.ByKey && r.key == p.records[offset].key || int64(o) == offset {
			s |= only(int64(o))
		}
	}
	return s
}

// checkCall checks order, and that a call may start at all.
func (m *member) checkCall(c *call) {
	w, scenario := m.w, &m.w.scenario
	if len(m.calls) >= m.workers || len(c.items) > scenario.MaxPoll || !scenario.Batch && len(c.items) > 1 {
		w.Failf("%v: a call of %d records, beside %d others", m, len(c.items), len(m.calls))
	}
	m.checkUncommitted()
	var inCall [3]set
	for _, it := range c.items {
		lane, handled := w.lane(it.p, it.offset), it.pass.settled()|it.pass.unacked
		switch {
		case it.h.leftAt >= 0:
			w.Failf("%v started during a handover", it)
		case (m.pauses.All || m.pauses.Partitions[it.p.name]) && !c.skips:
			w.Failf("%v started while paused", it)
		case it.due > w.Now:
			w.Failf("%v is early: it is due at %v", it, it.due)
		case it.behaviour == foreign:
			w.Failf("%v is meant for another group", it)
		case (handled &^ it.pass.unsure).has(it.offset):
			w.Failf("%v is repeated though it was handled", it)
		case lane&below(it.offset)&^handled&^inCall[it.p.name.Partition] != 0:
			w.Failf("%v is out of order", it)
		case scenario.Attempts > 0 && it.attempt > scenario.Attempts:
			w.Failf("%v is on attempt %d", it, it.attempt)
		case c.c.Failure != nil && (len(c.items) > 1 || !it.failed):
			w.Failf("%v is recovered, but has not failed on its own", it)
		}
		for _, other := range m.calls {
			for _, o := range other.items {
				if o.p == it.p && (o.pass != it.pass || lane.has(o.offset)) {
					w.Failf("%v started while %v runs", it, o)
				}
			}
		}
		inCall[it.p.name.Partition] |= only(it.offset)
		it.pass.delivered |= only(it.offset)
		it.pass.unsure &= below(it.offset)
	}
}

// checkUncommitted checks how much a crash could repeat as a call starts, where
// there is one worker and commits are awaited and succeed.
func (m *member) checkUncommitted() {
	w, scenario := m.w, &m.w.scenario
	if scenario.Workers > 1 || scenario.Async || m.lastFault >= 0 || !scenario.Marks || scenario.seeks || scenario.orders || scenario.manual() && scenario.lateAcks {
		return
	}
	var limit int
	switch scenario.Mode {
	case ackmode.Record:
	case ackmode.Batch, ackmode.Manual, ackmode.ManualImmediate:
		limit = scenario.MaxPoll - 1
	case ackmode.Count, ackmode.CountTime:
		limit = scenario.AckCount - 1
	default:
		return
	}
	n := 0
	for i, h := range m.held {
		if p := w.parts[min(i, len(w.parts)-1)]; h != nil && h.pass != nil && !h.ended && !p.troubled {
			n += bits.OnesCount64(uint64(h.pass.finished &^ covered(p.committed, p.metadata)))
		}
	}
	if n > limit {
		w.Failf("%v has %d finished records uncommitted; the limit is %d", m, n, limit)
	}
}

// checkCommit checks a commit as it leaves the member.
func (m *member) checkCommit(c *commit.Request) {
	w := m.w
	for _, o := range c.Offsets {
		h := m.held[o.Partition]
		if h == nil || h.ended {
			w.Failf("%v commits %v, which it does not own", m, o.TopicPartition)
		}
		// It may have been made before the latest seek.
		log := w.logOf(o.Partition, o.TopicID)
		claimed := covered(o.Offset, o.Metadata) & log.wanted()
		if w.scenario.Sink == engine.Store {
			claimed &^= below(log.committed) // Kafka may be ahead of the row, and stays
			if m.evicted {
				claimed &^= below(h.found) // it knows nothing of its successor's seek
			}
		}
		if !slices.ContainsFunc(h.passes, func(p *pass) bool { return p.log == log && claimed&^p.settled() == 0 }) {
			w.Failf("%v commits %+v past an unfinished record", m, o)
		}
		if o.Epoch != driver.None && o.Epoch != int32((o.Offset-1)/8) {
			w.Failf("%v commits %+v with the wrong leader epoch", m, o)
		}
		if a := h.acked; a != nil && a.Offset == o.Offset && a.Metadata == o.Metadata && len(c.Records) == 0 && !h.disowned {
			w.Failf("%v commits %+v, which changes nothing", m, o)
		}
	}
}

// answered notes a commit's result. A refusal sends the partition back to the
// refused record, and the model back to what the broker has.
func (m *member) answered(c *commit.Request, held [3]*holding, err error) {
	for _, o := range c.Offsets {
		if held[o.Partition].acked = nil; stored(o, err) {
			held[o.Partition].acked = &o
			if h := held[o.Partition]; !h.ended && h.log.topicID == o.TopicID {
				m.passSkips(h, o.Offset)
			}
		}
	}
	if refusal, ok := errors.AsType[*driver.RefusedError](err); ok {
		out := c.Records[refusal.Index]
		if h := held[out.Partition]; !h.ended && h.log == m.w.sourceOf(out) {
			h.rewind(h.log, m.evicted)
		}
	}
}

// sourceOf returns the partition of the record that sent out.
func (w *world) sourceOf(out delivery.Outgoing) *partition {
	return w.logOf(out.Partition, driver.TopicID{out.Key[1]})
}

func (w *world) firstRefused(c *commit.Request) int {
	for i, out := range c.Records {
		if r := w.sourceOf(out).records[out.Key[0]]; r.behaviour == refused && out.Topic == "out" {
			r.failed = true
			return i
		}
	}
	return -1
}

// accept is the broker taking a commit. Like Kafka it checks no ownership, so
// the model does.
func (w *world) accept(records []delivery.Outgoing, offsets []driver.Offset, held [3]*holding) {
	for _, out := range records {
		w.takeEffect(w.sourceOf(out), int64(out.Key[0]))
	}
	for _, o := range offsets {
		p, current := w.logOf(o.Partition, o.TopicID), w.parts[o.Partition]
		if current.late = nil; p != current { // the broker knows a topic by its name alone
			current.late, current.committed, current.metadata = &o, -1, ""
			continue
		}
		was, is := covered(p.committed, p.metadata), covered(o.Offset, o.Metadata)
		if (o.Offset < p.committed || was&^is&p.wanted() != 0) && !held[o.Partition].sought {
			w.Failf("%v goes back from %d %q to %d %q", p.name, p.committed, p.metadata, o.Offset, o.Metadata)
		}
		p.committed, p.metadata, p.highestCommit = o.Offset, o.Metadata, max(p.highestCommit, o.Offset)
		if w.scenario.Sink == engine.Transaction && !p.sought && p.effects() != is&p.wanted() {
			w.Failf("%v is committed at %d, but the visible outputs are %b", p.name, o.Offset, p.effects())
		}
	}
}

func (p *partition) effects() (s set) {
	for o, r := range p.records[:p.size] {
		if r != nil && r.effects > 0 {
			s |= only(int64(o))
		}
	}
	return s
}

// takeEffect makes a record's output visible, or commits its database write.
func (w *world) takeEffect(p *partition, offset int64) {
	r := p.records[offset]
	if !p.sought && (r.effects > 0 || w.lane(p, offset)&below(offset)&^p.effects() != 0) {
		w.Failf("%v@%d takes effect twice, or out of order", p.name, offset)
	}
	r.effects++
}

// checkMemory checks the bounds after a poll. Status would end a run, so it is
// asked only now and then.
func (m *member) checkMemory() {
	scenario := &m.w.scenario
	if !m.w.Chance(50) {
		return
	}
	inFlight, ahead := 0, 0
	for _, s := range m.eng.Status(m.w.Now) {
		if s.InFlight > max(scenario.MaxInFlight, scenario.MaxPoll) || (s.InFlight-1)*len(payload) >= scenario.MaxInFlightBytes {
			m.w.Failf("%v has %d records of %v in flight", m, s.InFlight, s.TopicPartition)
		}
		inFlight += s.InFlight
		ahead += max(s.ReadAhead-2, 0) // one over the bound, and one that is no record
	}
	if ahead > 0 && (inFlight+ahead)*len(payload) > scenario.MaxInFlightBytes+len(payload) {
		m.w.Failf("%v has read %d records ahead, beside %d in flight", m, ahead, inFlight)
	}
}

func (m *member) running(h *holding) bool {
	return slices.ContainsFunc(m.calls, func(c *call) bool {
		return slices.ContainsFunc(c.items, func(it item) bool { return it.h == h })
	})
}

func (m *member) checkLastHook(names []listener.TopicPartition, revoked bool) {
	w := m.w
	for _, name := range names {
		h := m.held[name.Partition]
		if h.hookRan {
			w.Failf("%v is told twice that %v has gone", m, name)
		}
		h.hookRan = true
		if revoked && m.running(h) && w.Now < h.leftAt+w.scenario.DrainTimeout {
			w.Failf("OnRevoked for %v came before its call had ended", name)
		}
	}
}

func (m *member) checkCancelled(ps []*partition) {
	for _, c := range m.calls {
		if slices.ContainsFunc(c.items, func(it item) bool { return slices.Contains(ps, it.p) }) && !ended(c.ctx) {
			m.w.Failf("the call for %v goes on after its partition has gone", c.items)
		}
	}
}

// checkHandovers checks each partition that the engine has just given up.
func (m *member) checkHandovers() {
	w, scenario := m.w, &m.w.scenario
	for i, h := range m.held {
		if h == nil || h.ended || h.leftAt < 0 {
			continue
		}
		p, took := w.parts[i], w.Now-h.leftAt
		if took > scenario.DrainTimeout+scenario.CommitTimeout {
			w.Failf("%v has been handing over %v for %v", m, p.name, took)
		}
		if m.eng.Has([]listener.TopicPartition{p.name}) {
			continue
		}
		h.end()
		m.checkCancelled([]*partition{p})
		if h.pass == nil {
			continue
		}
		if took < scenario.DrainTimeout && (m.running(h) || h.pass.unacked&^h.pass.finished != 0) {
			w.Failf("%v gave up %v without waiting for its calls and acks", m, p.name)
		}
		owed := h.pass.finished
		if !scenario.Marks { // only the finished run at the start can be committed
			owed &= below(int64(bits.TrailingZeros64(uint64(h.log.wanted() &^ (h.pass.skipped | h.pass.finished)))))
		}
		straddles := scenario.Sink == engine.Transaction && scenario.Batch && scenario.Ordering != schedule.ByPartition
		if m.lastFault < h.leftAt && !m.evicted && !p.troubled && !straddles && owed&^covered(p.committed, p.metadata) != 0 {
			w.Failf("%v gave up %v cleanly, but finished records are uncommitted: %b", m, p.name, owed)
		}
	}
}

func (w *world) checkEnd() {
	for _, p := range w.parts {
		done := p.finished
		if w.scenario.Sink != engine.Kafka {
			done = p.effects()
		}
		if lost := p.wanted() &^ done &^ p.excused; lost != 0 {
			w.Failf("%v lost the offsets %b", p.name, lost)
		}
	}
}
