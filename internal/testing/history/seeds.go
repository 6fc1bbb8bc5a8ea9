package history

import (
	"flag"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// Seeds are the seeds that a test's flags ask for.
type Seeds struct{ first, count *uint64 }

// Flags defines -seed and -histories, which is count by default.
func Flags(count uint64) Seeds {
	return Seeds{flag.Uint64("seed", 0, "the first seed"), flag.Uint64("histories", count, "how many seeds to play")}
}

// Play plays every seed, on all cores. dir is the package, for the command that replays a failure.
func (s Seeds) Play(t *testing.T, dir string, play func(*History)) {
	var next, passed atomic.Uint64
	var wg sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for n := next.Add(1); n <= *s.count && !t.Failed(); n = next.Add(1) {
				if err := Run(*s.first+n-1, play); err != nil {
					t.Errorf("%v\nreplay: go test %s -run Histories -seed %d -histories 1", err, dir, *s.first+n-1)
					return
				}
				passed.Add(1)
			}
		})
	}
	wg.Wait()
	t.Logf("%d histories passed", passed.Load())
}

// CheckReplay fails the test unless two plays of one seed have the same steps.
func CheckReplay(t *testing.T, play func(*History)) {
	for seed := range uint64(100) {
		var a, b []string
		run(seed, play, &a)
		run(seed, play, &b)
		if len(a) < 5 || !slices.Equal(a, b) {
			t.Fatalf("seed %d: two plays differ, or are empty (%d and %d steps)", seed, len(a), len(b))
		}
	}
}
