package member

import (
	"context"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/listener"
)

const (
	watchInterval = time.Second
	pingAfter     = 3 * time.Second // without word from a broker
	watchTimeout  = 4 * time.Second
)

// A watcher is the goroutine that asks the brokers what no fetch tells, from
// Run's start until the stop is complete.
type watcher struct {
	*shared
	wake chan struct{}

	// Guarded by the monitor.
	lastAnswer  clock.Time // from a broker
	unreachable error
}

func newWatcher(s *shared) *watcher { return &watcher{shared: s, wake: make(chan struct{}, 1)} }

// checkNow has the watcher not wait for its next round.
func (w *watcher) checkNow() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// brokerAnswered notes word from a broker. The lock must be held.
func (w *watcher) brokerAnswered(now clock.Time) { w.lastAnswer, w.unreachable = now, nil }

func (w *watcher) run() {
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	for {
		woken := false
		select {
		case <-w.life.Done():
			return
		case <-w.wake:
			woken = true
		case <-tick.C:
		}
		w.cfg.Telemetry.Refresh()
		w.log.Tick()
		w.askBrokers(woken)
	}
}

// askBrokers checks that a broker answers, and reads the end offsets that no
// fetch brings, so that the lag of a paused partition goes on growing.
func (w *watcher) askBrokers(ping bool) {
	ctx, cancel := context.WithTimeout(w.life, watchTimeout)
	defer cancel()
	var names []listener.TopicPartition
	w.mon.read(func(e *engine.Engine, now clock.Time) {
		names = e.Unfetched()
		ping = ping || w.unreachable != nil || now-w.lastAnswer >= pingAfter
	})
	if ping {
		err := w.cfg.Consumer.Ping(ctx)
		w.mon.read(func(_ *engine.Engine, now clock.Time) { w.lastAnswer, w.unreachable = now, err })
		if err != nil {
			return
		}
	}
	if names == nil {
		return
	}
	if ends, err := w.cfg.Consumer.OffsetsAt(ctx, driver.Latest, names); err == nil { // else the lag is a round older
		w.mon.do(func(e *engine.Engine, _ clock.Time) {
			for i, name := range names {
				e.Bounds(name, driver.None, ends[i])
			}
		})
	}
}
