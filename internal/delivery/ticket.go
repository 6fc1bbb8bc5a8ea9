// Package delivery is the hidden link between a handler and whoever called it.
// A record carries a [Ticket] for its acks, and a call's context carries a
// [Sender] and a [LoggerFunc]. The container and listenertest fill them in; listener and
// errorhandler use them.
package delivery

import "errors"

// An AckKind says what an acknowledgment covers.
type AckKind uint8

// The kinds of acknowledgment.
const (
	// AckOne finishes one record.
	AckOne AckKind = iota
	// AckThrough finishes a record and all before it in its partition.
	AckThrough
	// AckDiscard comes from a filter. In the manual modes it is AckOne; in the
	// others it does nothing, because the call's return finishes the record.
	AckDiscard
)

// A Source is the partition that a record was delivered from.
type Source interface {
	// Ack may be called from any goroutine.
	Ack(offset int64, kind AckKind) error
	// Chain says where the partition stands among the retry topics.
	Chain() Chain
}

// A Chain places a partition among its container's retry topics.
type Chain struct {
	// Retries is set when the container has retry topics at all. It selects
	// the family of header names that dead letters carry.
	Retries bool
	// SourceTopic is the topic that this retry topic serves. It is empty
	// unless the partition belongs to a retry topic.
	SourceTopic string
	// Hops counts the forwards that a record has had at least, to be here.
	Hops int
}

// A Ticket is what a record remembers of its delivery. A record that a user
// built has the zero Ticket.
type Ticket struct {
	Source        Source
	Offset        int64
	Attempt       int32
	LogAppendTime bool // the broker, not the producer, set the timestamp
}

// A Slot holds a Ticket. listener.Record embeds one under an unexported name,
// which lets this module reach it without adding to the public API.
type Slot struct{ held Ticket }

func (s *Slot) ticket() *Ticket { return &s.held }

// A Holder is a pointer to a struct that embeds a [Slot].
type Holder interface{ ticket() *Ticket }

// TicketOf returns h's ticket, to read or to fill in.
func TicketOf(h Holder) *Ticket { return h.ticket() }

// A PrefixPendingError in the chain of a listener.FailedAt error says
// that the records before the index went to a handler that returned nil. In
// the manual modes they go on waiting for their acks, where a plain FailedAt
// would finish them.
type PrefixPendingError struct{ Err error }

func (e *PrefixPendingError) Error() string { return e.Err.Error() }
func (e *PrefixPendingError) Unwrap() error { return e.Err }

// ErrParked is what errorhandler.Park's recoverer returns.
var ErrParked = errors.New("the record is parked")

// ErrSkipped is the cause of the end of a call's context, if a skip has ended it.
var ErrSkipped = errors.New("a record of the call has been skipped")
