package shared

import "time"

// Within one window a line is logged once, and only so many lines are.
const (
	logWindow = 30 * time.Second
	logLines  = 100
)

// A LogLimiter leaves repeated lines out of a client library's log. The zero
// value is ready for use, by one goroutine at a time.
type LogLimiter struct {
	windowStart time.Time
	seen        map[string]bool
	suppressed  int
}

// Allow reports whether to log a line and, if so, how many were left out since
// the last one. The caller removes from line what differs between repeats.
func (l *LogLimiter) Allow(now time.Time, line string) (suppressed int, ok bool) {
	if now.Sub(l.windowStart) >= logWindow {
		l.windowStart, l.seen = now, map[string]bool{}
	}
	if l.seen[line] || len(l.seen) >= logLines {
		l.suppressed++
		return 0, false
	}
	l.seen[line] = true
	suppressed, l.suppressed = l.suppressed, 0
	return suppressed, true
}
