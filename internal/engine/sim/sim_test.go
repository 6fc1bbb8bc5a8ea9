package sim_test

import (
	"flag"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/harken/harken/internal/engine/sim"
)

var (
	first     = flag.Uint64("seed", 0, "the first seed")
	histories = flag.Uint64("histories", 2000, "how many seeds to play")
)

func TestHistoriesKeepThePromises(t *testing.T) {
	var next, passed atomic.Uint64
	var wg sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for n := next.Add(1); n <= *histories && !t.Failed(); n = next.Add(1) {
				if err := sim.Run(*first + n - 1); err != nil {
					t.Errorf("%v\nreplay: go test ./internal/engine/sim -run Histories -seed %d -histories 1", err, *first+n-1)
					return
				}
				passed.Add(1)
			}
		})
	}
	wg.Wait()
	t.Logf("%d histories passed", passed.Load())
}

func TestAHistoryReplaysExactly(t *testing.T) {
	for seed := range uint64(100) {
		a, b := sim.Trace(seed), sim.Trace(seed)
		if len(a) < 5 || !slices.Equal(a, b) {
			t.Fatalf("seed %d: two plays differ, or are empty (%d and %d steps)", seed, len(a), len(b))
		}
	}
}
