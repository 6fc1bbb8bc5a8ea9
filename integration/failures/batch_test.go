package failures

import (
	"context"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
)

func TestASplitFindsKBadRecordsInAboutKLogNCalls(t *testing.T) {
	t.Parallel()
	const n, attempts = 500, 3
	for _, k := range []int{1, 3, 20, n} {
		t.Run(fmt.Sprint(k), func(t *testing.T) {
			f := setUp(t, 2)
			bad := rand.New(rand.NewPCG(1, uint64(k))).Perm(n)[:k]
			var handled testbed.List[int64]
			cfg := f.batchConfig(attempts, func(_ context.Context, rs []*listener.Record) error {
				if slices.ContainsFunc(rs, func(r *listener.Record) bool { return slices.Contains(bad, int(r.Offset)) }) {
					return errBoom
				}
				for _, r := range rs {
					handled.Add(r.Offset)
				}
				return nil
			})
			cfg.AsyncCommits = true
			run, _ := f.startWithOnePoll(cfg, n)
			f.WaitOffset(0, n)
			run.Stop()

			var good []int64
			var names []string
			for offset := range int64(n) {
				if slices.Contains(bad, int(offset)) {
					names = append(names, rig.Name(0, offset))
				} else {
					good = append(good, offset)
				}
			}
			expect.List(t, "handled", handled.All(), good...)
			expect.Equal(t, "recovered", f.recoveries(), strings.Join(names, " "))
			calls := f.Deliveries()
			if most := attempts + min(2*k*bits.Len(n), 2*n); len(calls) > most {
				t.Errorf("%d calls, want at most %d", len(calls), most)
			}
			for i, call := range calls {
				expect.Equal(t, "Attempt, which a split does not raise", call.Records[0].Attempt, min(i+1, attempts))
			}
		})
	}
}

func TestWhatFollowsABatchError(t *testing.T) {
	t.Parallel()
	nack := listener.Nack(time.Millisecond, errBoom)
	const whole = "[A0 A1 A2 A3] "
	for _, c := range []struct {
		name      string
		errs      []error // of the first calls
		trace     string
		recovered string
	}{
		{"a plain error finishes nothing", []error{errBoom}, whole + whole + "C{A4}", ""},
		{"a nack never splits", []error{nack, nack, nack}, strings.Repeat(whole, 4) + "C{A4}", ""},
		{"FailedAt finishes those before it", []error{listener.FailedAt(3, errBoom)}, whole + "C{A3} [A3] C{A4}", ""},
		{"FailedAt survives wrapping", []error{fmt.Errorf("saving: %w", listener.FailedAt(3, errBoom))}, whole + "C{A3} [A3] C{A4}", ""},
		{
			"FailedAt may nack", []error{listener.FailedAt(2, nack), listener.FailedAt(0, nack), listener.FailedAt(0, nack)},
			whole + "C{A2} [A2 A3] [A2 A3] [A2 A3] C{A4}", "",
		},
		{"FailedAt may be permanent", []error{listener.FailedAt(1, errorhandler.Permanent(errBoom))}, whole + "C{A1} C{A2} [A2 A3] C{A4}", "A1"},
		{
			"only the blamed record uses an attempt", []error{listener.FailedAt(1, errBoom), listener.FailedAt(1, errBoom)},
			whole + "C{A1} [A1 A2 A3] C{A2} [A2 A3] C{A4}", "",
		},
		{"an index past the end blames all", []error{listener.FailedAt(4, errBoom)}, whole + whole + "C{A4}", ""},
		{"a negative index blames all", []error{listener.FailedAt(-1, errBoom)}, whole + whole + "C{A4}", ""},
		{"a permanent error splits at once", []error{errorhandler.Permanent(errBoom)}, whole + "[A0 A1] C{A2} [A2 A3] C{A4}", ""},
		{
			"an outage during a split recovers nothing", []error{errBoom, errBoom, nack, nack},
			whole + whole + "[A0 A1] [A0 A1] [A0 A1] C{A2} [A2 A3] C{A4}", "",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := setUp(t, 2)
			var calls atomic.Int32
			run, trace := f.startWithOnePoll(f.batchConfig(2, func(context.Context, []*listener.Record) error {
				if i := int(calls.Add(1)) - 1; i < len(c.errs) {
					return c.errs[i]
				}
				return nil
			}), 4)
			f.WaitOffset(0, 4)
			run.Stop()
			expect.Equal(t, "trace", trace(), c.trace)
			expect.Equal(t, "recovered", f.recoveries(), c.recovered)
		})
	}
}

func TestAfterFailedAtTheOtherPartitionsGoOn(t *testing.T) {
	f := setUp(t, 4)
	cfg := f.batchConfig(0, oneByOne(failing("B0", 1, errBoom)))
	cfg.ErrorHandler.BackOff = every(time.Hour)
	run, trace := f.startWithOnePoll(cfg, 2, 2, 2)
	f.WaitOffset(2, 2)
	run.Stop()
	expect.Equal(t, "trace", trace(), "[A0 A1 B0 B1 C0 C1] C{A2} [C0 C1] C{C2}")
}

func TestAHandlerThatChangesItsBatchCannotMisleadARetry(t *testing.T) {
	f := setUp(t, 1)
	f.Fill(f.Source, 0, 3)
	var seen testbed.List[string]
	cfg := f.batchConfig(2, nil)
	cfg.BatchHandler = listener.BatchHandlerFunc(func(_ context.Context, rs []*listener.Record) error {
		bad := slices.IndexFunc(rs, func(r *listener.Record) bool { return r.Offset == 1 })
		for _, r := range rs {
			seen.Add(name(r) + "=" + string(r.Value))
			*r = listener.Record{Offset: 99}
		}
		if clear(rs); bad >= 0 {
			return listener.FailedAt(bad, errBoom)
		}
		return nil
	})
	f.consume(cfg, 3)
	expect.List(t, "seen", slices.Compact(slices.Sorted(slices.Values(seen.All()))), "A0=0", "A1=1", "A2=2")
	expect.Equal(t, "recovered", f.recoveries(), "A1")
	expect.Equal(t, "commit", f.committed(), 3)
}
