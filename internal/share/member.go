// Package share runs one member of a share group: it connects the engine below it to a
// driver, a clock and the user's functions.
//
// The engine sits behind a [monitor]. Each call and each request to a broker has a
// goroutine while it lasts. The heartbeat keeps the member in its group, and the watcher
// reads what no fetch tells. A member keeps no state that a new client would cure, so
// unlike one of a consumer group it is never replaced.
package share

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/logging"
	"github.com/harken/harken/internal/notelog"
	"github.com/harken/harken/internal/pace"
	"github.com/harken/harken/internal/share/engine"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/listener"
)

// After its stop a member waits this long to leave the group, and then for
// calls whose contexts have ended.
const (
	closeGrace = 5 * time.Second
	callGrace  = time.Second
)

// Config is what a member is made of.
type Config struct {
	Engine engine.Config // without its functions, its retries, its pacer and its context
	Group  Group

	Handler        listener.Handler
	BatchHandler   listener.BatchHandler
	HandlerTimeout time.Duration
	Plan           failure.Plan
	Delay          time.Duration // how old a record must be before it is delivered
	Pacer          *pace.Pacer   // the container's
	Sender         delivery.Sender

	OnIdle     func(context.Context, []listener.TopicPartition) // may be nil
	IdleAfter  time.Duration
	StuckAfter time.Duration
	CatchUp    *CatchUp
	// SkipChanged is called when a skip has been carried out or spent. It must not block.
	SkipChanged func()

	Logger    *slog.Logger
	ClientLog *slog.Logger // for trouble that a container's members all meet
	Telemetry *telemetry.Telemetry
}

// shared is what all the parts of a member use.
type shared struct {
	cfg      Config
	consumer driver.ShareConsumer
	log      *logging.Logger
	mon      *monitor
	life     context.Context // ends when the stop is complete
}

// A Member is one member of a share group. Any goroutine may call its methods.
type Member struct {
	*shared
	endLife   context.CancelFunc
	pacer     *pace.Member
	workers   *workers
	requester *requester
	heartbeat *heartbeat
	watcher   *watcher
	idle      *idleHook
	warnedAt  map[listener.TopicPartition]int64 // one more than the offset that the watcher last warned of
	stopBy    clock.Time                        // when Run must return; guarded by the monitor
}

// NewMembers returns a container's members, one for each consumer, which it will close.
// Their handlers see the values of ctx.
func NewMembers(ctx context.Context, cfg Config, consumers []driver.ShareConsumer) []*Member {
	w := &watcher{seen: seen{limits: cfg.Group.limits}}
	for _, consumer := range consumers {
		w.members = append(w.members, newMember(ctx, cfg, consumer, w))
	}
	return w.members
}

func newMember(ctx context.Context, cfg Config, consumer driver.ShareConsumer, w *watcher) *Member {
	s := &shared{cfg: cfg, consumer: consumer, log: logging.New(cfg.Logger.With(logging.Group(cfg.Group.Name))), mon: newMonitor()}
	m := &Member{shared: s, watcher: w, warnedAt: map[listener.TopicPartition]int64{}, stopBy: clock.Never}
	ctx = delivery.WithSender(logging.WithLogger(context.WithoutCancel(ctx), s.log.Logger), cfg.Telemetry.Sender(cfg.Sender))
	s.life, m.endLife = context.WithCancel(ctx)
	m.heartbeat = newHeartbeat(s)
	m.requester = newRequester(s, m.heartbeat)
	m.workers = newWorkers(s)
	m.idle = &idleHook{shared: s, workers: m.workers}
	// The pacer may wake this member under another member's lock.
	m.pacer = cfg.Pacer.Join(s.mon.start, func() { go s.mon.do(func(*engine.Engine, clock.Time) {}) })

	ec := cfg.Engine
	ec.Retries = m.workers.caller.Retries(s.mon.later)
	ec.Recoverer, ec.DeliveryLimit = recovererOf(&cfg.Plan), cfg.Group.limits.deliveries
	ec.Pacer, ec.Context, ec.SkipChanged = m.pacer, ctx, cfg.SkipChanged
	ec.Note = func(n note.Note) { s.mon.later(func() { notelog.Write(n, s.log, cfg.Telemetry) }) }
	s.mon.engine, s.mon.startCall, s.mon.startRequest = engine.New(ec), m.workers.start, m.requester.start
	return m
}

func recovererOf(p *failure.Plan) engine.Recoverer {
	switch {
	case p.Keeps():
		return engine.Keeping
	case p.Policy.Recover != nil:
		return engine.NotKeeping
	}
	return engine.NoRecoverer
}

// Run consumes until ctx ends or something fails that only a person can put right. It
// then drains, releases what it has not finished and leaves the group, and calls
// stopping when that begins.
func (m *Member) Run(ctx context.Context, stopping func()) (err error) {
	mon := m.mon
	defer context.AfterFunc(ctx, func() { mon.do((*engine.Engine).Stop) })()
	mon.do(func(*engine.Engine, clock.Time) { mon.stop = ctx })
	var tasks sync.WaitGroup
	tasks.Go(m.heartbeat.run)
	if m == m.watcher.members[0] {
		defer m.cfg.Telemetry.Observe(m.gauges)()
		tasks.Go(m.watcher.run)
	}
	idleEnded := make(chan struct{})
	go func() {
		defer close(idleEnded)
		m.idle.run()
	}()

	<-mon.stopping
	stopping()
	deadline := time.Now().Add(m.cfg.Engine.DrainTimeout + m.cfg.Engine.CommitTimeout)
	<-mon.stopped // the engine enforces the stop's deadline
	mon.read(func(e *engine.Engine, now clock.Time) {
		if err = e.Err(); m.stopBy-now < time.Until(deadline) {
			deadline = mon.start.Add(m.stopBy)
		}
	})
	m.endLife()
	m.pacer.Leave()
	tasks.Wait()

	closing, cancel := context.WithTimeout(context.Background(), min(closeGrace, time.Until(deadline)))
	defer cancel()
	m.requester.close(closing)
	if closeErr := m.consumer.Close(closing); closeErr != nil && err == nil { // else there is an error that matters more
		m.log.Warn("leaving the group failed", "error", closeErr)
	}
	late := time.After(min(callGrace, time.Until(deadline)))
	select {
	case <-m.workers.ended():
		select {
		case <-idleEnded:
		case <-late:
		}
	case <-late:
	}
	m.log.Flush()
	return err
}

// StopBy has the member's drain end no later than drainEnd. Run's context must have ended.
func (m *Member) StopBy(drainEnd time.Time) {
	m.mon.do(func(e *engine.Engine, now clock.Time) {
		at := drainEnd.Sub(m.mon.start)
		e.StopBy(at, now)
		m.stopBy = at + m.cfg.Engine.CommitTimeout
	})
}

// SetControls replaces what the program and an operator ask of the member.
func (m *Member) SetControls(w wanted.State) {
	m.mon.do(func(e *engine.Engine, now clock.Time) { e.SetWanted(w, now) })
	m.watcher.update(func(s *seen) { s.skips = w.Skips })
}

// Subscribe has the member read these topics.
func (m *Member) Subscribe(topics []string) { m.heartbeat.subscribe(topics) }

// Cluster returns the member's connection to the brokers.
func (m *Member) Cluster() driver.Cluster { return m.consumer }

// report logs an error after which the member goes on trying. One that comes from a change
// of leader or coordinator is not logged, and shows only as Status's LastError.
func (s *shared) report(err error) {
	if s.life.Err() != nil || driver.ClassOf(err) == driver.Misconfigured { // Run returns that
		return
	}
	if s.log.Remember(err); driver.ClassOf(err) == driver.Rebalancing {
		return
	}
	attrs := []slog.Attr{logging.Group(s.cfg.Group.Name), slog.Any("error", err)}
	if about, ok := errors.AsType[*driver.Error](err); ok && about.Topic != "" {
		attrs = append(attrs, slog.String("topic", about.Topic))
	}
	s.cfg.ClientLog.LogAttrs(s.life, slog.LevelWarn, "the Kafka client reported an error, and goes on trying", attrs...)
}

// sleep waits for d or for wake, and reports false if the member's life ends first.
func (s *shared) sleep(d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-s.life.Done():
	}
	return s.life.Err() == nil
}
