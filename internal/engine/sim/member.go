package sim

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/testing/history"
	"github.com/harken/harken/listener"
)

// A member owns an engine, as package member does, but with events in place of goroutines.
type member struct {
	w    *world
	id   int
	eng  *engine.Engine
	dead bool

	evicted    bool // the coordinator has dropped it
	generation int
	timerAt    time.Duration
	waits      []func() bool // tried after each event, until true
	notes      int
	pauses     wanted.Pauses
	workers    int
	skips      []*knownSkip
	stoppedAt  time.Duration // when the stop began, or -1

	held       [3]*holding // what the client has been assigned
	calls      []*call
	committing bool
	lastFault  time.Duration // of its commits, or -1
	poller
}

func (m *member) String() string { return "m" + strconv.Itoa(m.id) }

func (w *world) join() {
	w.lastID++
	m := &member{w: w, id: w.lastID, timerAt: clock.Never, stoppedAt: -1, lastFault: -1, workers: w.scenario.Workers}
	cfg := w.scenario.Config
	cfg.NewSource = func(*schedule.Reading) delivery.Source { return nil }
	cfg.Pacer = w.pacer.Join(time.Time{}, func() { m.after(0, func() {}) })
	m.eng = engine.New(cfg)
	m.readSkips()
	w.members = append(w.members, m)
	w.Logf("%v joins", m)
	w.After(w.UpTo(10*ms), w.rebalance)
}

// after schedules an event of m's, which a crash cancels.
func (m *member) after(d time.Duration, event func()) {
	m.w.After(d, func() {
		if !m.dead {
			event()
			m.pump()
		}
	})
}

// when runs then, as an event of its own, once holds is true.
func (m *member) when(holds func() bool, then func()) {
	m.waits = append(m.waits, func() bool {
		ok := holds()
		if ok {
			m.after(0, then)
		}
		return ok
	})
}

// pump carries out what the engine has decided.
func (m *member) pump() {
	if m.dead {
		return
	}
	w := m.w
	for c := m.eng.Next(w.Now); c != nil; c = m.eng.Next(w.Now) {
		m.carryOutEffects() // a skip may have let the call start
		m.start(c, c.Records...)
	}
	m.carryOutEffects()
	m.checkSpent()
	m.checkHandovers()
	if m.eng.CommitReady() && !m.committing {
		m.committing = true
		generation := m.generation
		m.after(w.UpTo(ms), func() { m.commit(generation) })
	}
	if at := m.eng.Deadline(); at < m.timerAt {
		m.timerAt = at
		m.after(max(at-w.Now, 0), func() {
			if m.timerAt == at {
				m.timerAt = clock.Never
			}
		})
	}
	if m.eng.Stopping() && m.stoppedAt < 0 {
		m.stoppedAt = w.Now
		m.leaving(m.holdings())
		m.when(m.eng.Stopped, m.leave)
	}
	m.waits = slices.DeleteFunc(m.waits, func(try func() bool) bool { return try() })
	if m.stale {
		m.wakePoller()
	}
	m.stale = true
}

func (m *member) carryOutEffects() {
	for _, f := range m.eng.Effects() {
		m.carryOut(f)
	}
}

func (m *member) carryOut(f engine.Effect) {
	w := m.w
	switch f := f.(type) {
	case engine.FindPositions:
		m.after(w.UpTo(history.Pick(w.Rand, 3*ms, 3*ms, 80*ms)), func() { m.locate(f.Queries) })
	case engine.RunOnAssigned:
		m.after(w.UpTo(history.Pick(w.Rand, ms, ms, 80*ms)), func() {
			if w.fault(10) {
				m.seek()
			}
			m.eng.OnAssignedDone(f, nil, w.Now)
		})
	case engine.RunOnRevoked:
		m.checkLastHook(f.Partitions, true)
		m.after(w.UpTo(history.Pick(w.Rand, ms, ms, 400*ms)), f.Handover.OnRevokedDone)
	case engine.RunOnLost:
		m.checkLastHook(f.Partitions, false)
	case engine.RunOnCommit:
		m.after(w.UpTo(2*ms), func() { m.eng.OnCommitDone(w.Now) })
	case engine.Log:
		if m.notes++; f.Kind == note.Skipped {
			m.skipped(f.Note)
		}
		if w.Tracing() {
			w.Logf("%v note %d %v@%d: %v", m, f.Kind, f.TopicPartition, f.Offset, f.Err)
		}
	}
}

func (m *member) locate(qs []engine.Query) {
	w := m.w
	var ls []engine.Position
	for _, q := range qs {
		if q.Partition.Context().Err() != nil {
			continue
		}
		p, h := w.parts[q.Partition.Partition], m.held[q.Partition.Partition]
		if m.describe(p); p.missing {
			m.when(func() bool { return !w.parts[p.name.Partition].missing }, func() { m.locate([]engine.Query{q}) })
			continue
		}
		l := q.Answer(driver.Topic{ID: p.topicID}, *cmp.Or(p.late, &driver.Offset{Offset: p.committed, Epoch: driver.None, Metadata: p.metadata}))
		if w.scenario.Sink == engine.Store {
			if !p.hasRow || l.Overrides && !l.Recreated {
				p.hasRow, p.row = true, l.Start
			} else if p.rowTopic != p.topicID {
				p.row = 0
			}
			w.seq++
			p.rowOwner, p.rowTopic = strconv.Itoa(w.seq), p.topicID
			l.Start, h.claim = p.row, &claim{p.rowOwner, p.row}
		}
		w.Logf("%v locates %v at %d %s", m, p.name, l.Start, p.metadata)
		h.found = max(h.found, l.Committed.Offset)
		if h.acked != nil && h.acked.Offset != p.committed {
			h.acked = nil // an evicted member has just learnt of another's commit
		}
		if q.Seek == h.seek {
			if !p.sought && below(l.Start)&p.wanted()&^(p.finished|p.effects()) != 0 {
				w.Failf("%v starts %v at %d, past an unfinished record", m, p.name, l.Start)
			}
			h.ctx = q.Partition.Context()
			h.begin(l.Start, p, q.Seek == driver.None && l.Start == p.committed)
		}
		ls = append(ls, l)
	}
	m.eng.PositionsFound(ls, w.Now)
}

func (m *member) holdings() (ps []*partition) {
	for i, h := range m.held {
		if h != nil {
			ps = append(ps, m.w.parts[i])
		}
	}
	return ps
}

func names(ps []*partition) (ns []listener.TopicPartition) {
	for _, p := range ps {
		ns = append(ns, p.name)
	}
	return ns
}

func (m *member) unsettled() bool {
	return m.committing || slices.ContainsFunc(m.held[:], func(h *holding) bool {
		return h != nil && h.sought && (h.pass == nil || h.log.wanted()&^h.pass.settled() != 0)
	})
}

func (m *member) stop() {
	m.w.Logf("%v stops", m)
	m.eng.Stop(m.w.Now)
}

// leave closes the client, which waits for the commit under way.
func (m *member) leave() {
	w := m.w
	if took := w.Now - m.stoppedAt; took > w.scenario.DrainTimeout+w.scenario.CommitTimeout {
		w.Failf("%v took %v to stop", m, took)
	}
	w.Logf("%v has stopped: %v", m, m.eng.Err())
	m.when(func() bool { return !m.committing }, func() {
		if m.eng.Ending().Curable() && !w.ending && len(w.members) > 1 {
			w.join() // else die does
		}
		m.die(0)
	})
}

// replaceClient ends the member because its client is stuck, or has failed.
func (m *member) replaceClient() {
	w := m.w
	w.Logf("%v needs a new client", m)
	if w.Chance(50) {
		m.eng.Replace(errInjected, w.Now)
		return
	}
	m.lastFault = w.Now
	for _, p := range m.holdings() {
		m.held[p.name.Partition].end()
	}
	m.eng.ClientEnded(&driver.Error{Class: history.Pick(w.Rand, driver.ClientFailed, driver.Fenced), Err: errInjected}, w.Now)
	m.checkCancelled(m.holdings())
}

func (m *member) crash() {
	m.w.Logf("%v crashes", m)
	m.die(m.w.UpTo(100 * ms))
}

func (m *member) die(noticed time.Duration) {
	w := m.w
	m.dead = true
	w.members = slices.DeleteFunc(w.members, func(v *member) bool { return v == m })
	w.After(noticed, func() {
		m.evicted = true
		w.release(m, w.parts)
	})
	if len(w.members) == 0 && !w.ending {
		w.join()
	}
}

// evict drops a member from the group. It goes on working until it is told.
func (m *member) evict() {
	w := m.w
	if m.evicted {
		return
	}
	w.Logf("%v is evicted", m)
	m.evicted, m.lastFault = true, w.Now
	w.release(m, w.parts)
	m.after(w.UpTo(150*ms), func() {
		m.when(func() bool { return m.notice == nil }, func() { m.tell(lost, nil) })
	})
}

func (m *member) togglePause() {
	ps := wanted.Pauses{All: m.w.Chance(30), Partitions: map[listener.TopicPartition]bool{}}
	ps.Partitions[history.Pick(m.w.Rand, m.w.parts...).name] = m.w.Chance(60)
	m.pause(ps)
}

func (m *member) pause(ps wanted.Pauses) {
	m.w.Logf("%v pauses %v", m, ps)
	m.pauses = ps
	m.eng.SetPauses(ps)
}

func (m *member) seek() {
	w := m.w
	p := history.Pick(w.Rand, w.parts...)
	if !w.scenario.seeks || !m.eng.Owns(p.name) {
		return
	}
	to, h := w.Rand.Int64N(p.end+1), m.held[p.name.Partition]
	w.Logf("%v seeks %v to %d", m, p.name, to)
	p.excused |= below(to)
	p.sought, h.sought = true, true
	if h.pass != nil && w.scenario.Sink != engine.Store {
		h.begin(to, p, false)
	} else {
		h.pass, h.seek = nil, to
	}
	m.eng.Seek([]driver.Offset{{TopicPartition: p.name, Offset: to}}, w.Now)
}

// stealRow is a member that was frozen between its assignment and its claim.
func (m *member) stealRow() { history.Pick(m.w.Rand, m.w.parts...).rowOwner = "zombie" }

func ended(ctx context.Context) bool { return ctx.Err() != nil }
