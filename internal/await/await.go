// Package await has the two ways in which a goroutine waits between its rounds.
package await

import (
	"context"
	"time"
)

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// A Signal wakes the one goroutine that receives from it. Raising it twice is the same as once.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks, so it may be called under any lock.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
