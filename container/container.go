package container

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/harken/harken/internal/logging"
	"github.com/harken/harken/internal/member/drain"
)

// A ListenerContainer runs a handler on the records of its topics. Its methods may be
// called from any goroutine, a handler's and a hook's too. The zero value is
// not usable; call [New].
type ListenerContainer struct {
	settings *settings
	lifetime context.Context // ends when Run has returned
	endLife  context.CancelFunc

	mu      sync.Mutex // taken before any member's lock
	state   State
	err     error // what Run returned
	members []groupMember
}

// New returns a container, or every mistake in c, each with its cure. It does no I/O.
func New(c Config) (*ListenerContainer, error) {
	s, err := resolve(c)
	if err != nil {
		return nil, err
	}
	lifetime, endLife := context.WithCancel(context.Background())
	return &ListenerContainer{settings: s, lifetime: lifetime, endLife: endLife}, nil
}

// Run consumes until ctx ends or something fails for good. It then starts no
// new call, lets running ones finish, waits for outstanding acks, commits and
// leaves the group, all within DrainTimeout plus CommitTimeout. It returns nil
// after a clean stop, and may be called once. If the brokers are gone, or a call
// ignores its context, Run still returns on time; the goroutines that wait for
// them end later.
//
// A Kafka client that fails, is fenced after a timeout or stops delivering is
// replaced, with back-off. Run returns an error only for what a person must put
// right, such as a refused login, a second process with the same
// group.instance.id, corrupt data, or a record that ErrorHandler gives up on.
//
// The contexts of handlers and hooks carry the values of ctx, but do not end
// with it. They end when DrainTimeout has passed or their partition has gone,
// and a handler's also after HandlerTimeout.
func (c *ListenerContainer) Run(ctx context.Context) error {
	if !c.advance(Created, Starting) {
		return c.settings.named(errors.New("Run has been called before; make another container with New"))
	}
	defer c.endLife()
	err := c.run(ctx)
	if err != nil {
		err = c.settings.named(err)
	} else {
		c.settings.Logger.Info("stopped", logging.Group(c.settings.Group))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state, c.err = Stopped, err
	return err
}

func (c *ListenerContainer) advance(from, to State) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state != from {
		return false
	}
	c.state = to
	return true
}

func (c *ListenerContainer) run(ctx context.Context) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // a stop before the start is a clean stop
	}
	s := c.settings
	sender := s.driver.NewSender(s.client(s.Properties))
	ctx, drainEnd := drain.TakeLimit(ctx, s.DrainTimeout)
	drainEnd = sync.OnceValue(drainEnd) // fixed when the stop begins
	defer func() { waitUntil(drainEnd().Add(s.CommitTimeout), sender.Close) }()
	orders := newControlTopic(s, sender)
	defer func() { orders.close(drainEnd().Add(s.CommitTimeout)) }()
	members, sources, err := s.start(ctx, sender, orders)
	if ctx.Err() != nil && members == nil {
		return nil //nolint:nilerr // a stop during the start is a clean stop
	}
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.state, c.members = Running, members
	c.mu.Unlock()
	s.controls.attach(members)
	for _, m := range members {
		m.Subscribe(sources)
	}
	orders.report(members)

	// One member's failure stops them all.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := func() {
		end := drainEnd()
		if c.advance(Running, Stopping) {
			s.Logger.Info("stopping", logging.Group(s.Group))
		}
		cancel()
		for _, m := range members {
			m.StopBy(end)
		}
	}
	var wg sync.WaitGroup
	errs := make([]error, len(members))
	for i, m := range members {
		wg.Go(func() { errs[i] = m.Run(ctx, stop) })
	}
	if s.topics.Pattern != nil {
		wg.Go(func() { s.followPattern(ctx, members, sources) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// stopDeadline returns when a stop that begins now must be over.
func (s *settings) stopDeadline() time.Time { return time.Now().Add(s.DrainTimeout + s.CommitTimeout) }

// waitUntil runs f, and leaves it to finish by itself if the deadline comes first.
func waitUntil(deadline time.Time, f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	select {
	case <-done:
	case <-time.After(time.Until(deadline)):
	}
}

// running returns the members, which are none until Run has connected.
func (c *ListenerContainer) running() []groupMember {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.members
}
