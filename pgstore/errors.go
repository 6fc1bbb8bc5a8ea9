package pgstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/harken/harken/offsetstore"
)

// The SQLSTATE codes that this package acts on.
const (
	protocolViolation     = "08P01"
	notNullViolation      = "23502"
	readOnlyTransaction   = "25006"
	idleTooLong           = "25P03"
	transactionTooLong    = "25P04"
	invalidCursorName     = "34000"
	serializationFailure  = "40001"
	deadlockDetected      = "40P01"
	insufficientPrivilege = "42501"
	undefinedColumn       = "42703"
	undefinedTable        = "42P01"
	duplicateTable        = "42P07"
	limitExceeded         = "53400"
	lockNotAvailable      = "55P03"
)

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// sqlState returns the server's code for err, or "" if it is not the server's.
func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// IsOutage reports whether err, from pgx, is no fault of a record: the server is
// down, starting, read-only after a failover or out of resources, the connection
// broke, or the transaction met a deadlock or a serialization failure. It is for
// errorhandler.Policy.Outage, where a handler uses a pool of its own. A [Store]
// recognises the outages of its own transactions.
//
// It is false for a refused login, and for a statement that outlasts its context.
// It is false too for a bare [io.ErrUnexpectedEOF] or network error, which need not
// be PostgreSQL's. pgx may return one as a connection breaks, so allow a record
// more than one attempt.
func IsOutage(err error) bool { return isOutage(err) || brokeInPgx(err) }

// brokeInPgx reports whether err is a connection that broke while pgx used it.
func brokeInPgx(err error) bool {
	type pgxError interface {
		error
		SafeToRetry() bool
	}
	fromPgx := is[pgxError](err) || is[*pgconn.PrepareError](err)
	return fromPgx && isTransport(err) && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled)
}

// isOutage reports whether err is known to come from PostgreSQL, and to pass
// whatever the record holds.
func isOutage(err error) bool {
	switch state := sqlState(err); state {
	case "":
		// With target_session_attrs, pgx itself turns away a server that a failover has demoted.
		demoted := errors.Is(err, pgconn.ErrReadOnlyConnection) || errors.Is(err, pgconn.ErrStandbyConnection)
		return is[*pgconn.ConnectError](err) && (isTransport(err) || demoted)
	case serializationFailure, deadlockDetected, readOnlyTransaction:
		return true
	case protocolViolation:
		return isPoolerOutage(err)
	case limitExceeded: // one statement can cause it every time
		return false
	default: // connection exception, insufficient resources, shutdown
		return strings.HasPrefix(state, "08") || strings.HasPrefix(state, "53") || strings.HasPrefix(state, "57P")
	}
}

// poolerRefusals are parts of those messages of PgBouncer that waiting would not
// cure: a login that it or the server refuses, and a handler that breaks its
// limits.
var poolerRefusals = []string{
	"authentication failed", "login rejected", "wrong password type", "pg_hba.conf", "permission denied", "not permitted",
	"no such user", "no such database", "does not exist", "unsupported", " required", "not allowed",
	"query timeout", "query_timeout", "transaction timeout",
}

// isPoolerOutage reports whether a protocol violation is a pooler's word that it
// has no server to offer. PgBouncer gives every error that code. Only
// PostgreSQL's own errors name a routine, and one statement can cause those
// every time.
func isPoolerOutage(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Routine == "" &&
		!slices.ContainsFunc(poolerRefusals, func(part string) bool { return strings.Contains(e.Message, part) })
}

// isTransport reports whether err is a broken connection. In a handler's error
// that could be a connection to anything.
func isTransport(err error) bool {
	if sqlState(err) != "" {
		return false
	}
	return is[net.Error](err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed)
}

// refused reports whether the server answered a commit by rolling back. A FATAL
// error proves nothing: it can come after the commit was written.
func refused(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.SeverityUnlocalized == "ERROR"
}

// explain adds to an error from one of the Store's own statements.
func (s *Store) explain(step string, c offsetstore.Claim, err error) error {
	if sqlState(err) == undefinedTable && step != "commit" {
		return fmt.Errorf("pgstore: table %s is missing: call Migrate before Run: %w", s.sql.table, err)
	}
	return fmt.Errorf("pgstore: %s for topic %q partition %d: %w", step, c.Topic, c.Partition, err)
}
