package sending

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
)

type transactor struct {
	pool
	topics      topicCache
	initialized [roles]*pooled // the last of each role whose Init succeeded
	aborting    chan error     // gives the result of the abort under way; nil if there is none
	ended       error          // why the transactor can do no more
}

// NewTransactor returns a transactor that does no I/O before Init. Its first
// producer has the id transactionalID, and any other one that begins with it.
func NewTransactor(open Open, s driver.Settings, transactionalID string) driver.Transactor {
	return &transactor{pool: pool{open: open, settings: s, transactionalID: transactionalID}}
}

func (t *transactor) Init(ctx context.Context) error {
	_, err := t.producer(ctx, ordinary)
	return err
}

// producer returns the producer for r, ready to begin a transaction.
func (t *transactor) producer(ctx context.Context, r role) (*pooled, error) {
	if err := t.awaitAbort(ctx); err != nil {
		return nil, err
	}
	p, err := t.use(ctx, r)
	if err != nil {
		return nil, err
	}
	p.users.Done() // only an abort retires it, and nothing else uses it then
	if t.initialized[r] != p {
		if err := p.Init(ctx); err != nil {
			return nil, fmt.Errorf("start transactions: %w", err)
		}
		t.initialized[r] = p
	}
	return p, nil
}

func (t *transactor) Transact(ctx context.Context, tx driver.Transaction) error {
	if i, err := checkAddresses(tx.Records); err != nil {
		return &driver.RefusedError{Index: i, Err: err}
	}
	var refusals shared.Refusals
	if refusals.Sendable(tx.Offsets); refusals.Err() != nil {
		return errors.Unwrap(refusals.Err()) // not a CommitError, since no other offset is stored
	}
	s := newSearch(tx.Records)
	var lastCode driver.Code
	for {
		p, err := t.producer(ctx, s.role)
		if err != nil {
			return err
		}
		t.topics.dropBadHints(ctx, p, s.records)
		again, err := try(ctx, p, s, tx)
		if err == nil {
			for i := range tx.Records {
				tx.Records[i].Receipt = s.records[i].Receipt
			}
			return nil
		}
		if driver.ClassOf(err).EndsClient() {
			t.ended = err
			return err
		}
		// If ctx ends first the abort goes on, and nothing can commit the
		// transaction meanwhile.
		t.startAbort(p)
		if stop := t.awaitAbort(ctx); driver.ClassOf(stop).EndsClient() {
			return fmt.Errorf("%w (it had failed with: %s)", stop, err.Error())
		}
		code := driver.CodeOf(err)
		if !again && (!curedByAbort(code) || code == lastCode) {
			if refused, ok := errors.AsType[*driver.RefusedError](err); ok {
				t.topics.blamePartition(ctx, p, refused)
				tx.Records[refused.Index].Receipt = delivery.Receipt{Err: refused.Err}
			}
			return err
		}
		lastCode = code
	}
}

// curedByAbort reports whether a code is about the producer's own state, which
// the abort renews: a gap that a refused batch left in its sequence numbers, or
// the id of a topic that has since been created again.
func curedByAbort(code driver.Code) bool {
	return code == driver.OutOfOrderSequenceNumber || code == driver.UnknownTopicID
}

// try makes one attempt at a transaction. After an error, again says that s has
// learnt enough for the next attempt to get further.
func try(ctx context.Context, p Producer, s *search, tx driver.Transaction) (again bool, err error) {
	if err := p.Begin(ctx); err != nil {
		return false, fmt.Errorf("begin a transaction: %w", err)
	}
	for from := 0; from == 0 || from < len(s.records); {
		group := s.records[from:s.groupEnd(from)]
		pending := p.Produce(ctx, group)
		var offsetsErr error
		if from == 0 { // the offsets go while the first records are on their way
			offsetsErr = sendOffsets(ctx, p, tx)
		}
		if driver.ClassOf(offsetsErr).EndsClient() {
			return false, offsetsErr
		}
		reports := noReports(len(group))
		for r := range pending {
			if driver.ClassOf(r.Err).EndsClient() {
				return false, sendError(&group[r.Index], r.Err)
			}
			reports[r.Index], group[r.Index].Receipt = r, r.receipt()
		}
		// A refused record may fail the offsets too, and refused offsets the records.
		if again, err := s.learn(from, reports); err != nil {
			return again, err
		}
		if offsetsErr != nil {
			return false, offsetsErr
		}
		if err := firstFailure(group, reports); err != nil {
			return false, err
		}
		from += max(len(group), 1)
	}
	if err = ctx.Err(); err != nil {
		err = driver.WithClass(driver.Retriable, err)
	} else if err = p.Commit(ctx); err == nil {
		return false, nil
	}
	return false, fmt.Errorf("commit a transaction: %w", err)
}

// firstFailure returns an error unless every record was written.
func firstFailure(ms []delivery.Outgoing, reports []Report) error {
	i := slices.IndexFunc(reports, Report.failed)
	if i < 0 {
		i = slices.IndexFunc(reports, func(r Report) bool { return !r.written() })
	}
	if i < 0 {
		return nil
	}
	return sendError(&ms[i], reports[i].Err)
}

func sendOffsets(ctx context.Context, p Producer, tx driver.Transaction) error {
	if len(tx.Offsets) == 0 {
		return nil
	}
	err := p.SendOffsets(ctx, tx.Offsets, tx.Membership)
	if err == nil {
		return nil
	}
	err = fmt.Errorf("commit offsets in a transaction: %w", err)
	switch driver.CodeOf(err) {
	case driver.FencedInstanceID: // it ends the consumer, not the producer
		return driver.WithClass(driver.Rejected, err)
	case driver.InvalidProducerIDMapping: // the id has expired unused
		return driver.WithClass(driver.ClientFailed, err)
	}
	return err
}

// startAbort aborts in the background, since the caller's context may have ended.
func (t *transactor) startAbort(p *pooled) {
	result := make(chan error, 1)
	t.aborting = result
	go func() {
		err := p.Abort()
		if errors.Is(err, ErrReopen) {
			// Ending the client would lose the search, and its successor would
			// meet the same refused record with no better result.
			t.retire(p)
			err = nil
		}
		result <- err
	}()
}

// awaitAbort returns nil once no abort is under way and the transactor can go on.
func (t *transactor) awaitAbort(ctx context.Context) error {
	if t.aborting != nil {
		select {
		case err := <-t.aborting:
			if t.aborting = nil; err != nil {
				t.ended = Ending(fmt.Errorf("abort a transaction: %w", err))
			}
		case <-ctx.Done():
			return driver.WithClass(driver.Retriable, fmt.Errorf("wait for a transaction's abort: %w", ctx.Err()))
		}
	}
	return t.ended
}
