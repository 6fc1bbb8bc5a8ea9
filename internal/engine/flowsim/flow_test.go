package flowsim_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/harken/harken/internal/engine/flowsim"
)

var loads = flag.Uint64("loads", 12, "how many seeded loads to play")

const (
	ms       = time.Millisecond
	mib      = 1 << 20
	standard = 64 * mib
)

var (
	deep    = flowsim.Log{Backlog: 1 << 40}
	blocked = flowsim.Log{Backlog: 1 << 40, Blocked: true}
	slow    = flowsim.Log{PerSecond: 2}
)

func times(n int, l flowsim.Log) []flowsim.Log { return slices.Repeat([]flowsim.Log{l}, n) }

func sum(ns []int64) (total int64) {
	for _, n := range ns {
		total += n
	}
	return total
}

func checkMemory(t *testing.T, l flowsim.Load, r flowsim.Result) {
	t.Helper()
	if bound := l.MaxInFlightBytes + 2*len(l.Logs)*l.Size; r.MostHeld > bound {
		t.Errorf("%d bytes were held; the bound is %d", r.MostHeld, bound)
	}
}

func TestLittleIsFetchedTwiceAndWorkersAreKeptBusy(t *testing.T) {
	for name, c := range map[string]struct {
		flowsim.Load
		perSecond, refetched float64
	}{
		"a retry topic": {flowsim.Load{
			Logs: times(8, flowsim.Log{PerSecond: 25, Delay: 20 * time.Second}), Size: 2000, Workers: 1, Call: ms, Lasts: time.Minute,
		}, 200 * 40 / 60.0, 1},
		"a worker for each partition":  {flowsim.Load{Logs: times(8, deep), Size: 1000, Workers: 8, Call: 5 * ms, Lasts: 30 * time.Second}, 1600, 1.1},
		"more workers than partitions": {flowsim.Load{Logs: times(8, deep), Size: 1000, Workers: 16, Call: 5 * ms, Lasts: 30 * time.Second}, 1600, 1.1},
		"records that fill the quotas": {flowsim.Load{Logs: times(8, deep), Size: 10_000, Workers: 16, Call: 5 * ms, Lasts: 30 * time.Second}, 1600, 1.2},
		"backlogs beside a quiet partition": {flowsim.Load{
			Logs: append(times(7, deep), slow), Size: 1000, Workers: 16, Call: 5 * ms, Lasts: 2 * time.Minute,
		}, 1400, 2},
		"backlogs beside blocked partitions": {flowsim.Load{
			Logs: append(times(4, deep), times(4, blocked)...), Size: 1000, Workers: 8, Call: 5 * ms, Lasts: time.Minute,
		}, 800, 2},
		"4,096 workers by key": {flowsim.Load{
			Logs: times(8, deep), Size: 100, Keys: 1250, Workers: 4096, Call: 50 * ms, Lasts: 3 * time.Second,
		}, 4096 * 20, 1.5},
		"2,000 partitions": {flowsim.Load{
			Logs: times(2000, flowsim.Log{Backlog: 20}), Size: 10_000, Workers: 64, Call: 50 * ms, Lasts: 20 * time.Second,
		}, 1280, 1.5},
		"2,000 deep partitions": {flowsim.Load{Logs: times(2000, deep), Size: 10_000, Workers: 64, Call: 50 * ms, Lasts: 20 * time.Second}, 1280, 4},
		"large records":         {flowsim.Load{Logs: times(16, deep), Size: mib, Workers: 1, Call: 100 * ms, Lasts: time.Minute}, 10, 1.5},
	} {
		t.Run(name, func(t *testing.T) {
			c.MaxInFlightBytes = standard
			r := flowsim.Run(c.Load, 1)
			ofIdeal := float64(sum(r.Handled)) / c.Lasts.Seconds() / c.perSecond
			t.Logf("%.2f of the ideal rate; fetched %.2f times; held %d MiB; waited %v", ofIdeal, r.Refetched, r.MostHeld/mib, r.LongestWait)
			if ofIdeal < 0.9 || r.Refetched > c.refetched || r.LongestWait > 500*ms {
				t.Errorf("want at least 0.9 of the ideal, at most %v times and at most 500 ms", c.refetched)
			}
			checkMemory(t, c.Load, r)
		})
	}
}

// There is a worker for each partition, so none has a reason to wait for another.
func TestNoPartitionStarvesAndMemoryIsBounded(t *testing.T) {
	for seed := range *loads {
		rng := rand.New(rand.NewPCG(seed, 1))
		pick := func(ns ...int) int { return ns[rng.IntN(len(ns))] }
		l := flowsim.Load{
			Size: pick(1000, 20_000, 300_000), MaxInFlightBytes: pick(2*mib, 8*mib, standard), Call: 50 * ms, Lasts: 20 * time.Second,
		}
		kinds := []flowsim.Log{deep, blocked, slow, {Backlog: 1 << 40, Delay: time.Hour}, {}}
		for range pick(2, 5, 12) {
			l.Logs = append(l.Logs, kinds[rng.IntN(len(kinds))])
		}
		l.Workers = len(l.Logs) + 1 // one may be waiting for a commit
		r := flowsim.Run(l, seed)
		checkMemory(t, l, r)
		for i, log := range l.Logs {
			// A quota that is less than one record must be fetched again for each.
			if log == deep && r.Handled[i] < int64(l.Lasts/l.Call)/5 || log == slow && r.Handled[i] < 35 {
				t.Errorf("seed %d: partition %d starved: %+v gave %+v", seed, i, l, r)
			}
		}
	}
}
