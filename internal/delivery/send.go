package delivery

import (
	"context"
	"time"
)

// AnyPartition leaves the choice of partition to the partitioner.
const AnyPartition int32 = -1

// A Header is listener.Header, which this package cannot import.
type Header struct {
	Key   string
	Value []byte
}

// An Outgoing is a record on its way to the broker.
type Outgoing struct {
	Topic      string
	Partition  int32 // or AnyPartition
	Key, Value []byte
	Headers    []Header
	Timestamp  time.Time // zero means now

	// PartitionIsHint lets the partitioner choose when the topic has no such
	// partition, which is otherwise an error.
	PartitionIsHint bool
	// MayCompress has a record that is refused for its size sent again with
	// zstd, before Leaner is tried. It is for a copy of a record that another
	// topic took, perhaps only compressed.
	MayCompress bool
	// Leaner lists ever smaller replacements for Headers. They are tried in
	// turn when the record is refused for its size.
	Leaner [][]Header

	// Receipt is filled in by the driver.
	Receipt Receipt
	// Done is set and called by package telemetry, for a record that is held for
	// a transaction. Drivers ignore it.
	Done func(Receipt, error)
}

// A Receipt says what became of one record. The zero value means that it was
// not sent, or that its outcome is unknown.
type Receipt struct {
	Written   bool
	Partition int32 // where it was written
	Offset    int64
	Err       error // why this very record was refused
}

// A Sender takes what a handler or recoverer sends. Without transactions Send
// returns once the broker has acknowledged every record; with them it copies
// the records and holds them for the transaction. The Sender may change ms and
// the header slices in it, but no bytes.
type Sender interface {
	Send(ctx context.Context, ms []Outgoing) error
}

type senderKey struct{}

// WithSender returns a context whose sends go to s.
func WithSender(ctx context.Context, s Sender) context.Context {
	return context.WithValue(ctx, senderKey{}, s)
}

// SenderOf returns the Sender of ctx, or nil.
func SenderOf(ctx context.Context) Sender {
	s, _ := ctx.Value(senderKey{}).(Sender)
	return s
}
