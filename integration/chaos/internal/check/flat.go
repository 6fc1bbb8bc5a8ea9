package check

import (
	"fmt"
	"slices"
)

// A Sample is what a process holds at one moment.
type Sample struct{ Goroutines, Threads, Descriptors, ResidentKiB int }

// A Trend is one resource over a run.
type Trend struct {
	Name     string
	Quarters [4]int // the median of each
	Limit    int    // for the last
}

// Flat reports whether the last quarter is within the limit.
func (t Trend) Flat() bool { return t.Quarters[3] <= t.Limit }

// Trends compares the last quarter of samples with the second; the first is for
// warming up. It allows 2 more goroutines, threads and descriptors, and 5% more
// resident memory.
func Trends(samples []Sample) ([]Trend, error) {
	if len(samples) < 8 {
		return nil, fmt.Errorf("%d samples show no trend; run for longer", len(samples))
	}
	trend := func(name string, of func(Sample) int, limit func(int) int) Trend {
		t := Trend{Name: name}
		for q := range t.Quarters {
			var values []int
			for _, s := range samples[q*len(samples)/4 : (q+1)*len(samples)/4] {
				values = append(values, of(s))
			}
			slices.Sort(values)
			t.Quarters[q] = values[len(values)/2]
		}
		t.Limit = limit(t.Quarters[1])
		return t
	}
	twoMore := func(n int) int { return n + 2 }
	return []Trend{
		trend("goroutines", func(s Sample) int { return s.Goroutines }, twoMore),
		trend("threads", func(s Sample) int { return s.Threads }, twoMore),
		trend("descriptors", func(s Sample) int { return s.Descriptors }, twoMore),
		trend("resident KiB", func(s Sample) int { return s.ResidentKiB }, func(n int) int { return n + n/20 }),
	}, nil
}
