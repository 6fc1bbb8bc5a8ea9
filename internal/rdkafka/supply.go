package rdkafka

import (
	"context"
	"errors"
	"sync"

	"github.com/harken/harken/internal/client"
	"github.com/harken/harken/internal/delivery"
)

// A supply holds one producer at a time. It creates one on first use, and
// again after the last was retired. Any goroutine may use it.
type supply struct {
	settings        client.Settings
	transactionalID string

	mu       sync.Mutex
	producer *producer
	closed   bool
	retiring sync.WaitGroup
}

func (s *supply) current() (*producer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errClosed
	}
	var err error
	if s.producer == nil {
		s.producer, err = newProducer(s.settings, s.transactionalID)
	}
	return s.producer, err
}

// retire closes p in the background, unless that has been done.
func (s *supply) retire(p *producer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.producer == p {
		s.producer = nil
		s.retiring.Go(p.Close)
	}
}

// Close fails the calls under way and all later ones. It may be called again.
func (s *supply) Close() {
	s.mu.Lock()
	s.closed = true
	p := s.producer
	s.mu.Unlock()
	if p != nil {
		s.retire(p)
	}
	s.retiring.Wait()
}

type sender struct{ supply }

// NewSender returns a sender that does no I/O before its first Send, and
// replaces its producer after a fatal error.
func NewSender(s client.Settings) client.Sender { return &sender{supply{settings: s}} }

func (s *sender) Send(ctx context.Context, ms []delivery.Outgoing) error {
	if len(ms) == 0 {
		return nil
	}
	p, err := s.current()
	if err != nil {
		return err
	}
	err = p.send(ctx, ms)
	if client.ClassOf(err) == client.Fatal {
		s.retire(p)
	}
	return err
}

// errSpent marks a producer that can finish no transaction, and has not asked
// for its open one to be committed. Its successor's start aborts that one.
var errSpent = errors.New("starting again with a new producer")

type transactor struct {
	supply
	started *producer // the one whose transactions have been started
}

// NewTransactor returns a transactor that does no I/O before Init. It replaces
// a producer that is spent, but not one that is fenced: that would fence the
// id's rightful holder in turn.
func NewTransactor(s client.Settings, transactionalID string) client.Transactor {
	return &transactor{supply: supply{settings: s, transactionalID: transactionalID}}
}

func (t *transactor) Init(ctx context.Context) error {
	p, err := t.current()
	if err != nil || p == t.started {
		return err
	}
	if err := p.startTransactions(ctx); err != nil {
		return err
	}
	t.started = p
	return nil
}

func (t *transactor) Transact(ctx context.Context, tx client.Transaction) error {
	if err := t.Init(ctx); err != nil {
		return err
	}
	err := t.started.transact(ctx, tx)
	if errors.Is(err, errSpent) {
		t.retire(t.started)
	}
	return err
}
