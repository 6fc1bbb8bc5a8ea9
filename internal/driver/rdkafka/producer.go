package rdkafka

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"golang.org/x/sync/semaphore"

	"github.com/harken/harken/internal/driver"
)

const (
	// connectTimeout bounds the wait for a producer's first broker.
	connectTimeout = 10 * time.Second
	// closeTimeout bounds Close's wait for librdkafka to let go.
	closeTimeout = 2 * time.Second
	// wholeFloor is the weight that keeps every other send waiting.
	wholeFloor = math.MaxInt32
)

type producer struct {
	*link
	raw       *kafka.Producer
	connected atomic.Bool
	fatal     atomic.Pointer[error]
	floor     *semaphore.Weighted // shared by sends; held whole to send a record alone
	freed     chan struct{}       // closed once librdkafka has let go, after Close

	turn     chan struct{} // held during each transactional call of librdkafka
	aborted  chan struct{} // closed once the last failed transaction is out of the way
	spent    bool          // by that abort; read once aborted is closed
	lifetime time.Duration // of a transaction, after which the broker aborts it
}

// newProducer returns a producer, which is transactional unless
// transactionalID is empty.
func newProducer(s driver.Settings, transactionalID string) (*producer, error) {
	l, raw, err := open(s, producerConfig(s, transactionalID), kafka.NewProducer)
	if err != nil {
		return nil, err
	}
	p := &producer{
		link: l, raw: raw, floor: semaphore.NewWeighted(wholeFloor), freed: make(chan struct{}),
		turn: make(chan struct{}, 1), aborted: make(chan struct{}),
		lifetime: time.Duration(transactionMillis(canonical(s.Properties))) * time.Millisecond,
	}
	close(p.aborted)
	l.helpers.Go(p.serveEvents)
	return p, nil
}

// serveEvents takes all but delivery reports, until the producer is freed.
func (p *producer) serveEvents() {
	for event := range p.raw.Events() {
		switch e := event.(type) {
		case kafka.Error:
			p.noteFailure(e)
			if e.IsFatal() {
				_ = p.die(describe("", e)) // the next call returns it
			} else if noToken(e) { // librdkafka logs the others
				p.logger.Warn("the producer has no new OAuth token", "error", describe("", e))
			}
		case kafka.OAuthBearerTokenRefresh:
			p.tokenWanted()
		}
	}
}

// die makes every later call fail, and returns the first reason why.
func (p *producer) die(err error) error {
	if !driver.ClassOf(err).EndsClient() {
		err = driver.WithClass(driver.ClientFailed, err)
	}
	p.fatal.CompareAndSwap(nil, &err)
	return *p.fatal.Load()
}

// ready returns nil if the producer can be used. Until a broker has answered
// it waits for one, since librdkafka would keep records queued for minutes
// over a wrong address or password.
func (p *producer) ready(ctx context.Context) error {
	if err := p.fatal.Load(); err != nil {
		return *err
	}
	if p.connected.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	err := p.connect(ctx, func() error {
		time.Sleep(time.Millisecond)
		return nil
	})
	if err == nil {
		p.connected.Store(true)
	}
	return err
}

// explain describes why a call failed, and remembers if that ends the producer.
func (p *producer) explain(doing string, err error) error {
	if _, done := errors.AsType[*driver.Error](err); done || err == nil {
		return err
	}
	// librdkafka fails what is queued before it says why.
	if fatal := p.raw.GetFatalError(); fatal != nil {
		return p.die(describe(doing, fatal))
	}
	if e, ok := errors.AsType[kafka.Error](err); !ok || e.IsTimeout() {
		return p.connections.GaveUp(doing, err, nil)
	}
	return describe(doing, err)
}

func (p *producer) Close() {
	if !p.shut() {
		return
	}
	go func() {
		defer close(p.freed)
		p.release(func() {
			_ = p.raw.Purge(kafka.PurgeQueue | kafka.PurgeInFlight | kafka.PurgeNonBlocking) // nobody waits for them
			p.raw.Close()
		})
	}()
	select {
	case <-p.freed:
	case <-time.After(closeTimeout):
	}
}

func (p *producer) isFreed() bool {
	select {
	case <-p.freed:
		return true
	default:
		return false
	}
}
