// Package history is the frame of a simulation: a clock, an agenda and a source of chance,
// all of which a seed fixes, and the tests that play many seeds.
package history

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"time"

	"github.com/harken/harken/internal/testing/agenda"
)

// A history has stalled if one RunUntil takes more than this much time, or so many steps.
const (
	patience = 120 * time.Second
	maxSteps = 200_000
)

// A History is one play of a simulation.
type History struct {
	Rand *rand.Rand
	Now  time.Duration
	// Stalled, unless nil, may log what a history that has stalled is waiting for.
	Stalled func()

	agenda agenda.Agenda
	trace  *[]string // nil unless the history is played for its steps
}

type violation string

// Run plays the history of a seed. If it breaks a promise, the error has the seed, the
// first step, which should be the configuration, and the last steps.
func Run(seed uint64, play func(*History)) error {
	if run(seed, play, nil) == "" {
		return nil
	}
	var trace []string
	what := run(seed, play, &trace)
	tail := trace[max(1, len(trace)-60):]
	return fmt.Errorf("seed %d: %s\n%s\n%s", seed, what, trace[0], strings.Join(tail, "\n"))
}

func run(seed uint64, play func(*History), trace *[]string) (what string) {
	defer func() {
		switch v := recover().(type) {
		case nil:
		case violation:
			what = string(v)
		default:
			what = fmt.Sprintf("panic: %v\n%s", v, debug.Stack())
		}
	}()
	play(&History{Rand: rand.New(rand.NewPCG(seed, 0)), trace: trace})
	return ""
}

// RunUntil runs events until done is true, and fails if that takes too long.
func (h *History) RunUntil(what string, done func() bool) {
	for steps, limit := 0, h.Now+patience; !done(); steps++ {
		if h.agenda.Empty() || h.Now > limit || steps > maxSteps {
			if h.Stalled != nil {
				h.Stalled()
			}
			h.Failf("stalled before %s", what)
		}
		at, run := h.agenda.Next()
		h.Now = at
		run()
	}
}

// After puts an event on the agenda.
func (h *History) After(d time.Duration, run func()) { h.agenda.Add(h.Now+d, run) }

// Failf ends the history, because it has broken a promise.
func (h *History) Failf(format string, args ...any) { panic(violation(fmt.Sprintf(format, args...))) }

// Tracing reports whether Logf keeps what it is given.
func (h *History) Tracing() bool { return h.trace != nil }

// Logf notes one step.
func (h *History) Logf(format string, args ...any) {
	if h.trace != nil {
		*h.trace = append(*h.trace, fmt.Sprintf("%9.3fms ", h.Now.Seconds()*1000)+fmt.Sprintf(format, args...))
	}
}

// Chance is true so many times in a hundred.
func (h *History) Chance(percent int) bool { return h.Rand.IntN(100) < percent }

// UpTo returns a duration from 0 to d.
func (h *History) UpTo(d time.Duration) time.Duration {
	return time.Duration(h.Rand.Int64N(int64(d) + 1))
}

// Pick returns one of choices.
func Pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }
