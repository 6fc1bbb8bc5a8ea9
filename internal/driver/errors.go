package driver

import (
	"errors"

	"github.com/harken/harken/listener"
)

// A Class says what would cure an error.
type Class uint8

// After an error of one of the first four classes the client goes on working.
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

	// ClientFailed means that this client can do no more, and that a new one
	// would work: its state is inconsistent, a transaction's outcome is unknown,
	// or it has been closed.
	ClientFailed
	// Fenced means that the broker has given this client's group.instance.id or
	// transactional id to another, or has taken it back after a timeout. A new
	// client cures the timeout, but would fight a second process for the id.
	Fenced
	// Unreadable means that records cannot be decoded, and going on would lose
	// them. A new client cures only damage on the way. Commits still work.
	Unreadable
	// Misconfigured means that a person must change a setting, a credential or
	// a right: a refused login, a forbidden group, no offset to read from.
	Misconfigured
)

// EndsClient reports whether the client delivers or sends nothing more after an
// error of this class.
func (c Class) EndsClient() bool { return c >= ClientFailed }

// An Error is a driver's error with its class.
type Error struct {
	Class Class
	Code  Code   // the broker's error code, or 0 if the error is the client's own
	Topic string // the one topic that the error is about, or ""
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

// CodeOf returns the broker's error code in err, or 0.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return 0
}

// WithClass returns err with another class.
func WithClass(class Class, err error) error {
	with := &Error{Class: class, Err: err}
	if e, ok := errors.AsType[*Error](err); ok {
		with.Code, with.Topic = e.Code, e.Topic
	}
	return with
}

// A CommitError says that the broker refused the offsets of some partitions,
// and stored all the others.
type CommitError struct {
	Refused map[listener.TopicPartition]error
	Err     error // the first of them
}

func (e *CommitError) Error() string { return e.Err.Error() }
func (e *CommitError) Unwrap() error { return e.Err }

// A RefusedError names the record of a [Transaction] that the broker will not
// take: it is too large, or its topic or partition is missing or forbidden.
type RefusedError struct {
	Index int
	Err   error
}

func (e *RefusedError) Error() string { return e.Err.Error() }
func (e *RefusedError) Unwrap() error { return e.Err }
