package testbed

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/harken/harken/internal/engine/marks"
	"github.com/harken/harken/kafkatest"
)

// A List collects values from any goroutine. The zero value is empty.
type List[T any] struct {
	mu     sync.Mutex
	values []T
}

// Add appends v and returns the new length.
func (l *List[T]) Add(v T) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.values = append(l.values, v)
	return len(l.values)
}

// All returns a copy of the values.
func (l *List[T]) All() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.values)
}

// Wait returns the values once there are at least n.
func (l *List[T]) Wait(t testing.TB, what string, n int) []T {
	t.Helper()
	Eventually(t, what, func() bool { return len(l.All()) >= n })
	return l.All()
}

// A Gate holds goroutines up until it is opened or the test ends.
type Gate struct {
	Opened <-chan struct{}
	Open   func() // may be called more than once
}

// NewGate returns a closed Gate.
func NewGate(t testing.TB) Gate {
	ctx, open := context.WithCancel(t.Context())
	return Gate{ctx.Done(), open}
}

// Pass returns once the gate is open.
func (g Gate) Pass() { <-g.Opened }

// Span returns the offsets from first up to, and without, end.
func Span(first, end int64) (offsets []int64) {
	for o := first; o < end; o++ {
		offsets = append(offsets, o)
	}
	return offsets
}

// Marks returns a commit's metadata without the topic's id, which differs from run
// to run: its marks in the format of version 1, another program's text, or "".
func Marks(o kafkatest.Offset) string {
	if marks.TopicOf(o.Offset, o.Metadata) == (marks.Topic{}) {
		return o.Metadata
	}
	return marks.Encode(o.Offset, marks.Decode(o.Offset, o.Metadata), marks.MaxBytes)
}
