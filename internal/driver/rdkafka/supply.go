package rdkafka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
)

// A supply holds one producer at a time. It creates one on first use, and
// again after the last was retired. Any goroutine may use it.
type supply struct {
	settings        driver.Settings
	transactionalID string

	mu       sync.Mutex
	producer *producer
	last     *producer // the one retired last
	closed   bool
	retiring sync.WaitGroup
}

func (s *supply) current() (*producer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errClosed
	}
	if s.producer != nil {
		return s.producer, nil
	}
	id, connected := s.transactionalID, false
	if s.last != nil {
		// Settings that have worked make a failure to connect an outage.
		connected = s.last.connected.Load()
		if id != "" {
			// Another process may hold the id by now, and must not be fenced.
			id += "-" + rand.Text()
		}
	}
	p, err := newProducer(s.settings, id)
	if err != nil {
		return nil, err
	}
	p.connected.Store(connected)
	s.producer = p
	return p, nil
}

// retire closes p in the background, unless that has been done.
func (s *supply) retire(p *producer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.producer == p {
		s.producer, s.last = nil, p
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
func NewSender(s driver.Settings) driver.Sender { return &sender{supply{settings: s}} }

func (s *sender) Send(ctx context.Context, ms []delivery.Outgoing) error {
	if len(ms) == 0 {
		return nil
	}
	p, err := s.current()
	if err != nil {
		return err
	}
	err = p.send(ctx, ms)
	if driver.ClassOf(err).EndsClient() {
		s.retire(p)
	}
	return err
}

// errSpent marks a producer that can finish no transaction, and has not asked
// for its open one to be committed. The broker aborts that one when it times out.
var errSpent = errors.New("starting again with a new producer")

// mostStuck is how many spent producers may be waiting to be freed. One that
// is in a call that librdkafka never ends keeps its threads until one of its
// connections opens or closes.
const mostStuck = 8

type transactor struct {
	supply
	started *producer   // the one whose transactions have been started
	stuck   []*producer // spent ones that were not freed when last looked at
}

// NewTransactor returns a transactor that does no I/O before Init. It replaces
// a producer that is spent, under an id that begins with transactionalID, but
// not one that is fenced, since a rival is doing its work.
func NewTransactor(s driver.Settings, transactionalID string) driver.Transactor {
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

func (t *transactor) Transact(ctx context.Context, tx driver.Transaction) error {
	if err := t.Init(ctx); err != nil {
		return err
	}
	err := t.started.transact(ctx, tx)
	if !errors.Is(err, errSpent) {
		return err
	}
	t.retire(t.started)
	t.stuck = append(slices.DeleteFunc(t.stuck, (*producer).isFreed), t.started)
	if len(t.stuck) > mostStuck {
		return driver.WithClass(driver.ClientFailed, fmt.Errorf(
			"more than %d producers have been replaced and still wait for the group's coordinator; restart once the cluster is healthy", mostStuck))
	}
	return err
}
