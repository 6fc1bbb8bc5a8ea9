package workers

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestHowManyCallsRunAtOnce(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		ordering      container.Ordering
		workers, want int
	}{
		{container.ByPartition, 1, 1},
		{container.ByPartition, 20, 2},
		{container.ByKey, 20, 6}, // a, b and no key, in each partition
		{container.ByKey, 5, 5},
		{container.Unordered, 20, 12},
		{container.Unordered, 7, 7},
	} {
		t.Run(fmt.Sprint(c.ordering, c.workers), func(t *testing.T) {
			r, g := setUp(t, 2), testbed.NewGate(t)
			for p := range int32(2) {
				r.Produce(r.Source, append(keyed(p, "abab"), kafkatest.Values(p, "no key", "no key")...)...)
			}
			cfg := byKey(r, holding(g, every))
			cfg.Ordering, cfg.Workers = c.ordering, c.workers
			run := r.Start(cfg)
			run.WaitStatus(r.Partition(0), "A to be polled", inFlight(6))
			run.WaitStatus(r.Partition(1), "B to be polled", inFlight(6))
			r.WaitDelivered(c.want)
			run.Pause()
			g.Open()
			run.Stop()
			expect.Equal(t, "calls", len(r.Delivered()), c.want)
		})
	}
}

func TestOneWorkerKeepsTheOrderOfArrival(t *testing.T) {
	t.Parallel()
	for _, ordering := range orderings {
		t.Run(ordering.String(), func(t *testing.T) {
			r := setUp(t, 1)
			r.Produce(r.Source, keyed(0, strings.Repeat("aabcbbad", 10))...)
			cfg := byKey(r, nil)
			cfg.Ordering, cfg.Workers = ordering, 1
			r.Start(cfg)
			r.WaitOffset(0, 80)
			expect.List(t, "deliveries", r.Offsets(0), testbed.Span(0, 80)...)
		})
	}
}

func TestNoCommitPassesASlowRecord(t *testing.T) {
	t.Parallel()
	for _, ordering := range []container.Ordering{container.ByKey, container.Unordered} {
		t.Run(ordering.String(), func(t *testing.T) {
			r, g := setUp(t, 1), testbed.NewGate(t)
			r.Produce(r.Source, keyed(0, "xab")...)
			cfg := byKey(r, holding(g, isX))
			cfg.Ordering = ordering
			r.Start(cfg)
			r.WaitDelivered(3)
			expect.Equal(t, "commit", waitMarks(t, r, 0).Offset, 0)
			g.Open()
			expect.Equal(t, "the last metadata", testbed.Marks(r.WaitOffset(0, 3)), "")
		})
	}
}

func TestAWorkersAckCoversOnlyItsOwnRecords(t *testing.T) {
	r := setUp(t, 1)
	r.Produce(r.Source, keyed(0, "axaxa")...)
	cfg := byKey(r, func(_ context.Context, rec *listener.Record) error {
		if isX(rec) {
			expect.Equal(t, "AckThrough", errors.Is(rec.AckThrough(), listener.ErrUnordered), true)
			return nil
		}
		return rec.Ack()
	})
	cfg.AckMode, cfg.DrainTimeout = ackmode.ManualImmediate, 200*time.Millisecond
	run := r.Start(cfg)
	r.WaitDelivered(5)
	run.WaitStatus(r.Partition(0), "the acks", inFlight(2))
	began := time.Now()
	run.Stop()
	expect.Equal(t, "the stop waited for the other acks", time.Since(began) >= cfg.DrainTimeout, true)
	expect.Equal(t, "commit", r.Committed(r.Group, r.Source, 0).Offset, 1)
	expect.List(t, "the next owner's deliveries", takeOver(r, 5), 1, 3)
}

func TestAFailingKeyHoldsUpOnlyItself(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"record", "batch"} {
		t.Run(kind, func(t *testing.T) {
			r := setUp(t, 1)
			r.Produce(r.Source, keyed(0, "axbxabxa")...)
			cfg := byKey(r, stuckOnX)
			if cfg.Workers = 1; kind == "batch" {
				cfg.Handler, cfg.BatchHandler = nil, listener.BatchHandlerFunc(func(ctx context.Context, rs []*listener.Record) error {
					for i, rec := range rs {
						if err := r.Handler(stuckOnX).Handle(ctx, rec); err != nil {
							return listener.FailedAt(i, err)
						}
					}
					return nil
				})
			}
			run := r.Start(cfg)
			r.WaitDelivered(6)
			run.Stop()
			expect.List(t, "deliveries", r.Offsets(0), 0, 1, 2, 4, 5, 7)
			expect.List(t, "the next owner's deliveries", takeOver(r, 8), 1, 3, 6)
		})
	}
}

func TestOrderKeyTakesThePlaceOfTheKey(t *testing.T) {
	r, g := setUp(t, 1), testbed.NewGate(t)
	r.Produce(r.Source,
		kafkatest.Record{Key: []byte("x"), Value: []byte("ada")},
		kafkatest.Record{Key: []byte("b"), Value: []byte("ada")},
		kafkatest.Record{Key: []byte("x"), Value: []byte("bob")})
	cfg := byKey(r, holding(g, func(rec *listener.Record) bool { return rec.Offset == 0 }))
	cfg.OrderKey = func(rec *listener.Record) []byte { return rec.Value }
	r.Start(cfg)
	r.WaitDelivered(2)
	waitMarks(t, r, 0)
	expect.List(t, "deliveries", sorted(r.Offsets(0)), 0, 2)
	g.Open()
	r.WaitOffset(0, 3)
}

func TestARecordThatMakesOrderKeyPanicIsRecovered(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"record", "batch"} {
		t.Run(kind, func(t *testing.T) {
			r := setUp(t, 1)
			r.Produce(r.Source, kafkatest.Values(0, "ada", "", "bob", "", "ada")...)
			cfg := byKey(r, nil)
			if kind == "batch" {
				cfg.Handler, cfg.BatchHandler = nil, r.BatchHandler(nil)
			}
			cfg.OrderKey = func(rec *listener.Record) []byte { return []byte{rec.Value[0]} }
			recovered := make(chan int64, 5)
			cfg.ErrorHandler.Recover = errorhandler.RecovererFunc(func(_ context.Context, f errorhandler.Failure) error {
				if _, ok := errors.AsType[*listener.PanicError](f.Err); !ok {
					t.Errorf("the recoverer got %v, want the panic", f.Err)
				}
				recovered <- f.Record.Offset
				return nil
			})
			r.Start(cfg)
			r.WaitOffset(0, 5)
			expect.List(t, "deliveries", sorted(r.Offsets(0)), 0, 2, 4)
			expect.Equal(t, "recoveries", len(recovered), 2)
			expect.List(t, "recovered", []int64{<-recovered, <-recovered}, 1, 3)
		})
	}
}

func TestACommitIsAwaitedOnlyByTheWorkerThatMadeItDue(t *testing.T) {
	r := setUp(t, 1)
	held := r.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Hold: true})
	defer held.Clear()
	cfg := byKey(r, nil)
	cfg.AckMode, cfg.AckCount, cfg.CommitTimeout, cfg.IdleAfter = ackmode.Count, 10, 2*testbed.Patience, time.Hour
	r.Start(cfg)
	r.Produce(r.Source, keyed(0, "abcdefghij")...)
	held.Wait(1)
	r.Produce(r.Source, keyed(0, "klmnopqrs")...)
	r.WaitDelivered(19)
	expect.Equal(t, "commits sent meanwhile", held.Hits(), 1)
}
