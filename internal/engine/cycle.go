package engine

import "github.com/harken/harken/ackmode"

// A rule says which moments make finished offsets fall due. It is all that the
// engine knows of an ack mode.
type rule struct {
	onCall     bool // a call has finished records
	onCycle    bool // the cycle has ended
	onCount    bool // AckCount records have finished, or the member is idle
	onTime     bool // AckTime has passed
	onAck      bool
	manual     bool // only an ack finishes a record that was handled
	background bool // no worker takes part in a commit
}

func ruleOf(m ackmode.Mode) rule {
	return map[ackmode.Mode]rule{
		ackmode.Record:          {onCall: true, onCycle: true},
		ackmode.Batch:           {onCycle: true},
		ackmode.Time:            {onTime: true},
		ackmode.Count:           {onCount: true},
		ackmode.CountTime:       {onCount: true, onTime: true},
		ackmode.Manual:          {onCycle: true, manual: true},
		ackmode.ManualImmediate: {onCall: true, onCycle: true, onAck: true, manual: true},
		ackmode.Auto:            {onTime: true, background: true},
	}[m]
}

// A cycle is one poll as a handler sees it: the records that were ready when
// it began, up to MaxPoll. The member reads ahead underneath.
type cycle struct {
	budget int  // records left in this cycle; 0 between cycles
	lull   bool // something has ended since a call last started
	count  int  // records finished since the count last started
	timeAt Time // when AckTime next passes
	idleAt Time // when the member counts as idle, if nothing happens first
}

// openCycle notes that c starts, and so does a cycle if none is open.
func (e *Engine) openCycle(c *Call) {
	e.cycle.lull = false
	if e.cycle.budget > 0 {
		return
	}
	ready := e.sched.runnable
	for _, l := range c.lanes {
		ready += l.taken + l.length
	}
	e.cycle.budget = min(ready, e.cfg.MaxPoll)
}

func (c *cycle) restartClocks(cfg *Config, now Time) {
	c.count, c.timeAt, c.idleAt = 0, after(now, cfg.AckTime), after(now, cfg.IdleAfter)
}

// endCycle returns the ticket of the commit at the top of the next cycle.
func (e *Engine) endCycle(now Time) ticket {
	e.cycle.budget = 0
	if !e.rule.onCycle || len(e.commits.dirty) == 0 {
		return 0
	}
	return e.request(now)
}

// afterCall returns the ticket of the commit that a call's end makes due.
func (e *Engine) afterCall(t tally, now Time) ticket {
	c := &e.cycle
	c.lull = true
	c.count += t.finished
	if t.settled > 0 {
		c.idleAt = after(now, e.cfg.IdleAfter)
	}
	var due ticket
	// Between cycles the budget is 0, and a call that ends then waits for no commit.
	if e.cfg.Batch || c.budget > 0 && c.budget <= t.settled {
		due = e.endCycle(now)
	} else if c.budget > 0 {
		c.budget -= t.settled
	}
	if t.pressing || e.rule.onCall && t.finished > 0 ||
		e.rule.onCount && c.count >= e.cfg.AckCount || e.rule.onTime && now >= c.timeAt {
		c.count, c.timeAt = 0, after(now, e.cfg.AckTime)
		due = e.request(now)
	}
	return due
}

// checkClocks acts on the passing of AckTime and of IdleAfter. As in Spring,
// they are looked at between calls, so it takes a free worker.
func (e *Engine) checkClocks(now Time) {
	c := &e.cycle
	if e.rule.onTime && now >= c.timeAt && (e.rule.background || e.freeSlots() > 0) {
		c.count, c.timeAt = 0, after(now, e.cfg.AckTime)
		e.await(e.request(now), nil, now)
	}
	if now < c.idleAt || e.freeSlots() == 0 {
		return
	}
	c.idleAt = after(now, e.cfg.IdleAfter)
	if (e.rule.onCount || e.rule.onCycle) && len(e.commits.dirty) > 0 {
		c.count = 0
		e.await(e.request(now), nil, now)
	}
	if len(e.sched.running) == 0 && !e.stopping && e.oldestLane() == nil {
		e.emit(Idle{e.Assignment()})
	}
}

func (e *Engine) clockDeadline() Time {
	t, free := Never, e.freeSlots() > 0
	if free {
		t = e.cycle.idleAt
	}
	if e.rule.onTime && len(e.commits.dirty) > 0 && (free || e.rule.background) {
		t = min(t, e.cycle.timeAt)
	}
	return t
}
