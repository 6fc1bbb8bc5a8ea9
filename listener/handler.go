// Package listener is what a service writes its handlers against: records,
// acks, decoding, routing and sending. It imports no Kafka client, and package
// listenertest runs a handler without a broker.
//
// Middleware is any func(Handler) Handler; [Filter] returns one. The handlers
// that this package makes keep no state, and so may be called from as many
// goroutines as the functions that they wrap.
//
// The structs here, errors included, are plain values: any number of goroutines
// may read one that none is changing.
package listener

import "context"

// A Handler processes one record. Returning nil finishes the record, except in
// the manual ack modes, where [Record.Ack] does. An error or a panic is a
// failure, and the container's error policy says what follows.
//
// A container with several workers or members calls Handle from several
// goroutines at once. The context ends when the partition is lost, when the
// handler's timeout passes, when a stop or revoke has waited long enough, or
// when the record is skipped. A context that is kept after its record is finished
// may also end with the skip of a later record.
type Handler interface {
	Handle(ctx context.Context, r *Record) error
}

// HandlerFunc lets a plain function serve as a [Handler]. It must not be nil.
type HandlerFunc func(ctx context.Context, r *Record) error

// Handle calls f.
func (f HandlerFunc) Handle(ctx context.Context, r *Record) error { return f(ctx, r) }

// A BatchHandler is a [Handler] for several records at a time. A batch is never
// empty and may span partitions; the records of each are in order. The handler
// may keep the slice.
//
// An error made by [FailedAt] blames one record. After any other the batch is
// delivered again whole, and once its attempts are used up it is split to find
// the records that fail on their own.
type BatchHandler interface {
	HandleBatch(ctx context.Context, rs []*Record) error
}

// BatchHandlerFunc lets a plain function serve as a [BatchHandler]. It must not
// be nil.
type BatchHandlerFunc func(ctx context.Context, rs []*Record) error

// HandleBatch calls f.
func (f BatchHandlerFunc) HandleBatch(ctx context.Context, rs []*Record) error { return f(ctx, rs) }
