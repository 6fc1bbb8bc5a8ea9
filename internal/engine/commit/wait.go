package commit

import (
	"context"
	"fmt"
	"slices"

	"github.com/harken/harken/internal/engine/clock"
)

// A Wait is a worker, an ack or a handover that waits for a request. None waits
// longer than the Timeout.
type Wait struct {
	waiter    waiter
	seq       Seq
	deadline  clock.Time
	partition *Partition                      // an ack's
	then      func(err error, now clock.Time) // may be nil
	// early ends the wait without waiting for OnCommit to have seen the answer.
	// The waiter may be OnCommit itself.
	early bool

	rebalanceErrors int
	answered        bool
	err             error
}

type waiter uint8

const (
	worker waiter = iota
	ack
	revoke
	stop
)

// revokeTries is how many refusals for a rebalance the last commit of a revoke
// takes. A stale member epoch passes at once; the others cannot pass while the
// group waits for this very revoke.
const revokeTries = 3

// givesWayToRebalance counts a refusal for a rebalance, and reports whether it
// ends w. The group settles only if its members go on, but a stop has nothing
// better to do than wait.
func (w *Wait) givesWayToRebalance() bool {
	w.rebalanceErrors++
	return w.waiter != stop && (w.waiter != revoke || w.rebalanceErrors >= revokeTries)
}

// Answer returns the wait's result, once it has one. A nil Wait has succeeded.
func (w *Wait) Answer() (answered bool, err error) {
	if w == nil {
		return true, nil
	}
	return w.answered, w.err
}

type waits struct {
	list       []*Wait // oldest first
	workers    int     // how many of them are workers
	unreported int     // results that OnCommit has not returned from
}

func (ws *waits) deadline() clock.Time {
	if len(ws.list) == 0 {
		return clock.Never
	}
	return ws.list[0].deadline
}

// WaitingWorkers returns how many workers wait for a request.
func (c *Committer) WaitingWorkers() int { return c.waits.workers }

// WorkerWaits has a worker wait for request seq, and then calls then. With a nil
// then it takes a free worker, unless one waits for that request already.
func (c *Committer) WorkerWaits(seq Seq, then func(error, clock.Time), now clock.Time) {
	ws := &c.waits
	if n := len(ws.list); then == nil && n > 0 && ws.list[n-1].waiter == worker && ws.list[n-1].seq == seq {
		return
	}
	ws.workers++
	c.add(&Wait{waiter: worker, seq: seq, then: then}, now)
}

// AckWaits returns a channel that receives the result of request seq, or
// listener.ErrRevoked if p is removed first.
func (c *Committer) AckWaits(seq Seq, p *Partition, now clock.Time) <-chan error {
	reply := make(chan error, 1)
	then := func(err error, _ clock.Time) { reply <- err }
	c.add(&Wait{waiter: ack, seq: seq, partition: p, then: then, early: c.waits.unreported > 0}, now)
	return reply
}

// RequestLast is Request for the last commit of a revoke or a stop, which goes at
// once, as does one more try for those of ps that are set aside. It returns nil
// if there is no ordinary request to wait for.
func (c *Committer) RequestLast(ps []*Partition, stopping bool, now clock.Time) *Wait {
	for _, p := range ps {
		p.refusal.retryAt, p.refusal.last = 0, true
	}
	c.notBefore = 0
	c.cfg.BackOff.Reset()
	w := &Wait{waiter: revoke, seq: c.Request(now), early: true}
	if c.build(now); w.seq == 0 {
		return nil
	}
	if stopping {
		w.waiter = stop
	}
	c.add(w, now)
	return w
}

func (c *Committer) add(w *Wait, now clock.Time) {
	w.deadline = clock.After(now, c.cfg.Timeout)
	c.waits.list = append(c.waits.list, w)
}

// Reported says that OnCommit has returned for one result.
func (c *Committer) Reported(now clock.Time) {
	c.waits.unreported--
	c.release(now)
}

// answerThrough answers the waits for the requests up to seq.
func (c *Committer) answerThrough(seq Seq, err error, now clock.Time) {
	c.answer(func(w *Wait) bool { return w.seq <= seq }, err, now)
}

func (c *Committer) answer(match func(*Wait) bool, err error, now clock.Time) {
	for _, w := range c.waits.list {
		if !w.answered && match(w) {
			w.answered, w.err = true, err
		}
	}
	c.release(now)
}

// release ends the waits that have their answer or have run out of time.
func (c *Committer) release(now clock.Time) {
	ws := &c.waits
	ws.list = slices.DeleteFunc(ws.list, func(w *Wait) bool {
		switch {
		case w.answered && (w.early || ws.unreported == 0):
		case w.deadline > now:
			return false
		case !w.answered:
			w.answered, w.err = true, c.TimeoutError()
			if c.current != nil {
				c.noteFailure(c.current.parts, w.err)
			}
		}
		if w.waiter == worker {
			ws.workers--
		}
		if w.then != nil {
			w.then(w.err, now)
		}
		return true
	})
}

// TimeoutError returns the error of a wait that has run out of time.
func (c *Committer) TimeoutError() error {
	err := fmt.Errorf("no commit succeeded within CommitTimeout (%v): %w", c.cfg.Timeout, context.DeadlineExceeded)
	if c.lastErr != nil {
		return fmt.Errorf("%w; the last error was: %w", err, c.lastErr)
	}
	return err
}
