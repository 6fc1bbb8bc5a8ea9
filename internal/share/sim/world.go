// Package sim runs the real engine of a share group against a simulated cluster, clock
// and user. A seed chooses the configuration and the history, which replays exactly. The
// promises are checked at every step, against a model that shares no code with the engine.
package sim

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/testing/history"
)

const (
	ms = time.Millisecond

	// Faults, stops and orders happen only before faultsEnd. After it everything must
	// finish with no further help.
	faultsEnd = 3 * time.Second
	lock      = 600 * ms
)

// A scenario is what a seed chooses at the start.
type scenario struct {
	// faultless leaves out every fault, stop and pause, so that no record may be delivered twice.
	faultless                      bool
	brokers, partitions, members   int
	records                        int // in each partition
	limit, window                  int // the broker's deliveries, and its offsets in flight
	mode                           ackmode.Mode
	async, batch                   bool
	workers, maxPoll, maxInFlight  int
	attempts, breaker              int
	rate                           float64
	recoverer                      recoverer
	batchWait, delay, drainTimeout time.Duration
}

type recoverer uint8

const (
	noRecoverer recoverer = iota
	deadLetters
	parking
)

// A world is one history.
type world struct {
	*history.History
	scenario   scenario
	partitions []*partition
	members    []*member // the live ones
	skips      []*wanted.Skip
	lastID     int
}

// Play is one history, for package history.
func Play(h *history.History) {
	w := &world{History: h, scenario: newScenario(h.Rand)}
	w.Logf("%+v", w.scenario)
	for n := range w.scenario.partitions {
		w.partitions = append(w.partitions, w.newPartition(int32(n)))
	}
	for range w.scenario.members {
		w.join()
	}
	w.After(0, w.disturb)
	w.After(0, w.watch)
	w.RunUntil("every record is finished", func() bool { return w.Now >= faultsEnd && w.allFinished() })
	for _, m := range slices.Clone(w.members) {
		m.replaced = false
		m.stop()
	}
	w.RunUntil("every member has stopped", func() bool { return len(w.members) == 0 })
}

func newScenario(r *rand.Rand) scenario {
	p := scenario{
		faultless: r.IntN(4) == 0, brokers: history.Pick(r, 1, 1, 3), partitions: history.Pick(r, 1, 2, 4), members: history.Pick(r, 1, 2, 3),
		records: history.Pick(r, 3, 10, 25), limit: history.Pick(r, 2, 3, 5, 5), window: history.Pick(r, 8, 100),
		mode:  history.Pick(r, ackmode.Batch, ackmode.Batch, ackmode.Record, ackmode.Manual, ackmode.ManualImmediate),
		async: r.IntN(5) == 0, workers: history.Pick(r, 1, 2, 8), maxPoll: history.Pick(r, 2, 5, 50), maxInFlight: history.Pick(r, 3, 10, 1000),
		attempts: history.Pick(r, 1, 3), breaker: history.Pick(r, 0, 0, 2), rate: history.Pick(r, 0.0, 0, 0, 40),
		recoverer: history.Pick(r, noRecoverer, deadLetters, deadLetters, parking), delay: history.Pick(r, 0, 0, 0, 700*ms),
		drainTimeout: history.Pick(r, 50*ms, 5*time.Second),
	}
	if p.batch = p.mode != ackmode.Record && r.IntN(3) == 0; p.batch {
		p.batchWait = history.Pick(r, 0, 30*ms)
	}
	if p.recoverer == noRecoverer {
		p.attempts = -1
	}
	return p
}

func (p *scenario) manual() bool {
	return p.mode == ackmode.Manual || p.mode == ackmode.ManualImmediate
}

// fault is Chance, but false from faultsEnd on and in a faultless scenario.
func (w *world) fault(percent int) bool {
	return !w.scenario.faultless && w.Now < faultsEnd && w.Chance(percent)
}

// disturb does something to a member or a partition now and then, until faultsEnd.
func (w *world) disturb() {
	if w.scenario.faultless {
		return
	}
	if w.Now >= faultsEnd {
		for _, m := range w.members {
			m.pause(wanted.Pauses{})
		}
		return
	}
	w.After(w.UpTo(600*ms), w.disturb)
	p := history.Pick(w.Rand, w.partitions...)
	if len(w.members) == 0 {
		return
	}
	switch m := history.Pick(w.Rand, w.members...); w.Rand.IntN(8) {
	case 0:
		m.crash()
	case 1:
		m.replaced = true
		m.stop()
	case 2:
		m.pause(w.somePauses(p))
	case 3:
		m.pause(wanted.Pauses{})
	case 4:
		m.setWorkers(1 + w.Rand.IntN(4))
	case 5:
		w.moveLeader(p)
	case 6:
		w.skip(p, history.Pick(w.Rand, p.records...))
	case 7:
		m.assign(w.somePartitions())
	}
}

// watch checks what can be seen only over time, and does an operator's work.
func (w *world) watch() {
	w.After(100*ms, w.watch)
	for _, m := range slices.Clone(w.members) {
		m.checkNotIdle()
		if w.Now >= faultsEnd || w.Chance(30) {
			m.assign(w.partitions)
		}
		m.spendSkips()
		if !w.scenario.faultless {
			m.do(func() { m.eng.ReleaseWaiting(w.Now) })
		}
	}
}

func (w *world) somePartitions() []*partition {
	return slices.DeleteFunc(slices.Clone(w.partitions), func(*partition) bool { return w.Chance(50) })
}

// skip gives every member an order to skip r.
func (w *world) skip(p *partition, r *record) {
	if r.gap || r.ordered {
		return
	}
	w.Logf("order to skip %v", r)
	r.ordered = true
	w.skips = append(slices.Clip(w.skips), &wanted.Skip{TopicPartition: p.name.TopicPartition, Offset: r.offset, TopicID: p.name.TopicID.String()})
	for _, m := range slices.Clone(w.members) {
		m.applyWanted()
	}
}

func (w *world) allFinished() bool {
	return !slices.ContainsFunc(w.partitions, func(p *partition) bool { return p.start() < len(p.records) })
}
