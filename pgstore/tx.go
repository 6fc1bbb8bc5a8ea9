package pgstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var (
	errNoTx     = errors.New("pgstore: this context has no transaction: pass the one that the handler was given, and set the container's OffsetStore")
	errReturned = fmt.Errorf("pgstore: the call that was given this transaction has returned: %w", pgx.ErrTxClosed)
	errNotYours = errors.New("pgstore: only the container ends this transaction: return nil to commit it, or an error to roll it back")
)

type txKey struct{}

// Tx returns the transaction of the handler or recoverer that was given ctx. It
// commits, with the offset, when the call returns nil, and rolls back otherwise.
// One goroutine at a time may use it, until the call returns.
//
// Its Commit and Rollback only return an error, and a call that has tried
// Rollback fails. Begin opens a savepoint, which is the handler's to commit or
// roll back: use one for a statement that is allowed to fail, because a call
// that returns nil after any other failed statement is a failure too.
//
// With any other context, every statement on the result returns an error.
func Tx(ctx context.Context) pgx.Tx {
	if tx, ok := ctx.Value(txKey{}).(*handlerTx); ok {
		return tx
	}
	return &handlerTx{}
}

// A handlerTx is a transaction, or a savepoint in it, as a handler sees it. The
// zero handlerTx stands for none.
type handlerTx struct {
	tx        pgx.Tx
	loan      *loan
	savepoint bool
}

func (t *handlerTx) use(ctx context.Context) error {
	if t.loan == nil {
		return errNoTx
	}
	return t.loan.use(ctx)
}

func (t *handlerTx) Begin(ctx context.Context) (pgx.Tx, error) {
	if err := t.use(ctx); err != nil {
		return nil, err
	}
	nested, err := t.tx.Begin(ctx)
	if err != nil {
		return nil, err
	}
	return &handlerTx{nested, t.loan, true}, nil
}

func (t *handlerTx) Commit(ctx context.Context) error {
	if err := t.use(ctx); err != nil {
		return err
	}
	if t.savepoint {
		return t.tx.Commit(ctx)
	}
	return errNotYours
}

func (t *handlerTx) Rollback(ctx context.Context) error {
	if err := t.use(ctx); err != nil {
		return err
	}
	if t.savepoint {
		return t.tx.Rollback(ctx)
	}
	t.loan.rolledBack = true
	return errNotYours
}

func (t *handlerTx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if err := t.use(ctx); err != nil {
		return pgconn.CommandTag{}, err
	}
	return t.tx.Exec(ctx, sql, args...)
}

func (t *handlerTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if err := t.use(ctx); err != nil {
		return pgx.FailedBatchResults(&pgx.Batch{}, err).Query()
	}
	return t.tx.Query(ctx, sql, args...)
}

func (t *handlerTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	if err := t.use(ctx); err != nil {
		return pgx.FailedBatchResults(&pgx.Batch{}, err).QueryRow()
	}
	return t.tx.QueryRow(ctx, sql, args...)
}

func (t *handlerTx) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	if err := t.use(ctx); err != nil {
		return pgx.FailedBatchResults(b, err)
	}
	results := t.tx.SendBatch(ctx, b)
	if t.loan.conn.IsClosed() {
		if err := results.Close(); err != nil && !isTransport(err) && !isOutage(err) {
			t.loan.unsendable = true
		}
	}
	return results
}

func (t *handlerTx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	if err := t.use(ctx); err != nil {
		return 0, err
	}
	return t.tx.CopyFrom(ctx, table, columns, rows)
}

func (t *handlerTx) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	if err := t.use(ctx); err != nil {
		return nil, err
	}
	return t.tx.Prepare(ctx, name, sql)
}

func (t *handlerTx) LargeObjects() pgx.LargeObjects {
	if t.tx == nil {
		return closedTx().LargeObjects()
	}
	return t.tx.LargeObjects()
}

// Conn returns nil once the connection may be serving someone else.
func (t *handlerTx) Conn() *pgx.Conn {
	if t.loan == nil || t.loan.returned {
		return nil
	}
	return t.tx.Conn()
}

// closedTx returns a transaction that fails every statement.
func closedTx() pgx.Tx {
	var b pgx.Batch
	b.BeginTx(pgx.TxOptions{})
	return pgx.FailedBatchResults(&b, pgx.ErrTxClosed).Tx()
}
