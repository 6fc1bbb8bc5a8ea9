package sim

import (
	"errors"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/share/engine"
)

// A script is what the handler does with a record.
type script struct {
	takes       time.Duration
	failures    int // how many calls fail; -1 means all
	permanent   bool
	outageUntil time.Duration
	forOther    bool // it is a replay for another group
	blamed      bool // a call has failed because of it
}

var errBad, errDown = errors.New("bad"), errors.New("down")

func (w *world) newScript() script {
	s := script{takes: w.UpTo(5 * ms)}
	switch n := w.Rand.IntN(40); {
	case n < 2:
		s.takes = 3 * lock
	case n < 4:
		s.outageUntil = w.UpTo(10 * lock)
	case n < 7:
		s.failures = 1 + w.Rand.IntN(2)
	case n < 9 && w.scenario.recoverer != noRecoverer:
		s.failures, s.permanent = -1, n == 8
	case n == 9:
		s.forOther = true
	}
	return s
}

// call starts c, and has it end after a while.
func (m *member) call(c *engine.Call) {
	w := m.w
	records := make([]*record, len(c.Records))
	var takes time.Duration
	for i, r := range c.Records {
		d := m.held[place{r.Message.Partition, r.Message.Epoch, r.Message.Offset}]
		m.checkStart(c, i, d)
		records[i], m.running[d.record], takes = d.record, true, max(takes, d.takes)
	}
	if m.calls++; m.calls > m.wanted.Workers {
		w.Failf("%v runs %d calls on %d workers", m, m.calls, m.wanted.Workers)
	}
	if c.Failure != nil {
		takes = w.UpTo(5 * ms)
	}
	w.Logf("%v calls %v; recovery: %v", m, records, c.Failure)
	m.after(takes, func() {
		m.checkSkipEndedCall(c, records)
		var o failure.Outcome
		switch {
		case c.Context.Err() != nil:
			o = failure.Outcome{Verdict: failure.Retryable, Err: c.Context.Err()}
		case c.Failure != nil:
			o = m.recover(records[0])
		default:
			o = m.handle(c, records)
		}
		for _, r := range records {
			delete(m.running, r)
		}
		m.calls, m.idleSince = m.calls-1, w.Now
		w.Logf("%v ends the call of %v: %+v", m, records, o)
		m.eng.Done(c, o, w.Now)
	})
}

func (m *member) recover(r *record) failure.Outcome {
	w := m.w
	switch {
	case w.Now < faultsEnd && w.Chance(20):
		return failure.Outcome{Verdict: failure.Retryable, Err: errDown}
	case w.scenario.recoverer == parking:
		w.After(w.UpTo(2*lock), func() { w.skip(r.partition, r.partition.records[r.offset]) })
		return failure.Outcome{Verdict: failure.Parked, Err: errBad}
	}
	m.finish(r)
	return failure.Outcome{}
}

func (m *member) handle(c *engine.Call, records []*record) (o failure.Outcome) {
	w := m.w
	done := len(records)
	for i, r := range records {
		switch {
		case w.Now < r.outageUntil:
			o = failure.Outcome{Verdict: failure.Outage, Err: errDown}
		case r.permanent:
			o, r.blamed = failure.Outcome{Verdict: failure.Permanent, Err: errBad}, true
		case r.failures != 0:
			o, r.blamed, r.failures = failure.Outcome{Verdict: failure.Retryable, Err: errBad}, true, max(r.failures-1, -1)
		default:
			continue
		}
		if done = 0; w.scenario.batch && w.Chance(50) {
			o.Indexed, o.Index, o.PrefixPending, done = true, i, w.Chance(50), i
		}
		break
	}
	for i, r := range records[:done] {
		switch {
		case !w.scenario.manual() || o.Indexed && !o.PrefixPending:
			m.finish(r)
		case w.Chance(50):
			m.ack(c.Records[i], r)
		default:
			m.after(w.UpTo(2*lock), func() { m.ack(c.Records[i], r) })
		}
	}
	return o
}

func (m *member) finish(r *record) { r.finished, m.finishedAt[r] = true, m.w.Now }

// A reply is the answer that an Ack waits for.
type reply struct {
	record *record
	answer <-chan error
}

func (m *member) ack(held *engine.Record, r *record) {
	r.finished = true
	answer, err := m.eng.Ack(held, delivery.AckOne, m.w.Now)
	m.w.Logf("%v acks %v: %v", m, r, err)
	switch {
	case err != nil && m.w.scenario.faultless:
		m.w.Failf("the ack of %v fails: %v", r, err)
	case answer != nil:
		m.replies = append(m.replies, reply{r, answer})
	}
}
