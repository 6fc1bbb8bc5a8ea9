package member

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/listener"
)

const (
	watchInterval = time.Second
	// fullRound is the time between rounds that look at everything: whether a broker
	// answers, which topics exist, and whether quiet partitions have records.
	fullRound    = 3 * time.Second
	watchTimeout = 4 * time.Second
	// leastRest keeps a stream of errors from becoming a stream of queries.
	leastRest = 100 * time.Millisecond
)

// A watcher is the goroutine that asks the brokers what no fetch tells, from the
// member's start until its stop is complete. It has the member replaced when a
// topic has been created again, or the client has silently stopped delivering.
type watcher struct {
	*shared
	assigner  *assigner
	wake      await.Signal
	rejoined  atomic.Bool             // so a static member's id may have changed
	described map[string]driver.Topic // in the last full round

	// Guarded by the monitor.
	topics      []string                  // the subscription
	ids         map[string]driver.TopicID // as this client has first seen them
	unreachable error
}

func newWatcher(s *shared) *watcher {
	return &watcher{shared: s, assigner: &assigner{shared: s}, wake: await.NewSignal(), ids: map[string]driver.TopicID{}}
}

// checkNow has the watcher make a full round at once.
func (w *watcher) checkNow() { w.wake.Raise() }

func (w *watcher) subscription() (topics []string) {
	w.mon.read(func(*engine.Engine, clock.Time) { topics = w.topics })
	return topics
}

// joined tells the watcher that the member has joined its group, and been given ps.
func (w *watcher) joined(ps []listener.TopicPartition) {
	if w.cfg.InstanceID != "" {
		w.rejoined.Store(true)
		w.checkNow()
	}
	if c := w.cfg.CatchUp; c != nil {
		c.assigned(w.life, w.Consumer, w.subscription(), ps)
	}
}

func (w *watcher) run() {
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	for lastFull := w.mon.now(); ; {
		asked := false
		select {
		case <-w.life.Done():
			return
		case <-w.wake:
			asked = true
		case <-tick.C:
		}
		w.cfg.Telemetry.Refresh()
		w.log.Tick()
		now := w.mon.now()
		full := asked || now-lastFull >= fullRound-watchInterval/2
		if full {
			lastFull = now
		}
		if w.round(full); asked {
			await.Sleep(w.life, leastRest)
		}
	}
}

func (w *watcher) round(full bool) {
	ctx, cancel := context.WithTimeout(w.life, watchTimeout)
	defer cancel()
	var topics []string
	var unfetched []listener.TopicPartition
	w.mon.read(func(e *engine.Engine, _ clock.Time) {
		full = full || w.unreachable != nil
		topics, unfetched = w.topics, e.Unfetched(full)
	})
	if full {
		described, err := w.describe(ctx, topics)
		w.mon.read(func(*engine.Engine, clock.Time) { w.unreachable = err })
		if err != nil {
			w.noEnds(unfetched)
			return
		}
		if w.rejoined.Swap(false) && !w.identity.learnMemberID(ctx, w.Consumer) {
			w.rejoined.Store(true)
		}
		w.described = described
		w.assigner.update(described)
	}
	// One partition that cannot answer would fail the query for all.
	silent := func(p listener.TopicPartition) bool {
		t := w.described[p.Topic]
		return t.Err != nil || slices.Contains(t.Leaderless, p.Partition)
	}
	w.noEnds(slices.DeleteFunc(slices.Clone(unfetched), func(p listener.TopicPartition) bool { return !silent(p) }))
	w.readEnds(ctx, slices.DeleteFunc(unfetched, silent))
	w.mon.do(w.replaceIfStarved)
}

// describe asks for the named topics, or only whether a broker answers if there
// are none, and tells the engine of them. A missing topic has an Err too.
func (w *watcher) describe(ctx context.Context, names []string) (map[string]driver.Topic, error) {
	if len(names) == 0 {
		return nil, w.Consumer.Ping(ctx)
	}
	found, err := w.Consumer.DescribeTopics(ctx, names...)
	if err != nil {
		return nil, err
	}
	topics := make(map[string]driver.Topic, len(names))
	w.mon.do(func(e *engine.Engine, now clock.Time) {
		for _, name := range names {
			t, exists := found[name]
			if !exists {
				t.Err = &driver.Error{Class: driver.Rejected, Code: driver.UnknownTopicOrPartition, Topic: name, Err: fmt.Errorf("topic %q does not exist", name)}
			}
			if topics[name] = t; t.Err != nil {
				e.TopicFailed(name, t.Err)
				continue
			}
			w.wasRecreated(name, t.ID)
			e.TopicFound(name, t.ID)
			// Clients keep positions and leader epochs by the topic's name, so only a
			// new one is sure to know nothing of the old topic.
			if w.ids[name] = cmp.Or(w.ids[name], t.ID); w.ids[name].Differs(t.ID) {
				e.Replace(&recreatedError{name}, now)
			}
		}
	})
	return topics, nil
}

// A recreatedError is the reason for replacing a client that has read an earlier
// topic of the same name.
type recreatedError struct{ topic string }

func (e *recreatedError) Error() string {
	return fmt.Sprintf("topic %q has been deleted and created again", e.topic)
}

// readEnds reads the end offsets that no fetch brings. That keeps the lag of a
// paused partition growing, and shows whether a quiet one should have records.
func (w *watcher) readEnds(ctx context.Context, ps []listener.TopicPartition) {
	if len(ps) == 0 {
		return
	}
	ends, err := w.Consumer.OffsetsAt(ctx, driver.Latest, ps)
	if err != nil { // the lag is then a round older
		w.noEnds(ps)
		return
	}
	var behind []listener.TopicPartition
	var theirEnds []int64
	w.mon.do(func(e *engine.Engine, _ clock.Time) {
		for i, p := range ps {
			if e.EndFound(p, driver.None, ends[i]) {
				behind, theirEnds = append(behind, p), append(theirEnds, ends[i])
			}
		}
	})
	if behind == nil {
		return
	}
	// Retention may have emptied them, so that there is nothing to deliver.
	firsts, err := w.Consumer.OffsetsAt(ctx, driver.Earliest, behind)
	if err != nil {
		w.noEnds(behind)
		return
	}
	w.mon.do(func(e *engine.Engine, _ clock.Time) {
		for i, p := range behind {
			e.EndFound(p, firsts[i], theirEnds[i])
		}
	})
}

func (w *watcher) noEnds(ps []listener.TopicPartition) {
	w.mon.read(func(e *engine.Engine, _ clock.Time) {
		for _, p := range ps {
			e.EndFound(p, driver.None, driver.None)
		}
	})
}

func (w *watcher) replaceIfStarved(e *engine.Engine, now clock.Time) {
	if p, waited := e.Starved(); !e.Stopping() && w.starvedTooLong(waited) {
		e.Replace(fmt.Errorf("the broker has records for %v, but the client has delivered none for %v", p, waited.Round(time.Second)), now)
	}
}
