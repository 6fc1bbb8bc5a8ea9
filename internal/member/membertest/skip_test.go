package membertest

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

// A skipCase is a Config, and the state of a record when it is skipped.
type skipCase struct {
	mode     ackmode.Mode
	ordering container.Ordering
	batch    bool
	sink     string // "commits", "transactions" or "store"
	state    string // "unpolled", "running", "running, returns nil", "failing" or "parked"
}

func skipCases() (cases []skipCase) {
	modes := []ackmode.Mode{ackmode.Batch, ackmode.Record, ackmode.Time, ackmode.Count, ackmode.CountTime, ackmode.Manual, ackmode.ManualImmediate}
	for _, mode := range modes {
		for _, ordering := range []container.Ordering{container.ByPartition, container.ByKey, container.Unordered} {
			for _, sink := range []string{"commits", "transactions", "store"} {
				for _, batch := range []bool{false, true} {
					// New refuses these.
					if batch && mode == ackmode.Record || sink != "commits" && (manual(mode) || ordering != container.ByPartition) {
						continue
					}
					for _, state := range []string{"unpolled", "running", "running, returns nil", "failing", "parked"} {
						if batch || state != "running, returns nil" { // a single record would then have been handled
							cases = append(cases, skipCase{mode, ordering, batch, sink, state})
						}
					}
				}
			}
		}
	}
	return cases
}

func manual(mode ackmode.Mode) bool { return mode == ackmode.Manual || mode == ackmode.ManualImmediate }

// config returns a Config of the case's kind, which passes each call's records to handle.
func (c skipCase) config(s *scene, handle listener.BatchHandlerFunc) container.Config {
	cfg := s.config(func(ctx context.Context, r *listener.Record) error { return handle(ctx, []*listener.Record{r}) }, "b")
	if c.batch {
		cfg.Handler, cfg.BatchHandler = nil, handle
	}
	cfg.AckMode, cfg.Ordering, cfg.Workers = c.mode, c.ordering, 3
	if c.mode == ackmode.Time || c.mode == ackmode.CountTime {
		cfg.AckTime = time.Second
	}
	if c.mode == ackmode.Count || c.mode == ackmode.CountTime {
		cfg.AckCount = 1
	}
	switch c.sink {
	case "transactions":
		cfg.TransactionalID = "t"
	case "store":
		cfg.OffsetStore = store{newDatabase(), func() bool { return false }}
	}
	cfg.ErrorHandler = errorhandler.Policy{Attempts: 2, Recover: errorhandler.Park()}
	return cfg
}

func TestASkipFinishesItsRecordAndNoOther(t *testing.T) {
	for _, c := range skipCases() {
		t.Run(fmt.Sprint(c), func(t *testing.T) { script(t, c.test) })
	}
}

func (c skipCase) test(t *testing.T, s *scene) {
	const records, bad = 12, 4
	var mu sync.Mutex
	var effects []string
	effect := func(value string) {
		mu.Lock()
		defer mu.Unlock()
		effects = append(effects, value)
	}
	var met, skipped atomic.Bool
	r := s.prepare(c.config(s, func(ctx context.Context, rs []*listener.Record) error {
		if slices.ContainsFunc(rs, func(r *listener.Record) bool { return r.Offset == bad }) {
			if met.Store(true); skipped.Load() {
				t.Error("the record is delivered after its skip")
			}
			switch c.state {
			case "running":
				<-ctx.Done()
				return ctx.Err()
			case "running, returns nil":
				<-ctx.Done()
				return nil
			case "failing":
				return listener.Nack(time.Hour, errHandler)
			}
			return errHandler
		}
		for _, r := range rs {
			switch value := string(r.Value); {
			case c.sink == "transactions":
				expect.Equal(t, "Send's error", sendTo(outputTopic)(ctx, r), nil)
			case c.sink == "store":
				onCommit(ctx, func() { effect(value) })
			case manual(c.mode):
				effect(value)
				expect.Equal(t, "Ack's error", r.Ack(), nil)
			default:
				effect(value)
			}
		}
		return nil
	}))
	var want []string
	for i := range records {
		if s.Produce(b0, strconv.Itoa(i%3), string(rune('a'+i))); i != bad {
			want = append(want, string(rune('a'+i)))
		}
	}
	if c.state == "unpolled" {
		r.Pause()
	}
	r.start().waitAssigned(1)
	time.Sleep(5 * time.Second)
	expect.Equal(t, "the record was delivered", met.Load(), c.state != "unpolled")
	if status := r.Status().Partitions[0]; c.state == "parked" {
		expect.Equal(t, "Parked", status.Parked, 1)
		expect.Text(t, status.Waiting, "offset 4 is parked", errHandler.Error())
	}

	skipped.Store(true)
	expect.NoError(t, r.Skip(t.Context(), b0, bad))
	r.Resume()
	s.caughtUp(10*time.Second, b0)
	r.stop()
	if c.sink == "transactions" {
		effects = s.written(outputTopic)
	}
	if c.ordering != container.ByPartition {
		slices.Sort(effects)
	}
	expect.List(t, "effects", effects, want...)
	expect.Equal(t, "lines about the skip", len(s.journal.matching("record skipped by order")), 1)
}

func parkOffset(offset int64) listener.HandlerFunc {
	return func(_ context.Context, r *listener.Record) error {
		if r.Offset == offset && r.Partition == 0 {
			return errHandler
		}
		return nil
	}
}

var parkAtOnce = errorhandler.Policy{Attempts: 1, Recover: errorhandler.Park()}

func TestAParkedRecordHoldsUpOnlyItsKeyAndComesAgainAfterARestart(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		cfg := s.config(parkOffset(0), "b")
		cfg.Ordering, cfg.ErrorHandler = container.ByKey, parkAtOnce
		s.Produce(b0, "x", "bad")
		s.Produce(b0, "x", "behind")
		s.Produce(b0, "y", "other")
		r := s.start(cfg)
		time.Sleep(10 * time.Minute)
		expect.NoError(t, r.Live())
		r.stop()
		expect.List(t, "deliveries", s.values(b0), "bad", "other")

		cfg.Handler = s.config(nil).Handler
		r = s.start(cfg)
		s.caughtUp(patience, b0)
		r.stop()
		expect.List(t, "deliveries", s.values(b0), "bad", "other", "bad", "behind")
	})
}

func TestARecordThatIsParkedInARetryTopicIsSkippedThere(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		cfg := s.config(parkOffset(0), "b")
		cfg.CreateTopics, cfg.ErrorHandler = true, parkAtOnce
		cfg.ErrorHandler.RetryTopics.Delays = []time.Duration{time.Second}
		s.fill(b0, "", 3)
		r := s.start(cfg)
		var parked container.PartitionStatus
		s.within(patience, "a parked record", func() bool {
			return slices.ContainsFunc(r.Status().Partitions, func(p container.PartitionStatus) bool { parked = p; return p.Parked == 1 })
		})
		expect.Text(t, parked.Topic, "b-retry")
		s.caughtUp(patience, b0)
		expect.NoError(t, r.Skip(t.Context(), parked.TopicPartition, parked.OldestOffset))
		s.within(time.Second, "the retry topic's commit", func() bool {
			return !slices.ContainsFunc(r.Status().Partitions, func(p container.PartitionStatus) bool { return p.Lag != 0 })
		})
		r.stop()
	})
}

func TestASkipIsSpentOnceTheCommitHasPassedIt(t *testing.T) {
	script(t, func(t *testing.T, s *scene) {
		s.fill(b0, "", 3)
		r := s.prepare(s.config(nil, "b"))
		expect.Is(t, r.Skip(t.Context(), b0, 1), container.ErrNotAssigned)
		r.Pause()
		r.start().waitAssigned(1)
		expect.Is(t, r.Skip(t.Context(), a0, 1), container.ErrNotAssigned)
		expect.Error(t, r.Skip(t.Context(), b0, 3), "no record at offset 3")
		expect.NoError(t, r.Skip(t.Context(), b0, 1))
		r.Resume()
		s.caughtUp(patience, b0)
		expect.NoError(t, r.Skip(t.Context(), b0, 2)) // it is finished, so this does nothing
		expect.NoError(t, r.Seek(t.Context(), container.Beginning(), b0))
		time.Sleep(5 * time.Second)
		r.stop()
		expect.List(t, "deliveries", s.values(b0), "0", "2", "0", "1", "2")
	})
}
