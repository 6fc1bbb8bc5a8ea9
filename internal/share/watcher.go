package share

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/share/engine"
)

const (
	watchInterval = 2 * time.Second
	watchTimeout  = 4 * time.Second
	// awaitedInterval takes the place of watchInterval while somebody waits to catch up.
	awaitedInterval = 100 * time.Millisecond
	// limitsInterval is the time between looks at the group's limits.
	limitsInterval = time.Minute
)

// A watcher is the goroutine that asks the brokers what no fetch tells: whether they
// answer, how far the group has come, whether it has other members, and what its limits
// are. A container has one, which its first member runs.
type watcher struct {
	members []*Member

	mu   sync.Mutex
	seen seen
}

// seen is what the watcher last found. Its maps never change.
type seen struct {
	progress
	limits
	unreachable error
	skips       []*wanted.Skip // that are in force
}

func (w *watcher) read() seen {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen
}

func (w *watcher) update(change func(*seen)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.seen)
}

func (w *watcher) run() {
	first := w.members[0]
	first.sleep(watchInterval, first.heartbeat.joined)
	for limitsAt := time.Now(); first.life.Err() == nil; first.sleep(first.cfg.CatchUp.nextLook()) {
		first.cfg.Telemetry.Refresh()
		ctx, cancel := context.WithTimeout(first.life, watchTimeout)
		w.readProgress(ctx, first)
		w.releaseHeldUp(ctx, first)
		if time.Since(limitsAt) >= limitsInterval {
			limitsAt = time.Now()
			w.readLimits(ctx, first)
		}
		cancel()
		for _, m := range w.members {
			m.log.Tick()
			m.warnOfFullWindows()
		}
	}
}

func (w *watcher) readProgress(ctx context.Context, m *Member) {
	skips, subscribed := w.read().skips, m.heartbeat.subscription()
	topics, err := describe(ctx, m.consumer, subscribed)
	if w.update(func(s *seen) { s.unreachable = err }); err != nil || subscribed == nil {
		return
	}
	progress, err := readProgress(ctx, m.consumer, m.cfg.Group.Name, topics)
	if err == nil {
		stored := slices.Collect(maps.Values(progress.offsets))
		m.mon.do(func(e *engine.Engine, _ clock.Time) { e.SpendSkips(skips, stored) })
		err = progress.addStarts(ctx, m.consumer, m.cfg.Group.startsAt, topics)
	}
	if err == nil {
		w.update(func(s *seen) { s.progress = progress })
		m.cfg.CatchUp.advance(subscribed, topics, progress)
	} else if m.life.Err() == nil { // the lag is then a round older
		m.log.Remember(err)
	}
}

func describe(ctx context.Context, c driver.Cluster, names []string) (map[string]driver.Topic, error) {
	if len(names) == 0 {
		return nil, c.Ping(ctx)
	}
	return c.DescribeTopics(ctx, names...)
}

// releaseHeldUp has the members whose workers are all in slow calls release the records
// that wait for them. That uses up a delivery, so it is done only if the group has
// another member to take them.
func (w *watcher) releaseHeldUp(ctx context.Context, first *Member) {
	heldUp := slices.DeleteFunc(slices.Clone(w.members), func(m *Member) (flowing bool) {
		m.mon.read(func(e *engine.Engine, now clock.Time) { flowing = !e.HeldUp(now) })
		return flowing
	})
	if len(heldUp) == 0 {
		return
	}
	if all, _ := first.consumer.ShareMembers(ctx, first.cfg.Group.Name); len(all) > len(heldUp) {
		for _, m := range heldUp {
			m.mon.do((*engine.Engine).ReleaseWaiting)
		}
	}
}

func (w *watcher) readLimits(ctx context.Context, first *Member) {
	settings, err := first.consumer.GroupConfig(ctx, first.cfg.Group.Name)
	if err != nil {
		return
	}
	if limits, err := limitsOf(ctx, first.consumer, settings); err == nil {
		w.update(func(s *seen) { s.limits = limits })
		for _, m := range w.members {
			m.mon.do(func(e *engine.Engine, _ clock.Time) { e.SetDeliveryLimit(limits.deliveries) })
		}
	}
}
