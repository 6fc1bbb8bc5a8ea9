package engine_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/fetch"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/listener"
)

// Package sim covers the engine broadly. These scripts pin down faults that it
// found, and what its small logs cannot reach.

var (
	a, b    = listener.TopicPartition{Topic: "t"}, listener.TopicPartition{Topic: "t", Partition: 1}
	errBoom = errors.New("boom")
	failed  = failure.Outcome{Verdict: failure.Retryable, Err: errBoom}
)

// A script drives an engine that owns a and b, both committed at start.
type script struct {
	*testing.T
	*engine.Engine
	now clock.Time
}

func newScript(t *testing.T, start int64, change func(*engine.Config)) *script {
	cfg := engine.Config{
		Marks: true, Async: true, MaxPoll: 10, Workers: 1, MaxInFlight: 20, MaxInFlightBytes: 1 << 20,
		CommitTimeout: time.Second, DrainTimeout: time.Second, IdleAfter: time.Hour, AckTime: time.Hour,
		Retries:       failure.Retries{Attempts: 1, BackOff: func() backoff.BackOff { return new(backoff.ZeroBackOff) }},
		CommitBackOff: new(backoff.ZeroBackOff),
		Context:       context.Background(), NewSource: func(*schedule.Reading) delivery.Source { return nil },
	}
	change(&cfg)
	s := &script{T: t, Engine: engine.New(cfg), now: 1}
	s.Assign([]listener.TopicPartition{a, b}, s.now)
	var ls []engine.Position
	for _, q := range s.Effects()[0].(engine.FindPositions).Queries {
		ls = append(ls, engine.Position{Query: q, Committed: driver.Offset{Offset: start}, Start: start})
	}
	s.PositionsFound(ls, s.now)
	s.OnAssignedDone(s.Effects()[0].(engine.RunOnAssigned), nil, s.now)
	s.Plan(s.now)
	return s
}

func arrival(p listener.TopicPartition, offset int64) engine.Arrival {
	return engine.Arrival{Message: &driver.Message{TopicPartition: p, Offset: offset}, OrderHash: uint64(offset)}
}

func (s *script) poll(p listener.TopicPartition, offsets ...int64) {
	for _, offset := range offsets {
		s.Polled([]engine.Arrival{arrival(p, offset)}, s.now)
	}
}

func (s *script) call(offsets ...int64) *schedule.Call {
	s.Helper()
	c := s.Next(s.now)
	var got []int64
	if c != nil {
		for _, en := range c.Records {
			got = append(got, en.Offset)
		}
	}
	if !slices.Equal(got, offsets) {
		s.Fatalf("the next call has %v; want %v", got, offsets)
	}
	return c
}

func (s *script) handle(offsets ...int64) {
	s.Helper()
	for _, offset := range offsets {
		s.Done(s.call(offset), failure.Outcome{}, s.now)
	}
}

func (s *script) commit(want int64, err error) driver.Offset {
	s.Helper()
	c := s.TakeCommit()
	if c == nil || c.Offsets[0].Offset != want {
		s.Fatalf("the commit is %+v; want offset %d", c, want)
	}
	s.Committed(err, failure.Outcome{}, s.now)
	s.now += 100 * time.Millisecond // past the pace of asynchronous commits
	return c.Offsets[0]
}

func (s *script) noted(kind note.Kind) note.Note {
	s.Helper()
	for _, f := range s.Effects() {
		if n, ok := f.(engine.Log); ok && n.Kind == kind {
			return n.Note
		}
	}
	s.Fatalf("no note of kind %d", kind)
	return note.Note{}
}

func TestTheLastRecordLeftOfAFailedBatchIsNotBlamed(t *testing.T) {
	s := newScript(t, 0, func(c *engine.Config) { c.Batch = true })
	s.poll(a, 0)
	s.poll(b, 1)
	c := s.call(0, 1)
	s.Seek([]driver.Offset{{TopicPartition: b, Offset: 5}}, s.now)
	s.Done(c, failed, s.now)
	if c = s.call(0); c.Failure != nil {
		t.Fatal("a record was recovered without having failed on its own")
	}
}

func TestAFullPartitionStaysPausedWhenTheUserResumesIt(t *testing.T) {
	s := newScript(t, 0, func(c *engine.Config) { c.MaxInFlightBytes = 2 }) // too little to read ahead
	s.poll(a, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
	s.SetPauses(wanted.Pauses{All: true})
	s.Plan(s.now)
	s.SetPauses(wanted.Pauses{})
	if plan := s.Plan(s.now); !slices.Equal(plan.Resume, []listener.TopicPartition{b}) {
		t.Fatalf("resumed %v; want only the partition with room", plan.Resume)
	}
}

func TestASeekEndsTheCycle(t *testing.T) {
	s := newScript(t, 0, func(c *engine.Config) { c.Async = false })
	s.poll(a, 0, 1)
	c := s.call(0)
	s.Seek([]driver.Offset{{TopicPartition: a, Offset: 5}}, s.now)
	s.Done(c, failure.Outcome{}, s.now)
	s.Plan(s.now)
	s.poll(a, 5, 6, 7) // while the worker waits for the seek's commit
	s.commit(5, nil)
	s.handle(5, 6, 7)
	s.commit(8, nil)
}

func TestARetryOpensTheNextCycle(t *testing.T) {
	s := newScript(t, 0, func(c *engine.Config) { c.Attempts = 2 })
	s.poll(a, 0, 1, 2)
	s.handle(0)
	s.Done(s.call(1), failed, s.now)
	retry := s.call(1)
	s.commit(1, nil)
	s.Done(retry, failure.Outcome{}, s.now)
	s.handle(2)
	s.commit(3, nil)
}

func TestOnlyTheWorkerThatEndsACycleWaitsForItsCommit(t *testing.T) {
	s := newScript(t, 0, func(c *engine.Config) { c.Async, c.Workers, c.Ordering, c.MaxPoll = false, 2, schedule.ByKey, 2 })
	s.poll(a, 0, 1, 2, 3, 4)
	first, second := s.call(0), s.call(1)
	s.Done(first, failure.Outcome{}, s.now)
	third := s.call(2)
	s.Done(second, failure.Outcome{}, s.now) // ends the cycle
	s.call()
	s.Done(third, failure.Outcome{}, s.now)
	s.call(3)
	s.commit(2, nil)
}

func TestAsyncCommitsArePacedButALastOneIsNot(t *testing.T) {
	s := newScript(t, 0, func(c *engine.Config) { c.Mode = ackmode.Record })
	s.poll(a, 0, 1, 2)
	s.handle(0)
	s.TakeCommit()
	s.Committed(nil, failure.Outcome{}, s.now)
	s.handle(1, 2)
	if s.call(); s.CommitReady() || s.Engine.Deadline() != s.now+20*time.Millisecond {
		t.Fatalf("ready: %v, deadline %v", s.CommitReady(), s.Engine.Deadline())
	}
	s.Stop(s.now)
	s.now += time.Millisecond
	s.call()
	for _, f := range s.Effects() {
		if f, ok := f.(engine.RunOnRevoked); ok {
			f.Handover.OnRevokedDone()
		}
	}
	s.call()
	s.commit(3, nil)
}

func TestALogThatEndsBeforeThePositionIsReadAgain(t *testing.T) {
	s := newScript(t, 1000, func(*engine.Config) {})
	s.poll(a, 0)
	if n := s.noted(note.Rewound); n.Offset != 0 || n.Count != 1000 {
		t.Errorf("note: %+v", n)
	}
	s.handle(0)
	s.commit(1, nil)
}

func TestTruncationKeepsTheUnfinishedRecordsBeforeTheCut(t *testing.T) {
	for _, end := range []bool{false, true} {
		s := newScript(t, 90, func(*engine.Config) {})
		s.poll(a, 90, 91, 92, 93, 94, 95)
		s.handle(90)
		cut := arrival(a, 94)
		cut.End = end
		s.Polled([]engine.Arrival{cut, arrival(a, 95)}, s.now)
		s.call()
		s.commit(91, nil)
		if plan := s.Plan(s.now); len(plan.Seek) != 1 || plan.Seek[0].Offset != 91 {
			t.Fatalf("plan: %+v; want a seek to the first unfinished record", plan)
		}
		s.poll(a, 91, 92)
		s.handle(91, 92)
	}
}

func TestDeletedRecordsAreNotedOnceWithTheirRange(t *testing.T) {
	s := newScript(t, 5, func(*engine.Config) {})
	s.Bounds(a, 8, 20)
	if n := s.noted(note.Deleted); n.Offset != 5 || n.Count != 3 {
		t.Errorf("note: %+v", n)
	}
	if s.Bounds(a, 8, 21); len(s.Effects()) > 0 {
		t.Error("the same range was noted again")
	}
}

func TestAPartitionWaitsOnceMarksSpanTheLimit(t *testing.T) {
	s := newScript(t, 0, func(c *engine.Config) { c.Workers, c.Ordering = 2, schedule.ByKey })
	s.poll(a, 0, fetch.MaxSpan)
	blocked := s.call(0)
	s.handle(fetch.MaxSpan)
	s.poll(a, fetch.MaxSpan+1)
	s.call()
	s.Done(blocked, failure.Outcome{}, s.now)
	s.call(fetch.MaxSpan + 1)
}

func TestMarksShrinkForABrokerWithALowerLimit(t *testing.T) {
	s := newScript(t, 0, func(c *engine.Config) { c.Workers, c.Ordering, c.Mode = 2, schedule.ByKey, ackmode.Record })
	s.poll(a, 0, 1)
	s.call(0)
	s.handle(1)
	for tries := 0; s.CommitReady(); tries++ {
		if o := s.commit(0, &driver.Error{Class: driver.TooLarge, Err: errBoom}); tries > 12 || s.Err() != nil {
			t.Fatalf("try %d with %q: %v", tries, o.Metadata, s.Err())
		} else if !strings.HasPrefix(o.Metadata, "harken:") {
			t.Fatalf("a commit without marks was refused: %v", s.Err())
		}
		if s.Next(s.now); tries == 7 { // 4,096 bytes halved eight times hold no mark
			if o := s.commit(0, nil); o.Metadata != "" {
				t.Fatalf("marks remain: %q", o.Metadata)
			}
			return
		}
	}
	t.Fatal("the commit was given up")
}

func TestFarDueTimesHoldAPartitionForOneDelayInAll(t *testing.T) {
	s := newScript(t, 0, func(c *engine.Config) { c.MaxDelay = time.Minute })
	liars := []engine.Arrival{arrival(a, 0), arrival(a, 1), arrival(a, 2)}
	for i := range liars {
		liars[i].Due = 1000 * time.Hour
	}
	s.Bounds(a, 0, 3)
	s.Polled(liars, s.now)
	if s.call(); s.Status(s.now)[0].InFlight != 0 || s.Engine.Deadline() != s.now+time.Minute {
		t.Fatalf("deadline %v, status %+v", s.Engine.Deadline(), s.Status(s.now))
	}
	s.now += time.Minute
	s.handle(0, 1, 2)
}

func TestTruncationKeepsTheSendsOfACallThatIsPartlyCommittable(t *testing.T) {
	s := newScript(t, 10, func(c *engine.Config) {
		c.Batch, c.Workers, c.Ordering, c.Sink, c.Marks = true, 2, schedule.ByKey, engine.Transaction, false
	})
	polled := []engine.Arrival{arrival(a, 10), arrival(a, 11), arrival(a, 12), arrival(a, 13)}
	for i := range polled {
		polled[i].OrderHash %= 2
	}
	s.Polled(polled, s.now)
	even := s.call(10, 12)
	s.call(11, 13)
	s.Done(even, failure.Outcome{Sends: make([]delivery.Outgoing, 2)}, s.now)
	s.poll(a, 13)
	if plan := s.Plan(s.now); len(plan.Seek) != 1 || plan.Seek[0].Offset != 10 {
		t.Fatalf("plan: %+v; want a seek to the record whose sends were dropped", plan)
	}
}

func TestARecordThatTakesTheOffsetOfATruncatedOneHasItsOwnDelay(t *testing.T) {
	s := newScript(t, 0, func(c *engine.Config) { c.MaxDelay = time.Minute })
	for range 2 {
		late := arrival(a, 0)
		late.Due = s.now + time.Minute
		s.Polled([]engine.Arrival{late}, s.now)
		s.call()
		s.now += time.Minute
		s.handle(0)
	}
}

func TestARunEndsWhenAckTimeHasPassed(t *testing.T) {
	s := newScript(t, 0, func(c *engine.Config) { c.Mode, c.AckTime = ackmode.Time, 2*time.Millisecond })
	s.poll(a, 0, 1, 2)
	c := s.call(0)
	s.now += 2 * time.Millisecond
	if s.call(); c.Continue() != nil {
		t.Fatal("the run goes on although a commit is due")
	}
}
