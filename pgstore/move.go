package pgstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
)

const (
	// rollbackTimeout is how long a rollback may take before the connection
	// is closed instead.
	rollbackTimeout = 2 * time.Second
	// settleTimeout bounds the search for a lost commit's outcome.
	settleTimeout = 10 * time.Second
)

// An unansweredError is a commit that may or may not have taken effect.
type unansweredError struct{ error }

// Move implements [offsetstore.Store]; the container calls it. It adds two
// round trips to those of work.
func (s *Store) Move(ctx context.Context, c offsetstore.Claim, from, to int64, work func(context.Context) error) error {
	if err := s.check(); err != nil {
		return err
	}
	err := s.transact(ctx, c, from, to, work)
	// Only now is the connection back in the pool, which may have just the one.
	if lost, ok := errors.AsType[unansweredError](err); ok {
		return s.settle(ctx, c, from, to, lost.error)
	}
	return err
}

func (s *Store) transact(ctx context.Context, c offsetstore.Claim, from, to int64, work func(context.Context) error) error {
	// Until work has run, no failure is the record's fault.
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return listener.Nack(0, s.explain("begin", c, err))
	}
	defer conn.Release()

	tx, moved, err := s.begin(ctx, conn.Conn(), c, from, to)
	defer func() {
		// A stop should not cost the connection. After a commit this does nothing.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
		defer cancel()
		_ = tx.Rollback(ctx) // a failure closes the connection, which rolls back too
	}()
	if err != nil {
		return listener.Nack(0, s.explain("begin", c, err))
	}
	if !moved {
		return offsetstore.ErrStale
	}

	lent := &loan{conn: conn.Conn().PgConn()}
	if err := lent.outcome(work(context.WithValue(ctx, txKey{}, &handlerTx{tx, lent, false}))); err != nil {
		return err
	}

	err = tx.Commit(ctx)
	switch {
	case err == nil:
		return nil
	case !refused(err):
		return unansweredError{err}
	case isOutage(err):
		return listener.Nack(0, s.explain("commit", c, err))
	case sqlState(err) == invalidCursorName:
		return errEnded
	}
	return s.explain("commit", c, err) // a deferred constraint, say
}

// begin opens the transaction and moves the offset, in one round trip. The row
// is locked before the work, so that a stale owner never runs its handler, and
// so that the next owner can tell from the row which session to end.
func (s *Store) begin(ctx context.Context, conn *pgx.Conn, c offsetstore.Claim, from, to int64) (tx pgx.Tx, moved bool, err error) {
	var b pgx.Batch
	b.BeginTx(pgx.TxOptions{CommitQuery: guardedCommit})
	b.Queue(shortenLockWait)
	b.Queue(s.sql.move, c.Group, c.Topic, c.Partition, c.Owner, from, to).QueryRow(func(r pgx.Row) error { return r.Scan(&moved) })
	b.Queue(restoreLockWait)
	b.Queue(declareGuard)
	results := conn.SendBatch(ctx, &b)
	err = results.Close()
	switch sqlState(err) {
	case notNullViolation, lockNotAvailable, serializationFailure: // another session has changed the row, or is about to
		return results.Tx(), false, nil
	}
	return results.Tx(), moved, err
}

// settle learns from the row what came of a commit that got no answer. Reading
// it waits for that transaction, or ends it if the commit never arrived.
func (s *Store) settle(ctx context.Context, c offsetstore.Claim, from, to int64, cause error) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	args := []any{c.Group, c.Topic, c.Partition, c.Owner}
	var (
		offset int64
		err    error
	)
	// What broke one connection may have broken all that lie in the pool.
	for range s.pool.Stat().IdleConns() + 1 {
		offset, err = s.offsetOnceFree(ctx, query{s.sql.read, args}, query{s.sql.evictOwn, args})
		if !isTransport(err) && !isOutage(err) {
			break
		}
	}
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return offsetstore.ErrStale
	case err != nil:
		cause = fmt.Errorf("%w; its outcome is unknown: %w", cause, err)
	case offset == from: // also when from equals to, and the row cannot tell
	case offset == to:
		return nil
	default:
		return offsetstore.ErrStale
	}
	return listener.Nack(0, s.explain("commit", c, cause))
}
