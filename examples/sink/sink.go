package main

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/listener"
)

// A sink gathers records, and acks them once it has written them together.
type sink struct {
	write func(context.Context, []*listener.Record) error
	size  int // of a full buffer

	mu     sync.Mutex // the handler, the hooks and the timer run on different goroutines
	buffer []*listener.Record
}

func (s *sink) configure(cfg *container.Config) {
	cfg.AckMode = ackmode.Manual
	cfg.Handler = s
	cfg.ErrorHandler.Breaker = 3 // after three Nacks in a row, one write for each back-off
	cfg.Hooks.OnRevoked = func(ctx context.Context, _ []container.TopicPartition) error { return s.flush(ctx, 1) }
	cfg.Hooks.OnLost = func(_ context.Context, lost []container.TopicPartition) { s.drop(lost) }
}

// Handle makes room first, so that a record whose call fails is not in the
// buffer when it is delivered again.
func (s *sink) Handle(ctx context.Context, r *listener.Record) error {
	if err := s.flush(ctx, s.size); err != nil {
		return listener.Nack(0, err) // the record is not at fault
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() == nil { // else its partition is lost, and OnLost may have run already
		s.buffer = append(s.buffer, r)
	}
	return ctx.Err()
}

// flush writes and acks the buffer if it has at least so many records.
func (s *sink) flush(ctx context.Context, least int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.buffer) < least {
		return nil
	}
	if err := s.write(ctx, s.buffer); err != nil {
		return err
	}
	var errs []error
	for _, r := range s.buffer {
		if err := r.Ack(); !errors.Is(err, listener.ErrRevoked) { // the next owner repeats such a record
			errs = append(errs, err)
		}
	}
	s.buffer = nil
	return errors.Join(errs...)
}

// drop forgets the records of partitions that will be delivered again.
func (s *sink) drop(ps []container.TopicPartition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buffer = slices.DeleteFunc(s.buffer, func(r *listener.Record) bool { return slices.Contains(ps, r.TopicPartition()) })
}

// flushEvery keeps the last records of a quiet topic from waiting, until ctx ends.
func (s *sink) flushEvery(ctx context.Context, interval time.Duration) {
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			if err := s.flush(ctx, 1); err != nil {
				slog.Warn("flush failed; the records stay in the buffer", "error", err)
			}
		}
	}
}
