// Package member runs one member of a consumer group: it connects an
// engine.Engine to a client, a clock and the user's functions.
//
// The engine sits behind one mutex. Whoever has an event takes the lock,
// reports it, and on the way out hands on whatever the engine decided. No
// I/O, handler or hook runs under the lock. The goroutines are
//
//   - the poller (poll.go), which alone polls, pauses, seeks and closes;
//   - the committer (commit.go), which alone commits;
//   - up to Workers workers (work.go), each of which takes its next call as it
//     reports the last, so that a backlog needs no hand-off between goroutines;
//   - the watcher (watch.go), which checks reachability and end offsets;
//   - short-lived ones for hooks (hooks.go) and starting positions (locate.go).
//
// [Member.Run] starts them all, directly or not, and waits for them.
package member

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/failure/retrytopic"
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
	Engine engine.Config // without its functions and context

	Group       string            // the one that this member joins
	OriginGroup string            // the container's
	Level       *retrytopic.Level // nil unless it reads retry topics
	Latest      bool              // a partition without a commit starts at its end

	Handler        listener.Handler
	BatchHandler   listener.BatchHandler
	HandlerTimeout time.Duration
	OrderKey       func(*listener.Record) []byte
	Policy         errorhandler.Policy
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

// A Member is one member of a group. Any goroutine may call its methods.
type Member struct {
	cfg   Config
	start time.Time
	log   *logger

	background    context.Context // ends when the stop is complete
	endBackground context.CancelFunc
	hookContext   context.Context // ends DrainTimeout after the stop begins
	endHooks      context.CancelFunc

	calls       chan *engine.Call // to idle workers; never full
	commitReady chan struct{}
	probe       chan struct{} // asks the watcher not to wait for its next round

	// mu guards all below. An event, after which the engine may have something
	// to be done, takes it with lock and unlock. Anything else takes it directly.
	mu      sync.Mutex
	eng     *engine.Engine
	running context.Context // Run's
	now     engine.Time     // read when the lock was taken
	timer   *time.Timer
	armed   engine.Time
	waiters []*waiter
	tasks   int // goroutines other than workers
	workers struct{ all, idle int }
	hooks   queue
	reports queue
	topics  []string // a subscription that the poller has yet to make
	health  health
}

// New returns a member whose handlers and hooks see the values of ctx.
func New(ctx context.Context, cfg Config) *Member {
	m := &Member{
		cfg:         cfg,
		start:       time.Now(),
		log:         newLogger(cfg.Logger.With("group", cfg.Group)),
		calls:       make(chan *engine.Call, cfg.Engine.Workers),
		commitReady: make(chan struct{}, 1),
		probe:       make(chan struct{}, 1),
		armed:       engine.Never,
	}
	ctx = context.WithoutCancel(ctx)
	if cfg.Sender != nil {
		ctx = delivery.WithSender(ctx, cfg.Telemetry.Sender(cfg.Sender))
	}
	m.background, m.endBackground = context.WithCancel(ctx)
	m.hookContext, m.endHooks = context.WithCancel(ctx)

	ec := cfg.Engine
	ec.Context, ec.NewSource = ctx, m.newSource
	ec.BackOff, ec.CommitBackOff = m.newBackOff, persistentBackOff()
	ec.Reports = cfg.Hooks.OnCommit != nil
	m.eng = engine.New(ec)
	m.timer = time.AfterFunc(engine.Never, func() {
		m.lock()
		m.armed = engine.Never
		m.unlock()
	})
	return m
}

// Run consumes until ctx ends or the member fails, and then drains, commits
// and leaves the group. It calls stopping when that begins.
func (m *Member) Run(ctx context.Context, stopping func()) error {
	defer context.AfterFunc(ctx, func() { m.do(m.eng.Stop) })()
	defer m.cfg.Telemetry.Observe(m.gauges)()
	m.lock()
	m.running, m.health.polled = ctx, m.now
	m.spawn((&poller{m: m}).run)
	m.spawn(m.commitLoop)
	m.spawn(m.watch)
	m.unlock()

	m.await(m.eng.Stopping, engine.Never)
	stopping()
	ec := &m.cfg.Engine
	end := m.clock() + ec.DrainTimeout + ec.CommitTimeout
	defer m.endHooks()
	defer time.AfterFunc(ec.DrainTimeout, m.endHooks).Stop()
	m.await(m.eng.Stopped, engine.Never) // the engine keeps to end
	m.endBackground()
	close(m.calls) // an engine without partitions starts no call

	if !m.await(func() bool { return m.tasks == 0 }, min(end, m.clock()+closeGrace)) {
		m.log.Warn("stopped without waiting further for the client to close, or for a hook to return")
	}
	m.await(func() bool { return m.workers.all == 0 }, min(end, m.clock()+callGrace))
	m.log.flush(true)

	m.mu.Lock()
	defer m.mu.Unlock()
	m.timer.Stop()
	return m.eng.Err()
}

func (m *Member) clock() engine.Time { return time.Since(m.start) }

func (m *Member) lock() {
	m.mu.Lock()
	m.now = m.clock()
}

// unlock carries out what the engine has decided, and releases the lock.
func (m *Member) unlock() {
	for c := m.next(); c != nil; c = m.next() {
		m.dispatch(c)
	}
	m.handOn()
}

// next returns a call to start. It looks at Run's context itself, so that no
// call starts between the context's end and the news of it.
func (m *Member) next() *engine.Call {
	if m.running != nil && !m.eng.Stopping() && m.running.Err() != nil {
		m.eng.Stop(m.now)
	}
	return m.eng.Next(m.now)
}

// handOn is unlock for a caller that has had nil from next.
func (m *Member) handOn() {
	var notes []engine.Note
	for _, f := range m.eng.Effects() {
		if n, ok := f.(engine.Note); ok {
			notes = append(notes, n)
		} else {
			m.carryOut(f)
		}
	}
	if m.eng.CommitReady() {
		signal(m.commitReady)
	}
	if at := m.eng.Deadline(); at < m.armed {
		m.armed = at
		m.timer.Reset(at - m.now)
	}
	m.waiters = slices.DeleteFunc(m.waiters, (*waiter).fire)
	m.mu.Unlock()
	for _, n := range notes {
		m.tell(n)
	}
}

// do reports one event to the engine.
func (m *Member) do(event func(now engine.Time)) {
	m.lock()
	event(m.now)
	m.unlock()
}

// Fail ends the member with err.
func (m *Member) Fail(err error) { m.do(func(now engine.Time) { m.eng.Fail(err, now) }) }

func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// spawn starts a goroutine that Run waits for. The lock must be held.
func (m *Member) spawn(f func()) {
	m.tasks++
	go func() {
		returned := false
		defer m.do(func(now engine.Time) {
			if m.tasks--; !returned { // such as by t.Fatal in a hook
				m.eng.Abort(errGoexit, now)
			}
		})
		f()
		returned = true
	}()
}

// A waiter is a goroutine that waits for a condition on the guarded state.
type waiter struct {
	holds func() bool
	done  chan struct{}
}

func (w *waiter) fire() bool {
	if !w.holds() {
		return false
	}
	close(w.done)
	return true
}

// await waits until holds, which runs under the lock after every event, and
// reports false if the deadline comes first.
func (m *Member) await(holds func() bool, deadline engine.Time) bool {
	w := &waiter{holds, make(chan struct{})}
	m.lock()
	m.waiters = append(m.waiters, w)
	t := time.NewTimer(deadline - m.now)
	defer t.Stop()
	m.unlock()
	select {
	case <-w.done:
		return true
	case <-t.C:
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiters = slices.DeleteFunc(m.waiters, func(v *waiter) bool { return v == w })
	return holds()
}
