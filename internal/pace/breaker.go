package pace

import (
	"math"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/internal/failure"
)

const (
	// leastProbeInterval keeps a back-off of zero from making the breaker pointless.
	leastProbeInterval = time.Millisecond
	// While calls build up, one more may start every hungInterval even if none has returned.
	hungInterval = time.Second
	// maxRemembered is how many outages are remembered beyond those that open the breaker.
	maxRemembered = 4096
	unlimited     = math.MaxInt32
)

// A breaker counts outages, and while it is open lets only probes start.
type breaker struct {
	threshold int // 0 means that it never opens
	backOff   func() backoff.BackOff

	started   uint64 // the number of the latest call
	lastStart time.Duration
	changes   int    // how often it has opened or closed
	changedAt uint64 // the calls up to this one started before it last opened or closed

	inARow  int             // outages, in the order in which their calls ended
	outages map[uint64]bool // the numbers of recent calls that met one

	cause     error // of the latest outage; nil while it is closed
	delays    failure.Delays
	lastProbe time.Duration // the latest time that has been reserved for one

	// allowance is how many more calls may start. Each that goes well adds two, so
	// after the breaker has closed, the number of calls at a time doubles with each round.
	allowance int
}

func (b *breaker) open() bool { return b.cause != nil }

// reserve returns when the next call may start. While the breaker is open, that is
// one back-off after the probe before.
func (b *breaker) reserve(now time.Duration) time.Duration {
	if !b.open() {
		return now
	}
	delay, _ := b.delays.Next(b.backOff)
	delay = min(max(delay, leastProbeInterval), -longAgo/2-b.lastProbe) // the limit keeps the sum from overflowing
	b.lastProbe = max(b.lastProbe+delay, now)
	return b.lastProbe
}

// heldUntil returns until when calls wait for others to return, or 0.
func (b *breaker) heldUntil() time.Duration {
	if b.threshold == 0 || b.open() || b.allowance > 0 {
		return 0
	}
	return b.lastStart + hungInterval
}

// start returns the number of a call that starts.
func (b *breaker) start(now time.Duration) uint64 {
	b.started++
	b.lastStart, b.allowance = now, max(b.allowance-1, 0)
	return b.started
}

// ended takes in the result of a call. One that started before the breaker last opened
// or closed says nothing of the present.
func (b *breaker) ended(number uint64, r Result, now time.Duration) Change {
	if b.threshold == 0 || number <= b.changedAt {
		return NoChange
	}
	b.allowance = min(b.allowance+1, unlimited)
	switch {
	case r.Interrupted:
	case r.Outage == nil && b.open():
		b.cause, b.changedAt, b.allowance = nil, b.started, 2
		b.changes++
		return Closed
	case r.Outage == nil:
		b.inARow, b.allowance = 0, min(b.allowance+1, unlimited)
	case b.open():
		b.cause = r.Outage
	case b.count(number) >= b.threshold:
		b.cause, b.changedAt, b.delays, b.lastProbe = r.Outage, b.started, failure.Delays{}, now
		b.inARow, b.outages = 0, nil
		b.changes++
		return Opened
	}
	return NoChange
}

// count notes that a call has met an outage, and returns how many in a row have. It
// counts both in the order in which calls ended and in that in which they started. When
// an outage begins, calls that fail at once end between slower ones that still succeed.
func (b *breaker) count(number uint64) int {
	if b.outages == nil || len(b.outages)-maxRemembered > b.threshold {
		b.outages = map[uint64]bool{}
	}
	b.outages[number] = true
	b.inARow++
	first, last := number, number
	for b.outages[first-1] {
		first--
	}
	for b.outages[last+1] {
		last++
	}
	return max(b.inARow, int(last-first+1))
}
