package pace

import (
	"math"
	"time"
)

// slack is how late a call may start without the time being lost. It is also the
// largest burst after a quiet spell, and how long a batch waits to grow.
const slack = 40 * time.Millisecond

// longAgo is earlier than any time that a Pacer is told, by more than any interval.
const longAgo = -math.MaxInt64 / 2

// A limiter gives each record a time of its own, so many to a second.
type limiter struct {
	rate      float64       // 0 means no limit
	next      time.Duration // the time of the first record that nobody has reserved
	lastStart time.Duration
	lastCall  time.Duration // how long the latest call took
}

func newLimiter(rate float64) limiter { return limiter{rate: rate, next: longAgo, lastStart: longAgo} }

// interval returns the time that so many records use up.
func (l *limiter) interval(records int) time.Duration {
	return time.Duration(min(float64(records)/l.rate*float64(time.Second), -longAgo/2))
}

// reserve sets aside the times of between 1 and want records, and returns how many,
// and when a call of them may start. That is no earlier than notBefore.
func (l *limiter) reserve(want int, notBefore time.Duration) (records int, at time.Duration) {
	if l.rate == 0 {
		return math.MaxInt, notBefore
	}
	unused := slack
	if want > 1 { // a batch may use the time that passed during the one before it
		unused += min(l.lastCall, time.Second)
	}
	first := max(l.next, notBefore-unused)
	records = int(min(1+max(notBefore-first, slack).Seconds()*l.rate, float64(want)))
	if want-records <= records/2 { // a short wait is cheaper than a call for the few that are left
		records = want
	}
	l.next = first + l.interval(records)
	return records, max(first+l.interval(records-1), notBefore)
}

// started notes a call of so many records, for which so many were reserved.
func (l *limiter) started(records, reserved int, now time.Duration) {
	if l.lastStart = now; l.rate > 0 && records < reserved {
		l.next -= l.interval(reserved - records)
	}
}

// dropReservations frees every time that has been reserved and not used.
func (l *limiter) dropReservations() {
	if l.rate > 0 {
		l.next = l.lastStart + l.interval(1)
	}
}
