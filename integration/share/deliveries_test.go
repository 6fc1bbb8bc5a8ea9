package share

import (
	"context"
	"errors"
	"sync/atomic"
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

const limit = 3

func nack(context.Context, *listener.Record) error { return listener.Nack(time.Hour, errDown) }

// atLastDelivery returns a rig whose one record has had all its deliveries but one, each
// of which a stop has ended.
func atLastDelivery(t *testing.T) *rig.Rig {
	r := rig.New(t, 1)
	r.SetShareLimits(r.Group, 15*lock, limit)
	r.Fill(r.Source, 0, 1)
	for n := 1; n < limit; n++ {
		run := r.Start(config(r, nack))
		expect.Equal(t, "Attempt", r.WaitDelivered(n)[n-1].Attempt, n)
		run.Stop()
	}
	return r
}

func TestALastDeliveryGoesToTheDeadLetterTopic(t *testing.T) {
	t.Parallel()
	r := atLastDelivery(t)
	letters := r.Topic(1)
	cfg := config(r, nack)
	cfg.ErrorHandler.Recover = errorhandler.DeadLetter{Topic: letters}
	r.Start(cfg)
	cause, _ := r.WaitRecords(letters, 1)[0].Headers.Get("kafka_dlt-exception-message")
	expect.Text(t, cause, "delivered the record 3 times")
	waitAcked(t, r, kafkatest.Accept, 1)
	expect.Equal(t, "calls", r.Count(), limit-1)
}

func TestALastDeliveryIsHandledIfNoRecovererWouldKeepIt(t *testing.T) {
	t.Parallel()
	for name, recoverer := range map[string]errorhandler.Recoverer{"none": nil, "Skip": errorhandler.Skip(), "Park": errorhandler.Park()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := atLastDelivery(t)
			cfg := config(r, nil)
			cfg.ErrorHandler.Recover = recoverer
			r.Start(cfg)
			waitAcked(t, r, kafkatest.Accept, 1)
			expect.List(t, "attempts", attempts(r, 0), 1, 2, 3)
			r.WaitLog("level=WARN", "at its last delivery", "offset=0")
			r.WaitLog("level=WARN", "set ErrorHandler.Recover to errorhandler.DeadLetter")
		})
	}
}

func TestALastDeliveryThatFailsIsParkedAndItsLossIsReported(t *testing.T) {
	t.Parallel()
	r := atLastDelivery(t)
	run := r.Start(config(r, func(context.Context, *listener.Record) error { return errorhandler.Permanent(errBad) }))
	run.WaitStatus(r.Partition(0), "a parked record", func(s container.PartitionStatus) bool { return s.Parked == 1 })
	run.Cancel()
	expect.Error(t, run.Wait(), "offset 0", "archives")
	r.WaitLog("level=ERROR", "the broker archives it", "offset=0", errBad.Error())
}

func TestAStopGoesOnRecoveringALastDelivery(t *testing.T) {
	t.Parallel()
	r := atLastDelivery(t)
	var times []time.Time
	var run *rig.Run
	cfg := config(r, nil)
	cfg.ErrorHandler.Recover = errorhandler.RecovererFunc(func(context.Context, errorhandler.Failure) error {
		if times = append(times, time.Now()); len(times) < 4 {
			run.Cancel()
			return context.Canceled
		}
		return nil
	})
	run = r.Prepare(cfg)
	expect.NoError(t, run.Go().Wait())
	expect.List(t, "accepted", acked(r, kafkatest.Accept), 0)
	if took := times[3].Sub(times[0]); took < 30*time.Millisecond {
		t.Errorf("three back-offs took %v", took)
	}
}

func TestFewRecordsAreHeldWhileNoneCanBeHandled(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*container.Config){
		"an outage": func(*container.Config) {},
		"Delay":     func(c *container.Config) { c.Delay = time.Hour },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 1)
			r.SetShareLimits(r.Group, lock, 5)
			r.Fill(r.Source, 0, 1000)
			cfg := config(r, nack)
			change(&cfg)
			run := r.Start(cfg)
			waitAcked(t, r, kafkatest.Renew, 1)
			if held := run.WaitAssigned(1)[0].InFlight; held > 150 {
				t.Errorf("%d records are held", held)
			}
		})
	}
}

func TestRecordsBehindASlowCallGoToAnotherMember(t *testing.T) {
	t.Parallel()
	const records, slow = 300, 100
	r := rig.New(t, 1)
	r.Fill(r.Source, 0, records)
	handler, release := blockOn(t, slow)
	first := r.Start(config(r, handler))
	r.WaitDelivered(slow + 1)
	first.WaitStatus(r.Partition(0), "records behind the call", func(s container.PartitionStatus) bool { return s.InFlight > 1 })
	r.Start(config(r, nil))
	waitAcked(t, r, kafkatest.Accept, records-1)
	release()
	r.WaitOffset(0, records)
	expect.Equal(t, "calls", r.Count(), records)
}

func TestARecordThatHoldsUpItsPartitionIsNamed(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	for range 30 {
		r.Fill(r.Source, 0, 100)
	}
	handler, release := blockOn(t, 0)
	cfg := config(r, handler)
	cfg.Workers = 16
	run := r.Start(cfg)
	r.WaitLog("holds up its partition", "offset=0", "offsets=2000")
	expect.Text(t, run.WaitAssigned(1)[0].Waiting, "until offset 0 is finished")
	release()
	r.WaitOffset(0, 3000)
}

func TestAnAckAfterItsLockIsLostStillCounts(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	r.SetShareLimits(r.Group, lock, 5)
	r.Fill(r.Source, 0, 1)
	wait, release := blockOn(t, 0)
	var ackErr atomic.Pointer[error]
	cfg := config(r, func(ctx context.Context, rec *listener.Record) error {
		err := errors.Join(wait(ctx, rec), rec.Ack())
		ackErr.Store(&err)
		return err
	})
	cfg.AckMode = ackmode.ManualImmediate
	r.Start(cfg)
	r.WaitDelivered(1)
	restore := r.Outage()
	r.WaitLog("record locks lost")
	release()
	testbed.Eventually(t, "the ack", func() bool { return ackErr.Load() != nil })
	expect.Error(t, *ackErr.Load(), "has not confirmed the ack")
	restore()
	r.WaitOffset(0, 1)
	expect.Equal(t, "calls", r.Count(), 1)
}
