// Package pace decides how soon the handler may be called: it is a container's rate
// limit (rate.go) and its breaker (breaker.go). It reads no clock and never waits.
//
// A container's members share one [Pacer]. A member that has a call to make asks
// [Member.Allow]. If the call must wait, its time is reserved. A member has at most one
// reservation, so members take turns.
package pace

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// reservationLasts is how long after its time a reservation may still be used.
const reservationLasts = time.Second

// Config is what a Pacer starts with.
type Config struct {
	Rate    float64 // records a second; 0 means no limit
	Breaker int     // the outages in a row that open the breaker; 0 means none
	BackOff func() backoff.BackOff
	// Start is no later than that of any member.
	Start time.Time
}

// A Pacer is one container's rate limit and breaker. Any goroutine may use it, also
// under a member's lock.
type Pacer struct {
	start  time.Time
	limits atomic.Bool // there is a rate limit or a breaker

	mu      sync.Mutex
	limiter limiter
	breaker breaker
	changes int       // each makes all reservations void
	waiting []*Member // those that have been told to wait
}

// New returns a Pacer whose breaker is closed.
func New(cfg Config) *Pacer {
	p := &Pacer{
		start: cfg.Start, limiter: newLimiter(cfg.Rate),
		breaker: breaker{threshold: cfg.Breaker, backOff: cfg.BackOff, allowance: unlimited},
	}
	p.limits.Store(cfg.Rate > 0 || cfg.Breaker > 0)
	return p
}

// SetRate replaces the rate limit.
func (p *Pacer) SetRate(rate float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if rate != p.limiter.rate {
		p.limiter.rate = rate
		p.limits.Store(rate > 0 || p.breaker.threshold > 0)
		p.changed(nil)
	}
}

// Outage returns the latest outage while the breaker is open, and nil while it is closed.
func (p *Pacer) Outage() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.breaker.cause
}

func (p *Pacer) changed(by *Member) {
	p.changes++
	p.limiter.dropReservations()
	p.wake(by)
}

// wake has the waiting members ask again. The one that is the cause does so by itself.
func (p *Pacer) wake(cause *Member) {
	for _, m := range p.waiting {
		if m.waiting = false; m != cause {
			m.wake()
		}
	}
	p.waiting = nil
}

// A Member is one member's use of a Pacer. Its times count from the member's start.
type Member struct {
	pacer *Pacer
	start time.Duration // after the pacer's
	wake  func()

	// Guarded by the pacer's lock.
	reserved reservation
	waiting  bool
}

type reservation struct {
	records int // 0 if there is none
	at      time.Duration
	changes int
	// The breaker's part of it outlasts a change of the rate.
	notBefore      time.Duration
	breakerChanges int
}

// Join adds a member that started at start. wake tells it that a call which it was told
// to hold back may start sooner. It must not block, or take the member's lock.
func (p *Pacer) Join(start time.Time, wake func()) *Member {
	return &Member{pacer: p, start: start.Sub(p.start), wake: wake}
}

// Leave removes a member that will start no further call.
func (m *Member) Leave() {
	p := m.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = slices.DeleteFunc(p.waiting, func(other *Member) bool { return other == m })
}

// Limits reports whether there is a rate limit or a breaker. If not, the member need
// call nothing else. A nil Member has neither.
func (m *Member) Limits() bool { return m != nil && m.pacer.limits.Load() }

// Allow returns how many of so many records a call may start with now. If that is none,
// it also returns when to ask again.
func (m *Member) Allow(want int, now time.Duration) (records int, again time.Duration) {
	p, r := m.pacer, &m.reserved
	p.mu.Lock()
	defer p.mu.Unlock()
	now += m.start
	gone := r.records == 0 || now-r.at > reservationLasts
	if gone || r.breakerChanges != p.breaker.changes {
		r.notBefore, r.breakerChanges = p.breaker.reserve(now), p.breaker.changes
	}
	if gone || r.changes != p.changes {
		r.records, r.at = p.limiter.reserve(want, max(r.notBefore, now))
		r.changes = p.changes
	}
	at := max(r.at, p.breaker.heldUntil())
	if at <= now {
		return min(r.records, want), 0
	}
	if !m.waiting {
		m.waiting, p.waiting = true, append(p.waiting, m)
	}
	return 0, at - m.start
}

// A Call is a call that a Pacer has counted. The zero value is one that it has not.
type Call struct {
	number  uint64
	started time.Duration
}

// Start counts a call of so many records, which Allow has just allowed. End must follow.
func (m *Member) Start(records int, now time.Duration) Call {
	p := m.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	now += m.start
	if m.reserved.changes != p.changes {
		m.reserved.records = 0
	}
	p.limiter.started(records, m.reserved.records, now)
	m.reserved.records = 0
	return Call{p.breaker.start(now), now}
}

// A Result is what a call has shown of the dependency. The zero value says that it is up.
type Result struct {
	Outage      error // that the call met, or nil
	Interrupted bool  // it was cut short, and so shows nothing
}

// A Change is what a call's result did to the breaker.
type Change uint8

// The changes.
const (
	NoChange Change = iota
	Opened
	Closed
)

// End takes in the result of a call.
func (m *Member) End(c Call, r Result, now time.Duration) Change {
	if c.number == 0 {
		return NoChange
	}
	p := m.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	now += m.start
	p.limiter.lastCall = now - c.started
	held := p.breaker.heldUntil() != 0
	change := p.breaker.ended(c.number, r, now)
	if change != NoChange {
		p.changed(m)
	} else if held {
		p.wake(m)
	}
	return change
}
