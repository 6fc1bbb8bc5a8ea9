package pace_test

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/internal/pace"
	"github.com/harken/harken/internal/testing/expect"
)

var outage = pace.Result{Outage: errors.New("down")}

func TestMembersThatAlwaysHaveWorkShareTheRate(t *testing.T) {
	const length = 200 * time.Second
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 0))
		rate, batch := []float64{1, 7.5, 50, 400}[rng.IntN(4)], []int{1, 1, 10, 500}[rng.IntN(4)]
		pacer := pace.New(pace.Config{Rate: rate})
		members := make([]*pace.Member, 1+rng.IntN(4))
		asksAt, given, total := make([]time.Duration, len(members)), make([]int, len(members)), 0
		for i := range members {
			members[i] = pacer.Join(time.Time{}, func() {})
		}
		for now, next := time.Duration(0), length; now < length; now, next = next, length {
			for i, m := range members {
				for asksAt[i] <= now {
					records, again := m.Allow(1+rng.IntN(batch), now)
					if records == 0 {
						asksAt[i] = again + time.Duration(rng.Int64N(int64(2*time.Millisecond))) // timers are late
						break
					}
					m.End(m.Start(records, now), pace.Result{}, now)
					given[i], total = given[i]+records, total+records
				}
				next = min(next, asksAt[i])
			}
			if most := rate*(now.Seconds()+0.1) + 1; float64(total) > most {
				t.Fatalf("seed %d: %d records after %v, at a limit of %v", seed, total, now, rate)
			}
		}
		for i, n := range given {
			if fair := rate * length.Seconds() / float64(len(members)); float64(n) < 0.9*fair {
				t.Errorf("seed %d: member %d was given %d records; its share is %v", seed, i, n, fair)
			}
		}
	}
}

func withBreaker(threshold int) (*pace.Pacer, *pace.Member) {
	p := pace.New(pace.Config{Breaker: threshold, BackOff: func() backoff.BackOff { return backoff.NewConstantBackOff(time.Second) }})
	return p, p.Join(time.Time{}, func() {})
}

// startAll starts as many calls as m may at now, up to most.
func startAll(m *pace.Member, most int, now time.Duration) (calls []pace.Call) {
	for len(calls) < most {
		if records, _ := m.Allow(1, now); records == 0 {
			break
		}
		calls = append(calls, m.Start(1, now))
	}
	return calls
}

func TestOnlyOutagesInARowOpenTheBreaker(t *testing.T) {
	p, m := withBreaker(3)
	for _, r := range []pace.Result{outage, outage, {}, outage, outage, {Interrupted: true}} {
		expect.Equal(t, "the change", m.End(startAll(m, 1, 0)[0], r, 0), pace.NoChange)
	}
	expect.Equal(t, "the change", m.End(startAll(m, 1, 0)[0], outage, 0), pace.Opened)
	expect.Is(t, p.Outage(), outage.Outage)
}

func TestSlowCallsThatStillSucceedDoNotHideAnOutage(t *testing.T) {
	p, m := withBreaker(3)
	for _, slow := range startAll(m, 10, 0) {
		if p.Outage() == nil {
			m.End(startAll(m, 1, 0)[0], outage, 0)
		}
		m.End(slow, pace.Result{}, 0)
	}
	expect.Is(t, p.Outage(), outage.Outage)
}

func TestAnOpenBreakerProbesOnceABackOffAndThenDoubles(t *testing.T) {
	_, m := withBreaker(1)
	m.End(startAll(m, 1, 0)[0], outage, 0)
	expect.Equal(t, "calls within the back-off", len(startAll(m, 100, time.Second-1)), 0)
	probes := startAll(m, 100, time.Second)
	expect.Equal(t, "probes", len(probes), 1)
	expect.Equal(t, "the change", m.End(probes[0], outage, time.Second), pace.NoChange)

	now := 2 * time.Second
	expect.Equal(t, "the change", m.End(startAll(m, 100, now)[0], pace.Result{}, now), pace.Closed)
	for _, want := range []int{2, 4, 8, 16} {
		calls := startAll(m, 100, now)
		expect.Equal(t, "calls at a time", len(calls), want)
		for _, c := range calls {
			m.End(c, pace.Result{}, now)
		}
	}
}

func TestChangingTheRateDoesNotPutOffAProbe(t *testing.T) {
	p, m := withBreaker(1)
	m.End(startAll(m, 1, 0)[0], outage, 0)
	for now := time.Duration(0); now < time.Second; now += 100 * time.Millisecond {
		p.SetRate(100 + now.Seconds())
		expect.Equal(t, "calls within the back-off", len(startAll(m, 1, now)), 0)
	}
	expect.Equal(t, "probes", len(startAll(m, 100, time.Second)), 1)
}
