//go:build realkafka

package failures

import (
	"context"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestOfAHundredThousandRecordsExactlyTheBadOnesAreDeadLetters(t *testing.T) {
	if os.Getenv(testbed.BrokersEnv) == "" {
		t.Fatalf("set %s to a Kafka cluster; scripts/kafka starts one", testbed.BrokersEnv)
	}
	const n, partitions = 100_000, 8
	isBad := func(id int) bool { return id%100 == 37 }
	isFlaky := func(id int) bool { return id%20 == 3 }
	for _, way := range []string{"in place", "retry topics"} {
		t.Run(way, func(t *testing.T) {
			f := setUp(t, partitions)
			dlt := f.beside("-dlt", partitions)
			records := make([]kafkatest.Record, n)
			for id := range records {
				records[id] = kafkatest.Record{Partition: int32(id / 100 % partitions), Key: []byte(strconv.Itoa(id % 997)), Value: []byte(strconv.Itoa(id))}
			}
			f.Produce(f.Source, records...)

			var calls atomic.Int64
			handled := make([]atomic.Int32, n)
			cfg := f.Config()
			cfg.Workers, cfg.Ordering, cfg.AsyncCommits = 256, container.ByKey, true
			cfg.Handler = listener.JSON(func(_ context.Context, id int, r *listener.Record) error {
				if calls.Add(1); isBad(id) || isFlaky(id) && r.Attempt <= 2 {
					return errBoom
				}
				handled[id].Add(1)
				return nil
			})
			cfg.ErrorHandler = errorhandler.Policy{Attempts: 3, BackOff: every(time.Millisecond), Recover: errorhandler.DeadLetter{}}
			var suffixes []string
			if way == "retry topics" {
				cfg.ErrorHandler.Attempts, cfg.ErrorHandler.RetryTopics = 0, delays(100*time.Millisecond, 200*time.Millisecond)
				suffixes = []string{"-retry-100", "-retry-200"}
			}
			for _, suffix := range suffixes {
				f.beside(suffix, partitions)
			}
			began := time.Now()
			run := f.Start(cfg)
			for tenths := range int64(10) { // each step has the full patience
				for p := range int32(partitions) {
					f.WaitOffset(p, (tenths+1)*n/partitions/10)
				}
			}
			for _, suffix := range suffixes {
				f.drain(f.Source+suffix, f.Group+suffix)
			}
			run.Stop()
			took := time.Since(began)

			var bad []string
			for id := range n {
				want := int32(1)
				if isBad(id) {
					want, bad = 0, append(bad, strconv.Itoa(id))
				}
				if got := handled[id].Load(); got != want {
					t.Fatalf("record %d was handled %d times, want %d", id, got, want)
				}
			}
			letters := slices.Sorted(slices.Values(values(f.Read(dlt))))
			expect.List(t, "dead letters", letters, slices.Sorted(slices.Values(bad))...)
			expect.Equal(t, "calls", calls.Load(), n+2*(n/100+n/20))
			t.Logf("%d calls and %d dead letters in %v", calls.Load(), len(letters), took.Round(time.Millisecond))
		})
	}
}
