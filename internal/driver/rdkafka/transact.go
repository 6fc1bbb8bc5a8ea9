package rdkafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
)

const (
	// How long one transactional call of librdkafka may block. The one that sends
	// offsets starts again after that. The others carry on, but an answer that
	// comes just then is taken for the next call's, so it must be rare.
	resumableStep = 10 * time.Second
	offsetsStep   = 5 * time.Second

	// An abort that the broker fails with an error that librdkafka does not know.
	abortTries = 10
	abortRest  = 200 * time.Millisecond
)

// step repeats a transactional call for as long as librdkafka says to.
func (p *producer) step(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	for {
		_, err := detach(ctx, p.link, func() (struct{}, error) {
			p.turn <- struct{}{} // a call that was given up may still be running
			defer func() { <-p.turn }()
			if p.life.Err() != nil {
				return struct{}{}, errClosed
			}
			// Given up before it began, it could land in the next transaction.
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

func (p *producer) startTransactions(ctx context.Context) error {
	if !p.enter() {
		return errClosed
	}
	defer p.leave()
	if err := p.ready(ctx); err != nil {
		return err
	}
	return p.explain("start transactions", p.step(ctx, resumableStep, p.raw.InitTransactions))
}

func (p *producer) transact(ctx context.Context, t driver.Transaction) error {
	if !p.enter() {
		return errClosed
	}
	defer p.leave()
	if i, err := unsendable(t.Records); err != nil {
		return &driver.RefusedError{Index: i, Err: err}
	}
	if _, ok := t.Membership.(membership); !ok && len(t.Offsets) > 0 {
		return driver.WithClass(driver.ClientFailed, errors.New("a transaction's offsets need the Membership of a consumer"))
	}
	q := inquiry{records: slices.Clone(t.Records)}
	for gap := false; ; {
		if err := p.begin(ctx); err != nil {
			return err
		}
		again, err := p.fill(ctx, t, &q)
		filled := err == nil
		if filled {
			if err = p.commit(ctx); err == nil {
				for i := range t.Records {
					t.Records[i].Receipt = q.records[i].Receipt
				}
				return nil
			}
		}
		if p.fatal.Load() != nil {
			return *p.fatal.Load()
		}
		if errors.Is(err, errSpent) {
			return err
		}
		p.abort(filled)
		// Even if the abort is still under way, nothing can commit it now.
		switch stop := p.settle(ctx); {
		case errors.Is(stop, errSpent):
			return fmt.Errorf("%w; %w", err, stop)
		case driver.ClassOf(stop).EndsClient():
			return stop
		}
		// A refused batch leaves a gap in the sequence numbers, which librdkafka
		// closes only when the next transaction has failed on it.
		hadGap := gap
		gap = codeOf(err) == kafka.ErrOutOfOrderSequenceNumber
		if !again && (!gap || hadGap) {
			return err
		}
	}
}

// settle waits until the last failed transaction has been aborted.
func (p *producer) settle(ctx context.Context) error {
	select {
	case <-p.aborted:
		if p.spent {
			return errSpent
		}
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return p.explain("begin a transaction", err)
	}
	return p.ready(ctx)
}

func (p *producer) begin(ctx context.Context) error {
	if err := p.settle(ctx); err != nil {
		return err
	}
	if err := p.raw.BeginTransaction(); err != nil {
		if e, _ := errors.AsType[kafka.Error](err); e.TxnRequiresAbort() {
			p.abort(false)
			return p.explain("begin a transaction", err)
		}
		return p.die(p.explain("begin a transaction", err))
	}
	return nil
}

// abort goes on in the background, since the caller's context may have ended.
func (p *producer) abort(afterCommit bool) {
	done := make(chan struct{})
	p.aborted = done
	go func() {
		defer close(done)
		var err error
		for range abortTries {
			err = p.step(p.life, resumableStep, p.raw.AbortTransaction)
			if e, _ := errors.AsType[kafka.Error](err); !e.TxnRequiresAbort() || e.IsFatal() || p.sleep(p.life, abortRest) != nil {
				break
			}
		}
		switch {
		case err == nil:
		case codeOf(err) == kafka.ErrInvalidTxnState && !afterCommit:
			// The broker had refused all of the transaction, and has none to abort.
			// After a commit the same answer says that the commit took effect.
			p.spent = true
		default:
			_ = p.die(describe("abort a transaction", err)) // settle returns it
		}
	}()
}

func (p *producer) commit(ctx context.Context) error {
	const doing = "commit a transaction"
	if err := ctx.Err(); err != nil {
		return p.explain(doing, err)
	}
	err := p.step(ctx, resumableStep, p.raw.CommitTransaction)
	switch e, _ := errors.AsType[kafka.Error](err); {
	case err == nil:
		return nil
	case e.TxnRequiresAbort():
		return p.explain(doing, err)
	case e.IsFatal():
		return p.die(describe(doing, err))
	}
	return p.die(fmt.Errorf("the outcome of a transaction is unknown: %w", p.explain(doing, err)))
}

// fill writes the records and offsets into the open transaction. After an
// error, again says that q has learnt enough for another try to get further.
func (p *producer) fill(ctx context.Context, t driver.Transaction, q *inquiry) (again bool, err error) {
	for from := 0; ; {
		to := q.flightEnd(from)
		last := to == len(q.records)
		f, err := p.launch(ctx, q.records[from:to])
		if err != nil {
			return false, p.explain("send in a transaction", err)
		}
		var cause error
		if last && !f.failed {
			// The offsets go while the records travel.
			cause = p.rootCause(p.sendOffsets(ctx, t))
		}
		// A refused record fails the offsets too; its report tells which it was.
		if cause == nil || aboutRecords(codeOf(cause)) && !aboutOffsets(cause) {
			if err := p.land(ctx, f, func(error) bool { return false }); err != nil {
				return false, p.explain("send in a transaction", err)
			}
		}
		if f.failed {
			return p.blame(q, from, f.fates, cause)
		}
		if cause != nil {
			err := p.explain("commit offsets in a transaction", cause)
			if codeOf(cause) == kafka.ErrFencedInstanceID {
				err = driver.WithClass(driver.Rejected, err) // it ends the consumer, not the producer
			}
			return false, err
		}
		f.setReceipts()
		if last {
			return false, nil
		}
		from = to
	}
}

// whyFailed returns why the open transaction has failed, or nil. librdkafka
// tells that to whoever asks it to begin another.
func (p *producer) whyFailed() error {
	if e, _ := errors.AsType[kafka.Error](p.raw.BeginTransaction()); e.TxnRequiresAbort() {
		return e
	}
	return nil
}

// rootCause looks behind an error that says only that the transaction had failed.
func (p *producer) rootCause(err error) error {
	if codeOf(err) != kafka.ErrState {
		return err
	}
	return cmp.Or(p.whyFailed(), err)
}

func aboutRecords(code kafka.ErrorCode) bool { return batchRefused(code) || misaddressed(code) }

func (p *producer) sendOffsets(ctx context.Context, t driver.Transaction) error {
	if len(t.Offsets) == 0 {
		return nil
	}
	offsets, metadata := offsetsOut(t.Offsets), t.Membership.(membership).metadata
	bounded, cancel := context.WithTimeout(ctx, p.lifetime)
	defer cancel()
	err := p.step(bounded, offsetsStep, func(ctx context.Context) error {
		return p.raw.SendOffsetsToTransaction(ctx, offsets, metadata)
	})
	// The call can wait for ever for a coordinator that librdkafka has stopped
	// looking for. And it never renews a producer id that has expired unused.
	overdue := errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil
	if overdue || codeOf(err) == kafka.ErrInvalidProducerIDMapping && aboutOffsets(err) {
		return fmt.Errorf("%w; %w", p.explain("commit offsets in a transaction", err), errSpent)
	}
	return err
}

// blame explains a failed flight, which began at record from.
func (p *producer) blame(q *inquiry, from int, fates []fate, cause error) (again bool, err error) {
	if cause == nil {
		cause = p.whyFailed() // records dropped for another's sake do not say why
	}
	v := q.judge(from, fates, cause)
	err = p.explain(sending(&q.records[v.index]), v.err)
	if v.guilty && !driver.ClassOf(err).EndsClient() {
		err = &driver.RefusedError{Index: v.index, Err: err}
	}
	return v.again, err
}

// An inquiry finds, over the tries of one transaction, which record the broker
// refuses. Each try that fails must be aborted, so it cannot be done in place.
type inquiry struct {
	records []delivery.Outgoing
	alone   []bool // suspects, to be sent by themselves; nil before a failure
}

// A verdict is what an inquiry makes of a failed flight.
type verdict struct {
	index  int
	err    error
	guilty bool // the record at index is refused on its own account
	again  bool // suspects were marked or a record was amended
}

// flightEnd returns where the flight that starts at record from ends.
func (q *inquiry) flightEnd(from int) int {
	if q.alone != nil {
		if i := slices.Index(q.alone[from:], true); i >= 0 {
			return from + max(i, 1)
		}
	}
	return len(q.records)
}

// judge weighs the fates of the flight that began at record from, and cause,
// librdkafka's reason for failing the transaction, if it has one.
func (q *inquiry) judge(from int, fates []fate, cause error) verdict {
	if q.alone == nil {
		q.alone = make([]bool, len(q.records))
	}
	var v verdict
	topics := map[string]bool{}
	for i, fate := range fates {
		if fate.err == nil || errors.Is(fate.err, errUnsent) {
			continue
		}
		at, err := from+i, fate.err
		own := aboutRecords(codeOf(err))
		if !own && cause != nil {
			err = cause
		}
		code, m := codeOf(err), &q.records[at]
		if v.err == nil {
			v.index, v.err = at, err
		}
		switch {
		case !aboutRecords(code):
		case len(fates) == 1, own && misaddressed(code):
			if !amend(m, code) {
				if v.again { // an earlier suspect comes first
					return v
				}
				return verdict{index: at, err: err, guilty: true}
			}
			v.again = true
		case own, misaddressed(code) && !topics[m.Topic]:
			// A topic that may not be written fails the transaction without
			// being named, so one record of each topic is a suspect.
			topics[m.Topic] = true
			q.alone[at], v.again = true, true
		}
	}
	return v
}
