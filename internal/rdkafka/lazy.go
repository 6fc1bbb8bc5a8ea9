package rdkafka

import (
	"context"
	"sync"

	"github.com/harken/harken/internal/client"
	"github.com/harken/harken/internal/delivery"
)

// A LazySender sends without transactions, through a producer that it creates
// on first use, and again after a fatal error. Any goroutine may use it.
type LazySender struct {
	settings client.Settings

	mu       sync.Mutex
	producer *producer
	closed   bool
	retiring sync.WaitGroup
}

// NewLazySender returns a LazySender. It does no I/O.
func NewLazySender(s client.Settings) *LazySender { return &LazySender{settings: s} }

// Send returns once every record is acknowledged, one has failed or ctx has
// ended.
func (l *LazySender) Send(ctx context.Context, ms []delivery.Outgoing) error {
	if len(ms) == 0 {
		return nil
	}
	p, err := l.current()
	if err != nil {
		return err
	}
	err = p.Send(ctx, ms)
	if client.ClassOf(err) == client.Fatal {
		l.retire(p)
	}
	return err
}

func (l *LazySender) current() (*producer, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, errClosed
	}
	var err error
	if l.producer == nil {
		l.producer, err = newProducer(l.settings, "")
	}
	return l.producer, err
}

// retire closes p in the background, unless that has been done.
func (l *LazySender) retire(p *producer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.producer == p {
		l.producer = nil
		l.retiring.Go(p.Close)
	}
}

// Close fails the sends under way and all later ones. It may be called again.
func (l *LazySender) Close() {
	l.mu.Lock()
	l.closed = true
	p := l.producer
	l.mu.Unlock()
	if p != nil {
		l.retire(p)
	}
	l.retiring.Wait()
}
