package workers

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestABlockedKeyStopsItsPartitionAtItsShare(t *testing.T) {
	t.Parallel()
	const n, size = 80, 1000
	for _, c := range []struct {
		name                 string
		records, poll, bytes int
		want                 int
	}{
		{"half of MaxInFlight", 100, 10, 0, 50},
		{"at least MaxPollRecords", 10, 30, 0, 30},
		{"half of MaxInFlightBytes and one record", 0, 0, 2 * 20_500, 21},
		{"one record however large", 0, 0, 1, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			r, g := setUp(t, 2), testbed.NewGate(t)
			cfg := byKey(r, holding(g, isX))
			cfg.MaxInFlight, cfg.MaxPollRecords, cfg.MaxInFlightBytes, cfg.AsyncCommits = c.records, c.poll, c.bytes, true
			run := r.Start(cfg)
			run.WaitAssigned(2)
			blocked := kafkatest.Record{Key: []byte("x"), Value: make([]byte, size-101), Headers: listener.Headers{{Key: "h", Value: make([]byte, 99)}}}
			r.Produce(r.Source, slices.Repeat([]kafkatest.Record{blocked}, n)...)
			run.WaitStatus(r.Partition(0), "the partition to be full", isWaiting)

			r.Produce(r.Source, keyed(1, strings.Repeat("abcd", n/4))...)
			r.WaitOffset(1, n)
			r.Produce(r.Source, blocked)
			s := run.WaitStatus(r.Partition(0), "its lag to grow", func(s container.PartitionStatus) bool { return s.Lag == n+1 })
			expect.Equal(t, "records in flight", s.InFlight, c.want)
			expect.Equal(t, "the oldest", s.OldestOffset, 0)
			expect.Equal(t, "Waiting names the setting", strings.Contains(s.Waiting, "MaxInFlight"), true)

			g.Open()
			r.WaitOffset(0, n+1)
			expect.List(t, "deliveries", r.Offsets(0), testbed.Span(0, n+1)...)
		})
	}
}

func TestFinishedRecordsBehindABlockedOneTakeNoShare(t *testing.T) {
	r := setUp(t, 1)
	r.Produce(r.Source, keyed(0, "x"+strings.Repeat("abcd", 500))...)
	cfg := byKey(r, stuckOnX)
	cfg.MaxInFlight, cfg.MaxPollRecords, cfg.AsyncCommits = 50, 10, true
	run := r.Start(cfg)
	r.WaitDelivered(2001)
	run.WaitStatus(r.Partition(0), "one record in flight", inFlight(1))
}

func TestAPartitionThatIsFullBehindAFailureIsLogged(t *testing.T) {
	r := setUp(t, 1)
	r.Produce(r.Source, keyed(0, "a"+strings.Repeat("x", 50))...)
	cfg := byKey(r, stuckOnX)
	cfg.MaxInFlight, cfg.MaxPollRecords = 10, 10
	r.Start(cfg)
	r.WaitLog("partition is full", "partition=0", "offset=1", "MaxInFlight")
}

func TestAPartitionThatIsFullOfUnackedRecordsWaitsForAcks(t *testing.T) {
	r := setUp(t, 1)
	r.Fill(r.Source, 0, 30)
	cfg := byKey(r, nil)
	cfg.AckMode, cfg.MaxInFlight, cfg.MaxPollRecords = ackmode.Manual, 10, 5
	run := r.Start(cfg)
	r.WaitLog("full of unacked records", "MaxInFlight")
	s := run.WaitStatus(r.Partition(0), "the wait to be shown", isWaiting)
	expect.Equal(t, "unacked", s.Unacked, 10)
	expect.Equal(t, "deliveries", len(r.Delivered()), 10)
	for i := range 30 {
		if i%10 == 0 {
			r.WaitDelivered(i + 10)
		}
		expect.Equal(t, "Ack", r.Delivered()[i].Ack(), nil)
	}
	r.WaitOffset(0, 30)
}

func TestAFullPartitionThatIsRevokedAndComesBackIsReadAgain(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, protocol kafkatest.Protocol) {
		r := rig.New(t, 2)
		r.Protocol = protocol
		const n = 100
		var healed atomic.Bool
		cfg := byKey(r, func(context.Context, *listener.Record) error {
			if !healed.Load() {
				return listener.Nack(20*time.Millisecond, errBoom)
			}
			return nil
		})
		cfg.MaxInFlight, cfg.MaxPollRecords = 20, 5
		stays := r.Start(cfg)
		for p := range int32(2) {
			r.Fill(r.Source, p, n)
			r.WaitLog("partition is full", fmt.Sprint("partition=", p))
		}
		visits := r.Start(cfg)
		visits.WaitAssigned(1)
		visits.Stop()
		stays.WaitAssigned(2)
		healed.Store(true)
		r.WaitOffset(0, n)
		r.WaitOffset(1, n)
	})
}

func TestADeepBacklogStaysOnTheBroker(t *testing.T) {
	t.Parallel()
	const partitions, n, size = 4, 600, 500
	for name, c := range map[string]struct{ records, bytes, most int }{
		"MaxInFlight":      {records: 400, most: 100},
		"MaxInFlightBytes": {bytes: 4 * 60 * size, most: 60},
	} {
		t.Run(name, func(t *testing.T) {
			r := setUp(t, partitions)
			for p := range int32(partitions) {
				r.Produce(r.Source, slices.Repeat([]kafkatest.Record{{Partition: p, Value: make([]byte, size)}}, n)...)
			}
			var run *rig.Run
			var mu sync.Mutex
			most := 0
			cfg := r.Config()
			cfg.Handler = listener.HandlerFunc(func(_ context.Context, rec *listener.Record) error {
				if rec.Offset%25 != 0 {
					return nil
				}
				time.Sleep(2 * time.Millisecond)
				mu.Lock()
				defer mu.Unlock()
				if ps := run.Status().Partitions; len(ps) == partitions {
					most = max(most, ps[0].InFlight, ps[1].InFlight, ps[2].InFlight, ps[3].InFlight)
				}
				return nil
			})
			cfg.Workers, cfg.MaxPollRecords, cfg.MaxInFlight, cfg.MaxInFlightBytes, cfg.AsyncCommits = 2, 20, c.records, c.bytes, true
			run = r.Prepare(cfg)
			run.Go()
			for p := range int32(partitions) {
				r.WaitOffset(p, n)
			}
			run.Stop()
			if most > c.most || most < c.most/2 {
				t.Errorf("a partition had up to %d records in flight, want close to %d and no more", most, c.most)
			}
		})
	}
}

// The handlers march in step, so the test ends only if every partition is
// served while the others still have their backlogs.
func TestNoPartitionStarvesBehindTheBacklogOfAnother(t *testing.T) {
	r := setUp(t, 4)
	const n, stride = 1000, 250
	steps := make([]sync.WaitGroup, n/stride)
	for i := range steps {
		steps[i].Add(4)
	}
	for p := range int32(4) {
		r.Fill(r.Source, p, n)
	}
	cfg := r.Config()
	cfg.Handler = listener.HandlerFunc(func(_ context.Context, rec *listener.Record) error {
		if rec.Offset%stride == 0 {
			steps[rec.Offset/stride].Done()
			steps[rec.Offset/stride].Wait()
		}
		return nil
	})
	cfg.Workers, cfg.MaxInFlight, cfg.MaxPollRecords = 4, 400, 100
	r.Start(cfg)
	for p := range int32(4) {
		r.WaitOffset(p, n)
	}
}
