package failures

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { testbed.Main(m, 8) }

var errBoom = errors.New("boom")

// A fixture is a rig whose test runs in parallel.
type fixture struct {
	*rig.Rig
	t         *testing.T
	recovered testbed.List[errorhandler.Failure]
}

func setUp(t *testing.T, partitions int) *fixture {
	t.Helper()
	t.Parallel()
	return &fixture{Rig: rig.New(t, partitions), t: t}
}

// beside creates the topic named after the source with a suffix.
func (f *fixture) beside(suffix string, partitions int, configs ...string) string {
	f.t.Helper()
	topic := f.expect(suffix)
	f.CreateTopic(topic, partitions, configs...)
	return topic
}

// expect names a topic that the container will create, and deletes it after the test.
func (f *fixture) expect(suffix string) string {
	f.t.Cleanup(func() { f.DeleteTopic(f.Source + suffix) })
	return f.Source + suffix
}

// config has h as its handler, no back-off, and the fixture as its recoverer.
func (f *fixture) config(attempts int, h listener.HandlerFunc) container.Config {
	cfg := f.Config()
	cfg.Handler = f.Handler(h)
	cfg.ErrorHandler = errorhandler.Policy{Attempts: attempts, BackOff: every(0), Recover: f}
	return cfg
}

func (f *fixture) batchConfig(attempts int, h listener.BatchHandlerFunc) container.Config {
	cfg := f.config(attempts, nil)
	cfg.Handler, cfg.BatchHandler = nil, f.BatchHandler(h)
	return cfg
}

func (f *fixture) Recover(_ context.Context, failure errorhandler.Failure) error {
	f.recovered.Add(failure)
	return nil
}

// recoveries lists the recovered records, as in "A1 B0".
func (f *fixture) recoveries() string {
	var names []string
	for _, failure := range f.recovered.All() {
		names = append(names, name(failure.Record))
	}
	return strings.Join(names, " ")
}

// attempts lists the deliveries with their attempts, as in "A0#1 A0#2".
func (f *fixture) attempts() string {
	var names []string
	for _, r := range f.Delivered() {
		names = append(names, fmt.Sprintf("%s#%d", name(r), r.Attempt))
	}
	return strings.Join(names, " ")
}

// consume runs a container until it has committed the ends of the first partitions.
func (f *fixture) consume(cfg container.Config, ends ...int64) {
	f.t.Helper()
	run := f.Start(cfg)
	for p, end := range ends {
		f.WaitOffset(int32(p), end)
	}
	run.Stop()
}

// committed returns partition 0's offset, counting none as 0.
func (f *fixture) committed() int64 { return max(f.Committed(f.Group, f.Source, 0).Offset, 0) }

// startWithOnePoll starts a container whose next poll has counts[p] records of
// each partition p, in that order. A broker promises no such thing, so a record
// of the partition after those holds the worker until the rest have arrived.
// The trace that it returns leaves that record out.
func (f *fixture) startWithOnePoll(cfg container.Config, counts ...int) (run *rig.Run, trace func() string) {
	f.t.Helper()
	door := int32(len(counts))
	entered, open := make(chan struct{}), make(chan struct{})
	isDoor := func(r *listener.Record) bool {
		if r.Partition == door {
			close(entered)
			<-open
		}
		return r.Partition == door
	}
	if keep := func(r *listener.Record) bool { return !isDoor(r) }; cfg.Handler != nil {
		cfg.Handler = listener.Filter(keep)(cfg.Handler)
	} else {
		cfg.BatchHandler = listener.FilterBatch(keep)(cfg.BatchHandler)
	}
	f.Fill(f.Source, door, 1)
	run = f.Start(cfg)
	defer close(open)
	testbed.Receive(f.t, "the worker to be held", entered)
	for p, n := range counts {
		f.Fill(f.Source, int32(p), n)
		run.WaitStatus(f.Partition(int32(p)), "the records to arrive", func(s container.PartitionStatus) bool { return s.InFlight == n })
	}
	return run, func() string { return strings.TrimPrefix(f.Trace(), "C{"+rig.Name(door, 1)+"} ") }
}

// shortenMembership has a member that stops polling leave its group after the
// time returned. Each change of assignment is added to events.
func shortenMembership(cfg *container.Config, events *testbed.List[string]) time.Duration {
	cfg.Properties["session.timeout.ms"], cfg.Properties["max.poll.interval.ms"] = "2000", "2000"
	cfg.Hooks.OnAssigned = func(context.Context, []container.TopicPartition) error { events.Add("assigned"); return nil }
	cfg.Hooks.OnRevoked = func(context.Context, []container.TopicPartition) error { events.Add("revoked"); return nil }
	cfg.Hooks.OnLost = func(context.Context, []container.TopicPartition) { events.Add("lost") }
	return 2 * time.Second
}

func name(r *listener.Record) string { return rig.Name(r.Partition, r.Offset) }

func every(d time.Duration) func() backoff.BackOff {
	return func() backoff.BackOff { return backoff.NewConstantBackOff(d) }
}

func delays(ds ...time.Duration) errorhandler.RetryTopics {
	return errorhandler.RetryTopics{Delays: ds}
}

func always(err error) listener.HandlerFunc {
	return func(context.Context, *listener.Record) error { return err }
}

// failing fails the first so many attempts of one record.
func failing(record string, times int, err error) listener.HandlerFunc {
	return func(_ context.Context, r *listener.Record) error {
		if name(r) == record && r.Attempt <= times {
			return err
		}
		return nil
	}
}

// oneByOne is the batch handler that blames the first record that h fails.
func oneByOne(h listener.HandlerFunc) listener.BatchHandlerFunc {
	return func(ctx context.Context, rs []*listener.Record) error {
		for i, r := range rs {
			if err := h(ctx, r); err != nil {
				return listener.FailedAt(i, err)
			}
		}
		return nil
	}
}

func isManual(m ackmode.Mode) bool { return m == ackmode.Manual || m == ackmode.ManualImmediate }

// eachMode runs test for every ack mode with each kind of handler that it allows.
func eachMode(t *testing.T, test func(t *testing.T, mode ackmode.Mode, batch bool)) {
	for _, mode := range []ackmode.Mode{
		ackmode.Record, ackmode.Batch, ackmode.Time, ackmode.Count, ackmode.CountTime, ackmode.Manual, ackmode.ManualImmediate, ackmode.Auto,
	} {
		t.Run(mode.String()+"/record", func(t *testing.T) { test(t, mode, false) })
		if mode != ackmode.Record {
			t.Run(mode.String()+"/batch", func(t *testing.T) { test(t, mode, true) })
		}
	}
}

func setMode(cfg *container.Config, mode ackmode.Mode) {
	cfg.AckMode, cfg.IdleAfter = mode, 50*time.Millisecond
	if mode == ackmode.Count || mode == ackmode.CountTime {
		cfg.AckCount = 7
	}
	if mode == ackmode.Time || mode == ackmode.CountTime || mode == ackmode.Auto {
		cfg.AckTime = 20 * time.Millisecond
	}
}

func header(hs listener.Headers, key string) string {
	v, _ := hs.Get(key)
	return string(v)
}

// numbers returns every value of a header, each read as a big-endian number.
func numbers(hs listener.Headers, key string) (ns []int64) {
	for _, h := range hs {
		if h.Key == key {
			ns = append(ns, int64(binary.BigEndian.Uint64(append(make([]byte, 8-len(h.Value)), h.Value...))))
		}
	}
	return ns
}

func values(rs []kafkatest.Record) (vs []string) {
	for _, r := range rs {
		vs = append(vs, string(r.Value))
	}
	return vs
}
