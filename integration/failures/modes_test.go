package failures

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// A way to recover sets up a Config, and returns how to learn, once the source
// is committed, the values of the records that were recovered.
type way func(f *fixture, cfg *container.Config) (recovered func() []string)

var ways = map[string]way{
	"own": func(f *fixture, _ *container.Config) func() []string {
		return func() (vs []string) {
			for _, failure := range f.recovered.All() {
				vs = append(vs, string(failure.Record.Value))
			}
			return vs
		}
	},
	"skip": func(f *fixture, cfg *container.Config) func() []string {
		cfg.ErrorHandler.Recover = errorhandler.Skip()
		return func() (vs []string) {
			for _, r := range f.Read(f.Source) {
				for range f.Log.Lines("record recovered", fmt.Sprintf("partition=%d offset=%d ", r.Partition, r.Offset)) {
					vs = append(vs, string(r.Value))
				}
			}
			return vs
		}
	},
	"dead-letter": func(f *fixture, cfg *container.Config) func() []string {
		dlt := f.beside("-dlt", 2)
		cfg.ErrorHandler.Recover = errorhandler.DeadLetter{}
		return func() []string { return values(f.Read(dlt)) }
	},
	"retry-topics": func(f *fixture, cfg *container.Config) func() []string {
		retry, dlt := f.beside("-retry", 2), f.beside("-dlt", 2)
		cfg.ErrorHandler = errorhandler.Policy{RetryTopics: delays(time.Millisecond, time.Millisecond), Recover: errorhandler.DeadLetter{}}
		return func() []string {
			f.drain(retry, f.Group+"-retry")
			return values(f.Read(dlt))
		}
	},
}

// drain waits until group has committed all of a topic that it may itself add to.
func (f *fixture) drain(topic, group string) {
	for seen := 0; ; {
		rs := f.Read(topic)
		if len(rs) == seen {
			return
		}
		ends := map[int32]int64{}
		for _, r := range rs {
			ends[r.Partition] = r.Offset + 1
		}
		for p, end := range ends {
			f.WaitCommit(group, topic, p, end)
		}
		seen = len(rs)
	}
}

// The fate of a record follows from its offset. Both ends of a partition fail.
const (
	perPartition = 11
	fates        = 5

	alwaysFails = 0
	failsTwice  = 2
	permanent   = 3
)

func fate(r *listener.Record) error {
	switch _, offset := r.Origin(); {
	case offset%fates == alwaysFails, offset%fates == failsTwice && r.Attempt <= 2:
		return errBoom
	case offset%fates == permanent:
		return errorhandler.Permanent(errBoom)
	}
	return nil
}

func TestEveryRecordIsHandledOrRecoveredOnce(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, mode ackmode.Mode, batch bool) {
		t.Parallel()
		for wayName, way := range ways {
			t.Run(wayName, func(t *testing.T) { handledOrRecovered(setUp(t, 2), mode, batch, way) })
		}
	})
}

func handledOrRecovered(f *fixture, mode ackmode.Mode, batch bool, way way) {
	var records []kafkatest.Record
	var wantHandled, wantRecovered []string
	for p := range int32(2) {
		for offset := range int64(perPartition) {
			v := rig.Name(p, offset)
			records = append(records, kafkatest.Values(p, v)...)
			if offset%fates == alwaysFails || offset%fates == permanent {
				wantRecovered = append(wantRecovered, v)
			} else {
				wantHandled = append(wantHandled, v)
			}
		}
	}
	f.Produce(f.Source, records...)

	var handled testbed.List[string]
	h := func(_ context.Context, r *listener.Record) error {
		if err := fate(r); err != nil {
			return err
		}
		if handled.Add(string(r.Value)); isManual(mode) {
			return r.Ack()
		}
		return nil
	}
	cfg := f.config(3, h)
	if batch {
		// A batch that starts in one partition fails whole, and in the other blames a record.
		cfg = f.batchConfig(3, func(ctx context.Context, rs []*listener.Record) error {
			if rs[0].Partition == 0 && slices.ContainsFunc(rs, func(r *listener.Record) bool { return fate(r) != nil }) && len(rs) > 1 {
				return errBoom
			}
			return oneByOne(h)(ctx, rs)
		})
	}
	setMode(&cfg, mode)
	recovered := way(f, &cfg)
	run := f.Start(cfg)
	for p := range int32(2) {
		expect.Equal(f.t, "commit", f.WaitOffset(p, perPartition).Offset, perPartition)
	}
	recovered()
	run.Stop()

	slices.Sort(wantHandled)
	slices.Sort(wantRecovered)
	expect.List(f.t, "handled", slices.Sorted(slices.Values(handled.All())), wantHandled...)
	expect.List(f.t, "recovered", slices.Sorted(slices.Values(recovered())), wantRecovered...)
}

func TestWithoutARecovererRunEndsAndTheRecordStays(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, mode ackmode.Mode, batch bool) {
		f := setUp(t, 1)
		f.Fill(f.Source, 0, 5)
		h := func(_ context.Context, r *listener.Record) error {
			if r.Offset == 2 {
				return errBoom
			} else if isManual(mode) {
				return r.Ack()
			}
			return nil
		}
		cfg := f.config(0, h)
		if batch {
			cfg = f.batchConfig(0, oneByOne(h))
		}
		setMode(&cfg, mode)
		cfg.ErrorHandler.Recover = nil
		expect.Error(t, f.Start(cfg).Wait(), f.Source+"-0 offset 2", "attempt 10", "ErrorHandler.Recover", "boom")
		expect.Equal(t, "commit", f.committed(), 2)
	})
}

func TestAFilteredRecordIsFinishedInEveryMode(t *testing.T) {
	t.Parallel()
	eachMode(t, func(t *testing.T, mode ackmode.Mode, batch bool) {
		f := setUp(t, 1)
		f.Fill(f.Source, 0, 10)
		var handled testbed.List[string]
		h := func(_ context.Context, r *listener.Record) error {
			if r.Offset == 4 {
				return errBoom
			}
			if handled.Add(strconv.FormatInt(r.Offset, 10)); isManual(mode) {
				return r.Ack()
			}
			return nil
		}
		keep := func(r *listener.Record) bool { return r.Offset%3 == 1 }
		cfg := f.config(2, listener.Filter(keep)(listener.HandlerFunc(h)).Handle)
		if batch {
			cfg = f.batchConfig(2, listener.FilterBatch(keep)(oneByOne(h)).HandleBatch)
		}
		setMode(&cfg, mode)
		f.consume(cfg, 10)
		expect.List(t, "handled", handled.All(), "1", "7")
		expect.Equal(t, "recovered", f.recoveries(), "A4")
	})
}
