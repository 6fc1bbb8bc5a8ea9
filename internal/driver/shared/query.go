package shared

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
)

// The time limits of one try at a query. Closing a client may have to wait for a
// try, so the first is short. It is no shorter because a request that times out
// costs the connection, with every other request on it. Until a broker has
// answered there are no others.
const (
	connectTry = 500 * time.Millisecond
	firstTry   = 4 * time.Second
	longestTry = 16 * time.Second
)

// Query calls try until it succeeds, fails with an error that is not Retriable,
// or ctx ends. Each call must return within its limit. Query puts doing before
// the text of an error.
func Query[T any](ctx context.Context, c *Connections, doing string, try func(limit time.Duration) (T, error)) (T, error) {
	limit, pause := firstTry, 25*time.Millisecond
	if !c.everAnswered() {
		limit = connectTry
	}
	var last error
	for ctx.Err() == nil {
		if deadline, ok := ctx.Deadline(); ok {
			limit = max(time.Millisecond, min(limit, time.Until(deadline)))
		}
		value, err := try(limit)
		switch {
		case err == nil:
			c.Answered()
			return value, nil
		case driver.ClassOf(err) != driver.Retriable:
			return value, fmt.Errorf("%s: %w", doing, err)
		case !errors.Is(err, ctx.Err()):
			last = err
		}
		await.Sleep(ctx, pause) // the loop looks at ctx
		limit, pause = min(2*limit, longestTry), min(2*pause, 400*time.Millisecond)
	}
	var none T
	return none, c.GaveUp(doing, ctx.Err(), last)
}
