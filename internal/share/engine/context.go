package engine

import "context"

// A callContext is the context of one running call, so that a skip ends no other.
//
// A handler may go on using its context after it has returned, so the context does not
// end then. It is used again for a later call, once no record of its own is unacked.
type callContext struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	users  int // its call, and the records that the call left unacked
}

func (c *callContext) share() *callContext {
	c.users++
	return c
}

// contexts makes the contexts of calls, and keeps those that are not in use.
type contexts struct {
	parent    context.Context
	cancelAll context.CancelFunc
	free      []*callContext
}

func newContexts(values context.Context) (cs contexts) {
	cs.parent, cs.cancelAll = context.WithCancel(values)
	return cs
}

func (cs *contexts) get() *callContext {
	if n := len(cs.free); n > 0 {
		c := cs.free[n-1]
		cs.free = cs.free[:n-1]
		return c.share()
	}
	c := new(callContext)
	c.ctx, c.cancel = context.WithCancelCause(cs.parent)
	return c.share()
}

func (cs *contexts) put(c *callContext) {
	if c.users--; c.users == 0 && c.ctx.Err() == nil {
		cs.free = append(cs.free, c)
	}
}
