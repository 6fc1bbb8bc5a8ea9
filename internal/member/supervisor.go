package member

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/status"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/listener"
)

const (
	// The wait before a replacement doubles from firstReplace to longestReplace, and
	// starts again after a member that has lasted for steadyAfter.
	firstReplace   = 100 * time.Millisecond
	longestReplace = 10 * time.Second
	steadyAfter    = 30 * time.Second
	// loginGrace is how long a replacement's login may be refused. A broker that has
	// just restarted refuses good credentials until it has loaded them.
	loginGrace = time.Minute
)

// A Supervisor keeps one place in a consumer group filled. It runs a member, and
// replaces it whenever a new client would cure what ended it. Any goroutine may
// call its methods.
type Supervisor struct {
	*carryover
	values context.Context // what handlers and hooks see

	mu       sync.Mutex // taken before a member's lock
	member   *member    // the present one, or the last
	cause    error      // why it is being replaced, or nil
	controls wanted.State
	topics   []string
}

// NewSupervisor returns a supervisor whose first member has the given clients.
// Handlers and hooks see the values of ctx.
func NewSupervisor(ctx context.Context, cfg Config, first Clients) *Supervisor {
	carried := newCarryover(cfg)
	s := &Supervisor{carryover: carried, values: ctx, member: newMember(ctx, carried, first), controls: wanted.State{Workers: cfg.Engine.Workers}}
	if c := cfg.CatchUp; c != nil {
		c.locked(func() { c.members = append(c.members, s) })
	}
	return s
}

// Run consumes until ctx ends or something fails that only a person can put right.
// It then drains, commits and leaves the group, and calls stopping when that begins.
func (s *Supervisor) Run(ctx context.Context, stopping func()) error {
	defer stopping()
	defer context.AfterFunc(ctx, stopping)()
	backOff := failure.Exponential(firstReplace, longestReplace)
	for m := s.current(); ; m = s.current() {
		began := time.Now()
		ending := m.run(ctx, func(ending engine.Ending) {
			if ending.Curable() && ctx.Err() == nil {
				s.beginReplacing(ending.ClientErr)
			} else {
				stopping()
			}
		})
		if _, recreated := errors.AsType[*recreatedError](ending.ClientErr); recreated {
			ending.ClientErr = nil // a topic that was created again is no reason for Run to return an error
		}
		if ending.Err != nil || s.replacing() == nil {
			return ending.Joined()
		}
		if ctx.Err() != nil {
			return ending.CommitErr
		}
		if time.Since(began) >= steadyAfter {
			backOff.Reset()
		}
		if err := s.replace(ctx, m, backOff); ctx.Err() != nil && s.current() == m {
			return nil // the stop found nothing to drain or commit
		} else if err != nil {
			return fmt.Errorf("%w; %w", s.replacing(), err)
		}
	}
}

// StopBy has the member's drain end no later than drainEnd. Run's context must have ended.
func (s *Supervisor) StopBy(drainEnd time.Time) {
	m := s.current()
	m.mon.do(func(e *engine.Engine, now clock.Time) {
		at := drainEnd.Sub(m.mon.start)
		e.StopBy(at, now)
		m.stopBy = at + s.cfg.Engine.CommitTimeout
	})
}

func (s *Supervisor) current() *member {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.member
}

func (s *Supervisor) replacing() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cause
}

func (s *Supervisor) beginReplacing(cause error) {
	s.mu.Lock()
	first, wasFenced := s.cause == nil, driver.ClassOf(s.cause) == driver.Fenced
	s.cause = cause
	s.mu.Unlock()
	if !wasFenced && driver.ClassOf(cause) == driver.Fenced {
		s.identity.fenced()
	}
	if first {
		s.log.Always(slog.LevelWarn, "replacing the Kafka client", cause)
	}
}

// replace makes the member that follows old, with its controls and its subscription.
func (s *Supervisor) replace(ctx context.Context, old *member, backOff backoff.BackOff) error {
	select {
	case <-old.userCodeEnded(): // else two calls for one key could overlap
	case <-ctx.Done():
		return ctx.Err()
	}
	var refusedSince time.Time
	for await.Sleep(ctx, backOff.NextBackOff()) {
		clients, err := s.connect(ctx)
		if err == nil {
			s.install(newMember(s.values, s.carryover, clients))
			return nil
		}
		if driver.ClassOf(err) != driver.Misconfigured || refusedSince.IsZero() {
			refusedSince = time.Now()
		}
		if _, rival := errors.AsType[*rivalError](err); rival || ctx.Err() != nil || time.Since(refusedSince) >= loginGrace {
			return err
		}
		s.log.Limited(slog.LevelWarn, "the new Kafka client cannot start; trying again", err)
	}
	return ctx.Err()
}

// connect returns clients for a new member, once no second process stands in its way.
func (s *Supervisor) connect(ctx context.Context) (Clients, error) {
	clients, err := s.cfg.Connect(ctx)
	if err == nil && s.cfg.InstanceID != "" {
		err = s.identity.awaitFree(ctx, clients.Consumer)
	}
	if err == nil {
		// This fences the old producer, and settles its last transaction.
		err = clients.InitTransactions(ctx, 0)
	}
	if err != nil {
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(closeGrace, s.cfg.Engine.CommitTimeout))
		defer cancel()
		clients.Close(closing)
	}
	return clients, err
}

func (s *Supervisor) install(m *member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.member, s.cause = m, nil
	s.apply()
	if s.topics != nil {
		m.poller.subscribe(s.topics)
	}
}

// apply gives the member its controls. s.mu must be held.
func (s *Supervisor) apply() {
	s.member.mon.do(func(e *engine.Engine, now clock.Time) {
		e.SetPauses(s.controls.Pauses)
		e.SetWorkers(s.controls.Workers)
		e.SetSkips(s.controls.Skips, now)
	})
}

// SetControls replaces the member's controls. Their maps must not change afterwards.
func (s *Supervisor) SetControls(c wanted.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.controls = c
	s.apply()
}

// Subscribe has the member read these source topics, or their retry topics.
func (s *Supervisor) Subscribe(sources []string) {
	if len(sources) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.topics = slices.Clone(sources)
	if level := s.cfg.Level; level != nil {
		for i := range s.topics {
			s.topics[i] += level.Suffix
		}
	}
	s.member.poller.subscribe(s.topics)
}

// Cluster returns the member's connection to the brokers, or nil while it is being replaced.
func (s *Supervisor) Cluster() driver.Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cause != nil {
		return nil
	}
	return s.member.Consumer
}

// Owns reports whether the member has a partition and is not giving it up.
func (s *Supervisor) Owns(p listener.TopicPartition) (owns bool) {
	s.current().mon.read(func(e *engine.Engine, _ clock.Time) { owns = e.Owns(p) })
	return owns
}

// Seek moves all of the partitions or, if the member does not own them all, none,
// and reports which.
func (s *Supervisor) Seek(to []driver.Offset) (moved bool) {
	s.current().mon.do(func(e *engine.Engine, now clock.Time) {
		if moved = !slices.ContainsFunc(to, func(o driver.Offset) bool { return !e.Owns(o.TopicPartition) }); moved {
			e.Seek(to, now)
		}
	})
	return moved
}

// Status describes the member now.
func (s *Supervisor) Status() status.Member { return s.current().status() }

// Holds returns what the member's partitions wait for, and the time that their Since counts from.
func (s *Supervisor) Holds() (holds []status.Hold, start time.Time) {
	mon := s.current().mon
	mon.read(func(e *engine.Engine, _ clock.Time) { holds = e.Holds() })
	return holds, mon.start
}

// Live returns an error if a call or hook is stuck, or polling has stalled.
func (s *Supervisor) Live() error { return s.current().live() }

// Ready returns nil while the member is in its group, in touch with a broker and
// getting the records that there are.
func (s *Supervisor) Ready() error {
	if cause := s.replacing(); cause != nil {
		return fmt.Errorf("replacing the Kafka client%s: %w", s.ofGroup(), cause)
	}
	return s.current().ready()
}
