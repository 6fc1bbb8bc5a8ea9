package member

import (
	"context"
	"fmt"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/listener"
)

// Hooks are container.Hooks. Any may be nil.
type Hooks struct {
	OnAssigned, OnRevoked func(context.Context, []listener.TopicPartition) error
	OnLost, OnIdle        func(context.Context, []listener.TopicPartition)
	OnCommit              func([]driver.Offset, error)
}

// A queue runs hooks one at a time, in order, on a goroutine that lives while
// there are any.
type queue struct {
	jobs  []job // the first is running
	since engine.Time
}

type job struct {
	name string
	run  func() error
	then func(now engine.Time) // under the lock, after any error has begun the stop
}

// enqueue adds a job to q. The lock must be held.
func (m *Member) enqueue(q *queue, j job) {
	if q.jobs = append(q.jobs, j); len(q.jobs) == 1 {
		q.since = m.now
		m.spawn(func() { m.drain(q, j) })
	}
}

func (m *Member) drain(q *queue, j job) {
	for more := true; more; {
		err := guard(j.run)
		m.lock()
		if err != nil {
			m.eng.Fail(fmt.Errorf("%s: %w", j.name, err), m.now)
		}
		if j.then != nil {
			j.then(m.now)
		}
		q.jobs[0], q.jobs, q.since = job{}, q.jobs[1:], m.now
		if more = len(q.jobs) > 0; more {
			j = q.jobs[0]
		}
		m.unlock()
	}
}

// carryOut starts the work that an effect asks for. The lock must be held.
func (m *Member) carryOut(f engine.Effect) {
	h := &m.cfg.Hooks
	switch f := f.(type) {
	case engine.Locate:
		m.spawn(func() { m.locate(f.Queries) })
	case engine.Greet:
		m.enqueue(&m.hooks, job{
			"OnAssigned", bind(m.hookContext, h.OnAssigned, engine.Names(f.Partitions)),
			func(now engine.Time) { m.eng.Greeted(f.Partitions, now) },
		})
	case engine.Farewell:
		if f.Handover == nil {
			m.notify("OnLost", h.OnLost, f.Partitions)
			return
		}
		m.enqueue(&m.hooks, job{
			"OnRevoked", bind(f.Context, h.OnRevoked, f.Partitions),
			func(engine.Time) { m.eng.Farewelled(f.Handover) },
		})
	case engine.Idle:
		if len(m.hooks.jobs) == 0 {
			m.notify("OnIdle", h.OnIdle, f.Partitions)
		}
	case engine.Report:
		m.enqueue(&m.reports, job{"OnCommit", func() error { h.OnCommit(f.Commit.Offsets, f.Err); return nil }, m.eng.Reported})
	}
}

func bind(ctx context.Context, hook func(context.Context, []listener.TopicPartition) error, ps []listener.TopicPartition) func() error {
	return func() error {
		if hook == nil {
			return nil
		}
		return hook(ctx, ps)
	}
}

func (m *Member) notify(name string, hook func(context.Context, []listener.TopicPartition), ps []listener.TopicPartition) {
	if hook != nil {
		m.enqueue(&m.hooks, job{name: name, run: func() error { hook(m.hookContext, ps); return nil }})
	}
}
