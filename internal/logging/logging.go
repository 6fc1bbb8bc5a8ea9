// Package logging keeps a storm of failures from flooding a member's log, and
// gives each call a logger that names its records.
package logging

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/harken/harken/listener"
)

// Each message may appear burst times in a window. The rest are counted.
const (
	burst  = 20
	window = 10 * time.Second
)

// A Logger limits repeated messages, and remembers the last error. Any goroutine
// may use it.
type Logger struct {
	*slog.Logger

	mu      sync.Mutex
	since   time.Time
	counts  map[string]int // in this window, by message
	lastErr error
	lastAt  time.Time
}

// New returns a Logger that writes to l.
func New(l *slog.Logger) *Logger {
	return &Logger{Logger: l, since: time.Now(), counts: map[string]int{}}
}

// At returns the attributes that name a partition and, unless it is negative, an offset.
func At(p listener.TopicPartition, offset int64) []slog.Attr {
	if p.Topic == "" {
		return nil
	}
	attrs := []slog.Attr{slog.String("topic", p.Topic), slog.Int("partition", int(p.Partition))}
	if offset >= 0 {
		attrs = append(attrs, slog.Int64("offset", offset))
	}
	return attrs
}

// Group returns the attribute that names a group. For "" it is one that logs leave out.
func Group(name string) slog.Attr {
	if name == "" {
		return slog.Attr{}
	}
	return slog.String("group", name)
}

// Limited is Always, unless the message has been logged too often in this window.
func (l *Logger) Limited(level slog.Level, message string, err error, attrs ...slog.Attr) {
	l.mu.Lock()
	l.counts[message]++
	over := l.counts[message] > burst
	l.mu.Unlock()
	if over {
		l.Remember(err)
	} else {
		l.Always(level, message, err, attrs...)
	}
}

// Always logs a message with err, which may be nil, and a panic's stack.
func (l *Logger) Always(level slog.Level, message string, err error, attrs ...slog.Attr) {
	l.Remember(err)
	if err != nil {
		attrs = append(attrs, slog.Any("error", err))
	}
	if p, ok := errors.AsType[*listener.PanicError](err); ok {
		attrs = append(attrs, slog.String("stack", string(p.Stack)))
	}
	l.LogAttrs(context.Background(), level, message, attrs...)
}

// Remember makes err, unless it is nil, the last error.
func (l *Logger) Remember(err error) {
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.lastErr, l.lastAt = err, time.Now()
	}
}

// LastError returns the latest error that was logged or left out, and its time.
func (l *Logger) LastError() (time.Time, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastAt, l.lastErr
}

// Tick calls Flush if the window is over.
func (l *Logger) Tick() {
	l.mu.Lock()
	over := time.Since(l.since) >= window
	l.mu.Unlock()
	if over {
		l.Flush()
	}
}

// Flush ends the window, and says what was left out.
func (l *Logger) Flush() {
	l.mu.Lock()
	counts := l.counts
	l.counts, l.since = map[string]int{}, time.Now()
	l.mu.Unlock()
	for message, n := range counts {
		if n > burst {
			l.Warn("similar lines were left out of the log", "like", message, "lines", n-burst)
		}
	}
}
