package share

import (
	"context"
	"fmt"
	"time"

	"github.com/harken/harken/internal/call"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/share/engine"
	"github.com/harken/harken/listener"
)

// workers make the calls, each on a goroutine of its own.
type workers struct {
	*shared
	caller *call.Caller

	// Guarded by the monitor.
	records call.Records
	count   int
	busyAt  clock.Time    // when a call last started or ended
	none    chan struct{} // if not nil, it is closed once count is 0
}

func newWorkers(s *shared) *workers {
	cfg := &s.cfg
	return &workers{shared: s, caller: &call.Caller{
		Handler: cfg.Handler, BatchHandler: cfg.BatchHandler, Timeout: cfg.HandlerTimeout,
		Plan: &cfg.Plan, Scope: call.Plain{}, Telemetry: cfg.Telemetry, Log: s.log,
	}}
}

// start makes c. The lock must be held.
func (ws *workers) start(c *engine.Call, now clock.Time) {
	ctx, records := c.Context, make([]*listener.Record, len(c.Records))
	for i, r := range c.Records {
		if src := (&source{ws.shared, r}); c.Failure == nil && ws.cfg.Handler != nil {
			ctx, records[i] = ws.records.ForHandler(ctx, &r.Message, c.Attempts[i], src)
		} else {
			records[i] = ws.records.New(&r.Message, c.Attempts[i], src)
		}
	}
	ws.count, ws.busyAt = ws.count+1, now
	go ws.work(ctx, c, records)
}

func (ws *workers) work(ctx context.Context, c *engine.Call, records []*listener.Record) {
	outcome := failure.Outcome{Verdict: failure.Retryable, Err: call.ErrGoexit}
	defer ws.mon.do(func(e *engine.Engine, now clock.Time) {
		e.Done(c, outcome, now)
		ws.count, ws.busyAt = ws.count-1, now
		closeIf(ws.none != nil && ws.count == 0, ws.none)
	})
	switch {
	case c.Failure != nil:
		outcome = ws.caller.Recover(ctx, records[0], c.Failure, false)
	case ws.cfg.Handler != nil:
		outcome = ws.caller.Handle(ctx, records[0])
	default:
		outcome = ws.caller.HandleBatch(ctx, records)
	}
}

// ended returns a channel that is closed once no call is running.
func (ws *workers) ended() <-chan struct{} {
	none := make(chan struct{})
	ws.mon.read(func(*engine.Engine, clock.Time) {
		ws.none = none
		closeIf(ws.count == 0, none)
	})
	return none
}

// A source takes one record's acks to the engine.
type source struct {
	*shared
	record *engine.Record
}

var _ call.NamedSource = (*source)(nil)

func (s *source) Chain() delivery.Chain { return delivery.Chain{} }

func (s *source) TopicPartition() listener.TopicPartition { return s.record.Message.TopicPartition }

func (s *source) Ack(_ int64, kind delivery.AckKind) (err error) {
	var reply <-chan error
	s.mon.do(func(e *engine.Engine, now clock.Time) { reply, err = e.Ack(s.record, kind, now) })
	if reply == nil {
		return err
	}
	select {
	case err = <-reply:
	case <-time.After(s.cfg.Engine.CommitTimeout):
		err = fmt.Errorf("no answer within CommitTimeout (%v): %w", s.cfg.Engine.CommitTimeout, context.DeadlineExceeded)
	}
	if err != nil {
		return fmt.Errorf("the broker has not confirmed the ack, so the record may be delivered again: %w", err)
	}
	return nil
}

// An idleHook calls OnIdle.
type idleHook struct {
	*shared
	workers *workers
	since   clock.Time // when the running OnIdle began, or 0; guarded by the monitor
}

func (h *idleHook) run() {
	if h.cfg.OnIdle == nil {
		return
	}
	for wait := h.cfg.IdleAfter; h.sleep(wait, nil); {
		var partitions []listener.TopicPartition
		idle := false
		h.mon.read(func(e *engine.Engine, now clock.Time) {
			wait = h.cfg.IdleAfter
			if quiet := now - h.workers.busyAt; quiet < wait {
				wait -= quiet
			} else if idle = e.Idle() && !e.Stopping(); idle {
				partitions, h.since = e.Partitions(), now
			}
		})
		if idle {
			h.call(partitions)
		}
	}
}

func (h *idleHook) call(partitions []listener.TopicPartition) {
	err := call.ErrGoexit
	defer h.mon.do(func(e *engine.Engine, now clock.Time) {
		if h.since = 0; err != nil {
			e.Fail(fmt.Errorf("OnIdle: %w", err), now)
		}
	})
	err = call.Safely(func() error { h.cfg.OnIdle(h.life, partitions); return nil })
}
