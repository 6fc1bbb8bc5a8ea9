package driver

import "errors"

// A Class says what can be done about an error.
type Class uint8

// The classes of error.
const (
	// Retriable errors pass by themselves: a timeout, a lost connection, a
	// coordinator or leader that moved, a transaction that had to abort.
	Retriable Class = iota
	// Rebalancing errors pass once the group has settled: a rebalance in
	// progress, an illegal generation or a stale member epoch.
	Rebalancing
	// Rejected errors last until something else changes: a missing right, an
	// unknown member or topic, an assignment that is lost.
	Rejected
	// TooLarge is a record, or commit metadata, over the broker's limit.
	TooLarge
	// Fatal errors end the client: it was fenced, its login or its right to
	// the group or a topic was refused, or it has no offset to read from.
	Fatal
)

// An Error is a driver's error with its class.
type Error struct {
	Class Class
	Err   error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// ClassOf returns the class of err, which is Retriable unless it says otherwise.
func ClassOf(err error) Class {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Class
	}
	return Retriable
}

// A RefusedError names the record of a [Transaction] that the broker will not
// take: it is too large, or its topic or partition is missing or forbidden.
type RefusedError struct {
	Index int
	Err   error
}

func (e *RefusedError) Error() string { return e.Err.Error() }
func (e *RefusedError) Unwrap() error { return e.Err }
