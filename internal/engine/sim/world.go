// Package sim runs the real engine against a simulated cluster, client, clock
// and user. A seed chooses the configuration and the history, which replays
// exactly. The promises are checked at every step, against a model that shares
// no code with the engine but the marks decoder.
package sim

import (
	"time"

	"github.com/harken/harken/internal/pace"
	"github.com/harken/harken/internal/testing/history"
)

const (
	ms = time.Millisecond

	// Faults and rebalances happen only before faultsEnd. After it everything must
	// finish with no further help.
	faultsEnd = 1500 * ms
)

// A world is one history.
type world struct {
	*history.History
	scenario scenario
	seq      int // numbers the claims in the offset store
	parts    []*partition
	logs     []*partition // the same, and those of deleted topics
	members  []*member    // the live ones
	skips    []*skipOrder
	pacer    *pace.Pacer // of all members
	breaker  breakerModel
	lastID   int
	ending   bool
}

// Play is one history, for package history.
func Play(h *history.History) {
	w := &world{History: h}
	w.Stalled = func() {
		for _, m := range w.members {
			w.Logf("%v: %+v", m, m.eng.Status(w.Now))
		}
	}
	w.begin()
	w.RunUntil("the healthy partitions are committed", func() bool { return w.Now >= faultsEnd && w.healthyCaughtUp() })
	w.heal()
	w.RunUntil("everything is committed", w.caughtUp)
	w.ending = true
	for _, m := range w.members {
		m.after(0, m.stop)
	}
	w.RunUntil("every member has stopped", func() bool { return len(w.members) == 0 })
	w.checkEnd()
}

// fault is Chance, but false from faultsEnd on.
func (w *world) fault(percent int) bool { return w.Now < faultsEnd && w.Chance(percent) }
