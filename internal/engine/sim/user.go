package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/testing/history"
	"github.com/harken/harken/listener"
)

// A call is the simulated handler or recoverer at work.
type call struct {
	c     *schedule.Call
	ctx   context.Context
	claim *claim
	items []item
	skips bool

	breakerChanges int // at its start
}

// An item is one record of a call.
type item struct {
	*record
	p       *partition
	offset  int64
	h       *holding
	pass    *pass
	reading *schedule.Reading
	attempt int
}

func (it item) String() string { return fmt.Sprintf("%d@%d", it.p.name.Partition, it.offset) }

// counts reports whether the engine should still heed the item's results and acks.
func (it item) counts() bool { return it.h.pass == it.pass && !ended(it.h.ctx) }

func (it item) finish() {
	it.p.finished |= only(it.offset)
	if it.counts() {
		it.pass.finished |= only(it.offset)
	}
}

var errHandler = errors.New("handler failed")

// start calls the handler for records, which are ec's own or the next of its run.
func (m *member) start(ec *schedule.Call, records ...*schedule.Entry) {
	w := m.w
	c := &call{c: ec, ctx: ec.Context, skips: ec.Skips}
	for _, en := range records {
		h := m.held[en.Partition]
		if h == nil || h.pass == nil || h.ended {
			w.Failf("%v was given %v@%d, which it does not have", m, en.TopicPartition, en.Offset)
		}
		p := h.log
		c.items = append(c.items, item{p.records[en.Offset], p, en.Offset, h, h.pass, en.Reading, en.Attempt()})
	}
	if w.Tracing() {
		w.Logf("%v calls %v, attempt %d, recovering: %v", m, c.items, c.items[0].attempt, ec.Failure)
	}
	c.claim = c.items[0].h.claim
	m.checkCall(c)
	m.checkNotSkipped(c)
	w.checkProbe(c, ec)
	m.calls = append(m.calls, c)
	took := w.UpTo(history.Pick(w.Rand, 0, ms, 15*ms))
	if w.fault(3) {
		took = w.UpTo(600 * ms) // perhaps past DrainTimeout
	}
	m.after(took, func() {
		o := m.behave(c)
		m.ackInCall(c, o, 0)
	})
}

// behave returns what the handler or recoverer does with a call.
func (m *member) behave(c *call) failure.Outcome {
	w := m.w
	fail := func(v failure.Verdict) failure.Outcome { return failure.Outcome{Verdict: v, Err: errHandler} }
	switch {
	case ended(c.ctx) && w.Chance(70):
		return failure.Outcome{Verdict: failure.Retryable, Err: context.Canceled}
	case c.skips:
		return failure.Outcome{}
	case w.fault(1) && w.Chance(20):
		return fail(failure.Stop)
	case c.c.Failure != nil && w.fault(25):
		return fail(history.Pick(w.Rand, failure.Retryable, failure.Permanent, failure.Outage))
	case c.c.Failure != nil && c.items[0].parks:
		w.After(w.UpTo(history.Pick(w.Rand, 0, 300*ms)), func() { w.orderSkip(c.items[0].p, c.items[0].offset) })
		return fail(failure.Parked)
	case c.c.Failure != nil:
		return failure.Outcome{}
	}
	for i, it := range c.items {
		var o failure.Outcome
		switch {
		case it.behaviour == bad:
			o = fail(failure.Retryable)
		case it.behaviour == poisonous:
			o = fail(failure.Permanent)
		case it.behaviour == flaky && it.times > 0:
			it.times--
			o = fail(failure.Retryable)
		case it.behaviour == nacked && it.times > 0:
			it.times--
			o = fail(failure.Outage)
			o.Delay = history.Pick(w.Rand, 0, 20*ms)
		default:
			continue
		}
		it.failed = it.failed || o.Verdict != failure.Outage
		if w.scenario.Batch && w.Chance(50) {
			o.Indexed, o.Index, o.PrefixPending = true, i, w.Chance(30)
		}
		return o
	}
	return failure.Outcome{}
}

// handled returns the items that an outcome says were handled.
func (c *call) handled(o failure.Outcome) []item {
	switch {
	case o.Verdict == failure.Success:
		return c.items
	case o.Indexed:
		return c.items[:o.Index]
	}
	return nil
}

// ackInCall acks the handled records from index i on, now or later, and then ends the call.
func (m *member) ackInCall(c *call, o failure.Outcome, i int) {
	w := m.w
	for items := c.handled(o); w.scenario.manual() && c.c.Failure == nil && i < len(items); i++ {
		if w.scenario.lateAcks && w.Chance(50) {
			it := items[i]
			m.after(w.UpTo(history.Pick(w.Rand, 5*ms, 60*ms, 500*ms)), func() { m.ack(it, func() {}) })
			continue
		}
		m.ack(items[i], func() { m.ackInCall(c, o, i+1) })
		return
	}
	m.end(c, o)
}

func (m *member) ack(it item, then func()) {
	w := m.w
	kind := delivery.AckOne
	if w.scenario.Ordering == schedule.ByPartition && w.Chance(20) {
		kind = delivery.AckThrough
	}
	counts := it.counts()
	reply, err := m.eng.Ack(it.reading, it.offset, kind, w.Now)
	w.Logf("%v acks %v, kind %d: %v", m, it, kind, err)
	if refused := it.p.troubled && driver.ClassOf(err) != driver.Retriable || errors.Is(err, errInjected) || errors.Is(err, errFenced); counts != (err == nil || refused) || !counts && !errors.Is(err, listener.ErrRevoked) {
		w.Failf("the ack of %v returned %v; still ours: %v", it, err, counts)
	}
	it.finish()
	if kind == delivery.AckThrough && counts {
		it.pass.finished |= it.pass.delivered & below(it.offset)
		it.p.finished |= it.pass.finished
	}
	if reply == nil {
		then()
		return
	}
	asked := w.Now
	m.when(func() bool { return len(reply) > 0 }, func() {
		err := <-reply
		if w.Now-asked > w.scenario.CommitTimeout {
			w.Failf("the ack of %v waited %v", it, w.Now-asked)
		}
		if p := it.p; err == nil && w.scenario.Marks && !p.sought && !covered(p.committed, p.metadata).has(it.offset) {
			w.Failf("the ack of %v returned nil, but the broker has %d %q", it, p.committed, p.metadata)
		}
		then()
	})
}

func (m *member) end(c *call, o failure.Outcome) {
	w := m.w
	if o.Verdict == failure.Success {
		o = m.write(c)
	}
	cut := ended(c.ctx)
	if w.scenario.Sink == engine.Kafka || o.Verdict == failure.Success {
		awaitsAck := w.scenario.manual() && c.c.Failure == nil && (o.Verdict == failure.Success || o.PrefixPending)
		for _, it := range c.handled(o) {
			switch {
			case cut && o.Verdict != failure.Success:
			case awaitsAck:
				it.pass.unacked |= only(it.offset)
			default:
				it.finish()
			}
		}
	}
	if it := c.items[0]; o.Verdict == failure.NotOwner && it.counts() {
		it.h.pass, it.h.disowned = nil, true
	}
	if w.Tracing() {
		w.Logf("%v ends %v: %+v", m, c.items, struct {
			Verdict        failure.Verdict
			Index          int
			Indexed, Later bool
		}{o.Verdict, o.Index, o.Indexed, o.PrefixPending})
	}
	m.calls = slices.DeleteFunc(m.calls, func(v *call) bool { return v == c })
	if o.Verdict == failure.Success {
		if next := c.c.Continue(); next != nil {
			m.start(c.c, next)
			return
		}
	}
	notes, heeded := m.notes, !cut && c.items[0].counts()
	cutShort := o.Verdict != failure.Success && (cut || errors.Is(o.Err, context.Canceled)) || o.Verdict == failure.NotOwner
	if m.eng.Done(c.c, o, w.Now); !cutShort {
		w.checkBreaker(c, o.Verdict == failure.Outage)
	}
	m.pump()
	if o.Verdict != failure.Success && heeded && m.notes == notes && m.eng.Err() == nil {
		w.Failf("the failure of %v was silent", c.items)
	}
}

// write does a successful call's writes, to the transaction or the database.
func (m *member) write(c *call) (o failure.Outcome) {
	w, p := m.w, c.items[0].p
	switch w.scenario.Sink {
	case engine.Kafka:
	case engine.Transaction:
		for _, it := range c.items {
			out := delivery.Outgoing{Topic: "out", Partition: it.p.name.Partition, Key: []byte{byte(it.offset), it.p.topicID[0]}}
			if c.c.Failure != nil || c.skips { // a skip sends nothing, but the model needs its trace
				out.Topic = "dlt"
			}
			o.Sends = append(o.Sends, out)
		}
	case engine.Store:
		row := w.parts[p.name.Partition] // the row outlives its topic
		if row.rowOwner != c.claim.owner || row.row != c.claim.offset {
			return failure.Outcome{Verdict: failure.NotOwner, Err: errHandler}
		}
		outage := failure.Outcome{Verdict: failure.Outage, Err: errInjected, Delay: time.Millisecond}
		if w.fault(5) {
			return outage
		}
		row.row = c.items[len(c.items)-1].offset + 1
		for _, it := range c.items {
			w.takeEffect(it.p, it.offset)
		}
		if w.fault(5) { // the answer is lost
			return outage
		}
		c.claim.offset = row.row
	}
	return o
}
