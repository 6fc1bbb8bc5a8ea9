package membertest

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

func TestASeekInOnAssignedDoesNotFailAStopOrARevoke(t *testing.T) {
	for name, interrupt := range map[string]func(*scene, *run){
		"stop": func(_ *scene, r *run) { r.stop() },
		"revoke": func(s *scene, r *run) {
			other := s.start(s.config(nil, "a"))
			s.caughtUp(patience, a0, a1)
			r.stop()
			other.stop()
		},
		"loss": func(s *scene, r *run) {
			r.Expel()
			s.caughtUp(patience, a0, a1)
			r.stop()
		},
	} {
		t.Run(name, func(t *testing.T) {
			script(t, func(_ *testing.T, s *scene) {
				var r *run
				cfg := s.config(nil, "a")
				cfg.Hooks.OnAssigned = func(ctx context.Context, ps []listener.TopicPartition) error {
					time.Sleep(3 * time.Second)
					return r.Seek(ctx, container.Beginning(), ps...)
				}
				s.fill(a0, "", 3)
				s.fill(a1, "", 3)
				r = s.prepare(cfg)
				r.start().waitAssigned(2)
				interrupt(s, r)
			})
		})
	}
}

func TestTheContextOfOnAssignedEndsWhenItsPartitionsGo(t *testing.T) {
	for name, takeAway := range map[string]func(*scene, *run){
		"revoked": func(s *scene, _ *run) { s.start(s.config(nil, "a")) },
		"lost":    func(_ *scene, r *run) { r.Expel() },
	} {
		t.Run(name, func(t *testing.T) {
			script(t, func(t *testing.T, s *scene) {
				var began, ended atomic.Bool
				cfg := s.config(nil, "a")
				cfg.DrainTimeout = 2 * time.Second
				cfg.Hooks.OnAssigned = func(ctx context.Context, _ []listener.TopicPartition) error {
					if began.Swap(true) {
						return nil
					}
					<-ctx.Done()
					ended.Store(true)
					return ctx.Err()
				}
				want := s.fill(a0, "", 3)
				r := s.start(cfg)
				s.within(patience, "OnAssigned", began.Load)
				takeAway(s, r)
				s.within(2*cfg.DrainTimeout, "the end of OnAssigned's context", ended.Load)
				s.caughtUp(patience, a0)
				r.stop()
				expect.List(t, "deliveries", s.values(a0), want...)
			})
		})
	}
}
