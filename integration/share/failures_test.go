package share

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func deadLetters(r *rig.Rig, topic string) (values []string) {
	for _, rec := range r.Read(topic) {
		values = append(values, string(rec.Value))
	}
	return slices.Sorted(slices.Values(values))
}

func TestARecordThatAlwaysFailsIsDeadLettered(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	r.Fill(r.Source, 0, 5)
	cfg := config(r, func(_ context.Context, rec *listener.Record) error {
		switch rec.Offset {
		case 1:
			return errBad
		case 2:
			return errorhandler.Permanent(errBad)
		case 3:
			if rec.Attempt%2 == 0 {
				runtime.Goexit()
			}
			panic("oh no")
		}
		return nil
	})
	cfg.ErrorHandler.Recover, cfg.CreateTopics = errorhandler.DeadLetter{}, true
	r.Start(cfg)
	r.WaitOffset(0, 5)
	t.Cleanup(func() { r.DeleteTopic(r.Source + "-dlt") })
	expect.List(t, "dead letters", deadLetters(r, r.Source+"-dlt"), "1", "2", "3")
	expect.List(t, "attempts", attempts(r, 1), 1, 2, 3, 4, 5, 6, 7, 8, 9, 10) // twice the broker's limit
	expect.List(t, "attempts after a permanent error", attempts(r, 2), 1)
	expect.List(t, "accepted", acked(r, kafkatest.Accept), 0, 1, 2, 3, 4)
	expect.List(t, "released", acked(r, kafkatest.Release))
}

func TestARecordIsAcceptedOnlyOnceItsDeadLetterIsWritten(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	letters := r.Topic(1)
	r.Fill(r.Source, 0, 1)
	refused := r.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Topic: letters, Code: kafkatest.TopicAuthorizationFailed})
	cfg := config(r, func(context.Context, *listener.Record) error { return errorhandler.Permanent(errBad) })
	cfg.ErrorHandler.Recover = errorhandler.DeadLetter{Topic: letters}
	r.Start(cfg)
	refused.Wait(2)
	expect.List(t, "accepted", acked(r, kafkatest.Accept))
	refused.Clear()
	r.WaitOffset(0, 1)
	expect.List(t, "dead letters", deadLetters(r, letters), "0")
}

func TestABatchFindsItsBadRecord(t *testing.T) {
	t.Parallel()
	for name, blame := range map[string]func(i int) error{
		"by its index": func(i int) error { return listener.FailedAt(i, errBad) },
		"by splitting": func(int) error { return errBad },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 1)
			letters := r.Topic(1)
			r.Fill(r.Source, 0, 8)
			cfg := config(r, nil)
			cfg.Handler, cfg.BatchHandler = nil, r.BatchHandler(func(_ context.Context, rs []*listener.Record) error {
				if i := slices.IndexFunc(rs, func(rec *listener.Record) bool { return rec.Offset == 5 }); i >= 0 {
					return blame(i)
				}
				return nil
			})
			cfg.ErrorHandler.Attempts, cfg.ErrorHandler.Recover = 2, errorhandler.DeadLetter{Topic: letters}
			r.Start(cfg)
			r.WaitOffset(0, 8)
			expect.List(t, "dead letters", deadLetters(r, letters), "5")
			if name == "by its index" {
				expect.List(t, "attempts of a record before it", attempts(r, 4), 1)
				expect.List(t, "its attempts", attempts(r, 5), 1, 2)
			}
		})
	}
}

func TestWithoutARecovererRunEndsAndTheRecordStays(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	r.Fill(r.Source, 0, 1)
	cfg := config(r, func(context.Context, *listener.Record) error { return errBad })
	cfg.ErrorHandler.Attempts = 2
	err := r.Start(cfg).Wait()
	expect.Is(t, err, errBad)
	expect.Error(t, err, "offset 0", "Recover is not set")
	r.Start(config(r, nil))
	r.WaitOffset(0, 1)
	expect.List(t, "attempts", attempts(r, 0), 1, 2, 2)
}

func TestAParkedRecordKeepsItsLockUntilItIsSkipped(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	r.SetShareLimits(r.Group, lock, 5)
	r.Fill(r.Source, 0, 3)
	cfg := config(r, func(_ context.Context, rec *listener.Record) error {
		if rec.Offset == 1 {
			return errBad
		}
		return nil
	})
	cfg.ErrorHandler.Attempts, cfg.ErrorHandler.Recover = 1, errorhandler.Park()
	run := r.Start(cfg)
	s := run.WaitStatus(r.Partition(0), "a parked record", func(s container.PartitionStatus) bool { return s.Parked == 1 })
	expect.Text(t, s.Waiting, "offset 1 is parked", errBad.Error())
	waitAcked(t, r, kafkatest.Renew, 4)
	expect.NoError(t, run.Skip(t.Context(), r.Partition(0), 1))
	r.WaitOffset(0, 3)
	expect.List(t, "deliveries", r.Offsets(0), 0, 1, 2)
	if err := run.Seek(t.Context(), container.Beginning(), r.Partition(0)); err == nil || errors.Is(err, container.ErrNotAssigned) {
		t.Errorf("Seek returned %v", err)
	}
}

func TestRecordsThatKeepFailingStarveNoOther(t *testing.T) {
	t.Parallel()
	for _, breaker := range []int{0, 2} {
		r := rig.New(t, 1)
		r.Fill(r.Source, 0, 3)
		cfg := config(r, func(_ context.Context, rec *listener.Record) error {
			if rec.Offset < 3 {
				time.Sleep(50 * time.Millisecond) // longer than the back-off, so another is always due
				return listener.Nack(0, errDown)
			}
			return nil
		})
		cfg.ErrorHandler.Breaker = breaker
		r.Start(cfg)
		r.WaitDelivered(4)
		r.Fill(r.Source, 0, 2)
		waitAcked(t, r, kafkatest.Accept, 2)
	}
}
