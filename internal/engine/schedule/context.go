package schedule

import (
	"context"
	"slices"
)

// A callContext is the context of one running call, so that a skip ends no other running call.
//
// A handler may go on using its context after it has returned, so the context does not
// end then. It is used again for later calls instead, which bounds the number of contexts.
type callContext struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	pool     *contexts
	outdated bool      // a partition has gone, so it ends when its call returns
	unacked  []unacked // the records of its last call that were left to their acks
}

type unacked struct {
	reading *Reading
	offset  int64
}

// inUse reports whether the handler may still need the context for a record that it is yet to ack.
func (c *callContext) inUse() bool {
	c.unacked = slices.DeleteFunc(c.unacked, func(u unacked) bool {
		_, unfinished := u.reading.ledger.Before(u.offset)
		return u.reading.closed || !unfinished
	})
	return len(c.unacked) > 0
}

// contexts are those that no running call has. Each partition has its own, and the
// scheduler has those for calls with records of several partitions.
type contexts struct {
	free    []*callContext
	inUse   []*callContext // a handler had records to ack when they were last checked
	checkAt int            // the length of inUse at which to check them again
}

func (cs *contexts) get(parent context.Context) *callContext {
	if len(cs.free) == 0 && len(cs.inUse) > cs.checkAt {
		all := cs.inUse
		cs.inUse = nil
		for _, c := range all {
			c.giveBack()
		}
		cs.checkAt = 2 * len(cs.inUse)
	}
	for n := len(cs.free); n > 0; n-- {
		c := cs.free[n-1]
		if cs.free = cs.free[:n-1]; c.ctx.Err() == nil {
			return c
		}
	}
	c := &callContext{pool: cs}
	c.ctx, c.cancel = context.WithCancelCause(parent)
	return c
}

// giveBack follows the end of the context's call.
func (c *callContext) giveBack() {
	switch cs := c.pool; {
	case c.outdated:
		c.cancel(nil)
	case len(c.unacked) > 0 && c.inUse():
		cs.inUse = append(cs.inUse, c)
	default:
		cs.free = append(cs.free, c)
	}
}

// cancel ends every one of the contexts that may have served p, but none under a running
// call that has no record of p.
func (cs *contexts) cancel(p *Partition, running []*Call) {
	for _, c := range slices.Concat(cs.free, cs.inUse) {
		c.cancel(nil)
	}
	*cs = contexts{}
	for _, c := range running {
		if c.context.pool != cs {
			continue
		}
		c.context.outdated = true
		if slices.ContainsFunc(c.readings, func(r *Reading) bool { return r.partition == p }) {
			c.context.cancel(nil)
		}
	}
}
