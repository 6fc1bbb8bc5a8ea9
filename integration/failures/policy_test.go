package failures

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestWhatThePolicyMakesOfAnError(t *testing.T) {
	t.Parallel()
	twoDelays := func() backoff.BackOff { return backoff.WithMaxRetries(backoff.NewConstantBackOff(time.Millisecond), 2) }
	isEOF := func(err error) bool { return errors.Is(err, io.EOF) }
	wrap := func(err error) error { return fmt.Errorf("charging: %w", err) }
	for _, c := range []struct {
		name      string
		policy    errorhandler.Policy
		err       error // of the first five calls
		attempts  []int
		recovered bool
	}{
		{"attempts are counted", errorhandler.Policy{Attempts: 3}, errBoom, []int{1, 2, 3}, true},
		{"the last attempt may succeed", errorhandler.Policy{Attempts: 6}, errBoom, []int{1, 2, 3, 4, 5, 6}, false},
		{"a nack uses no attempt", errorhandler.Policy{Attempts: 1}, wrap(listener.Nack(time.Millisecond, errBoom)), []int{1, 1, 1, 1, 1, 1}, false},
		{"a nack outlasts the back-off", errorhandler.Policy{Attempts: 1, BackOff: twoDelays}, listener.Nack(0, nil), []int{1, 1, 1, 1, 1, 1}, false},
		{"an outage is a nack", errorhandler.Policy{Attempts: 1, Outage: isEOF}, wrap(io.EOF), []int{1, 1, 1, 1, 1, 1}, false},
		{"another error is no outage", errorhandler.Policy{Attempts: 2, Outage: isEOF}, errBoom, []int{1, 2}, true},
		{"not retryable", errorhandler.Policy{Retryable: isEOF}, errBoom, []int{1}, true},
		{"retryable", errorhandler.Policy{Attempts: 2, Retryable: isEOF}, wrap(io.EOF), []int{1, 2}, true},
		{"permanent", errorhandler.Policy{Retryable: func(error) bool { panic("asked") }}, wrap(errorhandler.Permanent(errBoom)), []int{1}, true},
		{"backoff.Stop uses up the attempts", errorhandler.Policy{BackOff: twoDelays}, errBoom, []int{1, 2, 3}, true},
		{"Forever outlasts the back-off", errorhandler.Policy{Attempts: errorhandler.Forever, BackOff: twoDelays}, errBoom, []int{1, 2, 3, 4, 5, 6}, false},
		{"Forever ends at a permanent error", errorhandler.Policy{Attempts: errorhandler.Forever}, errorhandler.Permanent(errBoom), []int{1}, true},
		{"a context error without a stop is a failure", errorhandler.Policy{Attempts: 2}, context.Canceled, []int{1, 2}, true},
		{"a nil back-off is the default", errorhandler.Policy{Attempts: 2, BackOff: func() backoff.BackOff { return nil }}, errBoom, []int{1, 2}, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := setUp(t, 1)
			f.Fill(f.Source, 0, 1)
			var attempts testbed.List[int]
			cfg := f.config(0, func(_ context.Context, r *listener.Record) error {
				if attempts.Add(r.Attempt) <= 5 {
					return c.err
				}
				return nil
			})
			cfg.ErrorHandler = c.policy
			if cfg.ErrorHandler.Recover = f; c.policy.BackOff == nil {
				cfg.ErrorHandler.BackOff = every(0)
			}
			f.consume(cfg, 1)
			expect.List(t, "attempts", attempts.All(), c.attempts...)
			expect.Equal(t, "recovered", f.recoveries() == "A0", c.recovered)
			expect.Equal(t, "logged", f.Log.Lines("topic="+f.Source, "partition=0", "offset=0", "error=") != nil, true)
		})
	}
}

func TestNoRetryComesEarly(t *testing.T) {
	t.Parallel()
	const delay = 80 * time.Millisecond
	once := func() backoff.BackOff { return backoff.WithMaxRetries(backoff.NewConstantBackOff(delay), 1) }
	for kind, c := range map[string]struct {
		backOff func() backoff.BackOff
		err     error
	}{
		"the default back-off":   {nil, errBoom},
		"the last delay repeats": {once, errBoom},
		"a nack's own delay":     {every(0), listener.Nack(delay, errBoom)},
		"a nack without a delay": {every(delay), listener.Nack(0, errBoom)},
	} {
		t.Run(kind, func(t *testing.T) {
			f := setUp(t, 1)
			f.Fill(f.Source, 0, 1)
			cfg := f.config(errorhandler.Forever, always(c.err))
			cfg.ErrorHandler.BackOff = c.backOff
			f.Start(cfg)
			f.WaitDelivered(4)
			ds := f.Deliveries()
			for i := 1; i < len(ds); i++ {
				if gap := ds[i].Time.Sub(ds[i-1].Time); gap < delay {
					t.Errorf("retry %d came after %v, want at least %v", i, gap, delay)
				}
			}
		})
	}
}

func TestEachRecordHasABackOffOfItsOwn(t *testing.T) {
	f := setUp(t, 1)
	f.Fill(f.Source, 0, 2)
	cfg := f.config(0, always(errBoom))
	cfg.ErrorHandler.BackOff = func() backoff.BackOff { return backoff.WithMaxRetries(&backoff.ZeroBackOff{}, 1) }
	f.consume(cfg, 2)
	expect.Equal(t, "deliveries", f.attempts(), "A0#1 A0#2 A1#1 A1#2")
}

func TestAWaitingRecordHoldsUpOnlyItsPartitionAndNoStop(t *testing.T) {
	f := setUp(t, 2)
	f.Fill(f.Source, 0, 3)
	cfg := f.config(0, failing("A1", 1, errBoom))
	cfg.ErrorHandler.BackOff, cfg.DrainTimeout = every(time.Hour), time.Hour
	run := f.Start(cfg)
	f.WaitOffset(0, 1)
	f.Fill(f.Source, 1, 1000)
	f.WaitOffset(1, 1000)
	run.Stop()
	expect.List(t, "delivered", f.Offsets(0), 0, 1)
	expect.Equal(t, "commit", f.committed(), 1)
}

func TestABackOffBeyondTheMaxPollIntervalKeepsTheMembership(t *testing.T) {
	f := setUp(t, 1)
	f.Fill(f.Source, 0, 2)
	cfg := f.config(0, failing("A0", 1, errBoom))
	var events testbed.List[string]
	cfg.ErrorHandler.BackOff = every(shortenMembership(&cfg, &events) + time.Second)
	f.Start(cfg)
	f.WaitOffset(0, 2)
	expect.Equal(t, "deliveries", f.attempts(), "A0#1 A0#2 A1#1")
	expect.List(t, "rebalances", events.All(), "assigned")
}

func TestAPanicIsAFailureWithItsStack(t *testing.T) {
	f := setUp(t, 1)
	f.Fill(f.Source, 0, 3)
	f.consume(f.config(2, func(_ context.Context, r *listener.Record) error {
		switch r.Offset {
		case 0:
			panic("no such account")
		case 1:
			runtime.Goexit()
		}
		return nil
	}), 3)
	expect.Equal(t, "deliveries", f.attempts(), "A0#1 A0#2 A1#1 A1#2 A2#1")
	expect.Equal(t, "recovered", f.recoveries(), "A0 A1")
	p, ok := errors.AsType[*listener.PanicError](f.recovered.All()[0].Err)
	if !ok || p.Value != "no such account" || !strings.Contains(string(p.Stack), t.Name()) {
		t.Errorf("got %#v, want the panic with its stack", p)
	}
	expect.Equal(t, "the stack is logged", f.Log.Lines("no such account", "policy_test.go") != nil, true)
}

func TestHandlerTimeoutIsAFailureOfEachCall(t *testing.T) {
	f := setUp(t, 1)
	f.Fill(f.Source, 0, 2)
	cfg := f.config(2, func(ctx context.Context, r *listener.Record) error {
		if <-ctx.Done(); r.Offset == 0 {
			return ctx.Err()
		}
		return nil // late, but done
	})
	cfg.HandlerTimeout = 10 * time.Millisecond
	cfg.ErrorHandler.Recover = errorhandler.RecovererFunc(func(ctx context.Context, failure errorhandler.Failure) error {
		expect.Equal(t, "the recoverer's context", ctx.Err(), nil)
		expect.Equal(t, "the failure is the deadline", errors.Is(failure.Err, context.DeadlineExceeded), true)
		return f.Recover(ctx, failure)
	})
	f.consume(cfg, 2)
	expect.Equal(t, "deliveries", f.attempts(), "A0#1 A0#2 A1#1")
	expect.Equal(t, "recovered", f.recoveries(), "A0")
}

func TestThePolicyCanEndRun(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*errorhandler.Policy){
		"stop requested": func(p *errorhandler.Policy) {
			p.Recover = errorhandler.RecovererFunc(func(_ context.Context, f errorhandler.Failure) error { return errorhandler.Stop(f.Err) })
		},
		"Retryable": func(p *errorhandler.Policy) { p.Retryable = func(error) bool { panic("oops") } },
		"Outage":    func(p *errorhandler.Policy) { p.Outage = func(error) bool { panic("oops") } },
	} {
		t.Run(want, func(t *testing.T) {
			f := setUp(t, 1)
			f.Fill(f.Source, 0, 3)
			cfg := f.config(1, failing("A1", 1, errBoom))
			change(&cfg.ErrorHandler)
			expect.Error(t, f.Start(cfg).Wait(), want, "offset 1", "boom")
			expect.Equal(t, "trace", f.Trace(), "A0 A1 C{A1}")
		})
	}
}

func TestAnAckedRecordStaysFinishedIfItsCallFails(t *testing.T) {
	f := setUp(t, 1)
	f.Fill(f.Source, 0, 2)
	cfg := f.config(2, func(_ context.Context, r *listener.Record) error { return errors.Join(r.Ack(), errBoom) })
	cfg.AckMode = ackmode.Manual
	f.consume(cfg, 2)
	expect.Equal(t, "deliveries", f.attempts(), "A0#1 A1#1")
	expect.Equal(t, "recovered", f.recoveries(), "")
	expect.Equal(t, "log lines", len(f.Log.Lines("boom")), 2)
}

func TestACallThatAStopCutsShortIsNoFailure(t *testing.T) {
	f := setUp(t, 1)
	f.Fill(f.Source, 0, 3)
	dlt := f.beside("-dlt", 1)
	cfg := f.config(1, func(ctx context.Context, r *listener.Record) error {
		if r.Offset == 1 {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	cfg.ErrorHandler.Recover, cfg.DrainTimeout = errorhandler.DeadLetter{}, 20*time.Millisecond
	run := f.Start(cfg)
	f.WaitDelivered(2)
	run.Stop()
	expect.Equal(t, "trace", f.Trace(), "A0 A1 C{A1}")
	expect.Equal(t, "dead letters", len(f.Read(dlt)), 0)
}

func TestAnOldOwnerWritesNoDeadLetter(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, protocol kafkatest.Protocol) {
		f := &fixture{Rig: rig.New(t, 2), t: t}
		f.Protocol = protocol
		dlt := f.beside("-dlt", 2)
		f.Fill(f.Source, 0, 1)
		f.Fill(f.Source, 1, 1)

		var moved atomic.Int32
		taken := make(chan struct{})
		old := f.config(1, func(_ context.Context, r *listener.Record) error {
			if <-taken; r.Partition == moved.Load() {
				return errBoom
			}
			return nil
		})
		old.ErrorHandler.Recover, old.Workers, old.DrainTimeout = errorhandler.DeadLetter{}, 2, 20*time.Millisecond
		first := f.Start(old)
		f.WaitDelivered(2)
		second := f.Start(f.config(1, func(_ context.Context, r *listener.Record) error {
			moved.Store(r.Partition)
			close(taken)
			return nil
		}))
		f.WaitOffset(0, 1)
		f.WaitOffset(1, 1)
		first.WaitStatus(f.Partition(1-moved.Load()), "the partition that stayed", func(s container.PartitionStatus) bool { return s.InFlight == 0 })
		first.Stop()
		second.Stop()
		expect.Equal(t, "dead letters", len(f.Read(dlt)), 0)
		expect.Equal(t, "recovered", f.recoveries(), "")
	})
}
