// Package flowsim runs the real engine under a steady load, in simulated time, to
// check its flow control: the bound on memory, that no partition starves, and that
// little is fetched twice. Package sim has the faults; this has the long logs.
package flowsim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/fetch"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/testing/agenda"
	"github.com/harken/harken/listener"
)

// A Log is one partition's records.
type Log struct {
	Backlog   int64
	PerSecond float64       // further records
	Delay     time.Duration // of each, from when it is written
	Blocked   bool          // its handler meets an outage that never ends
}

// A Load is what one member is given to do.
type Load struct {
	Logs             []Log
	Size             int // of each record
	Keys             int // in each partition; 0 orders by partition
	Workers          int
	Call             time.Duration
	MaxInFlightBytes int
	Lasts            time.Duration
}

// A Result is what came of a Load.
type Result struct {
	Handled []int64 // by partition
	// Refetched is the records that were fetched for each one that was read.
	Refetched float64
	// MostHeld is the greatest size of the records that were polled and not finished.
	MostHeld int
	// LongestWait is the longest that a record without a backlog before it was
	// due and not delivered.
	LongestWait time.Duration
}

type partition struct {
	Log
	name            listener.TopicPartition
	fetchAt, polled int64 // the client's positions
	toldEnd, paused bool
}

func (p *partition) end(now time.Duration) int64 { return p.Backlog + int64(p.PerSecond*now.Seconds()) }

func (p *partition) due(offset int64) time.Duration {
	if offset < p.Backlog {
		return p.Delay
	}
	return time.Duration(float64(offset+1-p.Backlog)/p.PerSecond*float64(time.Second)) + p.Delay
}

type world struct {
	Load
	Result
	agenda  agenda.Agenda
	now     clock.Time
	rng     *rand.Rand
	value   []byte
	parts   []*partition
	client  client
	eng     *engine.Engine
	timerAt clock.Time
	batch   driver.Batch
	asleep  func() bool // while the poller waits, whether it should go on
}

// Run plays a load. It panics if a partition is delivered out of order.
func Run(l Load, seed uint64) Result {
	w := &world{Load: l, rng: rand.New(rand.NewPCG(seed, 0)), value: make([]byte, l.Size), timerAt: clock.Never}
	w.client.w, w.Handled = w, make([]int64, len(l.Logs))
	cfg := engine.Config{
		Mode: ackmode.Batch, MaxPoll: 500, Workers: l.Workers, MaxInFlight: 10_000, MaxInFlightBytes: l.MaxInFlightBytes,
		CommitTimeout: time.Minute, DrainTimeout: time.Minute, IdleAfter: time.Hour, AckTime: time.Hour, MaxDelay: time.Hour,
		Retries:       failure.Retries{Attempts: 1, BackOff: func() backoff.BackOff { return backoff.NewConstantBackOff(time.Hour) }},
		CommitBackOff: new(backoff.ZeroBackOff),
		Context:       context.Background(), NewSource: func(*schedule.Reading) delivery.Source { return nil },
	}
	if l.Keys > 0 {
		cfg.Ordering = schedule.ByKey
	}
	w.eng = engine.New(cfg)
	w.batch = driver.Batch{MaxBytes: 1 + l.MaxInFlightBytes/8, RoomOf: func(name listener.TopicPartition) driver.Room {
		w.eng.Bounds(name, 0, w.parts[name.Partition].end(w.now))
		return w.eng.Room(name)
	}}
	var names []listener.TopicPartition
	for i, log := range l.Logs {
		names = append(names, listener.TopicPartition{Topic: "t", Partition: int32(i)})
		w.parts = append(w.parts, &partition{Log: log, name: names[i]})
	}
	w.eng.Assign(names, w.now)
	w.after(0, w.client.fetch)
	w.after(time.Millisecond, w.turn)
	for w.now < l.Lasts {
		at, run := w.agenda.Next()
		w.now = at
		run()
		w.pump()
	}
	read := w.client.queued
	for _, p := range w.parts {
		read += int(p.polled)
	}
	w.Refetched = float64(w.client.fetched) / float64(read)
	return w.Result
}

func (w *world) after(d time.Duration, run func()) { w.agenda.Add(w.now+d, run) }

// pump carries out what the engine has decided.
func (w *world) pump() {
	for c := w.eng.Next(w.now); c != nil; c = w.eng.Next(w.now) {
		w.call(c, c.First())
	}
	for _, f := range w.eng.Effects() {
		switch f := f.(type) {
		case engine.FindPositions:
			var found []engine.Position
			for _, q := range f.Queries {
				found = append(found, engine.Position{Query: q})
			}
			w.after(0, func() { w.eng.PositionsFound(found, w.now) })
		case engine.RunOnAssigned:
			w.after(0, func() { w.eng.OnAssignedDone(f, nil, w.now) })
		}
	}
	if w.eng.TakeCommit() != nil {
		w.after(time.Millisecond, func() { w.eng.Committed(nil, failure.Outcome{}, w.now) })
	}
	if at := w.eng.Deadline(); at < w.timerAt {
		w.timerAt = at
		w.after(max(at-w.now, 0), func() { w.timerAt = clock.Never })
	}
	if w.asleep != nil && (w.eng.PlanChanged() || w.asleep()) {
		w.asleep = nil
		w.after(0, w.turn)
	}
}

// turn is one turn of the poll loop.
func (w *world) turn() {
	plan := w.eng.Plan(w.now)
	w.client.apply(plan)
	w.batch.MaxRecords = plan.MaxRecords
	w.measure()
	switch {
	case plan.WaitUntil != 0:
		w.asleep = func() bool { return w.now >= plan.WaitUntil || w.eng.CanPoll() }
		w.after(plan.WaitUntil-w.now, func() {})
	case len(w.client.queue) == 0:
		w.asleep = func() bool {
			if len(w.client.queue) > 0 {
				w.asleep = nil
				w.poll()
			}
			return false
		}
	default:
		w.poll()
	}
}

func (w *world) poll() {
	w.client.poll(&w.batch)
	w.after(time.Duration(len(w.batch.Messages))*recordPollTime, func() {
		arrivals := make([]fetch.Arrival, len(w.batch.Messages))
		for i := range arrivals {
			m := &w.batch.Messages[i]
			if arrivals[i].Message = m; !m.End {
				arrivals[i].Due, arrivals[i].OrderHash = w.parts[m.Partition].due(m.Offset), w.rng.Uint64N(uint64(max(w.Keys, 1)))
			}
		}
		w.eng.Polled(arrivals, w.now)
		w.batch.Reset()
		w.after(0, w.turn)
	})
}

// measure counts what the member holds from the outside: all that the client has
// delivered, and the handler has not finished.
func (w *world) measure() {
	var held int64
	for i, p := range w.parts {
		held += p.polled - w.Handled[i]
	}
	w.MostHeld = max(w.MostHeld, int(held)*w.Size)
}

func (w *world) call(c *schedule.Call, en *schedule.Entry) {
	p, handled := w.parts[en.Partition], &w.Handled[en.Partition]
	if p.Blocked {
		w.after(w.Call, func() { w.eng.Done(c, failure.Outcome{Verdict: failure.Outage, Err: context.Canceled}, w.now) })
		return
	}
	if w.Keys == 0 && en.Offset != *handled || w.now < p.due(en.Offset) {
		panic(fmt.Sprintf("%v@%d is early, or out of order after %d", p.name, en.Offset, *handled))
	}
	if p.Backlog == 0 {
		w.LongestWait = max(w.LongestWait, w.now-p.due(en.Offset))
	}
	w.after(w.Call, func() {
		*handled++
		if next := c.Continue(); next != nil {
			w.call(c, next)
		} else {
			w.eng.Done(c, failure.Outcome{}, w.now)
		}
	})
}
