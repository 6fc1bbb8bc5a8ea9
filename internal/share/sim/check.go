package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/share/engine"
)

// checkRequest checks r against the driver's contract and the member's limits. s is nil
// if r opens a session.
func (m *member) checkRequest(r *engine.Request, s *session) {
	w := m.w
	switch {
	case s != nil && s.busy:
		w.Failf("%v overlaps its requests to broker %d", m, r.Broker)
	case s == nil && len(r.Acks) > 0:
		w.Failf("%v sends acks without a session", m)
	case len(r.Fetch) > 0 && (m.stopBy != 0 || r.MaxRecords < 1 || r.MaxBytes < 1):
		w.Failf("%v fetches %d records in %d bytes; stopping: %v", m, r.MaxRecords, r.MaxBytes, m.stopBy != 0)
	case slices.ContainsFunc(r.Fetch, func(p driver.SharePartition) bool { return m.wanted.Pauses.Has(p.TopicPartition) }):
		w.Failf("%v fetches a paused partition", m)
	}
	for _, p := range r.Acks {
		for i, a := range p.Acks {
			if i > 0 && a.Offset <= p.Acks[i-1].Offset || len(r.Fetch) > 0 && (a.Type == driver.AckRenew || !slices.Contains(r.Fetch, p.SharePartition)) {
				w.Failf("%v sends acks that a broker refuses: %+v", m, r.ShareRequest)
			}
		}
	}
	if inFlight := m.inFlight(); r.MaxRecords > 0 && inFlight+r.MaxRecords > w.scenario.maxInFlight {
		w.Failf("%v fetches %d records with %d in flight", m, r.MaxRecords, inFlight)
	}
}

func (m *member) inFlight() (n int) {
	for _, p := range m.eng.Status(m.w.Now) {
		n += p.InFlight
	}
	return n
}

// checkStart checks the start of a call for its record number i, which the member got as a.
func (m *member) checkStart(c *engine.Call, i int, a acquisition) {
	w, r := m.w, a.record
	last, recoverNow := a.count >= w.scenario.limit, a.count >= w.scenario.limit && w.scenario.recoverer == deadLetters
	finishedAt, finished := m.finishedAt[r]
	late := r.state == accepted // an old leader's answer may come after the accept
	switch {
	case r.gap || r.forOther || r.ordered && !r.finished && r.state < accepted && !r.truncated():
		w.Failf("%v calls %v, which is a gap, for another group or skipped", m, r)
	case m.running[r] && !m.misled && (!late || !r.ordered): // a skip accepts a record whose call may go on
		w.Failf("%v runs %v twice at once", m, r)
	case finished && w.Now-finishedAt < lock && !m.misled && !late:
		w.Failf("%v calls %v, which it has just finished", m, r)
	case w.Now >= a.session.granted[r] || m.sessions[a.session.broker] != a.session:
		w.Failf("%v calls %v, whose lock it knows to be lost", m, r)
	case m.stopBy != 0 && !last:
		w.Failf("%v calls %v while it stops", m, r)
	case m.stopBy == 0 && m.wanted.Pauses.Has(r.partition.name.TopicPartition) && !last:
		w.Failf("%v calls %v, which is paused", m, r)
	case c.Attempts[i] < a.count || w.scenario.attempts > 0 && c.Attempts[i] >= a.count+w.scenario.attempts:
		w.Failf("%v calls %v with attempt %d at delivery %d", m, r, c.Attempts[i], a.count)
	case c.Failure == nil && (recoverNow || w.Now < a.due):
		w.Failf("%v gives %v to the handler early, or at its last delivery", m, r)
	case c.Failure != nil && !recoverNow && !r.blamed:
		w.Failf("%v recovers %v, which has not failed", m, r)
	case len(c.Records) > w.scenario.maxPoll || len(c.Records) > 1 && (!w.scenario.batch || c.Failure != nil):
		w.Failf("%v makes a call of %d records", m, len(c.Records))
	}
}

// checkArchived checks that a member which knew of r does not let its stop archive r in silence.
func (w *world) checkArchived(r *record, owner *session) {
	m := owner.member
	a, known := m.held[place{r.partition.name.Partition, r.epoch, r.offset}]
	if m.stopped && known && a.session == owner && a.count == r.deliveries && !r.gap && !r.forOther && !r.ordered && !r.finished && !r.logged {
		w.Failf("%v has let %v be archived without a word", m, r)
	}
}

func (m *member) checkSkipEndedCall(c *engine.Call, records []*record) {
	for _, r := range records {
		if r.ordered && !r.finished && r.state < accepted && !r.truncated() && c.Context.Err() == nil {
			m.w.Failf("the skip of %v has left its call's context", r)
		}
	}
}

// checkReplies checks that an Ack succeeds only once the broker has accepted its record.
func (m *member) checkReplies() {
	m.replies = slices.DeleteFunc(m.replies, func(r reply) bool {
		select {
		case err := <-r.answer:
			if err == nil && r.record.state != accepted {
				m.w.Failf("the ack of %v succeeds before the broker has it", r.record)
			}
			return true
		default:
			return false
		}
	})
}

func (m *member) checkStop() {
	w := m.w
	if m.stopBy == 0 || w.Now > m.stopBy || len(m.replies) > 0 {
		w.Failf("%v has stopped by itself, late, or with an Ack waiting: %v", m, m.eng.Err())
	}
	if err := m.eng.Err(); err != nil && !m.troubled && !strings.Contains(err.Error(), "archives") && w.Now < m.stopBy-w.scenario.drainTimeout {
		w.Failf("%v gives up on its acks before CommitTimeout: %v", m, err)
	}
	for _, p := range w.partitions {
		for _, r := range p.records {
			_, finished := m.finishedAt[r]
			if finished && r.state != accepted && !m.troubled && m.eng.Err() == nil {
				w.Failf("%v stops cleanly without accepting %v", m, r)
			}
		}
	}
}

// checkNotIdle checks that a member with a free worker does not leave records waiting on
// the broker, whatever its other workers do.
func (m *member) checkNotIdle() {
	w, p := m.w, &m.w.scenario
	waiting := slices.ContainsFunc(w.partitions, func(p *partition) bool { return len(w.acquirable(p)) > 0 })
	limited := p.rate > 0 || p.breaker > 0 || m.inFlight() >= p.maxInFlight/p.brokers
	if !p.faultless || !waiting || limited || m.calls >= p.workers || m.stopBy != 0 {
		m.idleSince = w.Now
	} else if w.Now-m.idleSince > time.Second {
		w.Failf("%v has had a free worker for a second, and has not fetched", m)
	}
}
