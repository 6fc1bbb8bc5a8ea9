package member

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/harken/harken/internal/call"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/commit"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
)

// A sink is where a finished offset becomes durable. This file and memory.go have all
// that differs between sinks in a member, as engine.Sink has for the engine.
type sink interface {
	call.Scope
	// committed returns the last commit of each of ps, as driver.Group.Committed does.
	committed(ctx context.Context, ps []listener.TopicPartition) ([]driver.Offset, error)
	// claim takes over a partition, and may change where it starts.
	claim(*engine.Position) error
	// prepareCommit returns the function that sends the next commit. It is called
	// before that commit is taken from the engine.
	prepareCommit() func(context.Context, *commit.Request) error
	close()
}

func newSink(s *shared) (sink, engine.Sink) {
	cfg, plain := &s.cfg, kafkaSink{group: s.Consumer, telemetry: s.cfg.Telemetry}
	switch {
	case cfg.Group == "" && cfg.Reads != nil:
		return &s.memory, engine.Kafka
	case s.Transactor != nil:
		return &transactionSink{kafkaSink: plain, transactor: s.Transactor, cfg: cfg}, engine.Transaction
	case cfg.Store != nil:
		return &storeSink{kafkaSink: plain, store: cfg.Store, group: cfg.Group, rows: map[listener.TopicPartition]*row{}}, engine.Store
	}
	return plain, engine.Kafka
}

// A kafkaSink commits offsets to the group, and does nothing else.
type kafkaSink struct {
	call.Plain
	group     driver.Group
	telemetry *telemetry.Telemetry
}

func (kafkaSink) claim(*engine.Position) error { return nil }
func (kafkaSink) close()                       {}

func (s kafkaSink) committed(ctx context.Context, ps []listener.TopicPartition) ([]driver.Offset, error) {
	return s.group.Committed(ctx, ps)
}

func (s kafkaSink) prepareCommit() func(context.Context, *commit.Request) error {
	return s.traced(func(ctx context.Context, r *commit.Request) error { return s.group.Commit(ctx, r.Offsets) })
}

// traced returns send with a span around it.
func (s kafkaSink) traced(send func(context.Context, *commit.Request) error) func(context.Context, *commit.Request) error {
	return func(ctx context.Context, r *commit.Request) error {
		span := s.telemetry.StartCommit(ctx, r.Offsets, r.Records...)
		err := send(ctx, r)
		span.End(err)
		return err
	}
}

// A transactionSink holds back what a call sends, and writes it in the
// transaction that commits the call's offsets.
type transactionSink struct {
	kafkaSink
	transactor driver.Transactor
	cfg        *Config
	began      time.Time // of the first transaction since the last that succeeded, or zero
}

func (s *transactionSink) Run(ctx context.Context, in call.Invocation) ([]delivery.Outgoing, error) {
	held := new(heldSends)
	err := in.Run(delivery.WithSender(ctx, s.cfg.Telemetry.Holder(held)))
	if err != nil {
		telemetry.Drop(held.close())
		return nil, err
	}
	return held.close(), nil
}

// prepareCommit reads the generation before the engine vouches for the
// partitions. If they go in between, the transaction is fenced.
func (s *transactionSink) prepareCommit() func(context.Context, *commit.Request) error {
	membership, err := s.group.Membership()
	return s.traced(func(ctx context.Context, r *commit.Request) error {
		if err != nil {
			return err
		}
		return s.transact(ctx, driver.Transaction{Records: r.Records, Offsets: r.Offsets, Membership: membership})
	})
}

// transact tells apart the two reasons for being fenced. A transaction that has
// not had the time to time out was fenced by a second process with our id, which
// a new producer would only fight. An id that is not static is random, and has none.
func (s *transactionSink) transact(ctx context.Context, t driver.Transaction) error {
	if s.began.IsZero() {
		s.began = time.Now()
	}
	err := s.transactor.Transact(ctx, t)
	switch {
	case err == nil:
		s.began = time.Time{}
	case driver.ClassOf(err) == driver.Fenced && s.cfg.InstanceID != "" && time.Since(s.began) < s.cfg.TransactionTimeout:
		return driver.WithClass(driver.Misconfigured, fmt.Errorf("%w; none had timed out, so give each process its own group.instance.id", err))
	}
	return err
}

func (s *transactionSink) close() { s.transactor.Close() }

var errCallOver = errors.New("listener: Send came after its handler had returned, too late to join the transaction; send before returning")

// heldSends collects what one call sends.
type heldSends struct {
	mu     sync.Mutex
	sends  []delivery.Outgoing
	closed bool
}

func (h *heldSends) Send(_ context.Context, ms []delivery.Outgoing) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return errCallOver
	}
	for _, m := range ms { // the handler may reuse its buffers once Send returns
		m.Key, m.Value = bytes.Clone(m.Key), bytes.Clone(m.Value)
		for i := range m.Headers {
			m.Headers[i].Value = bytes.Clone(m.Headers[i].Value)
		}
		h.sends = append(h.sends, m)
	}
	return nil
}

func (h *heldSends) close() []delivery.Outgoing {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	return h.sends
}

// A storeSink runs each call in a database transaction that also moves its
// partition's row. Kafka is told afterwards.
type storeSink struct {
	kafkaSink
	store offsetstore.Store
	group string

	mu   sync.Mutex
	rows map[listener.TopicPartition]*row // as last claimed
}

// A row is what the member believes of one partition's row. The engine runs one
// call at a time for a partition, and has it claimed only when none runs.
type row struct {
	claim  offsetstore.Claim
	offset int64
	tried  int64 // where the last Move was to take it, whose answer may have been lost
}

// A storeError is an error of the offset store that is no outage.
type storeError struct{ error }

func (e *storeError) Unwrap() error { return e.error }

func (s *storeSink) Run(ctx context.Context, in call.Invocation) ([]delivery.Outgoing, error) {
	s.mu.Lock()
	row := s.rows[in.Last.TopicPartition()]
	s.mu.Unlock()
	row.tried = in.Last.Offset + 1
	err := call.Safely(func() error { return s.store.Move(ctx, row.claim, row.offset, row.tried, in.Run) })
	if err == nil {
		row.offset = row.tried
	}
	return nil, err
}

// claim takes the partition's row, whose offset then wins over Kafka's, unless the
// position overrides it.
func (s *storeSink) claim(at *engine.Position) error {
	ctx, name := at.Partition.Context(), at.Partition.TopicPartition
	claim := offsetstore.Claim{Group: s.group, TopicPartition: name, Owner: rand.Text(), TopicID: at.Topic.ID.String()}
	err := call.Safely(func() error {
		stored, err := s.store.Claim(ctx, claim, at.Start)
		switch {
		case err != nil:
			return err
		case !at.Overrides || at.Start == stored || at.Recreated && !s.leftAt(name, stored):
			at.Start = stored
			return nil
		}
		return s.store.Move(ctx, claim, stored, at.Start, func(context.Context) error { return nil })
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	_, outage := errors.AsType[*listener.NackError](err)
	switch {
	case ctx.Err() != nil, outage, errors.Is(err, offsetstore.ErrStale):
		return err // after the context's end, a later assignment may have claimed the row
	case err != nil:
		return &storeError{fmt.Errorf("claiming %v in the offset store: %w", name, err)}
	}
	s.rows[name] = &row{claim, at.Start, at.Start}
	return nil
}

// leftAt reports whether this member left a partition's row at offset. If the
// topic has been created again since, such a row is in a store that keeps no topic
// ids, and must be reset. Any other has been reset, and may have moved on.
func (s *storeSink) leftAt(name listener.TopicPartition, offset int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	row := s.rows[name]
	return row != nil && (row.offset == offset || row.tried == offset)
}
