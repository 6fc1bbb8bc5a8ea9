package share

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// lock is long enough for a renewal to get through on a loaded machine.
const lock = 2 * time.Second

// With a limit of 2, a second delivery would go to the dead-letter topic, and a second
// member is there to take it.
func TestLocksOutlastACallAndAnOutage(t *testing.T) {
	t.Parallel()
	for name, handle := range map[string]func(since time.Duration) error{
		"a call of three locks": func(time.Duration) error { time.Sleep(3 * lock); return nil },
		"an outage of ten locks": func(since time.Duration) error {
			if since < 10*lock {
				return listener.Nack(0, errDown)
			}
			return nil
		},
		"a back-off of two locks": func(since time.Duration) error {
			if since < 2*lock {
				return listener.Nack(2*lock, errDown)
			}
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const records = 4
			r := rig.New(t, 1)
			r.SetShareLimits(r.Group, lock, 2)
			letters := r.Topic(1)
			var handled atomic.Int64
			cfg := config(r, func(_ context.Context, rec *listener.Record) error {
				err := handle(time.Since(rec.Timestamp))
				if err == nil {
					handled.Add(1)
				}
				return err
			})
			cfg.Workers, cfg.Concurrency = records, 2
			cfg.ErrorHandler.Breaker, cfg.ErrorHandler.Recover = 3, errorhandler.DeadLetter{Topic: letters}
			run := r.Start(cfg)
			run.WaitAssigned(1)
			r.Fill(r.Source, 0, records)
			r.WaitOffset(0, records)
			run.Stop()
			expect.Equal(t, "records handled", handled.Load(), records)
			expect.Equal(t, "dead letters", len(r.Read(letters)), 0)
			for _, rec := range r.Delivered() {
				expect.Equal(t, "Attempt", rec.Attempt, 1)
			}
			expect.List(t, "accepted", acked(r, kafkatest.Accept), 0, 1, 2, 3)
		})
	}
}

func TestACallThatOutlivesItsConnectionIsNotRepeated(t *testing.T) {
	t.Parallel()
	for _, returnsFirst := range []bool{true, false} {
		r := rig.New(t, 1)
		r.SetShareLimits(r.Group, lock, 5)
		r.Fill(r.Source, 0, 1)
		handler, release := blockOn(t, 0)
		cfg := config(r, handler)
		cfg.Workers = 2
		run := r.Start(cfg)
		r.WaitDelivered(1)
		restore := r.Outage()
		r.WaitLog("record locks lost")
		if returnsFirst {
			release()
			run.WaitStatus(r.Partition(0), "the call's end", func(s container.PartitionStatus) bool { return s.InFlight == 0 })
		}
		renewals := len(acked(r, kafkatest.Renew))
		if restore(); !returnsFirst {
			waitAcked(t, r, kafkatest.Renew, renewals+1)
			release()
		}
		r.WaitOffset(0, 1)
		expect.List(t, "deliveries", r.Offsets(0), 0)
	}
}

func TestNothingIsLostWhenAcksGoWrong(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]kafkatest.Fault{
		"an answer is dropped": {DropAnswer: true},
		"a session is refused": {Code: 122}, // SHARE_SESSION_NOT_FOUND
		"an ack comes late":    {Delay: 3 * lock / 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const records = 50
			r := rig.New(t, 1)
			r.SetShareLimits(r.Group, lock, 5)
			r.Fill(r.Source, 0, records)
			fault.On, fault.Times = kafkatest.OnAck, 2
			injected := r.Inject(fault)
			cfg := config(r, nil)
			cfg.Workers = 4
			r.Start(cfg)
			r.WaitOffset(0, records)
			expect.Equal(t, "faults", injected.Hits(), 2)
			for offset := range int64(records) {
				if len(attempts(r, offset)) == 0 {
					t.Errorf("offset %d was never delivered", offset)
				}
			}
		})
	}
}

func TestAMemberThatWasPutOutJoinsAgain(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	run := r.Start(config(r, nil))
	run.WaitAssigned(1)
	r.Inject(kafkatest.Fault{On: kafkatest.OnHeartbeat, Code: kafkatest.UnknownMemberID, Times: 1}).Wait(1)
	r.AddPartitions(r.Source, 1)
	r.Fill(r.Source, 1, 1)
	r.WaitOffset(1, 1)

	restore := r.Outage()
	testbed.Eventually(t, "the container to notice", func() bool { return strings.Contains(fmt.Sprint(run.Ready()), "no broker answers") })
	expect.NoError(t, run.Live())
	restore()
	r.Fill(r.Source, 0, 1)
	r.WaitOffset(0, 1)
	testbed.Eventually(t, "readiness", func() bool { return run.Ready() == nil })
}

func TestAStopFinishesItsCallsAndReleasesTheRest(t *testing.T) {
	t.Parallel()
	const records = 3
	r := rig.New(t, 1)
	r.Fill(r.Source, 0, records)
	handler, release := blockOn(t, records-1)
	cfg := config(r, func(ctx context.Context, rec *listener.Record) error {
		if rec.Offset < records-1 {
			return listener.Nack(time.Hour, errDown)
		}
		return handler(ctx, rec)
	})
	run := r.Start(cfg)
	r.WaitDelivered(records)
	run.Cancel()

	r.Start(config(r, nil)) // it gets the others while the first still drains
	waitAcked(t, r, kafkatest.Accept, records-1)
	expect.List(t, "released", acked(r, kafkatest.Release), 0, 1)
	expect.List(t, "attempts of a released record", attempts(r, 0), 1, 2)
	release()
	run.Stop()
	expect.List(t, "accepted", acked(r, kafkatest.Accept), 0, 1, 2)
	expect.List(t, "attempts of the running one", attempts(r, 2), 1)
}

func TestACallThatOutlastsTheDrainIsDeliveredAgain(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	r.Fill(r.Source, 0, 1)
	handler, _ := blockOn(t, 0)
	cfg := config(r, handler)
	cfg.DrainTimeout = 50 * time.Millisecond
	run := r.Start(cfg)
	r.WaitDelivered(1)
	run.Stop()
	r.WaitLog("DrainTimeout passed")
	expect.List(t, "accepted", acked(r, kafkatest.Accept))
	r.Start(config(r, nil))
	r.WaitOffset(0, 1)
	expect.List(t, "deliveries", r.Offsets(0), 0, 0)
}

func TestAStopSaysWhenItsAcksAreNotConfirmed(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	r.Fill(r.Source, 0, 1)
	held := r.Inject(kafkatest.Fault{On: kafkatest.OnAck, Hold: true})
	cfg := config(r, nil)
	cfg.CommitTimeout, cfg.DrainTimeout = 100*time.Millisecond, 100*time.Millisecond
	run := r.Start(cfg)
	held.Wait(1)
	run.Cancel()
	expect.Error(t, run.Wait(), "offset 0 is finished", "CommitTimeout")
}
