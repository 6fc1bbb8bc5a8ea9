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
//   - the assigner, which stands in for the group if the member joins none;
//   - the hook runner and the position finder, whose goroutines are short-lived.
//
// A member starts them all, directly or not, and waits for them. It lives as long
// as its client. A [Supervisor] replaces it when a new client would cure what ended it.
package member

import (
	"context"
	"fmt"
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
	"github.com/harken/harken/internal/notelog"
	"github.com/harken/harken/internal/pace"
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

	Group string            // the one that it commits to, or "" to commit nothing
	Level *retrytopic.Level // nil unless it reads retry topics
	// Reads, unless nil, says which partitions of its topics the member reads. It
	// then does not join Group.
	Reads func(listener.TopicPartition) bool
	// StartAt, unless nil, returns where partitions without a commit start. None,
	// like a nil StartAt, is the earliest record.
	StartAt func(context.Context, driver.Cluster, []listener.TopicPartition) ([]int64, error)
	CatchUp *CatchUp // nil if nobody can wait for this member

	Handler        listener.Handler
	BatchHandler   listener.BatchHandler
	HandlerTimeout time.Duration
	OrderKey       func(*listener.Record) []byte
	Plan           failure.Plan
	CommitMetadata func(listener.TopicPartition, int64) string
	Hooks          Hooks
	StuckAfter     time.Duration
	Delay          time.Duration // how old a record must be before it is delivered
	Pacer          *pace.Pacer   // the container's
	// SkipChanged is called when a skip has been carried out or spent. It must not block.
	SkipChanged func()

	// InstanceID is the member's group.instance.id, or "" if it is not static.
	InstanceID         string
	ClientID           string
	SessionTimeout     time.Duration // the longest that the broker keeps a silent member
	TransactionTimeout time.Duration
	FetchWait          time.Duration // the longest that the broker keeps a fetch

	// Connect returns new clients, once they have reached a broker. After an error
	// they still need closing.
	Connect func(context.Context) (Clients, error)
	Sender  delivery.Sender // nil with transactions
	Store   offsetstore.Store

	Logger    *slog.Logger
	ClientLog *slog.Logger // for trouble that a container's members all meet
	Telemetry *telemetry.Telemetry
}

// Clients are one member's connections to Kafka.
type Clients struct {
	Consumer   driver.Consumer
	Transactor driver.Transactor // nil without transactions
}

// leastInitTimeout allows for a cluster that has yet to create its transaction
// log, or to abort what an earlier holder of the id left open.
const leastInitTimeout = 30 * time.Second

// InitTransactions readies the transactor, if there is one, within timeout or
// leastInitTimeout, whichever is longer.
func (c Clients) InitTransactions(ctx context.Context, timeout time.Duration) error {
	if c.Transactor == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, max(timeout, leastInitTimeout))
	defer cancel()
	if err := c.Transactor.Init(ctx); err != nil {
		return fmt.Errorf("starting transactions: %w", err)
	}
	return nil
}

// Close frees clients that no member has used. It returns when ctx ends, if not before.
func (c Clients) Close(ctx context.Context) {
	if c.Transactor != nil {
		c.Transactor.Close()
	}
	if c.Consumer != nil {
		_ = c.Consumer.Close(ctx) // it has no group to leave
	}
}

// shared is what all the parts of a member use.
type shared struct {
	*carryover
	Clients
	mon  *monitor
	life context.Context // ends when the stop is complete
}

// A member is one member of a group, with one client.
type member struct {
	*shared
	endLife context.CancelFunc
	stopBy  clock.Time // when run must return, whenever its stop began; guarded by the monitor

	pacer     *pace.Member
	poller    *poller
	committer *committer
	workers   *workers
	watcher   *watcher
	hooks     *hookRunner
	finder    *finder
}

// newMember returns a member whose handlers and hooks see the values of ctx. It
// will close its clients.
func newMember(ctx context.Context, carried *carryover, clients Clients) *member {
	cfg := &carried.cfg
	ctx = logging.WithLogger(context.WithoutCancel(ctx), carried.log.Logger)
	if cfg.Sender != nil {
		ctx = delivery.WithSender(ctx, cfg.Telemetry.Sender(cfg.Sender))
	}
	s := &shared{carryover: carried, Clients: clients, mon: &monitor{start: time.Now(), timerAt: clock.Never}}
	m := &member{shared: s, stopBy: clock.Never}
	s.life, m.endLife = context.WithCancel(ctx)

	sink, kind := newSink(s)
	caller := &call.Caller{
		Handler: cfg.Handler, BatchHandler: cfg.BatchHandler, Timeout: cfg.HandlerTimeout,
		Plan: &s.cfg.Plan, Scope: sink, Telemetry: cfg.Telemetry, Log: s.log,
	}
	m.watcher = newWatcher(s)
	m.poller = newPoller(s, m.watcher)
	m.hooks = newHookRunner(ctx, s)
	m.committer = &committer{shared: s, sink: sink, caller: caller, hooks: m.hooks}
	m.workers = &workers{mon: s.mon, caller: caller}
	m.finder = &finder{shared: s, sink: sink, watcher: m.watcher}

	ec := cfg.Engine
	ec.Sink, ec.Reports = kind, cfg.Hooks.OnCommit != nil
	ec.TopicIDs = cfg.CommitMetadata == nil
	ec.Marks = ec.TopicIDs && kind == engine.Kafka
	ec.Retries = caller.Retries(s.mon.spawn)
	// The pacer may wake this member under another member's lock.
	m.pacer = cfg.Pacer.Join(s.mon.start, func() { go s.mon.do(func(*engine.Engine, clock.Time) {}) })
	ec.Pacer = m.pacer
	ec.CommitBackOff, ec.Context = requestBackOff(), ctx
	ec.NewSource = func(r *schedule.Reading) delivery.Source { return &source{s, r} }
	s.mon.engine, s.mon.startCall, s.mon.perform = engine.New(ec), m.workers.start, m.perform
	s.mon.log = func(n note.Note) { notelog.Write(n, s.log, cfg.Telemetry) }
	return m
}

// requestBackOff paces the member's own requests.
func requestBackOff() backoff.BackOff { return failure.Exponential(50*time.Millisecond, time.Second) }

func (m *member) perform(f engine.Effect) {
	if _, leaving := f.(engine.RunOnRevoked); leaving && m.cfg.CatchUp != nil {
		m.cfg.CatchUp.advance(m.mon.engine.Progress())
	}
	switch f := f.(type) {
	case engine.FindPositions:
		m.mon.spawn(func() { m.finder.find(f.Queries) })
	case engine.SkipChanged:
		m.cfg.SkipChanged()
	default:
		m.hooks.enqueue(f)
	}
}

// run consumes until ctx ends or the member fails, and then drains, commits and
// leaves the group. It calls stopping when that begins, and again if the reason
// turns out to be one that no new client would cure.
func (m *member) run(ctx context.Context, stopping func(engine.Ending)) engine.Ending {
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
	stopping(m.ending())
	deadline := mon.now() + ec.DrainTimeout + ec.CommitTimeout
	defer m.hooks.endContextAfter(ec.DrainTimeout)()
	mon.await(func(e *engine.Engine) bool { return e.Stopped() || !e.Ending().Curable() }, clock.Never)
	stopping(m.ending())
	mon.await((*engine.Engine).Stopped, clock.Never) // the engine enforces the stop's deadline
	mon.read(func(*engine.Engine, clock.Time) { deadline = min(deadline, m.stopBy) })
	m.endLife()
	m.pacer.Leave()
	m.workers.close() // an engine without partitions starts no call

	if !mon.await(func(*engine.Engine) bool { return mon.tasks == 0 }, min(deadline, mon.now()+closeGrace)) {
		m.log.Warn("stopped without waiting further for the client to close, or for a hook to return")
	}
	mon.await(func(*engine.Engine) bool { return m.workers.count == 0 }, min(deadline, mon.now()+callGrace))
	m.log.Flush()
	mon.read(func(*engine.Engine, clock.Time) {
		if mon.timer != nil {
			mon.timer.Stop()
		}
	})
	return m.ending()
}

func (s *shared) ending() (ending engine.Ending) {
	s.mon.read(func(e *engine.Engine, _ clock.Time) { ending = e.Ending() })
	return ending
}

// userCodeEnded returns a channel that is closed once no call or hook of a member
// that has stopped is running.
func (m *member) userCodeEnded() <-chan struct{} {
	ended := make(chan struct{})
	m.mon.do(func(*engine.Engine, clock.Time) {
		m.mon.when(func(*engine.Engine) bool { return m.workers.count == 0 && m.hooks.idle() }, func() { close(ended) })
	})
	return ended
}
