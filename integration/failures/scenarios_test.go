package failures

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

// These are Spring Kafka's error scenarios. Where the trace is not Spring's, a comment says why.
func TestScenarios(t *testing.T) {
	t.Parallel()
	const forGood = 1 << 20
	for _, s := range []struct {
		name      string
		poll      []int
		mode      ackmode.Mode
		attempts  int
		handler   listener.HandlerFunc
		batch     listener.BatchHandlerFunc
		trace     string
		recovered string
	}{{
		// Retries and new records take turns.
		name: "a record fails twice in RECORD", poll: []int{2, 2, 2}, mode: ackmode.Record, handler: failing("B1", 2, errBoom),
		trace: "A0 C{A1} A1 C{A2} B0 C{B1} B1 B1 C0 C{C1} B1 C{B2} C1 C{C2}",
	}, {
		name: "a record fails once in BATCH", poll: []int{2, 2, 2}, handler: failing("B1", 1, errBoom),
		trace: "A0 A1 B0 B1 C{A2,B1} B1 C0 C1 C{B2,C2}",
	}, {
		// A recovery does not end a cycle.
		name: "a record always fails", poll: []int{3}, handler: failing("A1", forGood, errBoom),
		trace: "A0 A1 C{A1} " + strings.Repeat("A1 ", 9) + "A2 C{A3}", recovered: "A1",
	}, {
		name: "an error is permanent", poll: []int{3}, handler: failing("A1", forGood, errorhandler.Permanent(errBoom)),
		trace: "A0 A1 A2 C{A3}", recovered: "A1",
	}, {
		name: "a recovery needs no ack in MANUAL", poll: []int{1}, mode: ackmode.Manual, attempts: 1, handler: always(errBoom),
		trace: "A0 C{A1}", recovered: "A0",
	}, {
		// Spring commits this only with commitRecovered.
		name: "a recovery needs no ack in MANUAL_IMMEDIATE", poll: []int{1}, mode: ackmode.ManualImmediate, attempts: 1, handler: always(errBoom),
		trace: "A0 C{A1}", recovered: "A0",
	}, {
		// Spring would start counting again, for ever.
		name: "the error changes", poll: []int{1}, attempts: 3,
		handler: func(_ context.Context, r *listener.Record) error { return []error{errBoom, io.EOF}[r.Attempt%2] },
		trace:   "A0 A0 A0 C{A1}", recovered: "A0",
	}, {
		name: "a batch always blames one record", poll: []int{6}, attempts: 2, batch: oneByOne(failing("A2", forGood, errBoom)),
		trace: "[A0 A1 A2 A3 A4 A5] C{A2} [A2 A3 A4 A5] C{A3} [A3 A4 A5] C{A6}", recovered: "A2",
	}, {
		// The retry holds only the blamed record's partition.
		name: "a batch blames one record once", poll: []int{2, 2, 2}, batch: oneByOne(failing("B1", 1, errBoom)),
		trace: "[A0 A1 B0 B1 C0 C1] C{A2,B1} [B1] C{B2} [C0 C1] C{C2}",
	}, {
		// The batch is split, not recovered whole.
		name: "a batch always fails", poll: []int{1, 1}, attempts: 4,
		batch: func(context.Context, []*listener.Record) error { return errBoom },
		trace: strings.Repeat("[A0 B0] ", 4) + "[A0] C{A1} [B0] C{B1}", recovered: "A0 B0",
	}} {
		t.Run(s.name, func(t *testing.T) {
			f := setUp(t, len(s.poll)+1)
			cfg := f.config(s.attempts, s.handler)
			if s.batch != nil {
				cfg = f.batchConfig(s.attempts, s.batch)
			}
			cfg.AckMode = s.mode
			run, trace := f.startWithOnePoll(cfg, s.poll...)
			for p, n := range s.poll {
				f.WaitOffset(int32(p), int64(n))
			}
			run.Stop()
			expect.Equal(t, "trace", trace(), s.trace)
			expect.Equal(t, "recovered", f.recoveries(), s.recovered)
		})
	}
}

func TestStopCommitsWhatCameBeforeAndNothingElse(t *testing.T) {
	f := setUp(t, 4)
	cfg := f.config(0, failing("B1", 1, errorhandler.Stop(errBoom)))
	cfg.AckMode = ackmode.Record
	run, trace := f.startWithOnePoll(cfg, 2, 2, 2)
	err := run.Wait()
	expect.Equal(t, "Run wraps the cause", errors.Is(err, errBoom), true)
	expect.Error(t, err, f.Partition(1).String(), "offset 1")
	expect.Equal(t, "trace", trace(), "A0 C{A1} A1 C{A2} B0 C{B1} B1")
	expect.Equal(t, "recovered", f.recoveries(), "")
}

func TestAFailingRecovererIsRetriedWithoutTheHandler(t *testing.T) {
	t.Parallel()
	for kind, fail := range map[string]func() error{
		"error":     func() error { return io.EOF },
		"permanent": func() error { return errorhandler.Permanent(io.EOF) },
		"nack":      func() error { return listener.Nack(0, io.EOF) },
		"panic":     func() error { panic(io.EOF) },
	} {
		t.Run(kind, func(t *testing.T) {
			f := setUp(t, 1)
			f.Fill(f.Source, 0, 2)
			cfg := f.config(3, failing("A0", 3, errBoom))
			cfg.ErrorHandler.Recover = errorhandler.RecovererFunc(func(_ context.Context, failure errorhandler.Failure) error {
				if f.recovered.Add(failure) <= 5 {
					expect.Equal(t, "commits before the recovery", f.CommitTrace(), "")
					return fail()
				}
				return nil
			})
			f.consume(cfg, 2)
			expect.Equal(t, "deliveries", f.attempts(), "A0#1 A0#2 A0#3 A1#1")
			expect.Equal(t, "calls of the recoverer", f.recoveries(), "A0 A0 A0 A0 A0 A0")
			for _, failure := range f.recovered.All() {
				if !errors.Is(failure.Err, errBoom) || failure.Group != f.Group || failure.Record.Attempt != 3 {
					t.Errorf("the recoverer got %v in group %s on attempt %d", failure.Err, failure.Group, failure.Record.Attempt)
				}
			}
			expect.Equal(t, "log lines", len(f.Log.Lines("recovery failed", "offset=0", "EOF")), 5)
		})
	}
}

// Spring would recover the whole batch again, A0 twice.
func TestARecovererThatFailsInASplitRepeatsNoRecovery(t *testing.T) {
	f := setUp(t, 3)
	cfg := f.batchConfig(1, func(context.Context, []*listener.Record) error { return errBoom })
	var calls atomic.Int32
	cfg.ErrorHandler.Recover = errorhandler.RecovererFunc(func(ctx context.Context, failure errorhandler.Failure) error {
		if calls.Add(1) == 2 {
			return io.EOF
		}
		return f.Recover(ctx, failure)
	})
	run, trace := f.startWithOnePoll(cfg, 1, 1)
	f.WaitOffset(1, 1)
	run.Stop()
	expect.Equal(t, "trace", trace(), "[A0 B0] [A0] C{A1} [B0] C{B1}")
	expect.Equal(t, "recovered", f.recoveries(), "A0 B0")
}
