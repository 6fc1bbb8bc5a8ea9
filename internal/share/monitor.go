package share

import (
	"context"
	"sync"
	"time"

	"github.com/harken/harken/internal/call"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/share/engine"
)

// A monitor is an engine behind a mutex, with the clock that it runs by. The mutex also
// guards the fields that the other types of this package mark so. No I/O, handler or
// hook runs under it.
type monitor struct {
	start        time.Time
	startCall    func(*engine.Call, clock.Time) // under the lock, as is startRequest
	startRequest func(*engine.Request)
	// These are closed when the engine begins to stop, and when it has stopped.
	stopping, stopped chan struct{}

	mu       sync.Mutex
	engine   *engine.Engine
	stop     context.Context // the engine stops when it ends
	timer    *time.Timer
	timerAt  clock.Time
	unlocked []func()
}

// An event is a function that runs under the lock.
type event func(e *engine.Engine, now clock.Time)

func newMonitor() *monitor {
	m := &monitor{start: time.Now(), stopping: make(chan struct{}), stopped: make(chan struct{}), stop: context.Background(), timerAt: clock.Never}
	m.timer = time.AfterFunc(time.Hour, func() { m.do(func(*engine.Engine, clock.Time) { m.timerAt = clock.Never }) })
	m.timer.Stop()
	return m
}

// do reports an event, and carries out what follows from it.
func (m *monitor) do(f event) {
	var unlocked []func()
	m.read(func(e *engine.Engine, now clock.Time) {
		f(e, now)
		if !e.Stopping() && m.stop.Err() != nil { // Run's own call of Stop may not have come yet
			e.Stop(now)
		}
		for c := e.NextCall(now); c != nil; c = e.NextCall(now) {
			m.startCall(c, now)
		}
		for r := e.NextRequest(now); r != nil; r = e.NextRequest(now) {
			m.startRequest(r)
		}
		closeIf(e.Stopping(), m.stopping)
		closeIf(e.Stopped(), m.stopped)
		if at := e.Deadline(now); e.Stopped() {
			m.timer.Stop()
		} else if at < m.timerAt {
			m.timerAt = at
			m.timer.Reset(at - now)
		}
		unlocked, m.unlocked = m.unlocked, nil
	})
	for _, f := range unlocked {
		f()
	}
}

// read is do for an event that leaves nothing to be carried out.
func (m *monitor) read(f event) {
	m.mu.Lock()
	defer func() {
		call.CrashIfPanicked(recover())
		m.mu.Unlock()
	}()
	f(m.engine, time.Since(m.start))
}

// later has do call f once it has released the lock, which must be held.
func (m *monitor) later(f func()) { m.unlocked = append(m.unlocked, f) }

func closeIf(condition bool, c chan struct{}) {
	if !condition {
		return
	}
	select {
	case <-c:
	default:
		close(c)
	}
}
