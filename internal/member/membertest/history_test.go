package membertest

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/fakedriver"
	"github.com/harken/harken/listener"
)

var (
	seedFlag      = flag.Uint64("seed", 1, "the seed of the first history")
	historiesFlag = flag.Uint64("histories", 300, "how many histories to run")
	tailFlag      = flag.Int("tail", 60, "how many lines of its journal a failed test prints")
)

// A seed fixes a history's plan and steps, but not how Go schedules goroutines.
// To see a failure again, it may take -seed S -histories 1 -count 100.
func TestHistories(t *testing.T) {
	for seed := *seedFlag; seed < *seedFlag+*historiesFlag && !t.Failed(); seed++ {
		steps := rand.New(rand.NewPCG(seed, 1))
		p := newPlan(steps)
		bubble(t, fmt.Sprintf("-seed %d: %+v", seed, p), func(t *testing.T) { newHistory(t, seed, p, steps).run() })
	}
}

// bubble runs test on synctest's clock, and fails it if a goroutine is left.
func bubble(t *testing.T, about string, test func(*testing.T)) {
	t.Helper()
	defer func() {
		if deadlock := recover(); deadlock != nil {
			t.Errorf("%v\n%s", deadlock, stuckGoroutines())
		}
		if t.Failed() && about != "" {
			t.Log(about)
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // for calls and commits that Run did not wait for
		test(t)
	})
}

// A history is a cluster, the services that come and go on it, and their model.
type history struct {
	t        *testing.T
	plan     plan
	journal  *journal
	model    *model
	cluster  *fakedriver.Cluster
	database *database

	// Only the test's goroutine uses these.
	steps    *rand.Rand
	services [3]*service // the latest with each instance id
	started  []*service
	produced int

	pending sync.WaitGroup // steps that are under way
	healed  atomic.Bool    // the rough part is over

	mu   sync.Mutex
	rand *rand.Rand // for the choices of handlers, hooks and faults
}

func newHistory(t *testing.T, seed uint64, p plan, steps *rand.Rand) *history {
	h := &history{t: t, plan: p, journal: newJournal(), database: newDatabase(), steps: steps, rand: rand.New(rand.NewPCG(seed, 2))}
	h.model = newModel(p, h.journal)
	h.cluster = fakedriver.New(t, fakedriver.Options{Seed: seed, Intercept: h.intercept, Observe: h.model.observe})
	for _, source := range sources {
		for _, suffix := range p.suffixes() {
			h.cluster.CreateTopic(source+suffix, p.Partitions)
		}
	}
	h.cluster.CreateTopic(outputTopic, 1)
	h.cluster.CreateTopic(deadTopic, 1)
	return h
}

func (h *history) intN(n int) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.rand.IntN(n)
}

func (h *history) oneIn(n int) bool                   { return h.intN(n) == 0 }
func (h *history) upTo(d time.Duration) time.Duration { return time.Duration(1 + h.intN(int(d))) }

// trouble is true once in n times, while a rough history lasts.
func (h *history) trouble(n int) bool { return h.plan.Rough && !h.healed.Load() && h.oneIn(n) }

// intercept chooses the fault of a request, and shows it to the model.
func (h *history) intercept(r fakedriver.Request) (f fakedriver.Fault) {
	if h.oneIn(2) {
		f.Delay, f.AnswerDelay = h.upTo(3*time.Millisecond), h.upTo(3*time.Millisecond)
	}
	switch commit := r.Kind == fakedriver.Commit; {
	case r.Kind == fakedriver.OffsetsAt && h.healed.Load(): // a failure would start the wait for a silent client again
	case h.oneIn(50):
		f.Err = fakedriver.Failure(driver.Retriable, "the coordinator has moved")
	case h.trouble(40):
		f.Delay = h.upTo(3 * h.plan.CommitTimeout)
	case h.trouble(50):
		f.AnswerDelay = h.upTo(3 * h.plan.CommitTimeout)
	case h.trouble(30):
		f.LoseAnswer = r.Kind != fakedriver.Transact || h.plan.ClientsFail
	case r.Offsets != nil && h.trouble(30):
		f.Err = fakedriver.Refusal(driver.RebalanceInProgress, "")
	case commit && h.trouble(20):
		p := r.Offsets[h.intN(len(r.Offsets))].TopicPartition
		f.Refused = map[listener.TopicPartition]error{p: fakedriver.Refusal(driver.TopicAuthorizationFailed, p.Topic)}
	}
	if r.Offsets != nil {
		h.journal.add("%v sends %s %v: %v", r.Client, r.Kind, r.Offsets, f)
		// In a cooperative group any commit may meet a new generation.
		certain := !h.plan.Rough && !h.plan.Cooperative && !h.plan.TopicsChange && f.Err == nil &&
			!slices.ContainsFunc(r.Records, func(o delivery.Outgoing) bool { return len(o.Value) > fakedriver.MaxMessageBytes })
		h.model.do(func() { h.model.sent(r, certain) })
	}
	return f
}

func (h *history) run() {
	h.produce()
	h.start(0)
	for range 25 {
		h.step()
		time.Sleep(h.someTime(80 * time.Millisecond))
	}
	h.pending.Wait()
	h.healed.Store(true)
	h.journal.add("all is well from here on")
	h.start(0)
	for _, p := range h.partitions("") {
		h.produceTo(p)
	}
	h.await("every record is finished and committed", sources...)
	if h.plan.TopicsChange {
		h.breakOneTopic()
	}
	for _, s := range h.started {
		s.stop()
	}
	for _, s := range h.started {
		<-s.done
	}
	if leaks := h.journal.matching(" logs ", "secret"); len(leaks) > 0 {
		h.t.Errorf("promise 7: a key or value is in the log: %s", leaks[0])
	}
	if opened, closed := h.journal.matching(string(fakedriver.Opened)), h.closedSoon(); len(opened) != len(closed) {
		h.t.Errorf("%d consumers were made, and %d closed", len(opened), len(closed))
	}
	if text := h.model.violation(); text != "" {
		h.t.Error(text)
	}
}

func (h *history) closedSoon() []string {
	time.Sleep(time.Minute)
	return h.journal.matching(string(fakedriver.Closed))
}

func (h *history) someTime(most time.Duration) time.Duration {
	return time.Duration(h.steps.Int64N(int64(most)))
}

// later runs f within some time, and before the history heals.
func (h *history) later(most time.Duration, f func()) {
	d := h.someTime(most)
	h.pending.Go(func() {
		time.Sleep(d)
		f()
	})
}

func (h *history) step() {
	slot, p := h.steps.IntN(len(h.services)), oneOf(h.steps, h.partitions("")...)
	s, kind := h.services[slot], h.steps.IntN(20)
	switch {
	case kind < 7:
		h.produce()
	case s == nil || s.isStopped():
		h.start(slot)
	case kind < 10:
		h.journal.add("%s stops", s.name)
		s.stop()
	case kind < 12:
		h.later(300*time.Millisecond, s.pause(oneOf(h.steps, p, listener.TopicPartition{})))
	case kind < 15 && h.plan.Seeks:
		h.later(time.Millisecond, func() { s.seek(context.Background(), p) })
	case kind < 14 && h.plan.TopicsChange:
		h.recreate(p.Topic, oneOf(h.steps, 0, h.someTime(2*fakedriver.MetadataDelay)))
	case kind == 14 && h.plan.TopicsChange && h.plan.Rough:
		h.journal.add("%s is forbidden", p.Topic)
		h.cluster.Forbid(p.Topic, true)
		h.later(time.Second, func() { h.cluster.Forbid(p.Topic, false) })
	case !h.plan.Rough:
		h.produce()
	case kind == 18 && h.plan.ClientsFail && s.container.Status().State == container.Running:
		h.journal.add("the clients of %s fail", s.name)
		s.process.Fail(errClientFailed)
	case kind == 19 && h.plan.ClientsFail:
		h.journal.add("the clients of %s go silent", s.name)
		s.process.Silence()
	case kind == 15:
		h.journal.add("%s crashes", s.name)
		s.crash()
	case kind == 16:
		h.journal.add("%s is expelled", s.name)
		s.process.Expel()
	case kind == 17:
		h.journal.add("%s is disconnected", s.name)
		s.process.Disconnect()
		h.later(2*sessionTimeout, func() {
			if !s.crashed.Load() {
				h.journal.add("%s is reconnected", s.name)
				s.process.Reconnect()
			}
		})
	}
}

// recreate deletes a topic, and after a while makes it again with new records.
func (h *history) recreate(topic string, after time.Duration) {
	h.journal.add("%s is deleted", topic)
	h.cluster.DeleteTopic(topic)
	time.Sleep(after)
	h.cluster.CreateTopic(topic, h.plan.Partitions)
	h.produce()
}

// breakOneTopic checks promise 8: the first source moves on while the second,
// which has records in flight, is deleted or forbidden.
func (h *history) breakOneTopic() {
	healthy, broken := sources[0], sources[1]
	h.produce()
	time.Sleep(h.someTime(10 * time.Millisecond))
	if h.steps.IntN(2) == 0 {
		h.journal.add("%s is deleted", broken)
		h.cluster.DeleteTopic(broken)
	} else {
		h.journal.add("%s is forbidden", broken)
		h.cluster.Forbid(broken, true)
	}
	for range 3 {
		for _, p := range h.partitions("")[:h.plan.Partitions] {
			h.produceTo(p)
		}
		h.await("promise 8: the healthy topic has moved on", healthy)
	}
	h.cluster.CreateTopic(broken, h.plan.Partitions)
	h.cluster.Forbid(broken, false)
	for _, p := range h.partitions("") {
		h.produceTo(p)
	}
	h.await("the broken topic has caught up", sources...)
}

func (s *service) isStopped() (stopped bool) {
	s.model.do(func() { stopped = !s.stopped.IsZero() })
	return stopped
}

// start runs a service in a slot, unless one is running there.
func (h *history) start(slot int) {
	if old := h.services[slot]; old != nil && !old.isStopped() {
		return
	} else if old != nil && h.plan.Static && !old.crashed.Load() {
		<-old.done // or the new one would fence it
	}
	name := "p" + strconv.Itoa(len(h.started))
	h.journal.add("%s starts", name)
	h.services[slot] = h.newService(name, "instance"+strconv.Itoa(slot))
	h.started = append(h.started, h.services[slot])
}

// partitions returns those of the sources, or of their retry topics with a suffix.
func (h *history) partitions(suffix string) (ps []listener.TopicPartition) {
	for _, source := range sources {
		for i := range h.plan.Partitions {
			ps = append(ps, listener.TopicPartition{Topic: source + suffix, Partition: int32(i)})
		}
	}
	return ps
}

func (h *history) produce() {
	for range h.steps.IntN(25) {
		if p := oneOf(h.steps, h.partitions("")...); h.steps.IntN(10) == 0 {
			h.cluster.ProduceMarker(p)
		} else {
			h.produceTo(p)
		}
	}
}

func (h *history) produceTo(p listener.TopicPartition) {
	h.produced++
	value := "secret" + strconv.Itoa(h.produced)
	if h.steps.IntN(30) == 0 {
		value += "bad"
	}
	h.cluster.Produce(p, "secret"+strconv.Itoa(h.steps.IntN(4)), value)
}

// await waits until some sources, and their retry topics, are finished and have no lag.
func (h *history) await(what string, topics ...string) {
	behind := h.behind(topics)
	for start := time.Now(); behind != "" && time.Since(start) < h.plan.patience() && h.model.violation() == ""; behind = h.behind(topics) {
		time.Sleep(20*time.Millisecond + time.Since(start)/4)
	}
	h.model.do(func() { h.model.require(behind == "", "gave up waiting until %s: %s", what, behind) })
}

func (h *history) behind(topics []string) string {
	for _, suffix := range h.plan.suffixes() {
		for _, p := range h.partitions(suffix) {
			if !slices.Contains(topics, p.Topic[:len(p.Topic)-len(suffix)]) {
				continue
			}
			var r *record
			h.model.do(func() { r = h.model.unfinished(p) })
			committed, end := h.cluster.Offsets(group+suffix, p)
			if h.plan.TopicsChange && h.plan.CommitMetadata { // a late commit for the old topic may stand; the store decides
				committed = min(committed, end)
			}
			if r != nil || max(committed, 0) != end {
				return fmt.Sprintf("%v ends at %d and is committed at %d; the first unfinished record is %v", p, end, committed, r)
			}
		}
	}
	return ""
}
