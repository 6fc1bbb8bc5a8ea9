package commit

import (
	"errors"
	"slices"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
)

// A partition whose offset the broker refuses on its own account, because its
// topic is deleted or forbidden, is set aside so that it fails no other's commit.
// It is left out of ordinary requests, nobody waits for it, and it is tried again
// in a request for its topic alone until the broker accepts it.
const (
	firstRetry   = 100 * time.Millisecond
	longestRetry = 10 * time.Second
)

// A refusal is the state of a partition that is set aside.
type refusal struct {
	err     error // nil unless it is
	retryAt clock.Time
	delay   time.Duration
	last    bool // a handover waits for its next try
}

// Refused returns why the broker last refused p's offset, or nil if it is not set aside.
func (p *Partition) Refused() error { return p.refusal.err }

// TopicGone reports whether p was refused because its topic no longer exists.
func (p *Partition) TopicGone() bool {
	code := driver.CodeOf(p.refusal.err)
	return code == driver.UnknownTopicOrPartition || code == driver.UnknownTopicID
}

// AwaitsRetry reports whether p is set aside with a try to come that is worth a
// handover's wait. Only a stop waits out a rebalance, since the group waits for a revoke.
func (p *Partition) AwaitsRetry(stopping bool) bool {
	r, class := &p.refusal, driver.ClassOf(p.refusal.err)
	return r.err != nil && (r.retryAt == 0 || class == driver.Retriable || stopping && class == driver.Rebalancing)
}

func aboutTopic(err error) bool {
	code := driver.CodeOf(err)
	return code == driver.UnknownTopicOrPartition || code == driver.UnknownTopicID || code == driver.TopicAuthorizationFailed
}

// setAside sets aside the partitions of a request that failed with err, and gives
// the acks that wait for them their error.
func (c *Committer) setAside(failed []part, err error, now clock.Time) {
	partial, _ := errors.AsType[*driver.CommitError](err)
	// A transaction fails as a whole. Which topic was meant shows when each is tried alone.
	unclear := partial == nil && slices.ContainsFunc(failed, func(pt part) bool { return pt.p.name.Topic != failed[0].p.name.Topic })
	for _, pt := range failed {
		r := &pt.p.refusal
		if r.err == nil {
			c.refused = append(c.refused, pt.p)
		}
		if r.err = err; partial != nil {
			r.err = partial.Refused[pt.p.name]
		}
		r.delay = min(max(2*r.delay, firstRetry), longestRetry)
		if r.retryAt = clock.After(now, r.delay); unclear {
			r.retryAt = 0
		}
		c.answer(func(w *Wait) bool { return w.partition == pt.p }, r.err, now)
	}
	c.changed = slices.DeleteFunc(c.changed, func(p *Partition) bool { return p.refusal.err != nil })
}

// buildRetry makes a request for one topic's refused partitions, if their time has come.
func (c *Committer) buildRetry(now clock.Time) {
	for c.current == nil {
		i := slices.IndexFunc(c.refused, func(p *Partition) bool { return p.refusal.retryAt <= now })
		if i < 0 {
			return
		}
		topic := c.refused[i].name.Topic
		due := slices.DeleteFunc(slices.Clone(c.refused), func(p *Partition) bool { return p.name.Topic != topic || p.refusal.retryAt > now })
		parts := c.partsOf(due)
		for _, p := range due {
			if !slices.ContainsFunc(parts, func(pt part) bool { return pt.p == p }) {
				c.accepted(p) // it has nothing left to commit
			}
		}
		if parts != nil {
			c.current = &Request{parts: parts}
		}
	}
}

// accepted takes p back into ordinary requests, if it was set aside.
func (c *Committer) accepted(p *Partition) {
	switch {
	case p.refusal.err == nil || p.removed:
	case p.changed && p.refusal.last:
		p.refusal.retryAt = 0 // what was accepted is older than the handover's last commit
	default:
		c.refused = slices.DeleteFunc(c.refused, func(q *Partition) bool { return q == p })
		if p.refusal = (refusal{}); p.changed {
			c.changed, c.due = append(c.changed, p), true
		}
	}
}
