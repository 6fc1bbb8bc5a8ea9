package container

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/call"
	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/pace"
)

// controls are what can be changed while a container runs. They join what the program has
// asked for with an operator's orders, and pass the result on to the members. Pauses and
// skips add up; an order's workers or rate limit win.
type controls struct {
	pacer         *pace.Pacer
	retrySuffixes []string
	changed       await.Signal // raised when an order or a skip has changed

	mu        sync.Mutex // taken before any member's lock
	members   []groupMember
	own       ownControls
	orders    []standingOrder
	workers   int // in force, as is rateLimit
	rateLimit float64
}

// ownControls are those of the Config and of the container's methods.
type ownControls struct {
	pauses    wanted.Pauses
	workers   int
	rateLimit float64
	skips     []*wanted.Skip
}

// A standingOrder is an order in force.
type standingOrder struct {
	control.Order
	skip *wanted.Skip // nil unless it is a skip
}

func newControls(s *settings) *controls {
	c := &controls{changed: await.NewSignal()}
	c.own = ownControls{pauses: wanted.Pauses{Partitions: map[TopicPartition]bool{}}, workers: s.Workers, rateLimit: s.RateLimit}
	c.pacer = pace.New(pace.Config{
		Rate: s.RateLimit, Breaker: s.ErrorHandler.Breaker, Start: time.Now(),
		// If the user's BackOff panics, the records that opened the breaker have logged that.
		BackOff: func() backoff.BackOff { return call.BackOff(s.ErrorHandler.BackOff, func(error) {}) },
	})
	for _, level := range s.plan.Levels() {
		c.retrySuffixes = append(c.retrySuffixes, level.Suffix)
	}
	c.apply()
	return c
}

// attach passes the controls on to members, now and from now on.
func (c *controls) attach(members []groupMember) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = members
	c.apply()
}

func (c *controls) changeOwn(change func(*ownControls)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.own)
	c.apply()
}

// setOrders replaces the orders in force, and returns those that are new and those that have gone.
func (c *controls) setOrders(orders []control.Order) (added, removed []standingOrder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	identity := func(o control.Order) string { return string(o.RawKey) + string(o.Encode()) }
	old := map[string]standingOrder{}
	for _, o := range c.orders {
		old[identity(o.Order)] = o
	}
	c.orders = nil
	for _, o := range orders {
		standing, known := old[identity(o)]
		if delete(old, identity(o)); !known {
			if standing.Order = o; o.Key.Kind == control.Skip {
				standing.skip = &wanted.Skip{TopicPartition: o.Key.TopicPartition(), Offset: *o.Key.Offset, TopicID: o.TopicID}
			}
			added = append(added, standing)
		}
		c.orders = append(c.orders, standing)
	}
	if len(added)+len(old) > 0 {
		c.apply()
		c.changed.Raise()
	}
	return added, slices.Collect(maps.Values(old))
}

// inForce returns the orders, the number of workers and the rate limit that the members have.
func (c *controls) inForce() (orders []standingOrder, workers int, rateLimit float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.orders, c.workers, c.rateLimit
}

// apply works out what is in force and gives it to the members. c.mu must be held.
func (c *controls) apply() {
	mc := wanted.State{Workers: c.own.workers, Skips: slices.Clone(c.own.skips)}
	mc.Pauses = wanted.Pauses{All: c.own.pauses.All, Topics: map[string]bool{}, Partitions: maps.Clone(c.own.pauses.Partitions)}
	c.rateLimit = c.own.rateLimit
	for _, o := range c.orders {
		switch o.Key.Kind {
		case control.Pause:
			c.addPause(&mc.Pauses, o.Key)
		case control.Skip:
			mc.Skips = append(mc.Skips, o.skip)
		case control.Workers:
			mc.Workers = o.Workers
		case control.RateLimit:
			c.rateLimit = *o.RateLimit
		}
	}
	c.workers, mc.RateLimit = mc.Workers, c.rateLimit
	c.pacer.SetRate(c.rateLimit)
	for _, m := range c.members {
		m.SetControls(mc)
	}
}

// addPause adds what an order pauses. A topic is paused with its retry topics.
func (c *controls) addPause(to *wanted.Pauses, k control.Key) {
	switch {
	case k.Partition != nil:
		to.Partitions[k.TopicPartition()] = true
	case k.Topic != "":
		to.Topics[k.Topic] = true
		for _, suffix := range c.retrySuffixes {
			to.Topics[k.Topic+suffix] = true
		}
	default:
		to.All = true
	}
}
