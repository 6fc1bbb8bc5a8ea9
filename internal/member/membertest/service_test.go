package membertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/fakedriver"
	"github.com/harken/harken/listener"
)

// A service is one process of a history: a container and the user's functions.
type service struct {
	*history
	name      string
	process   *fakedriver.Process
	container *container.ListenerContainer
	cancel    context.CancelFunc
	done      chan struct{} // closed when Run has returned
	crashed   atomic.Bool   // from then on its functions have no effect

	// The model's lock guards these.
	stopped     time.Time
	pausedSince map[listener.TopicPartition]time.Time // the zero key is for Pause
	prepared    map[listener.TopicPartition]int       // calls of OnAssigned, less those of OnRevoked and OnLost
}

var (
	errHandler      = errors.New("the handler failed")
	errClientFailed = fakedriver.Failure(driver.ClientFailed, "the client's state is inconsistent")
	tooLarge        = make([]byte, fakedriver.MaxMessageBytes+1)
)

func (h *history) newService(name, instance string) *service {
	s := &service{
		history: h, name: name, process: h.cluster.Process(name), done: make(chan struct{}),
		pausedSince: map[listener.TopicPartition]time.Time{}, prepared: map[listener.TopicPartition]int{},
	}
	cfg := h.plan.config(instance)
	*driver.In(&cfg.Driver) = s.process
	cfg.Logger, cfg.Hooks = h.journal.logger(name), s.hooks()
	cfg.ErrorHandler.Recover = errorhandler.RecovererFunc(s.recover)
	if h.plan.Batch {
		cfg.BatchHandler = listener.BatchHandlerFunc(s.handle)
	} else {
		cfg.Handler = listener.HandlerFunc(func(ctx context.Context, r *listener.Record) error {
			return s.handle(ctx, []*listener.Record{r})
		})
	}
	if h.plan.Store {
		cfg.OffsetStore = store{h.database, func() bool { return s.crashed.Load() || h.trouble(40) }}
	}
	var err error
	if s.container, err = container.New(cfg); err != nil {
		h.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.cancel = cancel
	go s.run(ctx)
	return s
}

func (s *service) run(ctx context.Context) {
	defer close(s.done)
	err := s.container.Run(ctx)
	s.journal.add("%s: Run returns %v", s.name, err)
	m := s.model
	m.do(func() {
		m.require(ctx.Err() != nil, "promise 9: Run ended by itself: %v", err)
		m.require(err == nil || s.mayFailToStop(err), "the stop failed: %v", err)
		m.require(time.Since(s.stopped) <= s.plan.DrainTimeout+s.plan.CommitTimeout, "the stop took %v", time.Since(s.stopped))
		for p, n := range s.prepared {
			m.require(n == 0 || s.plan.Rough, "%s had no OnRevoked for %v", s.name, p)
		}
	})
}

// mayFailToStop reports whether a fault of the history explains a stop's error.
func (s *service) mayFailToStop(err error) bool {
	return s.crashed.Load() || s.plan.Rough && (strings.Contains(err.Error(), "commit") || errors.Is(err, errClientFailed))
}

func (s *service) stop() {
	s.model.do(func() {
		if s.stopped.IsZero() {
			s.stopped = time.Now()
		}
	})
	s.cancel()
}

func (s *service) crash() {
	s.crashed.Store(true)
	s.process.Disconnect()
	s.stop()
}

// begin tells the model of a call, and checks it against pauses, the stop and the hooks.
func (s *service) begin(ctx context.Context, rs []*listener.Record) (c *call) {
	m := s.model
	m.do(func() {
		if c = m.begin(ctx, s.name, rs); c.over() {
			return
		}
		past := func(t time.Time) bool { return !t.IsZero() && time.Now().After(t) }
		for _, r := range c.records {
			p := r.partition.name
			m.require(!past(s.pausedSince[p]) && !past(s.pausedSince[listener.TopicPartition{}]), "%s is given %v during a pause", s.name, r)
			m.require(!past(s.stopped), "%s is given %v after its stop began", s.name, r)
			m.require(s.prepared[p] > 0, "%s is given %v before OnAssigned, or after OnRevoked", s.name, r)
		}
	})
	return c
}

// work takes a call's time. A slow call may not heed its context.
func (s *service) work(ctx context.Context) error {
	switch {
	case s.trouble(300):
		time.Sleep(s.upTo(2 * s.plan.maxPollInterval()))
	case s.trouble(100):
		select {
		case <-time.After(s.upTo(2 * s.plan.maxPollInterval())):
		case <-ctx.Done():
			return ctx.Err()
		}
	case s.oneIn(2):
		time.Sleep(s.upTo(8 * time.Millisecond))
	}
	if s.crashed.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	return nil
}

func (s *service) handle(ctx context.Context, rs []*listener.Record) error {
	c, succeeded := s.begin(ctx, rs), 0
	defer s.model.do(func() { s.model.end(c, succeeded) })
	if err := s.work(ctx); err != nil {
		return err
	}
	n := slices.IndexFunc(c.records, func(r *record) bool { return strings.HasSuffix(r.value, "bad") || s.oneIn(60) })
	if n < 0 {
		succeeded = len(rs)
		return s.succeed(ctx, c.records, rs)
	}
	s.journal.add("%s fails %v", s.name, c.records[n])
	err := errHandler
	switch s.intN(8) {
	case 0:
		panic("the handler panicked")
	case 1:
		err = listener.Nack(s.upTo(20*time.Millisecond), err)
	case 2:
		err = errorhandler.Permanent(err)
	}
	if s.plan.exactlyOnce() {
		s.takeEffect(ctx, c.records) // which must leave no trace
	}
	if !s.plan.Batch || s.oneIn(3) {
		return err
	}
	if !s.plan.exactlyOnce() {
		succeeded = n
		s.takeEffect(ctx, c.records[:n])
	}
	return listener.FailedAt(n, err)
}

// succeed finishes records, or has their acks do that, now or from another goroutine.
func (s *service) succeed(ctx context.Context, records []*record, rs []*listener.Record) error {
	if !s.plan.manual() {
		s.takeEffect(ctx, records)
		if s.plan.RefusedSends && s.oneIn(15) {
			s.journal.add("%s sends too much for %v", s.name, records)
			s.model.do(func() {
				for _, r := range records {
					r.failed = true
				}
			})
			return listener.Send(ctx, listener.Message{Topic: outputTopic, Value: tooLarge})
		}
		return nil
	}
	for i, r := range rs {
		if s.oneIn(3) {
			time.AfterFunc(s.upTo(40*time.Millisecond), func() { s.ack(ctx, records[i], r) })
		} else {
			s.ack(ctx, records[i], r)
		}
	}
	return nil
}

func (s *service) ack(ctx context.Context, r *record, delivered *listener.Record) {
	if s.crashed.Load() {
		return
	}
	records, ack := []*record{r}, delivered.Ack
	if s.plan.Ordering == container.ByPartition && s.oneIn(4) {
		s.model.do(func() {
			records, ack = r.partition.records[:slices.Index(r.partition.records, r)+1], delivered.AckThrough
		})
	}
	s.takeEffect(ctx, records)
	s.journal.add("%s acked %d through %v: %v", s.name, len(records), r, ack())
}

// takeEffect does the work for records, in the call's transaction if it has one.
func (s *service) takeEffect(ctx context.Context, records []*record) {
	m := s.model
	for _, r := range records {
		switch {
		case s.plan.Transactions:
			err := listener.Send(ctx, listener.Message{Topic: outputTopic, Value: []byte(strconv.Itoa(r.number))})
			m.do(func() { m.require(err == nil, "Send: %v", err) })
		case s.plan.Store:
			onCommit(ctx, func() { m.do(func() { m.tookEffect(r) }) })
		default:
			m.do(func() { r.finished = true })
		}
	}
}

func (s *service) recover(ctx context.Context, f errorhandler.Failure) error {
	c, succeeded := s.begin(ctx, []*listener.Record{f.Record}), 0
	defer s.model.do(func() { s.model.end(c, succeeded) })
	s.journal.add("%s recovers %v", s.name, c.records)
	if err := s.work(ctx); err != nil {
		return err
	}
	if s.oneIn(5) {
		return errors.New("the recoverer failed")
	}
	if err := (errorhandler.DeadLetter{Topic: deadTopic}).Recover(ctx, f); err != nil {
		return err
	}
	succeeded = 1
	s.takeEffect(ctx, c.records)
	return nil
}

func (s *service) hooks() container.Hooks {
	count := func(name string, ps []listener.TopicPartition, by int) {
		s.journal.add("%s %s %v", s.name, name, ps)
		s.model.do(func() {
			for _, p := range ps {
				s.prepared[p] += by
				s.model.require(s.prepared[p] >= 0, "%s: %s for %v, which had no OnAssigned", s.name, name, p)
			}
		})
	}
	dawdle := func() {
		if s.trouble(60) {
			time.Sleep(s.upTo(1500 * time.Millisecond))
		} else if s.oneIn(3) {
			_ = fmt.Sprint(s.container.Status(), s.container.Live(), s.container.Ready()) // a hook may ask
			time.Sleep(s.upTo(10 * time.Millisecond))
		}
	}
	h := container.Hooks{
		OnAssigned: func(ctx context.Context, ps []listener.TopicPartition) error {
			dawdle()
			if s.plan.Seeks && s.oneIn(4) {
				s.seek(ctx, ps[0])
			}
			count("OnAssigned", ps, 1)
			return nil
		},
		OnRevoked: func(_ context.Context, ps []listener.TopicPartition) error {
			count("OnRevoked", ps, -1)
			dawdle()
			return nil
		},
		OnLost: func(_ context.Context, ps []listener.TopicPartition) {
			count("OnLost", ps, -1)
			s.model.do(func() { s.model.require(s.plan.Rough, "%s lost %v for no reason", s.name, ps) })
		},
	}
	if s.oneIn(2) {
		h.OnCommit = func([]container.Offset, error) { dawdle() }
	}
	return h
}

// seek moves p to any offset, if the container has it.
func (s *service) seek(ctx context.Context, p listener.TopicPartition) {
	_, end := s.cluster.Offsets(group, p)
	to := int64(s.intN(int(end) + 1))
	s.journal.add("%s seeks %v@%d", s.name, p, to)
	var done func(error)
	s.model.do(func() { done = s.model.seek(p, to) })
	err := s.container.Seek(ctx, container.AtOffset(to), p)
	s.journal.add("%s sought %v@%d: %v", s.name, p, to, err)
	s.model.do(func() { done(err) })
}

// pause pauses p or, if it is zero, the container, and returns what undoes that.
func (s *service) pause(p listener.TopicPartition) (resume func()) {
	pause, undo := s.container.Pause, s.container.Resume
	if p.Topic != "" {
		pause, undo = func() { s.container.PausePartitions(p) }, func() { s.container.ResumePartitions(p) }
	}
	s.journal.add("%s pauses %v", s.name, p)
	pause()
	s.model.do(func() { s.pausedSince[p] = time.Now() })
	return func() {
		s.journal.add("%s resumes %v", s.name, p)
		s.model.do(func() { delete(s.pausedSince, p) })
		undo()
	}
}
