package failure_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/offsetstore"
)

var (
	errPlain   = errors.New("declined")
	errDown    = errors.New("the database is down")
	errInvalid = errors.New("invalid")
)

func TestTheStrongestMarkOfAnErrorDecidesItsVerdict(t *testing.T) {
	plan := failure.Plan{Store: true, Policy: errorhandler.Policy{
		Outage:    func(err error) bool { return errors.Is(err, errDown) },
		Retryable: func(err error) bool { return !errors.Is(err, errInvalid) },
	}}
	// Each outweighs all that come before it.
	var all error
	for _, c := range []struct {
		err  error
		want failure.Verdict
	}{
		{errPlain, failure.Retryable},
		{errInvalid, failure.Permanent},
		{errDown, failure.Outage},
		{errorhandler.Permanent(errPlain), failure.Permanent},
		{listener.Nack(0, nil), failure.Outage},
		{offsetstore.ErrStale, failure.NotOwner},
		{errorhandler.Stop(errPlain), failure.Stop},
	} {
		all = errors.Join(all, c.err)
		expect.Equal(t, "the verdict on "+c.err.Error(), plan.Classify(c.err).Verdict, c.want)
		expect.Equal(t, "the verdict on "+all.Error(), plan.Classify(all).Verdict, c.want)
	}
}

func TestVerdictsWithoutAPolicyOrAStore(t *testing.T) {
	var plan failure.Plan
	expect.Equal(t, "bad bytes", plan.Classify(&listener.DecodeError{Err: errPlain}).Verdict, failure.Permanent)
	expect.Equal(t, "ErrUnordered", plan.Classify(listener.ErrUnordered).Verdict, failure.Stop)
	expect.Equal(t, "ErrStale of somebody else's store", plan.Classify(offsetstore.ErrStale).Verdict, failure.Retryable)
	expect.Equal(t, "a wrapped Nack's delay", plan.Classify(fmt.Errorf("saving: %w", listener.Nack(time.Minute, errDown))).Delay, time.Minute)
}

func TestOnlyABatchsErrorNamesARecord(t *testing.T) {
	batch, at := failure.Plan{Batch: true}, listener.FailedAt(2, errPlain)
	if o := batch.Classify(at); !o.Indexed || o.Index != 2 || o.PrefixPending || o.Err.Error() != errPlain.Error() {
		t.Errorf("FailedAt gave %+v", o)
	}
	wrapped := fmt.Errorf("saving: %w", &delivery.PrefixPendingError{Err: at})
	if o := batch.Classify(wrapped); !o.Indexed || o.Index != 2 || !o.PrefixPending || o.Err.Error() != wrapped.Error() {
		t.Errorf("a wrapped FailedAt gave %+v", o)
	}
	expect.Equal(t, "indexed without batches", new(failure.Plan).Classify(at).Indexed, false)
}

func retryTopics(delays ...time.Duration) errorhandler.RetryTopics {
	return errorhandler.RetryTopics{Delays: delays}
}

func TestAttemptsDefaultToTenOrToOneWithRetryTopics(t *testing.T) {
	for want, policy := range map[int]errorhandler.Policy{
		10: {},
		1:  {RetryTopics: retryTopics(time.Second)},
		3:  {Attempts: 3, RetryTopics: retryTopics(time.Second)},
		-1: {Attempts: errorhandler.Forever},
	} {
		expect.Equal(t, "attempts", (&failure.Plan{Policy: policy}).Attempts(), want)
	}
}

// A source is a partition at some place among the retry topics.
type source delivery.Chain

func (source) Ack(int64, delivery.AckKind) error { return nil }
func (s source) Chain() delivery.Chain           { return delivery.Chain(s) }

func TestARetryableRecordPassesEachRetryTopicBeforeItIsRecovered(t *testing.T) {
	plan := failure.Plan{Policy: errorhandler.Policy{RetryTopics: retryTopics(time.Second, time.Minute), Recover: errorhandler.DeadLetter{}}}
	r := &listener.Record{Topic: "orders", Attempt: 1}
	delivery.TicketOf(r).Source = source(plan.Chain(r.Topic, nil))
	route := func(retryable bool) (failure.Route, delivery.Outgoing) {
		return plan.Route(errorhandler.Failure{Record: r, Err: errPlain, Group: "billing"}, retryable, time.Now())
	}
	for i, want := range []string{"orders-retry-1000", "orders-retry-60000"} {
		permanent, _ := route(false)
		expect.Equal(t, "the route of a permanent failure", permanent, failure.ToDeadLetter)
		got, out := route(true)
		expect.Equal(t, "the route", got, failure.ToRetryTopic)
		expect.Equal(t, "the topic", out.Topic, want)

		r = &listener.Record{Topic: out.Topic, Attempt: i + 2}
		for _, h := range out.Headers {
			r.Headers = append(r.Headers, listener.Header(h))
		}
		delivery.TicketOf(r).Source = source(plan.Chain(r.Topic, &plan.Levels()[i]))
	}
	last, _ := route(true)
	expect.Equal(t, "the last route", last, failure.ToDeadLetter)
}

func TestTheRouteFollowsTheKindOfRecoverer(t *testing.T) {
	for name, c := range map[string]struct {
		recoverer errorhandler.Recoverer
		want      failure.Route
	}{
		"none":        {nil, failure.Nowhere},
		"Skip":        {errorhandler.Skip(), failure.ToRecoverer},
		"DeadLetter":  {errorhandler.DeadLetter{}, failure.ToDeadLetter},
		"*DeadLetter": {&errorhandler.DeadLetter{}, failure.ToDeadLetter},
	} {
		plan := failure.Plan{Policy: errorhandler.Policy{Recover: c.recoverer}}
		got, _ := plan.Route(errorhandler.Failure{Record: &listener.Record{Topic: "orders"}, Err: errPlain}, true, time.Now())
		expect.Equal(t, name, got, c.want)
	}
}
