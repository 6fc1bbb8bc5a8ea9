package integration

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// eachManualMode runs test on one partition of n records.
func eachManualMode(t *testing.T, n int, test func(*testing.T, *rig.Rig, container.Config)) {
	t.Helper()
	t.Parallel()
	for _, mode := range []ackmode.Mode{ackmode.Manual, ackmode.ManualImmediate} {
		t.Run(mode.String(), func(t *testing.T) {
			r := newRig(t, 1)
			r.Fill(r.Source, 0, n)
			cfg := r.Config()
			cfg.AckMode, cfg.DrainTimeout = mode, brief
			test(t, r, cfg)
		})
	}
}

func ackAllBut(offset int64) listener.HandlerFunc {
	return func(_ context.Context, r *listener.Record) error {
		if r.Offset == offset {
			return nil
		}
		return r.Ack()
	}
}

// ackAt is a handler that acks earlier records, in the given order, during the call for one offset.
func ackAt(r *rig.Rig, offset int64, order ...int) listener.Handler {
	return r.Handler(func(_ context.Context, rec *listener.Record) (err error) {
		for i := 0; rec.Offset == offset && i < len(order); i++ {
			err = errors.Join(err, r.Delivered()[order[i]].Ack())
		}
		return err
	})
}

// Spring commits A3 here, and A1 is lost.
func TestAnUnackedRecordIsRepeatedAlone(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 3)
	cfg := r.Config()
	cfg.AckMode, cfg.DrainTimeout, cfg.Handler = ackmode.Manual, brief, r.Handler(ackAllBut(1))
	run := r.Start(cfg)
	wantQuiet(t, r, "A0 A1 A2 C{A1+}")
	run.Stop()
	r.WaitLog("DrainTimeout passed", "partition=0", "offset=1")

	cfg.Handler = r.Handler(ack)
	r.Start(cfg)
	wantQuiet(t, r, "A0 A1 A2 C{A1+} A1 C{A3}")
}

// Spring commits A3 and then A1.
func TestAnEarlierAckDoesNotGoBackwards(t *testing.T) {
	eachManualMode(t, 3, func(t *testing.T, r *rig.Rig, cfg container.Config) {
		cfg.Handler = ackAt(r, 2, 2, 0)
		r.Start(cfg)
		wantQuiet(t, r, "A0 A1 A2 C{A1+}")
	})
}

func TestAcksInReverseAreOneCommit(t *testing.T) {
	eachManualMode(t, 4, func(t *testing.T, r *rig.Rig, cfg container.Config) {
		cfg.Handler = ackAt(r, 3, 3, 2, 1, 0, 0)
		r.Start(cfg)
		wantQuiet(t, r, "A0 A1 A2 A3 C{A4}")
	})
}

// Spring pauses until A1 is acked.
func TestALateAckIsCommittedOnAQuietTopic(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 6)
	cfg := r.Config()
	cfg.AckMode, cfg.MaxPollRecords, cfg.IdleAfter, cfg.Handler = ackmode.Manual, 3, never, r.Handler(ackAllBut(1))
	r.Start(cfg)
	wantQuiet(t, r, "A0 A1 A2 C{A1+} A3 A4 A5 C{A1+}")
	expect.NoError(t, r.Delivered()[1].Ack())
	wantTrace(t, r, "A0 A1 A2 C{A1+} A3 A4 A5 C{A1+} C{A6}")
}

func TestNackDeliversAgainWithoutAnAttempt(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 4)
	var nacked atomic.Bool
	cfg := r.Config()
	cfg.AckMode, cfg.ErrorHandler.Attempts = ackmode.Manual, 1
	cfg.Handler = r.Handler(func(_ context.Context, rec *listener.Record) error {
		if rec.Offset == 1 && !nacked.Swap(true) {
			return listener.Nack(50*time.Millisecond, errBoom)
		}
		return rec.Ack()
	})
	r.Start(cfg)
	wantQuiet(t, r, "A0 A1 C{A1} A1 A2 A3 C{A4}")
	ds := r.Deliveries()
	if gap := ds[2].Time.Sub(ds[1].Time); gap < 50*time.Millisecond {
		t.Errorf("delivered again after %v, before the delay", gap)
	}
}

// Spring holds up every partition.
func TestNackHoldsUpOnlyItsPartition(t *testing.T) {
	r := newRig(t, 3)
	fillAll(r, 3, 2)
	cfg := r.Config()
	cfg.AckMode = ackmode.Manual
	cfg.Handler = r.Handler(func(_ context.Context, rec *listener.Record) error {
		if rec.Partition == 1 && rec.Offset == 1 {
			return listener.Nack(never, errBoom)
		}
		return rec.Ack()
	})
	run := r.Start(cfg)
	r.WaitOffset(0, 2)
	r.WaitOffset(1, 1)
	r.WaitOffset(2, 2)
	run.Stop()
	expect.Equal(t, "B's commit", committed(r, 1), 1)
}

func TestNackInABatch(t *testing.T) {
	eachManualMode(t, 6, func(t *testing.T, r *rig.Rig, cfg container.Config) {
		cfg.BatchHandler = r.BatchHandler(func(_ context.Context, rs []*listener.Record) error {
			if len(rs) == 6 {
				return listener.FailedAt(3, listener.Nack(50*time.Millisecond, errBoom))
			}
			return rs[len(rs)-1].AckThrough()
		})
		r.Start(cfg)
		wantQuiet(t, r, "[A0 A1 A2 A3 A4 A5] C{A3} [A3 A4 A5] C{A6}")
	})
}

func TestAckThroughPartsOfABatch(t *testing.T) {
	eachManualMode(t, 6, func(t *testing.T, r *rig.Rig, cfg container.Config) {
		cfg.BatchHandler = r.BatchHandler(func(_ context.Context, rs []*listener.Record) error {
			return errors.Join(rs[2].AckThrough(), rs[4].AckThrough(), rs[1].AckThrough(), rs[5].AckThrough())
		})
		r.Start(cfg)
		want := map[ackmode.Mode]string{ackmode.Manual: "C{A6}", ackmode.ManualImmediate: "C{A3} C{A5} C{A6}"}
		wantQuiet(t, r, "[A0 A1 A2 A3 A4 A5] "+want[cfg.AckMode])
	})
}

func TestAnAckedRecordStaysFinishedIfItsCallFails(t *testing.T) {
	eachManualMode(t, 1, func(t *testing.T, r *rig.Rig, cfg container.Config) {
		cfg.ErrorHandler.BackOff = every(time.Millisecond)
		cfg.Handler = r.Handler(func(_ context.Context, rec *listener.Record) error { return errors.Join(rec.Ack(), errBoom) })
		r.Start(cfg)
		wantQuiet(t, r, "A0 C{A1}")
		r.WaitLog("boom", "offset=0")
	})
}

func TestAnImmediateAckReturnsTheCommitsOutcome(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 2)
	cfg := plain(r)
	cfg.AckMode = ackmode.ManualImmediate
	r.Start(cfg)
	rs := r.WaitDelivered(2)
	expect.NoError(t, rs[0].Ack())
	expect.Equal(t, "the commit when Ack returns", committed(r, 0), 1)

	r.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Times: 1, Code: kafkatest.GroupAuthorizationFailed})
	expect.Error(t, rs[1].Ack(), "authorization")
	wantTrace(t, r, "A0 A1 C{A1} C{A2}! C{A2}")
}

func TestAnAckOutsideTheManualModesEndsRun(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 3)
	var results testbed.List[error]
	cfg := r.Config()
	cfg.Handler = r.Handler(func(_ context.Context, rec *listener.Record) error {
		results.Add(rec.Ack())
		return nil
	})
	expect.Is(t, r.Start(cfg).Wait(), listener.ErrNotManual)
	expect.Is(t, results.All()[0], listener.ErrNotManual)
}
