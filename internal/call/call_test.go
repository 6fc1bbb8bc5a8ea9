package call_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/call"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/logging"
	"github.com/harken/harken/internal/telemetry"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

var errDeclined = errors.New("declined")

// A scope holds what each call sends, as a transaction does.
type scope struct {
	last  *listener.Record
	sends []delivery.Outgoing
	err   error // with which it fails a call that has succeeded
}

func (s *scope) Send(_ context.Context, ms []delivery.Outgoing) error {
	s.sends = append(s.sends, ms...)
	return nil
}

func (s *scope) Run(ctx context.Context, in call.Invocation) ([]delivery.Outgoing, error) {
	s.last, s.sends = in.Last, nil
	if err := in.Run(delivery.WithSender(ctx, s)); err != nil {
		return s.sends, err
	}
	return s.sends, s.err
}

type fixture struct {
	call.Caller
	scope scope
	log   strings.Builder
}

func newFixture(policy errorhandler.Policy, h listener.HandlerFunc) *fixture {
	f := new(fixture)
	f.Caller = call.Caller{
		Handler: h, Plan: &failure.Plan{Policy: policy, Group: "billing"}, Scope: &f.scope,
		Telemetry: telemetry.New(telemetry.Config{}), Log: logging.New(slog.New(slog.NewTextHandler(&f.log, nil))),
	}
	return f
}

func order(offset int64) *listener.Record {
	return &listener.Record{Topic: "orders", Offset: offset, Attempt: 3}
}

func TestOnlyACallThatSucceedsInItsScopeKeepsItsSends(t *testing.T) {
	for name, c := range map[string]struct {
		ofHandler, ofScope error
		verdict            failure.Verdict
		sends              int
	}{
		"success":           {nil, nil, failure.Success, 1},
		"the handler fails": {errorhandler.Permanent(errDeclined), nil, failure.Permanent, 0},
		"the scope fails":   {nil, listener.Nack(0, errDeclined), failure.Outage, 0},
	} {
		f := newFixture(errorhandler.Policy{}, func(ctx context.Context, _ *listener.Record) error {
			return errors.Join(listener.Send(ctx, listener.Message{Topic: "invoices"}), c.ofHandler)
		})
		f.scope.err = c.ofScope
		o := f.Handle(t.Context(), order(0))
		expect.Equal(t, name+": the verdict", o.Verdict, c.verdict)
		expect.Equal(t, name+": sends", len(o.Sends), c.sends)
	}
}

func TestABatchsScopeIsGivenItsLastRecord(t *testing.T) {
	f, batch := newFixture(errorhandler.Policy{}, nil), []*listener.Record{order(4), order(5)}
	var got []*listener.Record
	f.BatchHandler = listener.BatchHandlerFunc(func(_ context.Context, rs []*listener.Record) error {
		got = rs
		return nil
	})
	expect.Equal(t, "the verdict", f.HandleBatch(t.Context(), batch).Verdict, failure.Success)
	expect.List(t, "the batch", got, batch...)
	expect.Equal(t, "the scope's record", f.scope.last, batch[1])
}

type pointerError struct{ text string }

func (e *pointerError) Error() string { return e.text }

func TestAPanicOrANilPointerAsAnErrorIsARetryableFailure(t *testing.T) {
	for name, h := range map[string]listener.HandlerFunc{
		"panic":       func(context.Context, *listener.Record) error { panic("boom") },
		"nil pointer": func(context.Context, *listener.Record) error { return (*pointerError)(nil) },
	} {
		o := newFixture(errorhandler.Policy{}, h).Handle(t.Context(), order(0))
		if p, ok := errors.AsType[*listener.PanicError](o.Err); !ok || o.Verdict != failure.Retryable {
			t.Errorf("%s: got %+v", name, o)
		} else {
			expect.Text(t, p.Stack, "call_test.go")
		}
	}
}

func TestAPolicyThatPanicsStopsWithBothErrors(t *testing.T) {
	o := newFixture(errorhandler.Policy{Retryable: func(error) bool { panic("boom") }}, nil).Classify(errDeclined)
	expect.Equal(t, "the verdict", o.Verdict, failure.Stop)
	expect.Is(t, o.Err, errDeclined)
	expect.Error(t, o.Err, "ErrorHandler.Retryable", "boom")
}

func TestTheTimeoutEndsAHandlerAndNoRecoverer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := func(ctx context.Context) error {
			time.Sleep(time.Minute)
			return ctx.Err()
		}
		f := newFixture(
			errorhandler.Policy{Recover: errorhandler.RecovererFunc(func(ctx context.Context, _ errorhandler.Failure) error { return slow(ctx) })},
			func(ctx context.Context, _ *listener.Record) error { return slow(ctx) })
		expect.NoError(t, f.Handle(t.Context(), order(0)).Err)
		f.Timeout = time.Second
		expect.Is(t, f.Handle(t.Context(), order(0)).Err, context.DeadlineExceeded)
		expect.NoError(t, f.Recover(t.Context(), order(0), errDeclined, true).Err)
	})
}

func TestARecoveryIsSentAndLoggedByItsRoute(t *testing.T) {
	withRetry := errorhandler.Policy{RetryTopics: errorhandler.RetryTopics{Delays: []time.Duration{time.Second}}, Recover: errorhandler.DeadLetter{}}
	for name, c := range map[string]struct {
		policy    errorhandler.Policy
		retryable bool
		topics    []string
		line      string
	}{
		"retry topic": {withRetry, true, []string{"orders-retry"}, `level=INFO msg="record sent to a retry topic"`},
		"dead letter": {withRetry, false, []string{"orders-dlt"}, `level=ERROR msg="record sent to its dead-letter topic"`},
		"skip":        {errorhandler.Policy{Recover: errorhandler.Skip()}, true, nil, `level=ERROR msg="record recovered"`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(c.policy, nil)
			f.scope.err = errors.New("not committed")
			expect.Is(t, f.Recover(t.Context(), order(7), errDeclined, c.retryable).Err, f.scope.err)
			expect.Equal(t, "the log of a recovery that failed", f.log.String(), "")

			f.scope.err = nil
			o := f.Recover(t.Context(), order(7), errDeclined, c.retryable)
			expect.NoError(t, o.Err)
			var topics []string
			for _, m := range o.Sends {
				topics = append(topics, m.Topic)
			}
			expect.List(t, "topics", topics, c.topics...)
			expect.Text(t, f.log.String(), c.line+" topic=orders partition=0 offset=7 attempt=3")
		})
	}
}

func TestNoSkippedRecordIsLeftOutOfTheLog(t *testing.T) {
	f := newFixture(errorhandler.Policy{Recover: errorhandler.Skip()}, nil)
	for offset := range int64(100) {
		f.Recover(t.Context(), order(offset), errDeclined, true)
	}
	expect.Equal(t, "lines", strings.Count(f.log.String(), "error=declined"), 100)
}

func TestWithoutARecovererARecoveryStops(t *testing.T) {
	o := newFixture(errorhandler.Policy{}, nil).Recover(t.Context(), order(0), errDeclined, true)
	expect.Is(t, o.Err, errDeclined)
	_, isStop := errors.AsType[*errorhandler.StopError](o.Err)
	if o.Verdict != failure.Stop || !isStop || !strings.HasPrefix(o.Err.Error(), "gave up after attempt 3") {
		t.Errorf("got %+v", o)
	}
}

func TestABackOffIsMadeAgainAfterEachReset(t *testing.T) {
	var made time.Duration
	b := call.BackOff(func() backoff.BackOff {
		made++
		return backoff.NewConstantBackOff(made * time.Hour)
	}, func(err error) { t.Error(err) })
	first, second := b.NextBackOff(), b.NextBackOff()
	b.Reset()
	expect.List(t, "delays", []time.Duration{first, second, b.NextBackOff()}, time.Hour, time.Hour, 2*time.Hour)
}

func TestAMissingOrBrokenBackOffIsTheDefault(t *testing.T) {
	for name, c := range map[string]struct {
		create  func() backoff.BackOff
		reports int
	}{
		"none":        {nil, 0},
		"returns nil": {func() backoff.BackOff { return nil }, 1},
		"panics":      {func() backoff.BackOff { panic("boom") }, 1},
	} {
		reports := 0
		b := call.BackOff(c.create, func(error) { reports++ })
		for i := range 12 {
			want := min(100*time.Millisecond<<i, 10*time.Second)
			if got := b.NextBackOff(); (got - want).Abs() > want/5+1 {
				t.Errorf("%s: delay %d is %v; want %v, give or take a fifth", name, i, got, want)
			}
		}
		expect.Equal(t, name+": reports", reports, c.reports)
	}
}

func TestNoRecordIsUsedTwice(t *testing.T) {
	var records call.Records
	var made []*listener.Record
	for i := range 40 {
		m := driver.Message{Offset: int64(i), Value: make([]byte, 100*(i%13)), LogAppendTime: i%2 == 0}
		made = append(made, records.New(&m, i+1, nil))
	}
	for i, r := range made {
		if r.Offset != int64(i) || r.Attempt != i+1 || len(r.Value) != 100*(i%13) {
			t.Errorf("record %d has offset %d, attempt %d and %d bytes", i, r.Offset, r.Attempt, len(r.Value))
		}
		expect.Equal(t, "its ticket", *delivery.TicketOf(r), delivery.Ticket{Offset: int64(i), Attempt: int32(i + 1), LogAppendTime: i%2 == 0})
	}
}
