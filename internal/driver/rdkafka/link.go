package rdkafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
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
	brokers string
	logger  *slog.Logger
	token   func(context.Context) (driver.Token, error)
	logs    chan kafka.LogEvent
	queries chan struct{} // holds a token for each one under way

	life    context.Context // ends when closing begins
	end     context.CancelFunc
	calls   sync.WaitGroup // those using handle
	helpers sync.WaitGroup // goroutines that end once handle is freed
	reached atomic.Bool    // a broker has answered at some time

	mu       sync.Mutex
	failure  error     // why a connection last failed, if none has worked since
	refusal  error     // the last refused login or handshake, likewise
	refused  time.Time // when logins began to be refused, likewise
	dropped  int       // logins on which a broker hung up, likewise
	tokenErr error     // why the last call for a token failed
}

// open makes a client from config and starts looking after it.
func open[H handle](s driver.Settings, config kafka.ConfigMap, create func(*kafka.ConfigMap) (H, error)) (*link, H, error) {
	l := &link{
		logger: cmp.Or(s.Logger, slog.Default()), token: s.Token,
		logs: make(chan kafka.LogEvent, 64), queries: make(chan struct{}, mostQueries),
	}
	l.brokers, _ = config["bootstrap.servers"].(string)
	config["go.logs.channel.enable"] = true
	config["go.logs.channel"] = l.logs
	config["log.thread.name"] = false
	h, err := create(&config)
	if err != nil {
		return nil, h, driver.WithClass(driver.Misconfigured, describe("the properties do not make a Kafka client", err))
	}
	l.handle = h
	l.life, l.end = context.WithCancel(context.Background())
	l.helpers.Go(l.relayLog)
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

// The time limits of one try at a query. Closing has to wait for a try that was
// given up, so the first is short. It is no shorter because librdkafka drops
// the connection, with everything else on it, when a request times out.
// Until a broker has been reached there is nothing on it.
const (
	connectTry = 500 * time.Millisecond
	firstTry   = 4 * time.Second
	longestTry = 16 * time.Second
)

// mostQueries is how many may be under way at once. Each blocks a thread, and in
// an outage every one of thousands of waiting sends has a query to make.
const mostQueries = 16

// ask repeats a query until it is answered, fails for good or ctx ends.
func ask[T any](ctx context.Context, l *link, doing string, query func(timeoutMs int) (T, error)) (T, error) {
	first := firstTry
	if !l.reached.Load() {
		first = connectTry
	}
	var last error
	for limit, rest := first, 25*time.Millisecond; ; limit, rest = min(2*limit, longestTry), min(2*rest, 400*time.Millisecond) {
		timeout := limit
		if deadline, ok := ctx.Deadline(); ok {
			timeout = max(time.Millisecond, min(limit, time.Until(deadline)))
		}
		value, err := detach(ctx, l, func() (none T, _ error) {
			select {
			case l.queries <- struct{}{}:
				defer func() { <-l.queries }()
				return query(millis(timeout))
			case <-ctx.Done():
				return none, ctx.Err()
			case <-l.life.Done():
				return none, errClosed
			}
		})
		switch {
		case err == nil:
			l.noteContact()
			return value, nil
		case errors.Is(err, ctx.Err()):
			return value, l.gaveUp(doing, err, last)
		case driver.ClassOf(describe(doing, err)) != driver.Retriable:
			return value, describe(doing, err)
		}
		last = err
		_ = l.sleep(ctx, rest) // the next try reports why it was cut short
	}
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

// gaveUp explains a wait that ended with cause, by the last failure to connect
// or else the last error of the call itself.
func (l *link) gaveUp(doing string, cause, last error) error {
	l.mu.Lock()
	reason := cmp.Or(l.refusal, l.failure, last)
	l.mu.Unlock()
	if reason == nil {
		reason = kafka.NewError(kafka.ErrTimedOut, "no answer from "+l.brokers, false)
	}
	return driver.WithClass(driver.Retriable, fmt.Errorf("%s: %w: %w", doing, cause, describe("", reason)))
}

// unreachable reports whether a connection has failed since a broker last answered.
func (l *link) unreachable() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failure != nil || l.refusal != nil
}

// noteContact records that a broker has answered.
func (l *link) noteContact() {
	l.reached.Store(true)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure, l.refusal, l.refused, l.dropped = nil, nil, time.Time{}, 0
}

// noteFailure records an error if it is about a connection. It returns for how
// long logins have been refused, if this is such a refusal. A log line, which
// has no code, is not exact.
func (l *link) noteFailure(e kafka.Error, exact bool) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case exact && refusedLogin(e):
		l.refusal = e
		if l.refused.IsZero() {
			l.refused = time.Now()
		}
		return time.Since(l.refused)
	case exact && droppedLogin(e):
		// One may be a restart. librdkafka reports no more than two in a row.
		if l.dropped++; l.dropped > 1 {
			l.refusal = e
		}
		l.failure = e
	case noToken(e) && l.tokenErr != nil:
		l.refusal = &explained{e.Error(), errors.Join(e, l.tokenErr)}
	case noToken(e), failedHandshake(e):
		l.refusal = e
	case e.Code() == kafka.ErrTransport, e.Code() == kafka.ErrResolve, e.Code() == kafka.ErrAuthentication:
		l.failure = e
	}
	return 0
}

// connect waits for a broker to answer, or to refuse. Between looks it calls
// serve, which must pass the client's events to the link and take a moment.
func (l *link) connect(ctx context.Context, serve func() error) error {
	doing := "connect to Kafka at " + l.brokers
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
		l.mu.Lock()
		refusal := l.refusal
		l.mu.Unlock()
		if refusal != nil {
			return driver.WithClass(driver.Misconfigured, describe(doing, refusal))
		}
	}
}

func (l *link) ping(ctx context.Context, doing string) error {
	_, err := ask(ctx, l, doing, func(ms int) (*kafka.Metadata, error) { return l.handle.GetMetadata(nil, false, ms) })
	return err
}
