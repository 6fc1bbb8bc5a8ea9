package rig

import (
	"slices"
	"strings"
	"sync"

	"github.com/harken/harken/internal/testing/testbed"
)

// A Log keeps what a slog.TextHandler writes. The zero value is empty, and any goroutine may use it.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

// Write implements io.Writer.
func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

// String returns the whole log.
func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Lines returns the lines that contain every one of parts.
func (l *Log) Lines(parts ...string) (lines []string) {
	for line := range strings.Lines(l.String()) {
		if !slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(line, p) }) {
			lines = append(lines, line)
		}
	}
	return lines
}

// WaitLog waits for a line that contains every one of parts.
func (r *Rig) WaitLog(parts ...string) {
	r.t.Helper()
	testbed.Eventually(r.t, "a log line with "+strings.Join(parts, ", "), func() bool { return r.Log.Lines(parts...) != nil })
}
