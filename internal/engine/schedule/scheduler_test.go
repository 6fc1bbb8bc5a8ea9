package schedule_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

var failed = failure.Outcome{Verdict: failure.Retryable, Err: errors.New("boom")}

type owner struct{}

func (owner) Finished()  {}
func (owner) Released()  {}
func (owner) Full() bool { return false }

type partition struct {
	*schedule.Partition
	reading *schedule.Reading
	ledger  ledger.Ledger
}

// A scene is a scheduler with two partitions. Offsets number the records of both.
type scene struct {
	*schedule.Scheduler
	t    *testing.T
	a, b partition
	next int64
	now  clock.Time
}

func newScene(t *testing.T, cfg schedule.Config) *scene {
	cfg.Context, cfg.Note = context.Background(), func(note.Note) {}
	cfg.Retries = failure.Retries{Attempts: 2, BackOff: func() backoff.BackOff { return backoff.NewConstantBackOff(time.Second) }}
	s := &scene{Scheduler: schedule.New(cfg), t: t, now: 1}
	for i, p := range []*partition{&s.a, &s.b} {
		p.Partition = s.Add(listener.TopicPartition{Partition: int32(i)}, owner{})
		p.reading = s.Open(p.Partition, &p.ledger)
		s.Suspend(p.Partition, false)
	}
	return s
}

// add enqueues a record for each letter of keys.
func (s *scene) add(p *partition, keys string) {
	for _, key := range keys {
		s.Enqueue(p.reading, &driver.Message{Offset: s.next}, uint64(key), 0, nil, s.now)
		s.next++
	}
}

// start checks the offsets of the next call, and returns it.
func (s *scene) start(want ...int64) *schedule.Call {
	s.t.Helper()
	s.Wake(s.now)
	var got []int64
	c, _ := s.Pick(1, s.now)
	if c != nil && s.Start(c, s.now) {
		for _, en := range c.Records {
			got = append(got, en.Offset)
		}
	}
	expect.List(s.t, "the next call", got, want...)
	return c
}

func (s *scene) end(c *schedule.Call, o failure.Outcome) schedule.Progress {
	defer s.Release(c, s.now)
	return s.Returned(c, o, s.now)
}

func TestAKeyWaitsBehindItsRetryAndOthersGoOn(t *testing.T) {
	s := newScene(t, schedule.Config{Ordering: schedule.ByKey})
	s.add(&s.a, "xxy")
	s.end(s.start(0), failed)
	s.end(s.start(2), failure.Outcome{})
	s.start()
	s.now = s.Deadline(true)
	s.end(s.start(0), failed)
	recovery := s.start(0)
	expect.Is(t, recovery.Failure, failed.Err)
	s.end(recovery, failure.Outcome{})
	s.start(1)
}

func TestASuspendedPartitionKeepsItsPlace(t *testing.T) {
	s := newScene(t, schedule.Config{})
	s.add(&s.a, "x")
	s.add(&s.b, "xx")
	s.Suspend(s.a.Partition, true)
	s.end(s.start(1), failure.Outcome{})
	s.Suspend(s.a.Partition, false)
	s.start(0)
}

func TestABatchWaitsToFill(t *testing.T) {
	s := newScene(t, schedule.Config{Batch: true, MaxBatch: 3, BatchWait: time.Second})
	s.add(&s.a, "xx")
	s.start()
	s.add(&s.b, "xx")
	s.end(s.start(0, 1, 2), failure.Outcome{})
	s.start()
	s.now = s.Deadline(true)
	s.start(3)
}

func TestARunKeepsTheOrderOfArrivalAndCountsEveryRecord(t *testing.T) {
	s := newScene(t, schedule.Config{})
	s.add(&s.a, "xxx")
	s.add(&s.b, "x")
	s.add(&s.a, "x")
	c := s.start(0)
	s.StartRun(c, 100, clock.Never, s.now)
	var rest []int64
	for en := c.Continue(); en != nil; en = c.Continue() {
		rest = append(rest, en.Offset)
	}
	expect.List(t, "the rest of the run", rest, 1, 2)
	expect.Equal(t, "progress", s.end(c, failed), schedule.Progress{Settled: 2, Finished: 2})
	expect.Equal(t, "the safe offset", s.a.ledger.Safe().Offset, 2)
	s.start(3)
}

func TestARunEndsWithTheCallThatIsRunning(t *testing.T) {
	for name, event := range map[string]func(*scene){
		"a pause":  func(s *scene) { s.Suspend(s.a.Partition, true) },
		"a revoke": func(s *scene) { s.Drain(s.a.Partition) },
		"a seek":   func(s *scene) { s.Close(s.a.Partition) },
		"its time": func(s *scene) { s.Wake(s.Deadline(false)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, schedule.Config{})
			s.add(&s.a, "xxxx")
			c := s.start(0)
			s.StartRun(c, 100, clock.Never, s.now)
			expect.Equal(t, "the second record", c.Continue().Offset, 1)
			event(s)
			expect.Equal(t, "the safe offset", s.a.ledger.Safe().Offset, 1)
			expect.Equal(t, "the call's record", c.Records[0].Offset, 1)
			expect.Equal(t, "a third record", c.Continue(), nil)
		})
	}
}
