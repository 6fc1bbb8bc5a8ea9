package workers

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// When stuckOnX has handled sampleKeys, the commit is 2 and the metadata is
// sample. Groups hold such text, so every later version must read it.
const (
	sampleKeys = "abxxabxa"
	sample     = "harken:1:2:a9XJvLU"
)

// waitMarks returns the partition's commit once it has metadata.
func waitMarks(t *testing.T, r *rig.Rig, p int32) (o kafkatest.Offset) {
	t.Helper()
	testbed.Eventually(t, "a commit with marks", func() bool {
		o = r.Committed(r.Group, r.Source, p)
		return testbed.Marks(o) != ""
	})
	return o
}

// takeOver has a new container with one worker read partition 0 up to end, and
// returns the offsets that it was given.
func takeOver(r *rig.Rig, end int64) (offsets []int64) {
	cfg := r.Config()
	cfg.Handler = listener.HandlerFunc(func(_ context.Context, rec *listener.Record) error {
		offsets = append(offsets, rec.Offset)
		return nil
	})
	run := r.Start(cfg)
	r.WaitOffset(0, end)
	run.Stop()
	return offsets
}

// leaveSample handles sampleKeys as far as stuckOnX allows, and stops.
func leaveSample(r *rig.Rig, cfg container.Config) {
	r.Produce(r.Source, keyed(0, sampleKeys)...)
	run := r.Start(cfg)
	r.WaitDelivered(6)
	run.Stop()
}

func TestMarksSurviveAStop(t *testing.T) {
	r := setUp(t, 1)
	leaveSample(r, byKey(r, stuckOnX))
	o := r.Committed(r.Group, r.Source, 0)
	expect.Equal(t, "commit", o.Offset, 2)
	expect.Equal(t, "metadata", testbed.Marks(o), sample)
	expect.List(t, "the next owner's deliveries", takeOver(r, 8), 2, 3, 6)
}

func TestAnOwnerPassesOnTheMarksThatItHasNotReached(t *testing.T) {
	r := setUp(t, 1)
	r.Produce(r.Source, keyed(0, sampleKeys)...)
	r.SetCommitted(r.Group, r.Source, 0, 2, sample)
	cfg := byKey(r, func(ctx context.Context, rec *listener.Record) error {
		if rec.Offset == 2 {
			return nil
		}
		return stuckOnX(ctx, rec)
	})
	cfg.MaxInFlight, cfg.MaxPollRecords = 1, 1
	run := r.Start(cfg)
	r.WaitDelivered(2)
	run.Stop()
	expect.List(t, "the third owner's deliveries", takeOver(r, 8), 3, 6)
}

func TestMarksSurviveARebalance(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, protocol kafkatest.Protocol) {
		r := rig.New(t, 2)
		r.Protocol = protocol
		r.Produce(r.Source, slices.Concat(keyed(0, sampleKeys), keyed(1, sampleKeys))...)
		old := r.Start(byKey(r, stuckOnX))
		r.WaitDelivered(12)

		delivered := make(chan int64, 16)
		cfg := r.Config()
		cfg.Handler = listener.HandlerFunc(func(_ context.Context, rec *listener.Record) error {
			delivered <- rec.Offset
			return nil
		})
		next := r.Start(cfg)
		r.WaitOffset(next.WaitAssigned(1)[0].Partition, 8)
		next.Stop()
		old.Stop()
		close(delivered)
		var offsets []int64
		for o := range delivered {
			offsets = append(offsets, o)
		}
		expect.List(t, "the new owner's deliveries", offsets, 2, 3, 6)
		expect.Equal(t, "finished by the old owner", len(slices.DeleteFunc(r.Delivered(), isX)), 10)
	})
}

func TestACrashRepeatsOnlyWhatTheLastCommitLacked(t *testing.T) {
	r, g := setUp(t, 1), testbed.NewGate(t)
	r.Produce(r.Source, keyed(0, sampleKeys+"z")...)
	cfg := byKey(r, func(ctx context.Context, rec *listener.Record) error {
		if rec.Offset == 8 {
			g.Pass()
		}
		return stuckOnX(ctx, rec)
	})
	cfg.CommitTimeout, cfg.DrainTimeout, cfg.Properties["session.timeout.ms"] = 500*time.Millisecond, 500*time.Millisecond, "2000"
	cable := kafkatest.Attach(t, r.Addrs()...)
	cfg.Brokers = cable.Addrs()
	run := r.Start(cfg)
	r.WaitDelivered(7)
	testbed.Eventually(t, "the marks", func() bool { return testbed.Marks(r.Committed(r.Group, r.Source, 0)) == sample })

	// To the broker this is a crash: no last commit, and no word of leaving.
	defer cable.Outage()()
	g.Open()
	run.Cancel()
	_ = run.Wait() // whether it tries that commit depends on when it learns of the outage
	expect.List(t, "the next owner's deliveries", takeOver(r, 9), 2, 3, 6, 8)
}

func TestCommitMetadataDisplacesTheMarks(t *testing.T) {
	r := setUp(t, 1)
	cfg := byKey(r, stuckOnX)
	cfg.CommitMetadata = func(_ container.TopicPartition, offset int64) string { return fmt.Sprint("pod-7@", offset) }
	leaveSample(r, cfg)
	expect.Equal(t, "metadata", r.Committed(r.Group, r.Source, 0).Metadata, "pod-7@2")
	expect.List(t, "the next owner's deliveries", takeOver(r, 8), testbed.Span(2, 8)...)
}

func TestOnlyMarksThatAreCertainCount(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		offset   int64
		metadata string
		want     []int64
	}{
		"the sample":         {2, sample, []int64{2, 3, 6}},
		"another offset":     {1, sample, testbed.Span(1, 8)},
		"moved to an offset": {1, strings.Replace(sample, ":2:", ":1:", 1), testbed.Span(1, 8)},
		"a later version":    {2, strings.Replace(sample, ":1:", ":2:", 1), testbed.Span(2, 8)},
		"cut short":          {2, sample[:len(sample)-1], testbed.Span(2, 8)},
		"a changed bit":      {2, strings.Replace(sample, ":2:a", ":2:b", 1), testbed.Span(2, 8)},
		"another client's":   {2, `{"offsets":[4,5,7]}`, testbed.Span(2, 8)},
		"long":               {2, "harken:1:2:" + strings.Repeat("_", 4084), testbed.Span(2, 8)},
	} {
		t.Run(name, func(t *testing.T) {
			r := setUp(t, 1)
			r.Produce(r.Source, keyed(0, sampleKeys)...)
			r.SetCommitted(r.Group, r.Source, 0, c.offset, c.metadata)
			expect.List(t, "deliveries", takeOver(r, 8), c.want...)
		})
	}
}

func TestMarksThatDoNotFitAreDroppedFromTheTop(t *testing.T) {
	r := setUp(t, 1)
	const pairs = 13_000 // each takes two bits
	r.Produce(r.Source, keyed(0, strings.Repeat("xa", pairs))...)
	cfg := byKey(r, stuckOnX)
	cfg.MaxInFlight, cfg.AsyncCommits = 2*pairs, true
	run := r.Start(cfg)
	run.WaitStatus(r.Partition(0), "all but x to finish", func(s container.PartitionStatus) bool {
		return s.InFlight == pairs && len(r.Deliveries()) == pairs+1
	})
	run.Stop()
	if size := len(r.Committed(r.Group, r.Source, 0).Metadata); size < 4000 || size > 4096 {
		t.Errorf("%d bytes of metadata, want nearly 4,096", size)
	}

	again := takeOver(r, 2*pairs)
	repeats := int64(len(again) - pairs)
	if repeats == 0 || repeats > 1000 {
		t.Fatalf("%d repeats, want those beyond about 12,200 marks", repeats)
	}
	want := slices.DeleteFunc(testbed.Span(0, 2*pairs), func(o int64) bool { return o%2 == 1 && o < 2*(pairs-repeats) })
	expect.List(t, "the next owner's deliveries", again, want...)
}

func TestACommitRefusedForTheSizeOfItsMarksIsSentAgain(t *testing.T) {
	r := setUp(t, 1)
	r.Produce(r.Source, keyed(0, "a")...)
	run := r.Start(byKey(r, stuckOnX))
	r.WaitOffset(0, 1)
	r.Produce(r.Source, keyed(0, "xa")...)
	waitMarks(t, r, 0)
	refused := r.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Times: 1, Code: kafkatest.OffsetMetadataTooLarge})
	r.Produce(r.Source, keyed(0, "xa")...)
	refused.Wait(1)
	run.Stop()
	expect.List(t, "the next owner's deliveries", takeOver(r, 5), 1, 3)
}
