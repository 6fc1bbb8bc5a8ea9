package registry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/harken/harken/listener"
)

const (
	// cacheSize is how many schemas are kept, and how many failures.
	cacheSize = 1_000
	// A failed lookup is not made again for this long. An unknown id is not kept for ever,
	// since the registry may have been behind.
	outageKept, unknownKept = time.Second, 5 * time.Second
	// After failureBurst lookups have failed, one may be made every failureInterval.
	failureBurst, failureInterval = 20, 100 * time.Millisecond
	// maxLookups is how many are made at a time.
	maxLookups = 4
)

// A cache makes one lookup for a key however many goroutines ask, and keeps the result.
type cache struct {
	timeout time.Duration
	schemas *lru.Cache[string, *Schema]
	// failures are kept apart, so that a stream of them pushes out no schema.
	failures *lru.Cache[string, failure]
	lookups  singleflight.Group
	slots    chan struct{}

	mu sync.Mutex
	// paidUntil moves on by failureInterval with each failure, and lookups stop while it is
	// more than a burst ahead of the clock.
	paidUntil   time.Time
	lastFailure error
}

type failure struct {
	err   error
	until time.Time
}

type lookup func(context.Context) (*Schema, error)

func newCache(timeout time.Duration) *cache {
	c := &cache{timeout: timeout, slots: make(chan struct{}, maxLookups)}
	c.schemas, _ = lru.New[string, *Schema](cacheSize) // it refuses only a size below 1
	c.failures, _ = lru.New[string, failure](cacheSize)
	return c
}

// get is getKeyed for a lookup whose description tells it from all others.
func (c *cache) get(ctx context.Context, what string, do lookup) (*Schema, error) {
	return c.getKeyed(ctx, what, what, do)
}

// getKeyed returns the result of do, from now or earlier. Every error but [ErrUnknown]
// becomes a Nack, so that a record never pays for a registry that is down or slow.
func (c *cache) getKeyed(ctx context.Context, key, what string, do lookup) (*Schema, error) {
	s, err := c.remembered(key)
	if s == nil && err == nil {
		// The lookup serves others too, so it outlives this caller's context.
		detached := context.WithoutCancel(ctx)
		select {
		case result := <-c.lookups.DoChan(key, func() (any, error) { return c.lookUp(detached, key, do) }):
			s, err = result.Val.(*Schema), result.Err
		case <-ctx.Done():
			err = fmt.Errorf("no answer yet: %w", ctx.Err())
		}
	}
	switch {
	case err == nil:
		return s, nil
	case errors.Is(err, ErrUnknown):
		return nil, fmt.Errorf("%s: %w", what, err)
	}
	return nil, listener.Nack(0, fmt.Errorf("schema registry: looking up %s: %w", what, err))
}

// remembered returns nil and nil if nothing is.
func (c *cache) remembered(key string) (*Schema, error) {
	if s, ok := c.schemas.Get(key); ok {
		return s, nil
	}
	if f, ok := c.failures.Get(key); ok && time.Now().Before(f.until) {
		return nil, f.err
	}
	return nil, nil
}

func (c *cache) lookUp(ctx context.Context, key string, do lookup) (*Schema, error) {
	if s, err := c.remembered(key); s != nil || err != nil { // another lookup has just ended
		return s, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return nil, fmt.Errorf("earlier lookups have had no answer: %w", ctx.Err())
	}
	if err := c.tooManyFailures(); err != nil {
		return nil, err
	}
	s, err := do(ctx)
	if err != nil {
		c.failed(key, err)
		return nil, err
	}
	c.schemas.Add(key, s)
	return s, nil
}

func (c *cache) tooManyFailures() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Until(c.paidUntil) <= (failureBurst-1)*failureInterval {
		return nil
	}
	// The cause is not wrapped, because this id may well be known.
	return fmt.Errorf("too many lookups have failed, so this one waits; the last failed with: %s", c.lastFailure.Error())
}

func (c *cache) failed(key string, err error) {
	now, kept := time.Now(), outageKept
	if errors.Is(err, ErrUnknown) {
		kept = unknownKept
	}
	c.failures.Add(key, failure{err, now.Add(kept)})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.paidUntil, c.lastFailure = now.Add(max(c.paidUntil.Sub(now), 0)+failureInterval), err
}
