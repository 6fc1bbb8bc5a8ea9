package engine

import (
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// leastDelay is the wait when a policy has never given one, and giving up is not allowed.
const leastDelay = 100 * time.Millisecond

// trouble is the history of a record that has failed.
type trouble struct {
	retries   int      // attempts used before the current one
	spent     bool     // its back-off has said Stop
	failure   error    // set once it is to be recovered
	retryable bool     // that failure is not permanent
	alone     bool     // it is not to share a batch
	pending   *Outcome // a failure that came from outside a call, still to be applied
	attempts  pacer    // between attempts
	patience  pacer    // between tries that use no attempt
}

func (en *Entry) troubled() *trouble {
	if en.trouble == nil {
		en.trouble = new(trouble)
	}
	return en.trouble
}

func (en *Entry) alone() bool { return en.trouble != nil && en.trouble.alone }

// A pacer is a back-off that is made when first needed and remembers its last delay.
type pacer struct {
	backOff backoff.BackOff
	last    time.Duration
}

// next returns the next delay, or the last one and false once the back-off has stopped.
func (p *pacer) next(create func() backoff.BackOff) (time.Duration, bool) {
	if p.backOff == nil {
		p.backOff, p.last = create(), leastDelay
	}
	d := p.backOff.NextBackOff()
	if d < 0 {
		return p.last, false
	}
	p.last = d
	return d, true
}

// failed decides what follows a failure of c.Records, or of the first of them
// if o is Indexed: a wait, a split or a recovery.
func (e *Engine) failed(c *Call, o Outcome, now Time) {
	first := c.Records[0]
	n := Note{Kind: Disregarded, TopicPartition: first.TopicPartition, Offset: first.Offset, Attempt: first.Attempt, Err: o.Err}
	blameless := o.Indexed && !first.wanted()
	onItsOwn := o.Indexed || len(c.Records) == 1 // the last one left of a batch has not failed alone
	if c.Records = e.prune(c.Records); blameless || len(c.Records) == 0 {
		e.note(n)
		return
	}
	suspects := c.Records
	if o.Indexed {
		suspects = c.Records[:1]
		c.keepLaneOfFirst()
	}
	first = suspects[0]
	n.TopicPartition, n.Offset, n.Attempt, n.Count = first.TopicPartition, first.Offset, first.Attempt, int64(len(suspects))
	t := first.troubled()

	if t.failure != nil || o.Verdict == Outage {
		n.Kind, n.Delay = Nacked, o.Delay
		if t.failure != nil {
			n.Kind = RecoveryFailed
		}
		if n.Delay <= 0 {
			n.Delay, _ = t.patience.next(e.cfg.BackOff)
		}
		c.sleep(n.Delay, now)
	} else if delay, ok := e.anotherAttempt(suspects, o); ok {
		n.Kind, n.Delay = Retrying, delay
		c.sleep(delay, now)
	} else {
		n.Kind = Splitting
		if onItsOwn {
			n.Kind, t.failure, t.retryable = Exhausted, o.Err, o.Verdict != Permanent
		}
		half := (len(suspects) + 1) / 2
		front := c.Records[:half]
		c.Records = c.Records[half:]
		c.putFirst(front)
	}
	e.note(n)
}

// sleep makes c's next step a retry. A due of 0 would make it a follow-up.
func (c *Call) sleep(d time.Duration, now Time) { c.due = max(after(now, d), 1) }

// anotherAttempt charges the suspects an attempt and returns the wait before
// the next, unless one of them has none left. The search for a batch's bad
// records is part of its last attempt, and is not charged.
func (e *Engine) anotherAttempt(suspects []*Entry, o Outcome) (time.Duration, bool) {
	forever := e.cfg.Attempts < 0
	usedUp := func(en *Entry) bool {
		t := en.troubled()
		return !forever && (t.spent || t.retries+1 >= e.cfg.Attempts)
	}
	if o.Verdict == Permanent || slices.ContainsFunc(suspects, usedUp) {
		return 0, false
	}
	delay, ok := suspects[0].trouble.attempts.next(e.cfg.BackOff)
	ok = ok || forever
	for _, en := range suspects {
		if ok {
			en.trouble.retries++
			en.Attempt++
		} else {
			en.trouble.spent = true
		}
	}
	return delay, ok
}

// keepLaneOfFirst gives back the records that need not stay behind the first.
// In the midst of a split they stay, for later steps hold their successors.
func (c *Call) keepLaneOfFirst() {
	if len(c.later) > 0 {
		return
	}
	keep := c.Records[0].lane
	for _, en := range slices.Backward(c.Records) {
		if en.lane != keep {
			en.lane.giveBack(en)
		}
	}
	c.Records = slices.DeleteFunc(c.Records, func(en *Entry) bool { return en.lane != keep })
}
