//go:build cgo

package rdkafka

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
)

// A handle is what the binding's consumer and producer have in common.
type handle interface {
	GetMetadata(topic *string, all bool, timeoutMs int) (*kafka.Metadata, error)
	SetOAuthBearerToken(kafka.OAuthBearerToken) error
	SetOAuthBearerTokenFailure(reason string) error
}

// A client is the part that a consumer and a producer share: the log, the tokens,
// why a connection last failed, and which calls are using the handle, since
// freeing it under a call would crash the process.
type client struct {
	handle  handle
	logger  *slog.Logger
	token   func(context.Context) (driver.Token, error)
	logs    chan kafka.LogEvent
	queries chan struct{} // holds a value for each one under way

	ctx        context.Context // ends when closing begins
	cancel     context.CancelFunc
	calls      sync.WaitGroup // those using handle
	goroutines sync.WaitGroup // those that end once handle is freed
	mu         sync.Mutex     // orders acquire and beginClose

	facts       *logFacts
	connections shared.Connections
	tokenErr    atomic.Pointer[error] // why the last call for a token failed
}

// open makes a client from config and starts its goroutines.
func open[H handle](s driver.Settings, config kafka.ConfigMap, create func(*kafka.ConfigMap) (H, error)) (*client, H, error) {
	c := &client{
		logger: cmp.Or(s.Logger, slog.Default()),
		logs:   make(chan kafka.LogEvent, 64), queries: make(chan struct{}, maxQueries),
	}
	c.connections.Brokers, _ = config["bootstrap.servers"].(string)
	config["go.logs.channel.enable"] = true
	config["go.logs.channel"] = c.logs
	config["log.thread.name"] = false
	h, err := createWithCredentials(&s, config, create)
	if err != nil {
		return nil, h, driver.WithClass(driver.Misconfigured, describe("the properties do not make a Kafka client", err))
	}
	c.handle, c.token = h, s.Token
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.facts = newLogFacts()
	c.goroutines.Go(func() { c.relayLog(wantedLevel(s.Properties)) })
	if c.token != nil {
		go c.renewTokens() // not awaited: the user's function may ignore its context
	}
	return c, h, nil
}

// acquire reports whether the handle may be used. If so, release must follow.
func (c *client) acquire() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.calls.Add(1)
	return true
}

func (c *client) release() { c.calls.Done() }

// beginClose turns new calls away, and reports whether it was the first to do so.
func (c *client) beginClose() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	first := c.ctx.Err() == nil
	c.cancel()
	return first
}

// finishClose follows beginClose. It calls free once no call is using the handle.
func (c *client) finishClose(free func()) {
	c.calls.Wait()
	free()
	close(c.logs)
	c.goroutines.Wait()
}

// detach runs a call that cannot be interrupted, and stops waiting for it when
// ctx ends or closing begins. The call must touch nothing of its caller's.
func detach[T any](ctx context.Context, c *client, call func() (T, error)) (T, error) {
	return detachUntil(ctx, c, c.ctx.Done(), call)
}

// detachUntil is detach, but closing ends the wait only through the given
// channel, which may be nil.
func detachUntil[T any](ctx context.Context, c *client, closing <-chan struct{}, call func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	var zero T
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	if !c.acquire() {
		return zero, errClosed
	}
	done := make(chan result, 1)
	go func() {
		defer c.release()
		value, err := call()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return zero, ctx.Err()
	case <-closing:
		return zero, errClosed
	}
}

// maxQueries is how many may be under way at once. Each blocks a thread, and in
// an outage every one of thousands of waiting sends has a query to make.
const maxQueries = 16

// ask repeats a query until it is answered, fails for good or ctx ends.
func ask[T any](ctx context.Context, c *client, doing string, query func(timeoutMs int) (T, error)) (T, error) {
	return shared.Query(ctx, &c.connections, doing, func(limit time.Duration) (T, error) {
		value, err := detach(ctx, c, func() (none T, _ error) {
			select {
			case c.queries <- struct{}{}:
				defer func() { <-c.queries }()
				return query(millis(limit))
			case <-ctx.Done():
				return none, ctx.Err()
			case <-c.ctx.Done():
				return none, errClosed
			}
		})
		return value, describe("", err)
	})
}

func (c *client) sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-c.ctx.Done():
		return errClosed
	}
}

// millis rounds up, so that a short wait does not become a busy one.
func millis(d time.Duration) int {
	return int((min(max(d, 0), time.Hour) + time.Millisecond - 1) / time.Millisecond)
}

// noteFailure records e if it is about a connection. It reports whether logins
// have been refused for so long that the client should give up.
func (c *client) noteFailure(e kafka.Error) (giveUp bool) {
	var err error = e
	if cause := c.tokenErr.Load(); cause != nil && noToken(e) {
		err = shared.WithText(e.Error(), errors.Join(e, *cause))
	}
	return c.connections.Failed(failureOf(e), describe("", err))
}

// connect waits for a broker to answer, or to refuse. Meanwhile it keeps calling
// serve, which must pass librdkafka's errors to noteFailure and block briefly.
func (c *client) connect(ctx context.Context, serve func() error) error {
	doing := "connect to Kafka at " + c.connections.Brokers
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answer := make(chan error, 1)
	go func() { answer <- c.ping(ctx, doing) }()
	for {
		if err := serve(); err != nil {
			return err
		}
		select {
		case err := <-answer:
			return err
		default:
		}
		if err := c.connections.Refusal(doing); err != nil {
			return err
		}
	}
}

func (c *client) ping(ctx context.Context, doing string) error {
	_, err := ask(ctx, c, doing, func(ms int) (*kafka.Metadata, error) { return c.handle.GetMetadata(nil, false, ms) })
	return err
}
