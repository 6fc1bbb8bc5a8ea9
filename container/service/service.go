// Package service runs several containers as one: started in order, probed
// together and stopped together.
//
// A listener can wait for others to catch up, as for a cache to be loaded. Those
// then keep running until its calls have ended.
package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/member/drain"
	"github.com/harken/harken/internal/probe"
)

// A Listener is one container of a service. Its name is Config.Name, or else its
// group. The zero value is refused.
type Listener struct {
	Config container.Config
	// After names the listeners that must have caught up before this one starts.
	// See [container.ListenerContainer.WaitCaughtUp].
	After []string
}

// A Service is a set of listeners. Its methods may be called from any goroutine.
// The zero value is not usable; call [New].
type Service struct {
	nodes []*node // in the order given
	ran   atomic.Bool
}

// A node is a listener, with its place in the order of starting and stopping.
type node struct {
	name       string
	log        *slog.Logger
	container  *container.ListenerContainer
	after      []*node
	dependents []*node // those that come after it

	// drain is the longest DrainTimeout of the listener and of all that come after it.
	drain     time.Duration
	waitingOn atomic.Pointer[node] // the one of after that it is waiting for, or nil
	stopped   chan struct{}        // closed once it and its dependents need no other listener
}

// Run runs every listener until ctx ends or one of them fails, and then stops them
// all, within the longest DrainTimeout plus the longest CommitTimeout. A listener
// that others come after stops once they have, and its calls get what is left of
// that DrainTimeout.
//
// Run returns nil after a clean stop, and otherwise the error of each listener
// that failed, by name. It may be called once.
func (s *Service) Run(ctx context.Context) error {
	if s.ran.Swap(true) {
		return errors.New("service: Run has been called before; make another service with New")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := sync.OnceValue(func() time.Time {
		cancel()
		return time.Now()
	})
	var wg sync.WaitGroup
	errs := make([]error, len(s.nodes))
	for i, n := range s.nodes {
		own, cancelOwn := context.WithCancel(context.WithoutCancel(ctx))
		wg.Go(func() {
			if !n.awaitTurn(ctx) {
				cancelOwn() // Run then only marks the container as stopped
			}
			errs[i] = n.container.Run(drain.WithLimit(own, func() time.Time { return stop().Add(n.drain) }))
			stop()
			n.awaitDependents(stop())
			close(n.stopped)
		})
		wg.Go(func() {
			<-ctx.Done()
			n.awaitDependents(stop())
			cancelOwn()
		})
	}
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("service: %w", err)
	}
	return nil
}

// awaitTurn reports whether those that n comes after have caught up before the stop.
func (n *node) awaitTurn(ctx context.Context) bool {
	defer n.waitingOn.Store(nil)
	for _, other := range n.after {
		n.log.Info("waiting for another listener to catch up before starting", "after", other.name)
		if n.waitingOn.Store(other); other.container.WaitCaughtUp(ctx) != nil {
			return false
		}
	}
	return ctx.Err() == nil
}

// awaitDependents returns once each listener that comes after n has stopped, or has
// had its time to drain since the stop began.
func (n *node) awaitDependents(began time.Time) {
	for _, other := range n.dependents {
		select {
		case <-other.stopped:
		case <-time.After(time.Until(began.Add(other.drain))):
		}
	}
}

// Container returns the container of the named listener, to pause it, seek or read
// its status, or nil if there is none. Only the service may call its Run.
func (s *Service) Container(name string) *container.ListenerContainer {
	if n := find(s.nodes, name); n != nil {
		return n.container
	}
	return nil
}

// Live returns the errors of the listeners that are not live. One that is still
// waiting to start is live, however long that takes.
func (s *Service) Live() error {
	var errs []error
	for _, n := range s.nodes {
		errs = append(errs, n.container.Live())
	}
	return errors.Join(errs...)
}

// Ready returns nil while every listener has started and is ready.
func (s *Service) Ready() error {
	var errs []error
	for _, n := range s.nodes {
		if other := n.waitingOn.Load(); other != nil {
			errs = append(errs, fmt.Errorf("service: %q waits for %q to catch up", n.name, other.name))
		} else {
			errs = append(errs, n.container.Ready())
		}
	}
	return errors.Join(errs...)
}

// HealthHandler serves probes as [container.ListenerContainer.HealthHandler] does,
// for the whole service. "status" answers with each listener's status by name,
// under "listeners".
func (s *Service) HealthHandler() http.Handler { return probe.Handler(s.Live, s.Ready, s.status) }

type status struct {
	Listeners map[string]container.Status `json:"listeners"`
}

func (s *Service) status() status {
	all := make(map[string]container.Status, len(s.nodes))
	for _, n := range s.nodes {
		all[n.name] = n.container.Status()
	}
	return status{all}
}
