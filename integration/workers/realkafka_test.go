//go:build realkafka

package workers

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
)

func TestFinishedRecordsAMillionOffsetsAheadMakeThePartitionWait(t *testing.T) {
	r, g := setUp(t, 1), testbed.NewGate(t)
	const limit, n = 1_000_000, 1_020_001
	r.Produce(r.Source, keyed(0, "x")...)
	for range n / 20_000 {
		r.Produce(r.Source, keyed(0, strings.Repeat("ab", 10_000))...)
	}
	var handled atomic.Int64
	cfg := byKey(r, nil)
	cfg.AsyncCommits, cfg.MaxInFlight = true, 10_000
	cfg.Handler = listener.HandlerFunc(func(ctx context.Context, rec *listener.Record) error {
		defer handled.Add(1)
		return holding(g, isX)(ctx, rec)
	})
	run := r.Start(cfg)
	for step := int64(limit / 10); step < limit; step += limit / 10 {
		run.WaitStatus(r.Partition(0), "progress", func(container.PartitionStatus) bool { return handled.Load() >= step })
	}
	run.WaitStatus(r.Partition(0), "the partition to wait", func(s container.PartitionStatus) bool { return s.InFlight == 1 && isWaiting(s) })
	if got := handled.Load(); got < limit-1 || got > limit+int64(cfg.MaxInFlight) {
		t.Errorf("%d records finished behind the blocked one, want %d and those that were then in flight", got, limit)
	}
	g.Open()
	r.WaitOffset(0, n)
	expect.Equal(t, "records handled", handled.Load(), n)
}
