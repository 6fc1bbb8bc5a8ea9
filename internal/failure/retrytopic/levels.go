package retrytopic

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/harken/harken/errorhandler"
)

// A Level is one retry topic for each source topic, and the one group that
// reads them. Topics and group are named by adding Suffix.
type Level struct {
	Suffix string
	Stem   string // what the suffixes of all levels begin with
	Delay  time.Duration
	Hops   int // the fewest forwards that bring a record here
}

// Levels returns the levels of rt, in the order in which a record first meets
// them. Delays with the same suffix share a level, whose Delay is the longest of them.
func Levels(rt errorhandler.RetryTopics) []Level {
	var levels []Level
	for i, d := range rt.Delays {
		s := suffix(rt, i)
		if j := slices.IndexFunc(levels, func(l Level) bool { return l.Suffix == s }); j >= 0 {
			levels[j].Delay = max(levels[j].Delay, d)
		} else {
			levels = append(levels, Level{Suffix: s, Stem: stem(rt), Delay: d, Hops: i + 1})
		}
	}
	return levels
}

func stem(rt errorhandler.RetryTopics) string { return cmp.Or(rt.Suffix, "-retry") }

// suffix names the level of delay number i, as Spring does.
func suffix(rt errorhandler.RetryTopics, i int) string {
	name := func(numbers ...int64) string {
		s := stem(rt)
		for _, n := range numbers {
			s += "-" + strconv.FormatInt(n, 10)
		}
		return s
	}
	d, tail := rt.Delays[i], equalTail(rt.Delays)
	switch {
	case !rt.Unshared && tail == 0:
		return name()
	case !rt.Unshared && rt.ByIndex:
		return name(int64(min(i, tail)))
	case rt.ByIndex, tail == 0 && len(rt.Delays) > 1:
		return name(int64(i))
	case rt.Unshared && countEqual(rt.Delays, d) > 1:
		return name(d.Milliseconds(), countEqual(rt.Delays[:i], d))
	}
	return name(d.Milliseconds())
}

// equalTail returns the index from which all delays are equal.
func equalTail(delays []time.Duration) int {
	i := len(delays) - 1
	for i > 0 && equal(delays[i-1], delays[i]) {
		i--
	}
	return i
}

func countEqual(delays []time.Duration, d time.Duration) (n int64) {
	for _, other := range delays {
		if equal(other, d) {
			n++
		}
	}
	return n
}

// equal compares delays in whole milliseconds, as names count them.
func equal(a, b time.Duration) bool { return a.Milliseconds() == b.Milliseconds() }
