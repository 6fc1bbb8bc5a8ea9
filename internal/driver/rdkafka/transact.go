//go:build cgo

package rdkafka

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/sending"
)

const (
	// How long one transactional call of librdkafka may block. The one that sends
	// offsets starts again after that. The others carry on, but an answer that
	// comes just then is taken for the next call's, so it must be rare.
	resumableCall = 10 * time.Second
	offsetsCall   = 5 * time.Second

	// For an abort that the broker fails with an error that librdkafka does not know.
	abortTries   = 10
	abortBackOff = 200 * time.Millisecond
)

// repeat makes a transactional call again for as long as librdkafka says to.
func (p *producer) repeat(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	for {
		_, err := detach(ctx, p.client, func() (struct{}, error) {
			p.inCall <- struct{}{} // a call that was abandoned may still be running
			defer func() { <-p.inCall }()
			if p.ctx.Err() != nil {
				return struct{}{}, errClosed
			}
			// Abandoned before it began, it could become part of the next transaction.
			if err := ctx.Err(); err != nil {
				return struct{}{}, err
			}
			bounded, cancel := context.WithTimeout(context.Background(), limit)
			defer cancel()
			return struct{}{}, call(bounded)
		})
		if e, _ := errors.AsType[kafka.Error](err); !e.IsRetriable() || e.TxnRequiresAbort() || e.IsFatal() {
			return err
		}
		if err := p.sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
}

func abortable(err error) bool {
	e, _ := errors.AsType[kafka.Error](err)
	return e.TxnRequiresAbort() && !e.IsFatal()
}

func (p *producer) Init(ctx context.Context) error {
	return p.explain(p.repeat(ctx, resumableCall, p.raw.InitTransactions))
}

func (p *producer) Begin(context.Context) error {
	p.commitAsked = false
	err := p.begin()
	if err == nil || abortable(err) {
		return p.explain(err)
	}
	return sending.Ending(p.explain(err))
}

func (p *producer) begin() error {
	if !p.acquire() {
		return errClosed
	}
	defer p.release()
	return p.raw.BeginTransaction()
}

// whyFailed returns why the open transaction has failed, or nil. librdkafka
// tells that to whoever asks it to begin another.
func (p *producer) whyFailed() error {
	if err := p.begin(); abortable(err) {
		return err
	}
	return nil
}

func (p *producer) SendOffsets(ctx context.Context, offsets []driver.Offset, m driver.Membership) error {
	own, ok := m.(membership)
	if !ok {
		return sending.ErrForeignMembership
	}
	out := offsetsOut(offsets)
	// In librdkafka 2.15.1 the call ignores its timeout, and can wait for ever for a
	// coordinator that is no longer looked for: confluentinc/librdkafka#5456, #5511.
	bounded, cancel := context.WithTimeout(ctx, p.transactionTimeout)
	defer cancel()
	err := p.repeat(bounded, offsetsCall, func(ctx context.Context) error {
		return p.raw.SendOffsetsToTransaction(ctx, out, own.metadata)
	})
	switch {
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		return sending.Overdue(p.explain(err))
	case codeOf(err) == kafka.ErrState: // it says only that the transaction had failed
		err = cmp.Or(p.whyFailed(), err)
	}
	return p.explain(err)
}

func (p *producer) Commit(ctx context.Context) error {
	p.commitAsked = true
	err := p.repeat(ctx, resumableCall, p.raw.CommitTransaction)
	if err == nil || abortable(err) {
		return p.explain(err)
	}
	return sending.UnknownOutcome(p.explain(err))
}

func (p *producer) Abort() error {
	err := p.repeat(p.ctx, resumableCall, p.raw.AbortTransaction)
	for try := 1; try < abortTries && abortable(err) && p.sleep(p.ctx, abortBackOff) == nil; try++ {
		err = p.repeat(p.ctx, resumableCall, p.raw.AbortTransaction)
	}
	// The broker had refused all of the transaction, and has none to abort. That is
	// fatal to librdkafka 2.15.1 (confluentinc/librdkafka#4849). After a commit the
	// same answer says that the commit took effect.
	if codeOf(err) == kafka.ErrInvalidTxnState && !p.commitAsked {
		return sending.ErrReopen
	}
	return p.explain(err)
}
