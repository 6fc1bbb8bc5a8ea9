package member

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/logging"
)

// A client that has delivered nothing of a partition for leastStarvation, although
// the broker has records, is replaced. In case that is no cure, each replacement
// doubles the time up to mostStarvation. It starts again after twice that without one.
const (
	leastStarvation = 10 * time.Second
	mostStarvation  = 10 * time.Minute
)

// damageRemembered is how long after unreadable records further ones end Run.
const damageRemembered = 10 * time.Minute

// A carryover is what outlives a member, and passes to its replacement. Any goroutine
// may use it, also under a monitor's lock.
type carryover struct {
	cfg      Config
	log      *logging.Logger
	memory   memorySink // the positions of a member without a group
	identity identity   // of a static member

	mu         sync.Mutex
	firstIDs   map[string]driver.TopicID // each topic's id when it was first seen
	starvation time.Duration
	starvedAt  time.Time
	damagedAt  time.Time // when a client last met records that it could not read
}

func newCarryover(cfg Config) *carryover {
	c := &carryover{cfg: cfg, log: logging.New(cfg.Logger.With(logging.Group(cfg.Group))), firstIDs: map[string]driver.TopicID{}}
	c.identity.cfg = &c.cfg
	return c
}

// ofGroup returns words to follow a noun that name the member's group, if it has one.
func (c *carryover) ofGroup() string {
	if c.cfg.Group == "" {
		return ""
	}
	return fmt.Sprintf(" of group %q", c.cfg.Group)
}

// wasRecreated reports whether a topic has had another id while the container ran.
func (c *carryover) wasRecreated(topic string, id driver.TopicID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.firstIDs[topic] = cmp.Or(c.firstIDs[topic], id)
	return c.firstIDs[topic].Differs(id)
}

// starvedTooLong reports whether a client that has starved a partition for so long
// is to be replaced.
func (c *carryover) starvedTooLong(d time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.starvedAt) > 2*mostStarvation {
		c.starvation = leastStarvation
	}
	if d < c.starvation+c.cfg.FetchWait {
		return false
	}
	c.starvation, c.starvedAt = min(2*c.starvation, mostStarvation), time.Now()
	return true
}

// firstDamage reports whether unreadable records are worth a new client. They may have
// been damaged on the way; if they are damaged on the broker, it soon meets them too.
func (c *carryover) firstDamage() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.damagedAt
	c.damagedAt = time.Now()
	return last.IsZero() || time.Since(last) > damageRemembered
}
