package member

import (
	"context"
	"fmt"
	"time"

	"github.com/harken/harken/internal/call"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/listener"
)

// maxUnreported is how far commits may run ahead of a slow OnCommit.
const maxUnreported = 1024

// Hooks are container.Hooks. Any may be nil.
type Hooks struct {
	OnAssigned, OnRevoked func(context.Context, []listener.TopicPartition) error
	OnLost, OnIdle        func(context.Context, []listener.TopicPartition)
	OnCommit              func([]driver.Offset, error)
}

// A hookRunner runs the user's hooks. OnCommit has a queue of its own, since the
// other hooks may wait for a commit.
type hookRunner struct {
	mon        *monitor
	hooks      Hooks
	ctx        context.Context // of OnLost and OnIdle; the engine makes those of the others
	endContext context.CancelFunc

	// Guarded by the monitor.
	onCommit, others hookQueue
}

// A hookQueue runs hooks one at a time, in order, on a goroutine that lives while
// there are any.
type hookQueue struct {
	jobs  []hookJob // the first is running
	since clock.Time
}

type hookJob struct {
	name string
	run  func() error
	// done reports the result under the lock. If it returns an error, or is nil and
	// the hook failed, the member ends.
	done func(e *engine.Engine, err error, now clock.Time) error
}

func newHookRunner(ctx context.Context, s *shared) *hookRunner {
	r := &hookRunner{mon: s.mon, hooks: s.cfg.Hooks}
	r.ctx, r.endContext = context.WithCancel(ctx)
	return r
}

// endContextAfter ends the context of OnLost and OnIdle after d, or when the
// function that it returns is called.
func (r *hookRunner) endContextAfter(d time.Duration) (endNow func()) {
	t := time.AfterFunc(d, r.endContext)
	return func() {
		t.Stop()
		r.endContext()
	}
}

// enqueue has the hook run that an effect asks for. The lock must be held.
func (r *hookRunner) enqueue(f engine.Effect) {
	h := &r.hooks
	switch f := f.(type) {
	case engine.RunOnAssigned:
		r.add(&r.others, hookJob{"OnAssigned", bind(f.Context, h.OnAssigned, f.Partitions),
			func(e *engine.Engine, err error, now clock.Time) error { e.OnAssignedDone(f, err, now); return nil }})
	case engine.RunOnRevoked:
		r.add(&r.others, hookJob{"OnRevoked", bind(f.Context, h.OnRevoked, f.Partitions),
			func(_ *engine.Engine, err error, _ clock.Time) error { f.Handover.OnRevokedDone(); return err }})
	case engine.RunOnLost:
		r.notify("OnLost", h.OnLost, f.Partitions)
	case engine.RunOnIdle:
		if len(r.others.jobs) == 0 {
			r.notify("OnIdle", h.OnIdle, f.Partitions)
		}
	case engine.RunOnCommit:
		r.add(&r.onCommit, hookJob{"OnCommit", func() error { h.OnCommit(f.Offsets, f.Err); return nil },
			func(e *engine.Engine, err error, now clock.Time) error { e.OnCommitDone(now); return err }})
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

func (r *hookRunner) notify(name string, hook func(context.Context, []listener.TopicPartition), ps []listener.TopicPartition) {
	if hook != nil {
		r.add(&r.others, hookJob{name: name, run: func() error { hook(r.ctx, ps); return nil }})
	}
}

func (r *hookRunner) add(q *hookQueue, j hookJob) {
	if q.jobs = append(q.jobs, j); len(q.jobs) == 1 {
		q.since = r.mon.now()
		r.mon.spawn(func() { r.runAll(q, j) })
	}
}

// runAll runs j, which is the first in q, and then the others.
func (r *hookRunner) runAll(q *hookQueue, j hookJob) {
	for more := true; more; {
		err := call.Safely(j.run)
		if err != nil {
			err = fmt.Errorf("%s: %w", j.name, err)
		}
		r.mon.do(func(e *engine.Engine, now clock.Time) {
			if j.done != nil {
				err = j.done(e, err, now)
			}
			if err != nil {
				e.Fail(err, now)
			}
			q.jobs[0], q.jobs, q.since = hookJob{}, q.jobs[1:], now
			if more = len(q.jobs) > 0; more {
				j = q.jobs[0]
			}
		})
	}
}

// onCommitIsBehind reports whether commits should wait for OnCommit to catch up.
// The lock must be held.
func (r *hookRunner) onCommitIsBehind() bool { return len(r.onCommit.jobs) >= maxUnreported }

// idle reports whether no hook is running. The lock must be held.
func (r *hookRunner) idle() bool { return len(r.others.jobs)+len(r.onCommit.jobs) == 0 }

// oldest returns the hook that has run longest, or "". The lock must be held.
func (r *hookRunner) oldest(now clock.Time) (name string, age time.Duration) {
	for _, q := range []*hookQueue{&r.others, &r.onCommit} {
		if len(q.jobs) > 0 && now-q.since >= age {
			name, age = q.jobs[0].name, now-q.since
		}
	}
	return name, age
}
