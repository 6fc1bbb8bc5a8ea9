package sim

import (
	"slices"
	"time"

	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/testing/history"
)

// A skipOrder is an operator's order to skip a record, as a control topic holds it.
type skipOrder struct {
	log    *partition
	offset int64
}

// A knownSkip is a skipOrder that a member has read.
type knownSkip struct {
	*skipOrder
	skip *wanted.Skip
	// carriedOut says that it has been logged, and passed that a later commit has passed it.
	carriedOut, passed bool
	// passedIn is the pass at the time of that commit. A seek may have begun it while the
	// skip still stood, and with an atomic sink the skip's call may be yet to come.
	passedIn *pass
}

// orderSkip has each member learn of a skip in its own time.
func (w *world) orderSkip(p *partition, offset int64) {
	w.Logf("the operator skips %v@%d", p.name, offset)
	w.skips = append(w.skips, &skipOrder{p, offset})
	for _, m := range w.members {
		m.after(w.UpTo(history.Pick(w.Rand, ms, 30*ms)), m.readSkips)
	}
}

// skipAnything skips a record, which is often one that is in a call.
func (m *member) skipAnything() {
	w := m.w
	switch p := history.Pick(w.Rand, w.parts...); {
	case len(m.calls) > 0 && w.Chance(60):
		it := history.Pick(w.Rand, history.Pick(w.Rand, m.calls...).items...)
		w.orderSkip(it.p, it.offset)
	case p.end > 0:
		w.orderSkip(p, w.Rand.Int64N(p.end))
	}
}

// readSkips gives the engine the orders, and checks whose contexts that ends.
func (m *member) readSkips() {
	var skips []*wanted.Skip
	for i, o := range m.w.skips {
		if i == len(m.skips) {
			skip := &wanted.Skip{TopicPartition: o.log.name, Offset: o.offset, TopicID: o.log.topicID.String()}
			m.skips = append(m.skips, &knownSkip{skipOrder: o, skip: skip})
		}
		skips = append(skips, m.skips[i].skip)
	}
	live := slices.DeleteFunc(slices.Clone(m.calls), func(c *call) bool { return ended(c.ctx) })
	ordered := func(it item) bool {
		return it.counts() && !it.pass.finished.has(it.offset) && m.standingSkip(it.p, it.offset) != nil
	}
	doomed := slices.DeleteFunc(slices.Clone(live), func(c *call) bool { return !slices.ContainsFunc(c.items, ordered) })
	m.eng.SetSkips(skips, m.w.Now)
	for _, c := range live {
		if want := slices.Contains(doomed, c) && !c.skips; ended(c.ctx) != want {
			m.w.Failf("after a skip, the context of %v has ended: %v", c.items, !want)
		}
	}
}

func (m *member) standingSkip(p *partition, offset int64) *knownSkip {
	for _, k := range m.skips {
		if k.log == p && k.offset == offset && !k.passed && !k.skip.Spent() {
			return k
		}
	}
	return nil
}

// checkNotSkipped checks that a call is a skip's own if, and only if, one is ordered.
func (m *member) checkNotSkipped(c *call) {
	for _, it := range c.items {
		ordered := slices.ContainsFunc(m.skips, func(k *knownSkip) bool { return k.log == it.p && k.offset == it.offset })
		if m.standingSkip(it.p, it.offset) != nil && !c.skips || c.skips && (!ordered || len(c.items) > 1) {
			m.w.Failf("%v is in a call that skips: %v", it, c.skips)
		}
	}
}

// skipped takes the engine's word that a skip has finished a record, if there was an order.
func (m *member) skipped(n note.Note) {
	h, ordered := m.held[n.Partition], false
	for _, k := range m.skips {
		if k.log == h.log && k.offset == n.Offset && (!k.passed || k.passedIn == h.pass && m.w.scenario.Sink != engine.Kafka) {
			k.carriedOut, ordered = true, true
		}
	}
	if !ordered {
		m.w.Failf("%v skipped %v@%d without an order, or after it was spent", m, n.TopicPartition, n.Offset)
	}
	if m.w.scenario.Sink == engine.Kafka {
		h.log.finished |= only(n.Offset)
		h.pass.finished |= only(n.Offset)
	}
}

// passSkips follows a commit that has succeeded.
func (m *member) passSkips(h *holding, committed int64) {
	for _, k := range m.skips {
		if !k.passed && k.carriedOut && k.log == h.log && k.offset < committed {
			k.passed, k.passedIn = true, h.pass
		}
	}
}

// checkSpent checks that no skip is spent before a commit has passed it.
func (m *member) checkSpent() {
	for _, k := range m.skips {
		if k.skip.Spent() && k.offset >= k.log.highestCommit && !k.log.replaced && !k.log.troubled {
			m.w.Failf("the skip of %v@%d is spent too soon", k.log.name, k.offset)
		}
	}
}

func (m *member) changePace() {
	w := m.w
	m.workers = history.Pick(w.Rand, 1, 1, 2, 6)
	w.Logf("%v has %d workers", m, m.workers)
	m.eng.SetWorkers(m.workers)
	if w.Chance(30) {
		w.pacer.SetRate(history.Pick(w.Rand, 0.0, 40, 1000))
	}
}

// A breakerModel follows the breaker that all members share.
type breakerModel struct {
	open      bool
	changes   int // how often it has opened or closed
	changedAt time.Duration
	inARow    int // outages of calls that started since then
	probes    int
}

// checkProbe checks that an open breaker lets one call of the handler start for each back-off.
func (w *world) checkProbe(c *call, ec *schedule.Call) {
	b := &w.breaker
	if c.breakerChanges = b.changes; ec.Failure != nil || ec.Skips {
		c.breakerChanges = -1 // it shows nothing of the dependency
	} else if b.open {
		if b.probes++; time.Duration(b.probes)*max(w.scenario.backOff, ms) > w.Now-b.changedAt {
			w.Failf("%v is probe %d of a breaker that opened at %v", c.items, b.probes, b.changedAt)
		}
	}
}

// checkBreaker follows the end of a call that was not cut short.
func (w *world) checkBreaker(c *call, outage bool) {
	b, open := &w.breaker, w.pacer.Outage() != nil
	counts := c.breakerChanges == b.changes
	if counts && outage {
		b.inARow++
	} else if counts {
		b.inARow = 0
	}
	switch {
	case open != b.open && (!counts || open != outage):
		w.Failf("the result of %v changed the breaker; open: %v", c.items, open)
	case open != b.open:
		*b = breakerModel{open: open, changes: b.changes + 1, changedAt: w.Now}
	case open && counts && !outage:
		w.Failf("the probe %v met no outage, but the breaker stays open", c.items)
	case !open && w.scenario.breaker > 0 && b.inARow >= w.scenario.breaker:
		w.Failf("the breaker stays closed after %d outages in a row", b.inARow)
	}
}
