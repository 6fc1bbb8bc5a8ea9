package member

import (
	"errors"
	"log/slog"
	"maps"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/listener"
)

// An assigner takes the place of the group for a member that joins none. It gives
// the member those partitions of its topics that Config.Reads accepts, as the
// watcher finds them.
type assigner struct {
	*shared
	assigned []listener.TopicPartition // the poller's

	// Guarded by the monitor.
	counts  map[string]int // of each topic's partitions; nil until they have been described
	changed bool
}

// update takes the watcher's description of all the member's topics. One that is
// missing or forbidden keeps the partitions that it had.
func (a *assigner) update(topics map[string]driver.Topic) {
	if a.cfg.Reads == nil || len(topics) == 0 {
		return
	}
	var unreadable []error
	a.mon.do(func(*engine.Engine, clock.Time) {
		counts := make(map[string]int, len(topics))
		for name, t := range topics {
			before, known := a.counts[name]
			if counts[name] = max(before, t.Partitions); t.Err != nil && !known {
				unreadable = append(unreadable, t.Err)
			}
		}
		a.counts, a.changed = counts, a.changed || !maps.Equal(counts, a.counts)
	})
	for _, err := range unreadable { // Status has no partition to show it on
		a.log.Limited(slog.LevelWarn, "cannot read a topic; trying again", err)
	}
}

// apply brings the client's assignment up to date, and tells r as a group would.
// Only the poller calls it.
func (a *assigner) apply(r driver.Rebalancer) error {
	if a.cfg.Reads == nil {
		return nil
	}
	var counts map[string]int
	a.mon.read(func(*engine.Engine, clock.Time) {
		if a.changed {
			counts, a.changed = a.counts, false
		}
	})
	if counts == nil {
		return nil
	}
	wanted := a.partitions(counts)
	gone, added := without(a.assigned, wanted), without(wanted, a.assigned)
	a.assigned = wanted
	var err error
	if len(gone) > 0 {
		r.Revoked(gone)
		err = a.Consumer.Unassign(gone)
	}
	if starts := r.Assigned(added); len(starts) > 0 {
		err = errors.Join(err, a.Consumer.Assign(starts))
	}
	return err
}

func (a *assigner) partitions(counts map[string]int) (ps []listener.TopicPartition) {
	for _, topic := range slices.Sorted(maps.Keys(counts)) {
		for n := range int32(counts[topic]) {
			if p := (listener.TopicPartition{Topic: topic, Partition: n}); a.cfg.Reads(p) {
				ps = append(ps, p)
			}
		}
	}
	return ps
}

// without returns those of ps that are not among others.
func without(ps, others []listener.TopicPartition) []listener.TopicPartition {
	among := make(map[listener.TopicPartition]bool, len(others))
	for _, p := range others {
		among[p] = true
	}
	return slices.DeleteFunc(slices.Clone(ps), func(p listener.TopicPartition) bool { return among[p] })
}
