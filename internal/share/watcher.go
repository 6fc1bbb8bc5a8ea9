package share

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/share/engine"
	"github.com/harken/harken/listener"
)

const (
	watchInterval = 2 * time.Second
	watchTimeout  = 4 * time.Second
	// awaitedInterval takes the place of watchInterval while somebody waits to catch up.
	awaitedInterval = 100 * time.Millisecond
	// limitInterval is the time between looks at the group's delivery limit.
	limitInterval = time.Minute
)

// A watcher is the goroutine that asks the brokers what no fetch tells: whether they
// answer, how far the group has come, and whether its delivery limit has changed.
type watcher struct {
	*shared
	heartbeat *heartbeat

	// Guarded by the monitor.
	skips       []*wanted.Skip
	offsets     map[listener.TopicPartition]driver.ShareOffset
	unreachable error
}

func (w *watcher) run() {
	catchUp := w.cfg.CatchUp
	w.sleep(watchInterval, w.heartbeat.joined)
	for limitAt := time.Now(); w.life.Err() == nil; w.sleep(catchUp.nextLook()) {
		w.cfg.Telemetry.Refresh()
		w.log.Tick()
		ctx, cancel := context.WithTimeout(w.life, watchTimeout)
		w.round(ctx)
		if time.Since(limitAt) >= limitInterval {
			limitAt = time.Now()
			w.readLimit(ctx)
		}
		cancel()
	}
}

func (w *watcher) round(ctx context.Context) {
	var skips []*wanted.Skip
	w.mon.read(func(*engine.Engine, clock.Time) { skips = w.skips })
	subscribed := w.heartbeat.subscription()
	topics, err := w.describe(ctx, subscribed)
	w.mon.read(func(*engine.Engine, clock.Time) { w.unreachable = err })
	if err != nil || subscribed == nil {
		return
	}
	progress, err := readProgress(ctx, w.consumer, w.cfg.Group.Name, topics)
	if err == nil {
		stored := slices.Collect(maps.Values(progress.offsets))
		w.mon.do(func(e *engine.Engine, _ clock.Time) { e.SpendSkips(skips, stored) })
		err = progress.addStarts(ctx, w.consumer, w.cfg.Group.startsAt, topics)
	}
	if err == nil {
		w.mon.read(func(*engine.Engine, clock.Time) { w.offsets = progress.offsets })
		w.cfg.CatchUp.advance(subscribed, topics, progress)
	} else if w.life.Err() == nil { // the lag is then a round older
		w.log.Remember(err)
	}
}

func (w *watcher) describe(ctx context.Context, names []string) (map[string]driver.Topic, error) {
	if len(names) == 0 {
		return nil, w.consumer.Ping(ctx)
	}
	return w.consumer.DescribeTopics(ctx, names...)
}

func (w *watcher) readLimit(ctx context.Context) {
	settings, err := w.consumer.GroupConfig(ctx, w.cfg.Group.Name)
	if err != nil {
		return
	}
	if limit, err := deliveryLimit(ctx, w.consumer, settings); err == nil {
		w.mon.do(func(e *engine.Engine, _ clock.Time) { e.SetDeliveryLimit(limit) })
	}
}
