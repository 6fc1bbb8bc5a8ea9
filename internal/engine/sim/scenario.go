package sim

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/pace"
	"github.com/harken/harken/internal/testing/history"
	"github.com/harken/harken/listener"
)

// A scenario is what a seed chooses before its history starts.
type scenario struct {
	engine.Config
	eager       bool // a rebalance revokes everything
	commitFault int  // percent of commits
	seeks       bool
	lateAcks    bool
	deletes     bool // a topic is deleted and created again
	orders      bool // records are parked and skipped, and the workers and the rate limit change
	breaker     int
	backOff     time.Duration

	trouble, gaps int // percent of records
	delays        bool
}

func (p *scenario) manual() bool {
	return p.Mode == ackmode.Manual || p.Mode == ackmode.ManualImmediate
}

func (w *world) chooseScenario() scenario {
	c := engine.Config{
		Mode: history.Pick(w.Rand, ackmode.Record, ackmode.Batch, ackmode.Time, ackmode.Count, ackmode.CountTime,
			ackmode.Manual, ackmode.ManualImmediate, ackmode.Auto),
		AckCount:         history.Pick(w.Rand, 1, 3, 20),
		AckTime:          history.Pick(w.Rand, 20*ms, 400*ms),
		Async:            w.Chance(30),
		Reports:          w.Chance(30),
		MaxPoll:          history.Pick(w.Rand, 1, 3, 8, 500),
		Workers:          history.Pick(w.Rand, 1, 1, 2, 6),
		Ordering:         history.Pick(w.Rand, schedule.ByPartition, schedule.ByKey, schedule.ByKey, schedule.Unordered),
		MaxInFlight:      history.Pick(w.Rand, 1, 4, 16, 10_000),
		MaxInFlightBytes: history.Pick(w.Rand, 4*len(payload), 30*len(payload), 1<<20),
		CommitTimeout:    200 * ms,
		DrainTimeout:     300 * ms,
		IdleAfter:        time.Second,
		Retries:          failure.Retries{Attempts: history.Pick(w.Rand, 1, 2, 4, -1)},
		MaxDelay:         faultsEnd,
		Context:          context.Background(),
		CommitBackOff:    backoff.NewConstantBackOff(30 * ms),
	}
	p := scenario{eager: w.Chance(40), commitFault: history.Pick(w.Rand, 0, 0, 10, 40), seeks: w.Chance(30), lateAcks: w.Chance(60)}
	delay, retries := history.Pick(w.Rand, 0, 5*ms, 150*ms), history.Pick[uint64](w.Rand, 100, 100, 1)
	c.BackOff = func() backoff.BackOff { return backoff.WithMaxRetries(backoff.NewConstantBackOff(delay), retries) }
	if c.Batch = c.Mode != ackmode.Record && w.Chance(50); c.Batch {
		c.BatchWait = history.Pick(w.Rand, 0, 0, 30*ms)
	}
	if p.Config = c; !p.manual() {
		p.Sink = history.Pick(w.Rand, engine.Kafka, engine.Kafka, engine.Transaction, engine.Store)
	}
	if p.Sink == engine.Store {
		p.Ordering = schedule.ByPartition
	}
	p.TopicIDs = w.Chance(85)
	p.Marks = p.Sink == engine.Kafka && p.TopicIDs
	p.deletes = p.TopicIDs && !p.seeks && w.Chance(40)
	p.trouble, p.gaps, p.delays = history.Pick(w.Rand, 0, 10, 40), history.Pick(w.Rand, 0, 25), w.Chance(15)
	p.orders, p.breaker, p.backOff = w.Chance(40), history.Pick(w.Rand, 0, 0, 1, 3), delay
	return p
}

// A behaviour is what the handler does with a record.
type behaviour uint8

const (
	good      behaviour = iota
	flaky               // fails a few times
	bad                 // always fails, as by a panic
	poisonous           // fails with a permanent error
	nacked              // meets an outage a few times
	refused             // its handler sends what the broker will not take
	foreign             // is meant for another group
)

func (w *world) begin() {
	w.scenario = w.chooseScenario()
	w.Logf("%+v", w.scenario.summary())
	w.pacer = pace.New(pace.Config{Breaker: w.scenario.breaker, BackOff: w.scenario.BackOff})
	for i, n := 0, 1+w.Rand.IntN(3); i < n; i++ {
		name := listener.TopicPartition{Topic: "t", Partition: int32(i)}
		if i == n-1 {
			name.Topic = "last"
		}
		p := w.newPartition(name, 1)
		w.parts = append(w.parts, p)
		size := p.size
		p.end = w.Rand.Int64N(size + 1)
		for range 3 {
			w.After(w.UpTo(faultsEnd), func() { w.produce(p, p.end+w.Rand.Int64N(size-p.end+1)) })
		}
		w.After(faultsEnd, func() { w.produce(p, size) })
	}
	w.join()
	for range w.Rand.IntN(10) {
		w.After(w.UpTo(history.Pick(w.Rand, faultsEnd/8, faultsEnd)), w.disturb)
	}
	for i := 0; w.scenario.orders && i < 4; i++ {
		w.After(w.UpTo(history.Pick(w.Rand, faultsEnd/8, faultsEnd)), func() {
			if len(w.members) > 0 {
				m := history.Pick(w.Rand, w.members...)
				m.after(0, history.Pick(w.Rand, m.skipAnything, m.changePace))
			}
		})
	}
	w.After(faultsEnd, func() {
		for _, m := range w.members {
			m.after(0, func() { m.pause(wanted.Pauses{}) })
		}
	})
}

func (w *world) newPartition(name listener.TopicPartition, generation byte) *partition {
	p := &partition{name: name, topicID: driver.TopicID{generation}, size: int64(4 + w.Rand.IntN(20)), committed: -1, row: -1}
	for offset := range p.size {
		if w.Chance(w.scenario.gaps) {
			continue // compacted away, or a transaction marker
		}
		r := &record{key: uint64(w.Rand.IntN(4)), times: 1 + w.Rand.IntN(3)}
		if w.Chance(w.scenario.trouble) {
			r.behaviour = w.chooseBehaviour()
		}
		r.parks = w.scenario.orders && w.Chance(40)
		if w.scenario.delays && w.Chance(20) {
			r.due = w.UpTo(faultsEnd)
		}
		p.records[offset] = r
	}
	w.logs = append(w.logs, p)
	return p
}

func (w *world) chooseBehaviour() behaviour {
	f := history.Pick(w.Rand, flaky, flaky, bad, poisonous, nacked, refused, foreign)
	if f == refused && w.scenario.Sink != engine.Transaction || w.scenario.Attempts < 0 && (f == bad || f == refused) {
		return flaky
	}
	return f
}

func (w *world) produce(p *partition, end int64) {
	p.end = end
	for _, m := range w.members {
		m.wakePoller()
	}
}

// disturb does one thing to the group.
func (w *world) disturb() {
	if len(w.members) == 0 || len(w.members) < 3 && w.Chance(30) {
		w.join()
		return
	}
	switch {
	case w.scenario.deletes && w.Chance(30):
		w.deleteTopic()
		return
	case w.Chance(8):
		w.forbid()
		return
	}
	m := history.Pick(w.Rand, w.members...)
	m.after(0, history.Pick(w.Rand, m.stop, m.crash, m.evict, m.togglePause, m.togglePause, m.seek, m.seek, m.stealRow, m.replaceClient))
}

type summary struct {
	Mode                                        ackmode.Mode
	Sink                                        engine.Sink
	Ordering                                    schedule.Ordering
	Workers, MaxPoll, MaxInFlight, Bytes, Tries int
	Batch, Async, Marks, Eager                  bool
	Breaker                                     int
}

func (p *scenario) summary() summary {
	return summary{p.Mode, p.Sink, p.Ordering, p.Workers, p.MaxPoll, p.MaxInFlight, p.MaxInFlightBytes, p.Attempts, p.Batch, p.Async, p.Marks, p.eager, p.breaker}
}
