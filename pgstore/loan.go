package pgstore

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/listener"
)

// The transaction states that a connection reports.
const (
	noTransaction     = 'I'
	failedTransaction = 'E'
)

var (
	errEnded     = errors.New("pgstore: the handler ended the container's transaction: return nil to commit it, or an error to roll it back")
	errSwallowed = errors.New("pgstore: the handler returned nil after a statement had failed, which rolls the transaction back: return the error, or run the statement in a savepoint (Begin)")
	errBusy      = errors.New("pgstore: the handler returned with a query still open: close all Rows and BatchResults")
)

// A loan is a transaction's connection while a handler has it. Like the
// connection, it is for one goroutine at a time.
type loan struct {
	conn *pgconn.PgConn

	returned   bool
	rolledBack bool            // the handler asked for a rollback
	last       context.Context // of the last statement that found the connection open
	unsendable bool            // pgx closed the connection over arguments it could not encode
}

// use comes before each statement.
func (l *loan) use(ctx context.Context) error {
	switch {
	case l.returned:
		return errReturned
	case l.conn.IsClosed():
		return nil // pgx has the error for that
	case l.conn.TxStatus() == noTransaction:
		return errEnded // the statement would commit on its own
	}
	l.last = ctx
	return nil
}

// outcome ends the loan, and turns what the handler returned into what the
// container should act on. It returns nil only if the transaction can commit.
func (l *loan) outcome(err error) error {
	l.returned = true
	if is[*listener.NackError](err) || is[*errorhandler.StopError](err) {
		return err // the handler has said what it wants
	}
	if isOutage(err) || l.conn.IsClosed() && !l.closedByHandler(err) {
		return listener.Nack(0, newOutageError(err))
	}
	switch {
	case err != nil:
		return err
	case l.conn.IsBusy():
		return errBusy
	case l.conn.IsClosed(), l.conn.TxStatus() == failedTransaction:
		return errSwallowed
	case l.rolledBack, l.conn.TxStatus() == noTransaction:
		return errEnded
	}
	return nil
}

// closedByHandler reports whether the connection closed because of what the
// handler did, and so might again at every delivery: pgx closes it when the
// context of a statement ends.
func (l *loan) closedByHandler(err error) bool {
	state := sqlState(err)
	return l.unsendable || state == idleTooLong || state == transactionTooLong || state == protocolViolation ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) ||
		l.last != nil && errors.Is(l.last.Err(), context.DeadlineExceeded)
}

// An outageError is a handler's error that turned out to be an outage. It keeps
// the text and the server's error, and drops whatever blame the handler laid on
// a record with FailedAt or Permanent.
type outageError struct {
	text   string
	server error
}

func newOutageError(err error) error {
	if err == nil {
		return errors.New("pgstore: the connection was lost during the call")
	}
	e := &outageError{text: "pgstore: " + err.Error()}
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		e.server = server
	}
	return e
}

func (e *outageError) Error() string { return e.text }
func (e *outageError) Unwrap() error { return e.server }
