// Package drain lets several containers share the time limit of one stop.
package drain

import (
	"context"
	"time"
)

// DefaultTimeout is what a DrainTimeout of zero means.
const DefaultTimeout = 15 * time.Second

// A Limit is called when a container begins to stop, for whatever reason. It
// returns the latest time at which that container's drain may end.
type Limit func() time.Time

type key struct{}

// WithLimit returns a context that puts a container's Run under limit.
func WithLimit(ctx context.Context, limit Limit) context.Context {
	return context.WithValue(ctx, key{}, limit)
}

// TakeLimit returns ctx without its Limit, if it has one, and a function that says
// when a drain that begins now must end: after timeout, or earlier by that Limit.
func TakeLimit(ctx context.Context, timeout time.Duration) (context.Context, func() time.Time) {
	limit, _ := ctx.Value(key{}).(Limit)
	if limit == nil {
		return ctx, func() time.Time { return time.Now().Add(timeout) }
	}
	return WithLimit(ctx, nil), func() time.Time { return time.Now().Add(min(timeout, time.Until(limit()))) }
}
