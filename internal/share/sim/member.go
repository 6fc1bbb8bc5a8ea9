package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/pace"
	"github.com/harken/harken/internal/share/engine"
	"github.com/harken/harken/listener"
)

const commitTimeout = time.Second

// A member is a process with one engine. It does what package share does, on the world's clock.
type member struct {
	w        *world
	id       int
	eng      *engine.Engine
	wanted   wanted.State
	sessions map[int32]*session
	timerAt  time.Duration
	gone     bool
	stopped  bool // and so has not crashed
	replaced bool // another joins once it has gone

	// What the checks need to know.
	stopBy     time.Duration // 0 until it stops
	held       map[place]acquisition
	running    map[*record]bool
	calls      int
	troubled   bool // it has lost a lock
	misled     bool // an old leader has given it a record that has been truncated, in place of the new one
	finishedAt map[*record]time.Duration
	idleSince  time.Duration
	replies    []reply
}

// A place is an offset with its leader epoch.
type place struct {
	partition, epoch int32
	offset           int64
}

// An acquisition is what a member was last told of a record.
type acquisition struct {
	*record
	session *session
	count   int
	due     time.Duration
}

func (m *member) String() string { return fmt.Sprintf("m%d", m.id) }

func (w *world) join() {
	p := &w.scenario
	w.lastID++
	m := &member{
		w: w, id: w.lastID, wanted: wanted.State{Workers: p.workers, RateLimit: p.rate}, sessions: map[int32]*session{}, timerAt: clock.Never,
		held: map[place]acquisition{}, running: map[*record]bool{}, finishedAt: map[*record]time.Duration{}, idleSince: w.Now,
	}
	backOff := func() backoff.BackOff { return backoff.NewConstantBackOff(40 * ms) }
	pacer := pace.New(pace.Config{Rate: p.rate, Breaker: p.breaker, BackOff: backOff})
	m.eng = engine.New(engine.Config{
		Mode: p.mode, Async: p.async, Batch: p.batch, MaxPoll: p.maxPoll, BatchWait: p.batchWait, Workers: p.workers,
		MaxInFlight: p.maxInFlight, MaxInFlightBytes: 100 * recordSize, IdleWait: 250 * ms,
		CommitTimeout: commitTimeout, DrainTimeout: p.drainTimeout,
		Retries: failure.Retries{Attempts: p.attempts, BackOff: backOff}, Recoverer: [...]engine.Recoverer{deadLetters: engine.Keeping, parking: engine.NotKeeping}[p.recoverer], DeliveryLimit: p.limit,
		Pacer:   pacer.Join(time.Time{}, func() { m.after(0, func() {}) }),
		Context: context.Background(), SkipChanged: func() {},
		Note: func(n note.Note) {
			w.Logf("%v notes kind %d at %v@%d: %v", m, n.Kind, n.TopicPartition, n.Offset, n.Err)
			m.troubled = m.troubled || n.Kind == note.LocksLost
			if n.Kind == note.Archived {
				w.partitions[n.Partition].records[n.Offset].logged = true
			}
		},
	})
	w.Logf("%v joins", m)
	w.members = append(w.members, m)
	m.applyWanted()
	m.assign(w.partitions)
}

// after runs an event of the member's, unless it has gone by then.
func (m *member) after(d time.Duration, event func()) { m.w.After(d, func() { m.do(event) }) }

// do reports an event, and carries out what follows from it.
func (m *member) do(event func()) {
	if m.gone {
		return
	}
	w := m.w
	event()
	for c := m.eng.NextCall(w.Now); c != nil; c = m.eng.NextCall(w.Now) {
		m.call(c)
	}
	for r := m.eng.NextRequest(w.Now); r != nil; r = m.eng.NextRequest(w.Now) {
		m.send(r)
	}
	m.checkReplies()
	switch at := m.eng.Deadline(w.Now); {
	case m.eng.Stopped():
		m.checkStop()
		m.stopped = true
		m.leave(true)
	case at <= w.Now:
		w.Failf("%v has a deadline that has passed, and so would spin", m)
	case at < m.timerAt:
		m.timerAt = at
		m.after(at-w.Now, func() {
			if m.timerAt <= w.Now {
				m.timerAt = clock.Never
			}
		})
	}
}

func (m *member) applyWanted() {
	m.wanted.Skips = m.w.skips
	m.do(func() { m.eng.SetWanted(m.wanted, m.w.Now) })
}

func (w *world) somePauses(p *partition) wanted.Pauses {
	return wanted.Pauses{All: w.Chance(40), Partitions: map[listener.TopicPartition]bool{p.name.TopicPartition: true}}
}

func (m *member) pause(ps wanted.Pauses) {
	m.w.Logf("%v is paused: %v", m, ps)
	m.wanted.Pauses = ps
	m.applyWanted()
}

func (m *member) setWorkers(n int) {
	m.wanted.Workers = n
	m.applyWanted()
}

func (m *member) assign(ps []*partition) {
	var assigned []driver.AssignedPartition
	for _, p := range ps {
		assigned = append(assigned, driver.AssignedPartition{SharePartition: p.name, Leader: p.leader})
	}
	m.do(func() { m.eng.Assign(assigned) })
}

func (m *member) spendSkips() {
	var offsets []driver.ShareOffset
	for _, p := range m.w.partitions {
		offsets = append(offsets, driver.ShareOffset{SharePartition: p.name, Start: int64(p.start())})
	}
	m.do(func() { m.eng.SpendSkips(m.wanted.Skips, offsets) })
}

func (m *member) stop() {
	if m.stopBy != 0 {
		return
	}
	m.w.Logf("%v stops", m)
	m.stopBy = m.w.Now + m.w.scenario.drainTimeout + commitTimeout
	m.do(func() { m.eng.Stop(m.w.Now) })
}

func (m *member) crash() {
	m.w.Logf("%v crashes", m)
	m.replaced = true
	m.leave(m.w.Chance(50)) // else its host is gone, and the connections stay open
}

func (m *member) leave(closes bool) {
	w := m.w
	m.gone, w.members = true, slices.DeleteFunc(w.members, func(other *member) bool { return other == m })
	for broker := range int32(w.scenario.brokers) {
		if s := m.sessions[broker]; s != nil && closes {
			w.endSession(s)
		}
	}
	if m.replaced {
		w.join()
	}
}

// latency is how long a request or an answer is on its way.
func (w *world) latency() time.Duration {
	if w.fault(2) {
		return w.UpTo(2 * lock)
	}
	return 1 + w.UpTo(4*ms)
}

func (m *member) send(r *engine.Request) {
	w := m.w
	s, sentAt := m.sessions[r.Broker], w.Now
	m.checkRequest(r, s)
	if s == nil {
		s = &session{member: m, broker: r.Broker, granted: map[*record]time.Duration{}}
		m.sessions[r.Broker] = s
	}
	s.busy = true
	w.Logf("%v asks broker %d for %d records", m, r.Broker, r.MaxRecords)
	for _, p := range r.Acks {
		w.Logf("  with acks %v of %v", p.Acks, p.TopicPartition)
	}
	w.After(w.latency(), func() {
		if m.gone {
			return
		} else if w.fault(2) {
			m.fail(r, s)
			return
		}
		resp := &driver.ShareResponse{LockDuration: lock, Refused: w.acknowledge(s, &r.ShareRequest), Failed: map[driver.SharePartition]error{}}
		m.serve(r, s, resp, sentAt, w.Now+r.MaxWait)
	})
}

// serve answers r once it has a record, or at the end of its wait.
func (m *member) serve(r *engine.Request, s *session, resp *driver.ShareResponse, sentAt, end time.Duration) {
	w := m.w
	var records []*record
	if m.gone {
		return
	}
	if len(r.Fetch) > 0 {
		if records = w.acquire(s, &r.ShareRequest, resp); len(records)+len(resp.Failed) == 0 && w.Now < end {
			w.After(min(end-w.Now, 25*ms), func() { m.serve(r, s, resp, sentAt, end) })
			return
		}
	}
	if w.fault(2) {
		m.fail(r, s)
		return
	}
	m.after(w.latency(), func() {
		s.busy = false
		arrivals := make([]engine.Arrival, len(records))
		for i, rec := range records {
			a := &resp.Acquired[i]
			arrivals[i] = engine.Arrival{Acquired: a, PassOver: rec.forOther, Due: rec.writtenAt + w.scenario.delay}
			if w.Now-sentAt < lock {
				m.held[place{a.Partition, a.Epoch, a.Offset}] = acquisition{rec, s, a.Deliveries, arrivals[i].Due}
				m.misled = m.misled || rec.truncated()
			}
			for old := range m.running { // a new record in its place has taken its lock
				m.troubled = m.troubled || old != rec && old.partition == rec.partition && old.offset == rec.offset
			}
		}
		w.Logf("%v gets %v, and refusals %v", m, records, resp.Refused)
		m.eng.Answered(r, resp, arrivals, w.Now)
	})
}

// fail ends r's session. The broker may not notice, and then keeps its locks.
func (m *member) fail(r *engine.Request, s *session) {
	w := m.w
	if w.Chance(70) {
		w.endSession(s)
	}
	m.after(w.latency(), func() {
		w.Logf("%v loses its session with broker %d", m, r.Broker)
		delete(m.sessions, r.Broker)
		m.eng.Failed(r, errClosed, w.Now)
	})
}
