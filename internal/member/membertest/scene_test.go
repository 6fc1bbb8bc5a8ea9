package membertest

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/fakedriver"
	"github.com/harken/harken/listener"
)

var (
	a0 = listener.TopicPartition{Topic: "a", Partition: 0}
	a1 = listener.TopicPartition{Topic: "a", Partition: 1}
	b0 = listener.TopicPartition{Topic: "b", Partition: 0}
)

// A scene is the cluster of one scripted test. It starts with the topic "a" of
// two partitions, and "b" and "out" of one.
type scene struct {
	*fakedriver.Cluster
	t       *testing.T
	journal *journal
	runs    int

	mu        sync.Mutex
	fault     func(fakedriver.Request) fakedriver.Fault
	events    []fakedriver.Event
	delivered map[listener.TopicPartition][]string
}

// script runs test under a few seeds, which vary the driver's free choices.
func script(t *testing.T, test func(*testing.T, *scene)) {
	t.Helper()
	for seed := *seedFlag; seed < *seedFlag+5 && !t.Failed(); seed++ {
		bubble(t, "-seed "+strconv.FormatUint(seed, 10), func(t *testing.T) {
			s := &scene{t: t, journal: newJournal(), delivered: map[listener.TopicPartition][]string{}}
			s.Cluster = fakedriver.New(t, fakedriver.Options{Seed: seed, Intercept: s.intercept, Observe: s.observe})
			s.CreateTopic("a", 2)
			s.CreateTopic("b", 1)
			s.CreateTopic(outputTopic, 1)
			defer func() {
				if t.Failed() {
					t.Log("\n" + s.journal.tail())
				}
			}()
			test(t, s)
		})
	}
}

// inject chooses the fault of every later request. Nil ends the faults.
func (s *scene) inject(fault func(fakedriver.Request) fakedriver.Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

// injectAll gives every later request of one kind the same fault.
func (s *scene) injectAll(kind fakedriver.RequestKind, fault fakedriver.Fault) {
	s.inject(func(r fakedriver.Request) fakedriver.Fault {
		if r.Kind != kind {
			return fakedriver.Fault{}
		}
		return fault
	})
}

func (s *scene) intercept(r fakedriver.Request) (f fakedriver.Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fault != nil {
		f = s.fault(r)
	}
	if r.Offsets != nil {
		s.journal.add("%v sends %s %v: %v", r.Client, r.Kind, r.Offsets, f)
	}
	return f
}

func (s *scene) observe(e fakedriver.Event) {
	if e.Kind != fakedriver.Written {
		s.journal.add("%v %s %v %v", e.Client, e.Kind, e.Partitions, e.Offsets)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, e)
}

// seen returns the events of one kind.
func (s *scene) seen(kind fakedriver.EventKind) []fakedriver.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.events), func(e fakedriver.Event) bool { return e.Kind != kind })
}

// fill produces n records to p, and returns their values: the prefix and a number.
func (s *scene) fill(p listener.TopicPartition, prefix string, n int) (values []string) {
	for i := range n {
		values = append(values, prefix+strconv.Itoa(i))
		s.Produce(p, "key", values[i])
	}
	return values
}

// config returns a Config whose handler notes each delivery and then calls h. Nil succeeds.
func (s *scene) config(h listener.HandlerFunc, topics ...string) container.Config {
	return container.Config{
		Brokers: []string{"fake"}, Group: group, Topics: topics,
		Properties: map[string]string{"session.timeout.ms": "3000"},
		Handler: listener.HandlerFunc(func(ctx context.Context, r *listener.Record) error {
			s.journal.add("%v@%d is delivered", r.TopicPartition(), r.Offset)
			s.mu.Lock()
			s.delivered[r.TopicPartition()] = append(s.delivered[r.TopicPartition()], string(r.Value))
			s.mu.Unlock()
			if h == nil {
				return nil
			}
			return h(ctx, r)
		}),
	}
}

// values returns those delivered from p, in order.
func (s *scene) values(p listener.TopicPartition) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.delivered[p])
}

// within waits until cond holds, and ends the test if that takes longer than limit.
func (s *scene) within(limit time.Duration, what string, cond func() bool) {
	s.t.Helper()
	for start := time.Now(); !cond(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > limit {
			s.t.Fatalf("gave up after %v waiting for: %s", limit, what)
		}
	}
}

// caughtUp waits until the group has committed the end of each of ps.
func (s *scene) caughtUp(limit time.Duration, ps ...listener.TopicPartition) {
	s.t.Helper()
	for _, p := range ps {
		s.within(limit, "the last commit of "+p.String(), func() bool {
			committed, end := s.Offsets(group, p)
			return committed == end
		})
	}
}

// A run is a container in a process of its own.
type run struct {
	*container.ListenerContainer
	*fakedriver.Process
	scene  *scene
	ctx    context.Context
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// prepare makes a container that [run.start] starts, so that its functions can refer to it.
func (s *scene) prepare(cfg container.Config) *run {
	s.t.Helper()
	name := "p" + strconv.Itoa(s.runs)
	s.runs++
	r := &run{Process: s.Process(name), scene: s, done: make(chan struct{})}
	*driver.In(&cfg.Driver), cfg.Logger = r.Process, s.journal.logger(name)
	c, err := container.New(cfg)
	expect.NoError(s.t, err)
	r.ListenerContainer = c
	r.ctx, r.cancel = context.WithCancel(s.t.Context())
	return r
}

func (s *scene) start(cfg container.Config) *run { return s.prepare(cfg).start() }

func (r *run) start() *run {
	go func() {
		defer close(r.done)
		r.err = r.Run(r.ctx)
		r.scene.journal.add("Run returns %v", r.err)
	}()
	return r
}

func (r *run) ended() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// wait returns what Run returns.
func (r *run) wait() error {
	r.scene.t.Helper()
	r.scene.within(patience, "Run to return", r.ended)
	return r.err
}

// stop ends the test unless Run was still going on, and now returns nil.
func (r *run) stop() {
	r.scene.t.Helper()
	if r.ended() {
		r.scene.t.Fatalf("Run ended by itself: %v", r.err)
	}
	r.cancel()
	expect.NoError(r.scene.t, r.wait())
}

func (r *run) crash() {
	r.Disconnect()
	r.cancel()
}

func (r *run) waitAssigned(n int) {
	r.scene.t.Helper()
	r.scene.within(patience, "the assignment", func() bool { return len(r.Status().Partitions) == n })
}

// sendTo is a handler that sends each record's value to a topic.
func sendTo(topic string) listener.HandlerFunc {
	return func(ctx context.Context, r *listener.Record) error {
		return listener.Send(ctx, listener.Message{Topic: topic, Value: r.Value})
	}
}

// written returns the values that a topic holds.
func (s *scene) written(topic string) (values []string) {
	for _, m := range s.Records(topic) {
		values = append(values, string(m.Value))
	}
	return values
}
