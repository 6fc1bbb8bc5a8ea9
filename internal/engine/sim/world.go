// Package sim runs the real engine against a simulated cluster, client, clock
// and user. A seed chooses the configuration and the history, which replays
// exactly. The promises are checked at every step, against a model that shares
// no code with the engine but the marks decoder.
package sim

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"time"

	"github.com/harken/harken/internal/pace"
	"github.com/harken/harken/internal/testing/agenda"
)

const (
	ms = time.Millisecond

	// Faults and rebalances happen during the storm. After it everything must
	// finish by patience, with no further help.
	storm    = 1500 * ms
	patience = 120 * time.Second
	maxSteps = 200_000
)

// A world is one history.
type world struct {
	rng     *rand.Rand
	plot    plot
	now     time.Duration
	agenda  agenda.Agenda
	seq     int // numbers the claims in the offset store
	parts   []*partition
	logs    []*partition // the same, and those of deleted topics
	members []*member    // the live ones
	skips   []*skipOrder
	pacer   *pace.Pacer // of all members
	breaker breakerModel
	born    int
	ending  bool
	trace   *[]string // nil unless replaying
}

type violation string

// Run plays the history of a seed. If it breaks a promise, the error has the
// seed, the configuration and the last steps.
func Run(seed uint64) error {
	if play(seed, nil) == "" {
		return nil
	}
	var trace []string
	what := play(seed, &trace)
	tail := trace[max(1, len(trace)-60):]
	return fmt.Errorf("seed %d: %s\n%s\n%s", seed, what, trace[0], strings.Join(tail, "\n"))
}

// Trace returns every step of a seed's history.
func Trace(seed uint64) (trace []string) {
	play(seed, &trace)
	return trace
}

func play(seed uint64, trace *[]string) (what string) {
	defer func() {
		switch v := recover().(type) {
		case nil:
		case violation:
			what = string(v)
		default:
			what = fmt.Sprintf("panic: %v\n%s", v, debug.Stack())
		}
	}()
	w := &world{rng: rand.New(rand.NewPCG(seed, 0)), trace: trace}
	w.begin()
	w.runUntil("the healthy partitions are committed", func() bool { return w.now >= storm && w.healthyCaughtUp() })
	w.heal()
	w.runUntil("everything is committed", w.caughtUp)
	w.ending = true
	for _, m := range w.members {
		m.after(0, m.stop)
	}
	w.runUntil("every member has stopped", func() bool { return len(w.members) == 0 })
	w.checkEnd()
	return ""
}

func (w *world) runUntil(what string, done func() bool) {
	for steps, limit := 0, w.now+patience; !done(); steps++ {
		if w.agenda.Empty() || w.now > limit || steps > maxSteps {
			for _, m := range w.members {
				w.logf("%v: %+v", m, m.eng.Status(w.now))
			}
			w.failf("stalled before %s", what)
		}
		at, run := w.agenda.Next()
		w.now = at
		run()
	}
}

func (w *world) after(d time.Duration, run func()) { w.agenda.Add(w.now+d, run) }

func (w *world) failf(format string, args ...any) { panic(violation(fmt.Sprintf(format, args...))) }

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		*w.trace = append(*w.trace, fmt.Sprintf("%9.3fms ", w.now.Seconds()*1000)+fmt.Sprintf(format, args...))
	}
}

func (w *world) chance(percent int) bool { return w.rng.IntN(100) < percent }

// fault is chance, during the storm only.
func (w *world) fault(percent int) bool { return w.now < storm && w.chance(percent) }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rng.Int64N(int64(d) + 1)) }

func pick[T any](w *world, choices ...T) T { return choices[w.rng.IntN(len(choices))] }
