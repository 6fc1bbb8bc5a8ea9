package changes

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/harken/harken/cmd/harken/internal/oncall"
)

const (
	// answerWait is how long the pods' answer is waited for.
	answerWait = 30 * time.Second
	// answerStep is how often a part of the answer is passed on.
	answerStep = 500 * time.Millisecond
)

// An Order is a change to a group's orders, and its answer so far.
type Order struct {
	ID, Group string
	By        Author
	At        time.Time
	Change    oncall.Change

	Answer  oncall.Answer
	Waiting bool
	// Err says why the change may not have been written or, if Written, why its answer was not read.
	Err     error
	Written bool
}

// Summary names the orders that are given and withdrawn.
func (o Order) Summary() string {
	var parts []string
	for _, given := range slices.Concat(o.Change.Give, o.Change.Keep) {
		parts = append(parts, given.String())
	}
	for _, withdrawn := range o.Change.Withdraw {
		parts = append(parts, "withdraw "+withdrawn.String())
	}
	return strings.Join(parts, ", ")
}

// Outcome says in a sentence how the order has been answered.
func (o Order) Outcome() string { return o.Answer.Explain(o.Change, "the group's page") }

// Give writes a change to a group's control topic, and returns the id of its Order. It takes t over.
func (r *Runner) Give(ctx context.Context, t *oncall.Topic, group string, c oncall.Change, by Author) (id string) {
	o := &Order{ID: newID(), Group: group, By: by, At: time.Now(), Change: c}
	log := r.log.With("id", o.ID, "by", by.Name, "from", by.Address, "group", group)
	log.Info("order confirmed", "order", o.Summary())
	answer, err := t.Write(ctx, c)
	if o.Err, o.Written, o.Waiting = err, err == nil, err == nil; err != nil {
		log.Error("order failed", "error", err)
	} else {
		log.Info("order written")
	}
	r.locked(func() {
		r.orders = append(r.orders[max(len(r.orders)+1-Remembered, 0):], o)
		if o.Written {
			r.spawn(func() { log.Info("order's outcome", "answer", r.await(t, answer, o)) })
		}
	})
	return o.ID
}

// await keeps o's answer up to date, and returns the last.
func (r *Runner) await(t *oncall.Topic, answer func() oncall.Answer, o *Order) (outcome string) {
	for waiting := true; waiting; {
		a, err := t.Await(r.ctx, answer, answerStep)
		r.hooks.OnOrder()
		waiting = err == nil && !a.Complete && time.Since(o.At) < answerWait
		r.locked(func() {
			o.Answer, o.Err, o.Waiting = a, err, waiting
			if outcome = o.Outcome(); err != nil {
				outcome = "not read: " + err.Error()
			}
		})
	}
	return outcome
}

// Order returns a copy of an order.
func (r *Runner) Order(id string) (Order, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.orders, func(o *Order) bool { return o.ID == id })
	if i < 0 {
		return Order{}, false
	}
	return *r.orders[i], true
}
