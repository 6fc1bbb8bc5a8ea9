// Package member runs one member of a consumer group: it connects an engine to a
// driver, a clock and the user's functions.
//
// The engine sits behind a [monitor]. Around it are
//
//   - the poller, which alone polls, pauses, seeks and closes;
//   - the committer, which alone commits;
//   - the workers, each of which takes its next call as it reports the last, so
//     that a backlog needs no hand-off between goroutines;
//   - the watcher, which checks that brokers answer and reads end offsets;
//   - the hook runner and the position finder, whose goroutines are short-lived.
//
// [Member.Run] starts them all, directly or not, and waits for them.
package member

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/internal/call"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/failure/retrytopic"
	"github.com/harken/harken/internal/logging"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
)

// After its last commit a member waits this long for the client to leave the
// group and for hooks to return, and then for calls whose contexts have ended.
const (
	closeGrace = 5 * time.Second
	callGrace  = time.Second
)

// Config is what a member is made of.
type Config struct {
	Engine engine.Config // without its sink, its functions and its context

	Group  string            // the one that this member joins
	Level  *retrytopic.Level // nil unless it reads retry topics
	Latest bool              // a partition without a commit starts at its end
	// LookBack moves that start back to the first record that is no older.
	LookBack time.Duration

	Handler        listener.Handler
	BatchHandler   listener.BatchHandler
	HandlerTimeout time.Duration
	OrderKey       func(*listener.Record) []byte
	Plan           failure.Plan
	CommitMetadata func(listener.TopicPartition, int64) string
	Hooks          Hooks
	StuckAfter     time.Duration

	Consumer     driver.Consumer   // the member closes it
	Transactions driver.Transactor // and this, which is nil without transactions
	Sender       delivery.Sender   // nil with transactions
	Store        offsetstore.Store

	Logger    *slog.Logger
	Telemetry *telemetry.Telemetry
}

// shared is what all the parts of a member use.
type shared struct {
	cfg  Config
	mon  *monitor
	log  *logging.Logger
	life context.Context // ends when the stop is complete
}

// A Member is one member of a group. Any goroutine may call its methods.
type Member struct {
	*shared
	endLife context.CancelFunc

	poller    *poller
	committer *committer
	workers   *workers
	watcher   *watcher
	hooks     *hookRunner
	finder    *finder
}

// New returns a member whose handlers and hooks see the values of ctx.
func New(ctx context.Context, cfg Config) *Member {
	ctx = context.WithoutCancel(ctx)
	if cfg.Sender != nil {
		ctx = delivery.WithSender(ctx, cfg.Telemetry.Sender(cfg.Sender))
	}
	s := &shared{cfg: cfg, mon: &monitor{start: time.Now(), timerAt: clock.Never}, log: logging.New(cfg.Logger.With("group", cfg.Group))}
	m := &Member{shared: s}
	s.life, m.endLife = context.WithCancel(ctx)

	sink, kind := newSink(&s.cfg)
	caller := &call.Caller{
		Handler: cfg.Handler, BatchHandler: cfg.BatchHandler, Timeout: cfg.HandlerTimeout,
		Plan: &s.cfg.Plan, Scope: sink, Telemetry: cfg.Telemetry, Log: s.log,
	}
	m.watcher = newWatcher(s)
	m.poller = newPoller(s, m.watcher)
	m.hooks = newHookRunner(ctx, s)
	m.committer = &committer{shared: s, sink: sink, caller: caller, hooks: m.hooks}
	m.workers = newWorkers(s.mon, caller, cfg.Engine.Workers)
	m.finder = &finder{shared: s, sink: sink}

	ec := cfg.Engine
	ec.Sink, ec.Marks, ec.Reports = kind, kind == engine.Kafka && cfg.CommitMetadata == nil, cfg.Hooks.OnCommit != nil
	ec.Retries = failure.Retries{Attempts: cfg.Plan.Attempts(), BackOff: m.recordBackOff}
	ec.CommitBackOff, ec.Context = requestBackOff(), ctx
	ec.NewSource = func(r *schedule.Reading) delivery.Source { return &source{s, r} }
	s.mon.engine, s.mon.startCall, s.mon.perform = engine.New(ec), m.workers.start, m.perform
	s.mon.log = func(n note.Note) { logNote(n, s.log, cfg.Telemetry) }
	return m
}

// requestBackOff paces the member's own requests.
func requestBackOff() backoff.BackOff { return failure.Exponential(50*time.Millisecond, time.Second) }

// recordBackOff returns the back-off of one failing record. It is used under the lock.
func (m *Member) recordBackOff() backoff.BackOff {
	return call.BackOff(m.cfg.Plan.Policy.BackOff, func(err error) {
		m.mon.spawn(func() {
			m.log.Limited(slog.LevelError, "ErrorHandler.BackOff returned nil or panicked; using the default", err)
		})
	})
}

func (m *Member) perform(f engine.Effect) {
	if find, ok := f.(engine.FindPositions); ok {
		m.mon.spawn(func() { m.finder.find(find.Queries) })
	} else {
		m.hooks.enqueue(f)
	}
}

// Run consumes until ctx ends or the member fails, and then drains, commits
// and leaves the group. It calls stopping when that begins.
func (m *Member) Run(ctx context.Context, stopping func()) (err error) {
	mon, ec := m.mon, &m.cfg.Engine
	defer context.AfterFunc(ctx, func() { mon.do((*engine.Engine).Stop) })()
	defer m.cfg.Telemetry.Observe(m.gauges)()
	mon.do(func(*engine.Engine, clock.Time) {
		mon.stop = ctx
		mon.spawn(m.poller.run)
		mon.spawn(m.committer.run)
		mon.spawn(m.watcher.run)
	})

	mon.await((*engine.Engine).Stopping, clock.Never)
	stopping()
	deadline := mon.now() + ec.DrainTimeout + ec.CommitTimeout
	defer m.hooks.endContextAfter(ec.DrainTimeout)()
	mon.await((*engine.Engine).Stopped, clock.Never) // the engine enforces the stop's deadline
	m.endLife()
	m.workers.close() // an engine without partitions starts no call

	if !mon.await(func(*engine.Engine) bool { return mon.tasks == 0 }, min(deadline, mon.now()+closeGrace)) {
		m.log.Warn("stopped without waiting further for the client to close, or for a hook to return")
	}
	mon.await(func(*engine.Engine) bool { return m.workers.count == 0 }, min(deadline, mon.now()+callGrace))
	m.log.Flush()
	mon.read(func(e *engine.Engine, _ clock.Time) {
		if err = e.Err(); mon.timer != nil {
			mon.timer.Stop()
		}
	})
	return err
}

// Subscribe has the member read these source topics, or their retry topics.
func (m *Member) Subscribe(sources []string) {
	if len(sources) == 0 {
		return
	}
	topics := make([]string, len(sources))
	for i, t := range sources {
		if topics[i] = t; m.cfg.Level != nil {
			topics[i] += m.cfg.Level.Suffix
		}
	}
	m.poller.subscribe(topics)
}

// Cluster returns the member's connection to the brokers.
func (m *Member) Cluster() driver.Cluster { return m.cfg.Consumer }

// SetPauses replaces the user's pauses. Their map must not change afterwards.
func (m *Member) SetPauses(ps engine.Pauses) {
	m.mon.do(func(e *engine.Engine, _ clock.Time) { e.SetPauses(ps) })
}

// Owns reports whether the member has a partition and is not giving it up.
func (m *Member) Owns(p listener.TopicPartition) (owns bool) {
	m.mon.read(func(e *engine.Engine, _ clock.Time) { owns = e.Owns(p) })
	return owns
}

// Seek moves all of the partitions or, if it does not own them all, none, and
// reports which.
func (m *Member) Seek(to []driver.Offset) (moved bool) {
	m.mon.do(func(e *engine.Engine, now clock.Time) {
		for _, o := range to {
			if !e.Owns(o.TopicPartition) {
				return
			}
		}
		e.Seek(to, now)
		moved = true
	})
	return moved
}
