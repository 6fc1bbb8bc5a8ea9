package schedule

import (
	"context"
	"slices"
)

// A batchContext is the context of a call with records of several partitions.
//
// A handler may go on using its context after it has returned, so the context
// does not end then. It is used again for later calls instead, which bounds
// their number, and ends when the member next gives up a partition.
type batchContext struct {
	ctx      context.Context
	cancel   context.CancelFunc
	outdated bool // a partition has gone, so it ends when its call returns
}

// batchContexts are those that no running call has.
type batchContexts []*batchContext

func (bs *batchContexts) get(parent context.Context) *batchContext {
	if n := len(*bs); n > 0 {
		b := (*bs)[n-1]
		*bs = (*bs)[:n-1]
		return b
	}
	b := new(batchContext)
	b.ctx, b.cancel = context.WithCancel(parent)
	return b
}

func (bs *batchContexts) put(b *batchContext) {
	if b.outdated {
		b.cancel()
	} else {
		*bs = append(*bs, b)
	}
}

// cancel ends every context that may have served p, but none under a running
// call that has no record of p.
func (bs *batchContexts) cancel(p *Partition, running []*Call) {
	for _, b := range *bs {
		b.cancel()
	}
	*bs = nil
	for _, c := range running {
		if c.batchContext == nil {
			continue
		}
		c.batchContext.outdated = true
		if slices.ContainsFunc(c.readings, func(r *Reading) bool { return r.partition == p }) {
			c.batchContext.cancel()
		}
	}
}
