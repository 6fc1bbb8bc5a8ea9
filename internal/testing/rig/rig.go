// Package rig runs containers in the project's tests: on a testbed broker, with
// their deliveries and their log kept for assertions.
package rig

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/testbed"
	_ "github.com/harken/harken/internal/testing/testdriver" // follows HARKEN_TEST_DRIVER
	"github.com/harken/harken/kafkatest"
)

// A Rig is one test's broker, topic and group. Any goroutine may use it.
type Rig struct {
	*testbed.Bed
	Source   string             // the topic
	Group    string             // the consumer group
	Protocol kafkatest.Protocol // for Config; Eager unless the test sets it
	Log      *Log               // of every container, shown if the test fails

	t          testing.TB
	mu         sync.Mutex
	deliveries []Delivery
	count      int // of the records in deliveries
}

// New returns a Rig with an empty topic. Each config is name=value.
func New(t testing.TB, partitions int, configs ...string) *Rig {
	t.Helper()
	return On(t, testbed.New(t), partitions, configs...)
}

// On is [New] on a given broker.
func On(t testing.TB, b *testbed.Bed, partitions int, configs ...string) *Rig {
	t.Helper()
	r := &Rig{Bed: b, Source: b.Topic(partitions, configs...), Group: b.Name(), Log: &Log{}, t: t}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("trace: %.2000s\nlog:\n%.6000s", r.Trace(), r.Log)
		}
	})
	return r
}

// Config returns a new Config for the rig's topic and group, without a handler.
func (r *Rig) Config() container.Config {
	return container.Config{
		Brokers:      r.Addrs(),
		Group:        r.Group,
		Topics:       []string{r.Source},
		StartTimeout: testbed.Patience,
		Logger:       slog.New(slog.NewTextHandler(r.Log, nil)),
		Properties:   kafkatest.Properties(r.Protocol),
	}
}

// Partition names a partition of the rig's topic.
func (r *Rig) Partition(p int32) container.TopicPartition {
	return container.TopicPartition{Topic: r.Source, Partition: p}
}

// WaitOffset waits until the group has committed at least offset for a partition of the rig's topic.
func (r *Rig) WaitOffset(p int32, offset int64) kafkatest.Offset {
	r.t.Helper()
	return r.WaitCommit(r.Group, r.Source, p, offset)
}

// A Run is a container and its call of Run. If the test has not collected the
// result when it ends, the container is stopped and an error fails the test.
type Run struct {
	*container.ListenerContainer

	t         testing.TB
	ctx       context.Context
	cancel    context.CancelFunc
	done      chan struct{}
	err       error
	collected bool
}

// Start makes a container and runs it.
func (r *Rig) Start(cfg container.Config) *Run {
	r.t.Helper()
	return r.Prepare(cfg).Go()
}

// Prepare makes a container that [Run.Go] starts, so that its handler and hooks can refer to it.
func (r *Rig) Prepare(cfg container.Config) *Run {
	r.t.Helper()
	c, err := container.New(cfg)
	if err != nil {
		r.t.Fatalf("New: %v", err)
	}
	run := &Run{ListenerContainer: c, t: r.t, done: make(chan struct{})}
	run.ctx, run.cancel = context.WithCancel(context.Background())
	return run
}

// Go starts the container and returns run.
func (run *Run) Go() *Run {
	run.t.Cleanup(testbed.Track(run.t, func() {
		go func() {
			defer close(run.done)
			run.err = run.Run(run.ctx)
		}()
	}))
	run.t.Cleanup(func() {
		run.Cancel()
		if !run.collected {
			run.Stop()
		}
	})
	return run
}

// Cancel asks for a stop and does not wait. A handler may call it.
func (run *Run) Cancel() { run.cancel() }

// Wait returns what Run returned. Only the test's goroutine may call it.
func (run *Run) Wait() error {
	run.t.Helper()
	run.collected = true
	testbed.Receive(run.t, "Run to return", run.done)
	return run.err
}

// Stop stops the container, and fails the test unless Run returns nil.
func (run *Run) Stop() {
	run.t.Helper()
	run.Cancel()
	if err := run.Wait(); err != nil {
		run.t.Fatalf("Run: %v", err)
	}
}

// WaitAssigned waits until the container has exactly n partitions, and returns them.
func (run *Run) WaitAssigned(n int) (ps []container.PartitionStatus) {
	run.t.Helper()
	testbed.Eventually(run.t, "the assignment", func() bool {
		ps = run.Status().Partitions
		return len(ps) == n
	})
	return ps
}

// WaitStatus waits until the container has p and cond holds for it.
func (run *Run) WaitStatus(p container.TopicPartition, what string, cond func(container.PartitionStatus) bool) (s container.PartitionStatus) {
	run.t.Helper()
	testbed.Eventually(run.t, what, func() bool {
		for _, s = range run.Status().Partitions {
			if s.TopicPartition == p {
				return cond(s)
			}
		}
		return false
	})
	return s
}
