package share

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/share/engine"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/listener"
)

const (
	// leastRest keeps a stream of errors from becoming a stream of heartbeats.
	leastRest = 50 * time.Millisecond
	// longestRetry bounds the wait after a heartbeat that has failed.
	longestRetry = time.Second
	// heartbeatTimeout passes over a coordinator that hangs, well within the session.
	heartbeatTimeout = 10 * time.Second
	// outOfGroupAfter is how long heartbeats may fail before the member is not ready.
	outOfGroupAfter = 10 * time.Second
)

// A heartbeat is the goroutine that keeps the member in its group, and gives the engine
// its partitions and their leaders.
type heartbeat struct {
	*shared
	wake   await.Signal
	joined chan struct{} // closed once the group has answered

	// Guarded by the monitor.
	topics       []string
	assignment   driver.ShareAssignment
	answeredAt   clock.Time
	err          error // of the last heartbeat
	failingSince clock.Time
}

func newHeartbeat(s *shared) *heartbeat {
	return &heartbeat{shared: s, wake: await.NewSignal(), joined: make(chan struct{})}
}

func (h *heartbeat) subscribe(topics []string) {
	if len(topics) > 0 {
		h.mon.read(func(*engine.Engine, clock.Time) { h.topics = slices.Clone(topics) })
		h.wake.Raise()
	}
}

func (h *heartbeat) subscription() (topics []string) {
	h.mon.read(func(*engine.Engine, clock.Time) { topics = h.topics })
	return topics
}

func (h *heartbeat) run() {
	// The broker assigns a new topic only once it has made the group's state for it, and
	// tells of that at the next heartbeat. So the first ones come in quick succession.
	var subscribed []string
	longestWait := leastRest
	for wait := time.Duration(0); h.sleep(wait, h.wake); {
		topics := h.subscription()
		if topics == nil {
			wait = time.Hour
			continue
		}
		if !slices.Equal(topics, subscribed) {
			subscribed, longestWait = topics, leastRest
		}
		interval, err := h.beat(topics)
		if wait = min(interval, longestWait); err != nil {
			wait = min(longestWait, longestRetry)
		}
		longestWait = min(longestWait*3/2, time.Hour)
		h.sleep(leastRest, nil)
		wait -= leastRest
	}
}

// beat makes one heartbeat, and returns the time until the next is due.
func (h *heartbeat) beat(topics []string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(h.life, heartbeatTimeout)
	defer cancel()
	a, err := h.consumer.Heartbeat(ctx, topics)
	var before, after []listener.TopicPartition
	h.mon.do(func(e *engine.Engine, now clock.Time) {
		if h.err == nil {
			h.failingSince = now
		}
		switch h.err = err; {
		case h.life.Err() != nil:
		case driver.ClassOf(err).EndsClient():
			e.Fail(err, now)
		case err == nil:
			before, after = names(h.assignment), names(a)
			h.assignment, h.answeredAt = a, now
			e.Assign(a.Partitions)
			closeIf(true, h.joined)
		case len(a.Partitions) > 0: // their leaders may have changed
			e.Assign(a.Partitions)
		}
	})
	if err != nil {
		h.report(err)
		return 0, err
	}
	for _, err := range a.Unreadable {
		h.report(err)
	}
	h.logChange(telemetry.Revoked, "partitions revoked", before, after)
	h.logChange(telemetry.Assigned, "partitions assigned", after, before)
	return a.Interval, nil
}

func names(a driver.ShareAssignment) (ps []listener.TopicPartition) {
	for _, p := range a.Partitions {
		ps = append(ps, p.TopicPartition)
	}
	return ps
}

// logChange logs those of ps that are not among others, if there are any.
func (h *heartbeat) logChange(kind telemetry.Rebalance, text string, ps, others []listener.TopicPartition) {
	if slices.Equal(ps, others) {
		return
	}
	if ps = slices.DeleteFunc(slices.Clone(ps), func(p listener.TopicPartition) bool { return slices.Contains(others, p) }); len(ps) > 0 {
		h.cfg.Telemetry.Rebalanced(kind)
		h.log.Log(h.life, slog.LevelInfo, text, "partitions", fmt.Sprint(ps))
	}
}

// outOfGroup returns why the member is not in its group, or nil. The lock must be held.
func (h *heartbeat) outOfGroup(now clock.Time) error {
	switch {
	case h.topics == nil:
	case h.err != nil && (h.answeredAt == 0 || now-h.failingSince >= outOfGroupAfter):
		return fmt.Errorf("waiting to join share group %q: %w", h.cfg.Group.Name, h.err)
	case h.answeredAt == 0:
		return fmt.Errorf("waiting to join share group %q", h.cfg.Group.Name)
	}
	return nil
}
