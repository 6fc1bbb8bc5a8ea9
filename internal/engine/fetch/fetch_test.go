package fetch_test

import (
	"testing"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/fetch"
	"github.com/harken/harken/internal/engine/ledger"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

// Each record counts for 1,000 bytes in a read-ahead. Two of a partition may be in flight.
const (
	size     = 1000 - fetch.Overhead
	inFlight = 2
)

var (
	busy = fetch.Workers{}
	free = fetch.Workers{Free: 1}
)

// A partition is a fetch.Load whose records stay in flight until finish.
type partition struct {
	*fetch.Partition
	name   listener.TopicPartition
	ledger ledger.Ledger
	idle   bool
}

func (p *partition) Admit(a *fetch.Arrival, now clock.Time) bool {
	p.ledger.Add(a.Offset, a.Epoch, a.Size(), now)
	return true
}

func (p *partition) Ledger() *ledger.Ledger { return &p.ledger }
func (*partition) Sends() (int, int)        { return 0, 0 }
func (p *partition) Idle() bool             { return p.idle }
func (*partition) Blocked() bool            { return false }

type scene struct {
	*fetch.Controller
	ps    []*partition
	now   clock.Time
	notes []note.Note
}

func newScene(partitions, maxBytes int) *scene {
	s := new(scene)
	s.Controller = fetch.New(fetch.Config{
		Workers: 2, MaxPoll: inFlight, MaxInFlight: 1, MaxInFlightBytes: maxBytes, MaxDelay: time.Hour,
		Note: func(n note.Note) { s.notes = append(s.notes, n) },
	})
	for i := range partitions {
		p := &partition{name: listener.TopicPartition{Topic: "t", Partition: int32(i)}}
		p.Partition = s.Add(p.name, p)
		s.Seek(p.Partition, ledger.Position{}, driver.TopicID{})
		s.SetMode(p.Partition, fetch.Active)
		s.SetBounds(p.Partition, 0, 0)
		s.ps = append(s.ps, p)
	}
	s.Divide()
	s.Wake(s.now)
	s.Plan(busy, s.now)
	return s
}

// receive gives p its next n records.
func (s *scene) receive(p *partition, n int, due clock.Time) {
	as := make([]fetch.Arrival, n)
	for i := range as {
		as[i] = fetch.Arrival{Message: &driver.Message{Offset: p.Next() + int64(i), Value: make([]byte, size)}, Due: due}
	}
	s.Receive(p.Partition, as, s.now)
}

func (s *scene) finish(p *partition, n int) {
	for range n {
		offset, _, _ := p.ledger.Oldest()
		p.ledger.Finish(offset)
		s.Shrunk(p.Partition)
		s.Wake(s.now)
	}
}

// wait makes plans until one has an order or allows a poll.
func (s *scene) wait(w fetch.Workers) (plan fetch.Plan, waited time.Duration) {
	for began := s.now; ; s.now = plan.WaitUntil {
		if plan = s.Plan(w, s.now); plan.WaitUntil == 0 || plan.Pause != nil {
			return plan, s.now - began
		}
	}
}

func TestRecordsBeyondTheQuotaWaitInOrderWithoutAPause(t *testing.T) {
	s := newScene(1, 1<<20)
	p := s.ps[0]
	s.receive(p, 10, 0)
	expect.Equal(t, "in flight", p.ledger.Open(), inFlight)
	expect.Equal(t, "read ahead", p.ReadAhead(), 8)
	plan, waited := s.wait(free)
	expect.Equal(t, "pauses", len(plan.Pause), 0)
	expect.Equal(t, "the time without a poll", waited, 100*time.Millisecond)
	expect.Equal(t, "that poll's room", s.Room(p.Partition, free), driver.Room{})
	s.finish(p, 8)
	expect.Equal(t, "the first unfinished record", p.ledger.Safe().Offset, 8)
	expect.Equal(t, "CanPoll", s.CanPoll(free), true)
}

func TestAPartitionReadsAheadOnlyForTheSakeOfAnother(t *testing.T) {
	s := newScene(2, 1<<20)
	s.receive(s.ps[0], 10, 0)
	expect.Equal(t, "CanPoll with every worker busy", s.CanPoll(busy), false)
	expect.Equal(t, "CanPoll with a free worker", s.CanPoll(free), true)
	s.SetBounds(s.ps[1].Partition, 0, 5)
	expect.Equal(t, "CanPoll once the other has lag", s.CanPoll(busy), true)
}

func TestAPartitionIsPausedAtTheHighMarkAndResumedAtTheLow(t *testing.T) {
	s := newScene(2, 80_000+inFlight*size) // the marks are 20 records and 5
	p := s.ps[0]
	s.receive(p, inFlight+19, 0)
	expect.Equal(t, "CanPoll below the mark", s.CanPoll(free), true)
	s.receive(p, 1, 0)
	plan, waited := s.wait(free)
	expect.List(t, "pauses", plan.Pause, p.name)
	expect.Equal(t, "the time that a free worker waited", waited, 10*time.Millisecond)
	s.finish(p, 14)
	expect.Equal(t, "resumes above the low mark", len(s.Plan(free, s.now).Resume), 0)
	s.finish(p, 1)
	expect.List(t, "resumes", s.Plan(free, s.now).Resume, p.name)
}

func TestAnEarlyBorrowerGivesBackWhatLaterOnesNeed(t *testing.T) {
	s := newScene(8, 100_000)
	for _, p := range s.ps {
		s.receive(p, inFlight, 0)
		s.receive(p, s.Room(p.Partition, free).Bytes/1000, 0)
	}
	held := 0
	for _, p := range s.ps {
		held += p.ReadAhead()*1000 + p.ledger.Bytes()
	}
	plan, first := s.Plan(free, s.now), s.ps[0]
	if held > 100_000+8*1000 || len(plan.Seek) == 0 || plan.Seek[0].TopicPartition != first.name || plan.Seek[0].Offset != first.Next() {
		t.Errorf("%d bytes are held, the first partition has been received up to %d, and the plan is %+v", held, first.Next(), plan)
	}
}

func TestRecordsThatAreNotDueWaitWithoutAPauseOrASeek(t *testing.T) {
	s := newScene(1, 1<<20)
	p := s.ps[0]
	s.receive(p, 1, time.Second)
	s.receive(p, 1, 2*time.Second)
	plan, _ := s.wait(free)
	expect.Equal(t, "orders", len(plan.Pause)+len(plan.Seek), 0)
	for due := range 2 {
		expect.Equal(t, "NotDue", p.NotDue(), true)
		expect.Equal(t, "in flight", p.ledger.Open(), due)
		expect.Equal(t, "the deadline", s.Deadline(), time.Duration(due+1)*time.Second)
		s.Wake(s.Deadline())
	}
	expect.Equal(t, "NotDue", p.NotDue(), false)
}

func TestAPartitionThatStaysFullIsNotedOnce(t *testing.T) {
	s := newScene(1, 1<<20)
	s.ps[0].idle = true
	s.receive(s.ps[0], 3, 0)
	for range 5 {
		s.wait(free)
	}
	expect.List(t, "notes", s.notes, note.Note{Kind: note.Full, TopicPartition: s.ps[0].name, Count: inFlight})
}

func TestOnlyALoneWorkerThatAwaitsItsCommitsPollsOneCycleAtATime(t *testing.T) {
	for name, c := range map[string]struct {
		cfg  fetch.Config
		want int
	}{
		"one worker, awaited commits": {fetch.Config{Workers: 1, MaxPoll: 600, AwaitsCycles: true}, 600},
		"the same with short cycles":  {fetch.Config{Workers: 1, MaxPoll: 200, AwaitsCycles: true}, 500},
		"two workers":                 {fetch.Config{Workers: 2, MaxPoll: 600, AwaitsCycles: true}, 2400},
		"commits that nobody awaits":  {fetch.Config{Workers: 1, MaxPoll: 600}, 2400},
	} {
		expect.Equal(t, name, fetch.New(c.cfg).Plan(free, 0).MaxRecords, c.want)
	}
}
