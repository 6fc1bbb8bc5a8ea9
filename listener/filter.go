package listener

import (
	"context"

	"github.com/harken/harken/internal/delivery"
)

// Filter returns middleware that passes on the records for which keep returns
// true. (Spring's filters return true to discard.) The others are finished, in
// every ack mode. keep runs on each delivery, on the handler's goroutine.
// Filter panics if keep is nil.
func Filter(keep func(*Record) bool) func(Handler) Handler {
	if keep == nil {
		panic("listener: Filter was given a nil function")
	}
	return func(next Handler) Handler {
		return HandlerFunc(func(ctx context.Context, r *Record) error {
			if keep(r) {
				return next.Handle(ctx, r)
			}
			r.discard()
			return nil
		})
	}
}

// FilterBatch is [Filter] for batches. The next handler is not called when no
// record is kept, and its [FailedAt] counts in the slice that it was given.
func FilterBatch(keep func(*Record) bool) func(BatchHandler) BatchHandler {
	if keep == nil {
		panic("listener: FilterBatch was given a nil function")
	}
	return func(next BatchHandler) BatchHandler {
		return BatchHandlerFunc(func(ctx context.Context, rs []*Record) error {
			kept := make([]*Record, 0, len(rs))
			at := make([]int, 0, len(rs))
			for i, r := range rs {
				if keep(r) {
					kept, at = append(kept, r), append(at, i)
				} else {
					r.discard()
				}
			}
			if len(kept) == 0 {
				return nil
			}
			return reindex(next.HandleBatch(ctx, kept), len(at), func(i int) int { return at[i] })
		})
	}
}

// discard finishes a record that no handler will see. The ack can fail only
// through a revoke or a commit, which the container deals with and which must
// not be blamed on this record or its batch.
func (r *Record) discard() { _ = r.ack(delivery.AckDiscard) }
