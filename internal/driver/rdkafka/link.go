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

// A link looks after one librdkafka client: its log, its tokens, why it last
// failed to connect, and which calls are using it, since freeing the client
// under a call would crash the process.
type link struct {
	handle  handle
	logger  *slog.Logger
	token   func(context.Context) (driver.Token, error)
	logs    chan kafka.LogEvent
	queries chan struct{} // holds a token for each one under way

	life    context.Context // ends when closing begins
	end     context.CancelFunc
	calls   sync.WaitGroup // those using handle
	helpers sync.WaitGroup // goroutines that end once handle is freed
	mu      sync.Mutex     // orders enter and shut

	facts       *logFacts
	connections shared.Connections
	tokenErr    atomic.Pointer[error] // why the last call for a token failed
}

// open makes a client from config and starts looking after it.
func open[H handle](s driver.Settings, config kafka.ConfigMap, create func(*kafka.ConfigMap) (H, error)) (*link, H, error) {
	l := &link{
		logger: cmp.Or(s.Logger, slog.Default()),
		logs:   make(chan kafka.LogEvent, 64), queries: make(chan struct{}, mostQueries),
	}
	l.connections.Brokers, _ = config["bootstrap.servers"].(string)
	config["go.logs.channel.enable"] = true
	config["go.logs.channel"] = l.logs
	config["log.thread.name"] = false
	h, err := createWithCredentials(&s, config, create)
	if err != nil {
		return nil, h, driver.WithClass(driver.Misconfigured, describe("the properties do not make a Kafka client", err))
	}
	l.handle, l.token = h, s.Token
	l.life, l.end = context.WithCancel(context.Background())
	l.facts = newLogFacts()
	l.helpers.Go(func() { l.relayLog(wantedLevel(s.Properties)) })
	if l.token != nil {
		go l.renewTokens() // not awaited: the user's function may ignore its context
	}
	return l, h, nil
}

// enter reports whether the handle may be used. If so, leave must follow.
func (l *link) enter() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() != nil {
		return false
	}
	l.calls.Add(1)
	return true
}

func (l *link) leave() { l.calls.Done() }

// shut turns new calls away, and reports whether it was the first to do so.
func (l *link) shut() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := l.life.Err() == nil
	l.end()
	return first
}

// release follows shut. It calls free once no call is using the handle.
func (l *link) release(free func()) {
	l.calls.Wait()
	free()
	close(l.logs)
	l.helpers.Wait()
}

// detach runs a call that cannot be interrupted, and stops waiting for it when
// ctx ends or the link is shut. The call must touch nothing of its caller's.
func detach[T any](ctx context.Context, l *link, call func() (T, error)) (T, error) {
	return detachUntil(ctx, l, l.life.Done(), call)
}

// detachUntil is detach with another sign that the link is shut, or none.
func detachUntil[T any](ctx context.Context, l *link, shut <-chan struct{}, call func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	var zero T
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	if !l.enter() {
		return zero, errClosed
	}
	done := make(chan result, 1)
	go func() {
		defer l.leave()
		value, err := call()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return zero, ctx.Err()
	case <-shut:
		return zero, errClosed
	}
}

// mostQueries is how many may be under way at once. Each blocks a thread, and in
// an outage every one of thousands of waiting sends has a query to make.
const mostQueries = 16

// ask repeats a query until it is answered, fails for good or ctx ends.
func ask[T any](ctx context.Context, l *link, doing string, query func(timeoutMs int) (T, error)) (T, error) {
	return shared.Query(ctx, &l.connections, doing, func(limit time.Duration) (T, error) {
		value, err := detach(ctx, l, func() (none T, _ error) {
			select {
			case l.queries <- struct{}{}:
				defer func() { <-l.queries }()
				return query(millis(limit))
			case <-ctx.Done():
				return none, ctx.Err()
			case <-l.life.Done():
				return none, errClosed
			}
		})
		return value, describe("", err)
	})
}

func (l *link) sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-l.life.Done():
		return errClosed
	}
}

// millis rounds up, so that a short wait does not become a busy one.
func millis(d time.Duration) int {
	return int((min(max(d, 0), time.Hour) + time.Millisecond - 1) / time.Millisecond)
}

// noteFailure records e if it is about a connection. It reports whether logins
// have been refused for so long that the client should give up.
func (l *link) noteFailure(e kafka.Error) (giveUp bool) {
	var err error = e
	if cause := l.tokenErr.Load(); cause != nil && noToken(e) {
		err = shared.WithText(e.Error(), errors.Join(e, *cause))
	}
	return l.connections.Failed(failureOf(e), describe("", err))
}

// connect waits for a broker to answer, or to refuse. Between looks it calls
// serve, which must pass the client's events to the link and take a moment.
func (l *link) connect(ctx context.Context, serve func() error) error {
	doing := "connect to Kafka at " + l.connections.Brokers
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answer := make(chan error, 1)
	go func() { answer <- l.ping(ctx, doing) }()
	for {
		if err := serve(); err != nil {
			return err
		}
		select {
		case err := <-answer:
			return err
		default:
		}
		if err := l.connections.Refusal(doing); err != nil {
			return err
		}
	}
}

func (l *link) ping(ctx context.Context, doing string) error {
	_, err := ask(ctx, l, doing, func(ms int) (*kafka.Metadata, error) { return l.handle.GetMetadata(nil, false, ms) })
	return err
}
