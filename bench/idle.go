package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/listener"
)

// watchIdleContainers starts the neighbours of first, waits for all groups to
// settle, and measures the process.
func watchIdleContainers(ctx context.Context, j job, m *meter, first *container.ListenerContainer) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	errs := make([]error, j.Neighbours)
	defer func() {
		cancel()
		running.Wait()
		err = errors.Join(append(errs, err)...)
	}()

	all := []*container.ListenerContainer{first}
	var assignments atomic.Int64
	for i := range j.Neighbours {
		cfg := harkenConfig(j)
		cfg.Group = fmt.Sprintf("%s-%d", j.Group, i)
		cfg.Handler = listener.HandlerFunc(func(context.Context, *listener.Record) error { return nil })
		cfg.Hooks.OnAssigned = func(context.Context, []container.TopicPartition) error {
			assignments.Add(1)
			return nil
		}
		c, err := container.New(cfg)
		if err != nil {
			return err
		}
		all = append(all, c)
		running.Go(func() { errs[i] = c.Run(ctx) })
	}
	stopped := func(c *container.ListenerContainer) bool { return c.Status().State == container.Stopped }
	starting := func(c *container.ListenerContainer) bool {
		s := c.Status()
		return len(s.Partitions) < j.Data.Partitions*(1+len(j.RetryDelays)) || committed(s) < j.Records
	}
	// A member that joins late is noticed at the others' next heartbeat, so the
	// groups have settled only after a whole window without an assignment.
	for seen, since := int64(0), time.Now(); j.Neighbours > 0 && time.Since(since) < j.Window; time.Sleep(j.Window / 20) {
		if slices.ContainsFunc(all, stopped) {
			return errors.New("a container stopped")
		}
		if n := assignments.Load(); n != seen || slices.ContainsFunc(all, starting) {
			seen, since = n, time.Now()
		}
	}
	m.watchIdle()
	return nil
}
