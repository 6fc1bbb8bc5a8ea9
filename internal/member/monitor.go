package member

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/harken/harken/internal/call"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/engine/schedule"
)

// A monitor is an engine behind a mutex, with the clock that it runs by. The
// mutex also guards the fields that the other types of this package mark so.
//
// Whoever has an event reports it inside do, which on the way out hands on
// whatever the engine has decided. No I/O, handler or hook runs under the lock.
type monitor struct {
	start     time.Time
	startCall func(*schedule.Call) // under the lock
	perform   func(engine.Effect)  // under the lock; every effect but Log
	log       func(note.Note)

	mu      sync.Mutex
	engine  *engine.Engine
	stop    context.Context // the engine stops when it ends
	timer   *time.Timer
	timerAt clock.Time
	waiters []*waiter
	tasks   int // goroutines started by spawn
}

// An event is a function that runs under the lock.
type event func(e *engine.Engine, now clock.Time)

func (m *monitor) now() clock.Time { return time.Since(m.start) }

// do reports an event, and carries out what follows from it.
func (m *monitor) do(f event) {
	for _, n := range m.doLocked(f) {
		m.log(n)
	}
}

func (m *monitor) doLocked(f event) (notes []note.Note) {
	m.mu.Lock()
	defer m.unlock()
	now := m.now()
	f(m.engine, now)
	for c := m.nextCall(now); c != nil; c = m.nextCall(now) {
		m.startCall(c)
	}
	for _, effect := range m.engine.Effects() {
		if l, ok := effect.(engine.Log); ok {
			notes = append(notes, l.Note)
		} else {
			m.perform(effect)
		}
	}
	if at := m.engine.Deadline(); at < m.timerAt {
		m.setTimer(at, now)
	}
	m.waiters = slices.DeleteFunc(m.waiters, m.fire)
	return notes
}

// read is do for an event that leaves nothing to be carried out at once.
func (m *monitor) read(f event) {
	m.mu.Lock()
	defer m.unlock()
	f(m.engine, m.now())
}

// unlock, when deferred, releases the lock. A panic under the lock ends the process.
func (m *monitor) unlock() {
	call.CrashIfPanicked(recover())
	m.mu.Unlock()
}

// nextCall returns a call to start. It looks at the stop context itself, so that
// no call starts between the context's end and run's call of Stop. The lock must be held.
func (m *monitor) nextCall(now clock.Time) *schedule.Call {
	if m.stop != nil && !m.engine.Stopping() && m.stop.Err() != nil {
		m.engine.Stop(now)
	}
	return m.engine.Next(now)
}

func (m *monitor) setTimer(at, now clock.Time) {
	if m.timerAt = at; m.timer != nil {
		m.timer.Reset(at - now)
		return
	}
	m.timer = time.AfterFunc(at-now, func() {
		m.do(func(*engine.Engine, clock.Time) { m.timerAt = clock.Never })
	})
}

// spawn starts a goroutine that is counted in tasks. The lock must be held.
func (m *monitor) spawn(f func()) {
	m.tasks++
	go func() {
		returned := false
		defer m.do(func(e *engine.Engine, now clock.Time) {
			if m.tasks--; !returned { // such as by t.Fatal in a hook
				e.Abort(call.ErrGoexit, now)
			}
		})
		f()
		returned = true
	}()
}

// A waiter is a function to call once a condition on the guarded state holds.
type waiter struct {
	holds func(*engine.Engine) bool
	then  func()
}

func (m *monitor) fire(w *waiter) bool {
	ok := w.holds(m.engine)
	if ok {
		w.then()
	}
	return ok
}

// when calls then, once, as soon as holds is true after an event. Both run under
// the lock, which must be held for when and for the cancel that it returns.
func (m *monitor) when(holds func(*engine.Engine) bool, then func()) (cancel func()) {
	w := &waiter{holds, then}
	m.waiters = append(m.waiters, w)
	return func() { m.waiters = slices.DeleteFunc(m.waiters, func(v *waiter) bool { return v == w }) }
}

// await waits until holds is true, and reports false if the deadline comes first.
func (m *monitor) await(holds func(*engine.Engine) bool, deadline clock.Time) (ok bool) {
	done := make(chan struct{})
	var cancel func()
	m.do(func(*engine.Engine, clock.Time) { cancel = m.when(holds, func() { close(done) }) })
	var late <-chan time.Time
	if deadline != clock.Never {
		late = time.After(deadline - m.now())
	}
	select {
	case <-done:
		return true
	case <-late:
	}
	m.read(func(e *engine.Engine, _ clock.Time) {
		cancel()
		ok = holds(e)
	})
	return ok
}
