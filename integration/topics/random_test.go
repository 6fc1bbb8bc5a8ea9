package topics

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// recreationsEnv names the variable that says how often each test re-creates its topic.
const recreationsEnv = "HARKEN_TEST_RECREATIONS"

const partitions = 2

// A sink is where a handler's work goes.
type sink struct {
	store  container.OffsetStore
	write  func(ctx context.Context, value string) error
	values func() []string // in the order written
}

func TestRecreationsAtRandomMomentsSkipNoRecord(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		var written testbed.List[string]
		recreateAtRandom(t, p, sink{
			write:  func(_ context.Context, value string) error { written.Add(value); return nil },
			values: written.All,
		})
	})
}

// A trial is a container whose topic is re-created again and again.
type trial struct {
	*rig.Rig
	t    *testing.T
	sink sink
	cfg  container.Config
	run  *rig.Run
	hold atomic.Pointer[heldCall] // for the next call
}

// A heldCall is a call that waits for the test.
type heldCall struct{ began, released testbed.Gate }

func recreateAtRandom(t *testing.T, p kafkatest.Protocol, s sink) {
	count, err := strconv.Atoi(cmp.Or(os.Getenv(recreationsEnv), "4"))
	expect.NoError(t, err)
	tr := &trial{Rig: rig.New(t, partitions), t: t, sink: s}
	tr.Protocol = p
	tr.cfg = tr.Config()
	tr.cfg.OffsetStore, tr.cfg.MaxPollRecords, tr.cfg.Handler = s.store, 5, tr.Handler(tr.handle)
	tr.run = tr.Start(tr.cfg)
	tr.expectAll(tr.fill("first"))

	moments := []struct {
		name   string
		before func() (after func())
	}{{"running", tr.running}, {"paused", tr.paused}, {"in a call", tr.inACall}, {"stopping", tr.stopping}}
	for i := 0; i < count && !t.Failed(); i++ {
		moment := moments[i%len(moments)]
		t.Logf("re-creation %d: %s", i, moment.name)
		after := moment.before()
		tr.DeleteTopic(tr.Source)
		time.Sleep(rand.N[time.Duration](2) * rand.N(500*time.Millisecond)) // the client may or may not see that it is gone
		tr.CreateTopic(tr.Source, partitions)
		want := tr.fill("topic" + strconv.Itoa(i))
		after()
		tr.expectAll(want)
	}
	tr.run.Stop()
}

func (tr *trial) handle(ctx context.Context, r *listener.Record) error {
	if h := tr.hold.Swap(nil); h != nil {
		h.began.Open()
		h.released.Pass()
	}
	time.Sleep(rand.N(2 * time.Millisecond))
	return tr.sink.write(ctx, string(r.Value))
}

// fill gives each partition some records, fewer or more than it had before, and
// returns their values by prefix.
func (tr *trial) fill(name string) map[string][]string {
	values := map[string][]string{}
	for p := range int32(partitions) {
		prefix := fmt.Sprintf("%s/%d/", name, p)
		values[prefix] = fill(tr.Rig, tr.Source, p, prefix, 1+rand.N(80))
	}
	return values
}

// expectAll waits for each partition's last record, and expects all before it in order.
func (tr *trial) expectAll(want map[string][]string) {
	for prefix, values := range want {
		var got []string
		testbed.Eventually(tr.t, values[len(values)-1], func() bool {
			got = slices.DeleteFunc(tr.sink.values(), func(v string) bool { return !strings.HasPrefix(v, prefix) })
			return slices.Contains(got, values[len(values)-1])
		})
		if tr.sink.store == nil { // a partition that the group takes away may be repeated
			got = firstOfEach(got)
		}
		expect.List(tr.t, "the records of "+prefix, got, values...)
	}
}

func firstOfEach(values []string) (firsts []string) {
	for _, v := range values {
		if !slices.Contains(firsts, v) {
			firsts = append(firsts, v)
		}
	}
	return firsts
}

func (tr *trial) running() (after func()) {
	tr.fill("old")
	time.Sleep(rand.N(100 * time.Millisecond))
	return func() {}
}

func (tr *trial) paused() (after func()) {
	tr.running()
	tr.run.Pause()
	return tr.run.Resume
}

func (tr *trial) inACall() (after func()) {
	h := &heldCall{testbed.NewGate(tr.t), testbed.NewGate(tr.t)}
	tr.hold.Store(h)
	tr.fill("old")
	testbed.Receive(tr.t, "a call", h.began.Opened)
	return h.released.Open
}

// stopping has the stop's last commit come before the deletion, or after it.
func (tr *trial) stopping() (after func()) {
	release := tr.inACall()
	tr.run.Cancel()
	timer := time.AfterFunc(rand.N(600*time.Millisecond), release)
	return func() {
		timer.Stop()
		release()
		expect.NoError(tr.t, tr.run.Wait())
		tr.run = tr.Start(tr.cfg)
	}
}
