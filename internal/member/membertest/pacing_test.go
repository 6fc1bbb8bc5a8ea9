package membertest

import (
	"context"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

// fillKeys produces n records to p, whose keys and values are their numbers.
func (s *scene) fillKeys(p listener.TopicPartition, n int) {
	for i := range n {
		s.Produce(p, strconv.Itoa(i), strconv.Itoa(i))
	}
}

// A timeline holds the time of each delivery.
type timeline struct {
	mu    sync.Mutex
	times []time.Time
}

func (l *timeline) add(records int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.times = append(l.times, slices.Repeat([]time.Time{time.Now()}, records)...)
}

// rateOver lets d pass, and returns the deliveries a second during it.
func (l *timeline) rateOver(d time.Duration) float64 {
	from := time.Now()
	time.Sleep(d)
	l.mu.Lock()
	defer l.mu.Unlock()
	first, _ := slices.BinarySearchFunc(l.times, from, time.Time.Compare)
	end, _ := slices.BinarySearchFunc(l.times, from.Add(d), time.Time.Compare)
	return float64(end-first) / d.Seconds()
}

func expectRate(t *testing.T, got, want float64) {
	t.Helper()
	if t.Logf("%.1f records a second, for a limit of %v", got, want); math.Abs(got-want) > want/20 {
		t.Errorf("%.1f records a second; want %v, within 5%%", got, want)
	}
}

func TestAnOutageCostsTheDependencyFewCalls(t *testing.T) {
	const keys, workers, backOff = 10_000, 256, 2 * time.Second
	for _, failsAfter := range []time.Duration{0, 50 * time.Millisecond, 5 * time.Second} {
		t.Run("calls fail after "+failsAfter.String(), func(t *testing.T) {
			script(t, func(t *testing.T, s *scene) {
				var down atomic.Bool
				var wasted, running, recovered atomic.Int64
				cfg := s.config(nil, "a")
				cfg.Workers, cfg.Ordering, cfg.MaxInFlight = workers, container.ByKey, keys
				cfg.Handler = listener.HandlerFunc(func(context.Context, *listener.Record) error {
					if down.Load() {
						wasted.Add(1)
						time.Sleep(failsAfter)
						return errHandler
					}
					running.Add(1)
					defer running.Add(-1)
					time.Sleep(100 * time.Millisecond)
					return nil
				})
				cfg.ErrorHandler = errorhandler.Policy{
					Attempts: 1, Breaker: 10, Outage: func(error) bool { return true },
					BackOff: func() backoff.BackOff { return backoff.NewConstantBackOff(backOff) },
					Recover: errorhandler.RecovererFunc(func(context.Context, errorhandler.Failure) error { recovered.Add(1); return nil }),
				}
				s.fillKeys(a0, keys)
				r := s.start(cfg)
				s.within(patience, "full speed", func() bool { return running.Load() == workers })

				down.Store(true)
				time.Sleep(30 * time.Second)
				r.Resume()
				status := r.Status()
				expect.Equal(t, "BreakerOpen", status.BreakerOpen, true)
				expect.Text(t, status.Partitions[0].Waiting, "breaker is open", errHandler.Error())
				expect.NoError(t, r.Live())
				expect.NoError(t, r.Ready())
				time.Sleep(30 * time.Second)
				down.Store(false)

				up := time.Now()
				s.within(max(backOff+2*time.Second, failsAfter+time.Second), "full speed again", func() bool { return running.Load() == workers })
				if t.Logf("%d calls met the outage; full speed after %v", wasted.Load(), time.Since(up)); wasted.Load() > 300 {
					t.Errorf("%d calls met the outage; want at most 300", wasted.Load())
				}
				s.caughtUp(patience, a0)
				r.stop()
				expect.Equal(t, "records recovered", recovered.Load(), 0)
				expect.Equal(t, "lines about opening", len(s.journal.matching("breaker opened")), 1)
				expect.Equal(t, "lines about closing", len(s.journal.matching("breaker closed")), 1)
			})
		})
	}
}

// A record that always meets an outage must not keep the breaker open for the others.
func TestProbesTryDifferentRecordsInTurn(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		var handled atomic.Int64
		cfg := s.config(func(_ context.Context, r *listener.Record) error {
			if r.Offset < 3 {
				return listener.Nack(0, errHandler)
			}
			handled.Add(1)
			return nil
		}, "b")
		cfg.Ordering, cfg.ErrorHandler.Breaker = container.ByKey, 2
		s.fillKeys(b0, 100)
		r := s.start(cfg)
		s.within(patience, "the other records", func() bool { return handled.Load() == 97 })
		r.stop()
		if len(s.journal.matching("breaker opened")) == 0 {
			t.Error("the breaker never opened")
		}
	})
}

func TestARateLimitHoldsForTheWholeContainer(t *testing.T) {
	const limit = 100
	failsOnce := func(r *listener.Record) bool { return r.Attempt == 1 && r.Offset%3 == 0 }
	for name, change := range map[string]func(*container.Config){
		"one worker": func(*container.Config) {},
		"members":    func(c *container.Config) { c.Concurrency, c.Workers, c.Ordering = 3, 8, container.ByKey },
		"retry topics": func(c *container.Config) {
			c.ErrorHandler.Attempts, c.ErrorHandler.RetryTopics.Delays = 1, []time.Duration{time.Second}
		},
		"batches":      func(c *container.Config) { c.Handler, c.Concurrency = nil, 2 },
		"slow batches": func(c *container.Config) { c.Handler, c.BatchWait = nil, 200*time.Millisecond },
	} {
		t.Run(name, func(t *testing.T) {
			script(t, func(t *testing.T, s *scene) {
				var deliveries timeline
				cfg := s.config(nil, "a", "b")
				cfg.RateLimit, cfg.HandlerTimeout, cfg.CreateTopics = limit, 5*time.Millisecond, true
				cfg.ErrorHandler = errorhandler.Policy{BackOff: func() backoff.BackOff { return &backoff.ZeroBackOff{} }, Recover: errorhandler.Skip()}
				cfg.Handler = listener.HandlerFunc(func(ctx context.Context, r *listener.Record) error {
					if deliveries.add(1); ctx.Err() != nil {
						t.Error("the wait used up HandlerTimeout")
					}
					if failsOnce(r) {
						return errHandler
					}
					return nil
				})
				if change(&cfg); cfg.Handler == nil {
					cfg.BatchHandler = listener.BatchHandlerFunc(func(_ context.Context, rs []*listener.Record) error {
						deliveries.add(len(rs))
						if time.Sleep(cfg.BatchWait); slices.ContainsFunc(rs, failsOnce) {
							return errHandler
						}
						return nil
					})
				}
				for _, p := range []listener.TopicPartition{a0, a1, b0} {
					s.fillKeys(p, 1500)
				}
				r := s.start(cfg)
				time.Sleep(5 * time.Second)
				expectRate(t, deliveries.rateOver(10*time.Second), limit)
				expect.NoError(t, r.SetRateLimit(limit/4))
				expectRate(t, deliveries.rateOver(10*time.Second), limit/4)
				expect.NoError(t, r.SetRateLimit(0))
				s.caughtUp(patience, a0, a1, b0)
				r.stop()
			})
		})
	}
}

func TestAQuietSpellEarnsNoBurst(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		var deliveries timeline
		cfg := s.config(func(context.Context, *listener.Record) error { deliveries.add(1); return nil }, "b")
		cfg.RateLimit = 100
		r := s.start(cfg)
		time.Sleep(time.Minute)
		s.fill(b0, "", 500)
		if got := deliveries.rateOver(time.Second); got > 105 {
			t.Errorf("%v records in the first second; want at most 105", got)
		}
		r.stop()
	})
}

func TestSetWorkersTakesEffectWithoutARebalance(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		var running, assignments atomic.Int64
		cfg := s.config(func(context.Context, *listener.Record) error {
			running.Add(1)
			defer running.Add(-1)
			time.Sleep(time.Second)
			return nil
		}, "b")
		cfg.Ordering = container.ByKey
		cfg.Hooks.OnAssigned = func(context.Context, []container.TopicPartition) error { assignments.Add(1); return nil }
		s.fillKeys(b0, 600)
		r := s.start(cfg)
		s.within(patience, "one call", func() bool { return running.Load() == 1 })
		for _, n := range []int{40, 3, 100} {
			expect.NoError(t, r.SetWorkers(n))
			time.Sleep(1300 * time.Millisecond) // longer than a call, and never the moment at which one ends
			expect.Equal(t, "calls at a time", running.Load(), int64(n))
			expect.Equal(t, "Workers", r.Status().Workers, n)
		}
		expect.Error(t, r.SetWorkers(0), "SetWorkers", "want 1 to")
		expect.Error(t, r.SetRateLimit(math.NaN()), "SetRateLimit", "0 for no limit")
		s.caughtUp(patience, b0)
		r.stop()
		expect.Equal(t, "deliveries", len(s.values(b0)), 600)
		expect.Equal(t, "assignments", assignments.Load(), 1)
	})
}

func TestDelayCountsFromTheTimestamp(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		const delay = 10 * time.Minute
		cfg := s.config(func(_ context.Context, r *listener.Record) error {
			if age := time.Since(r.Timestamp); age < delay || age > delay+time.Second {
				t.Errorf("offset %d is delivered at the age of %v", r.Offset, age)
			}
			return nil
		}, "b")
		cfg.Delay = delay
		s.fill(b0, "early", 2)
		time.Sleep(delay - 20*time.Second)
		r := s.start(cfg)
		time.Sleep(10 * time.Second)
		expect.Text(t, r.Status().Partitions[0].Waiting, "not due")
		s.caughtUp(patience, b0)
		r.stop()
		expect.List(t, "deliveries", s.values(b0), "early0", "early1")
	})
}
