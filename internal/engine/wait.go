package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/harken/harken/listener"
)

// A ticket numbers a commit. A commit carries all that the ones before it
// failed to, so its success answers their tickets too. Ticket 0 is no commit.
type ticket uint64

// A wait is a worker, an ack or a handover that waits for a commit.
type wait struct {
	ticket   ticket
	deadline Time
	answered bool
	err      error
	// prompt ends the wait without waiting for OnCommit to have seen the
	// answer. The waiter may be OnCommit itself.
	prompt bool
	final  bool

	call  *Call      // a worker's; it keeps its lanes meanwhile
	reply chan error // nil for a worker
	p     *Partition // an ack's
}

// await has a worker wait for a commit, and reports whether it does. The
// worker is c's, or else a free one. With one worker that is Spring's
// synchronous commit; with more, the others go on.
func (e *Engine) await(t ticket, c *Call, now Time) bool {
	return !e.cfg.Async && !e.rule.background && e.block(t, c, now)
}

// block is await for a commit that even AsyncCommits must wait for.
func (e *Engine) block(t ticket, c *Call, now Time) bool {
	if t == 0 {
		return false
	}
	cs := &e.commits
	if n := len(cs.waits); c == nil && n > 0 && cs.waits[n-1].reply == nil && cs.waits[n-1].ticket == t {
		return true
	}
	cs.waitingSlots++
	e.addWait(&wait{ticket: t, call: c}, now)
	return true
}

func (e *Engine) awaitAck(t ticket, p *Partition, now Time) <-chan error {
	if t == 0 || e.cfg.Async {
		return nil
	}
	w := &wait{ticket: t, p: p, reply: make(chan error, 1), prompt: e.commits.unreported > 0}
	e.addWait(w, now)
	return w.reply
}

func (e *Engine) addWait(w *wait, now Time) {
	w.deadline = after(now, e.cfg.CommitTimeout)
	e.commits.waits = append(e.commits.waits, w)
}

// answer ends the waits for tickets up to t.
func (e *Engine) answer(t ticket, err error, now Time) {
	e.endWaits(func(w *wait) bool { return w.ticket <= t }, err, now)
}

func (e *Engine) endRevokedAcks(now Time) {
	e.endWaits(func(w *wait) bool { return w.p != nil && w.p.gone }, listener.ErrRevoked, now)
}

func (e *Engine) endWaits(match func(*wait) bool, err error, now Time) {
	for _, w := range e.commits.waits {
		if !w.answered && match(w) {
			w.answered, w.err = true, err
		}
	}
	e.dismiss(now)
}

// Reported says that OnCommit has returned for one Report.
func (e *Engine) Reported(now Time) {
	e.commits.unreported--
	e.dismiss(now)
}

func (e *Engine) expireWaits(now Time) {
	if ws := e.commits.waits; len(ws) > 0 && ws[0].deadline <= now {
		e.dismiss(now)
	}
}

// dismiss lets go of the waiters that have their answer or have run out of time.
func (e *Engine) dismiss(now Time) {
	cs := &e.commits
	cs.waits = slices.DeleteFunc(cs.waits, func(w *wait) bool {
		switch {
		case w.answered && (w.prompt || cs.unreported == 0):
		case w.deadline > now:
			return false
		case !w.answered:
			w.err = e.commitTimeout()
			if f := cs.flight; f != nil {
				first := f.parts[0].offset
				e.note(Note{Kind: CommitFailed, TopicPartition: first.TopicPartition, Offset: first.Offset, Count: int64(len(f.parts)), Err: w.err})
			}
		}
		if w.reply != nil {
			w.reply <- w.err
			return true
		}
		cs.waitingSlots--
		if w.call != nil {
			e.proceed(w.call, now)
		}
		return true
	})
}

func (e *Engine) commitTimeout() error {
	err := fmt.Errorf("no commit succeeded within CommitTimeout (%v): %w", e.cfg.CommitTimeout, context.DeadlineExceeded)
	if last := e.commits.lastErr; last != nil {
		return fmt.Errorf("%w; the last error was: %w", err, last)
	}
	return err
}
