package failure_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/internal/testing/expect"
)

// counting waits 1 s, 2 s and so on, and stops after most delays.
type counting struct{ given, most int }

func (b *counting) Reset() { b.given = 0 }

func (b *counting) NextBackOff() time.Duration {
	if b.given++; b.given > b.most {
		return backoff.Stop
	}
	return time.Duration(b.given) * time.Second
}

func retries(attempts, delays int) failure.Retries {
	return failure.Retries{Attempts: attempts, BackOff: func() backoff.BackOff { return &counting{most: delays} }}
}

var (
	failed    = failure.Outcome{Verdict: failure.Retryable, Err: errPlain}
	permanent = failure.Outcome{Verdict: failure.Permanent, Err: errInvalid}
	outage    = failure.Outcome{Verdict: failure.Outage, Err: errDown}
	nacked    = failure.Outcome{Verdict: failure.Outage, Err: errDown, Delay: time.Minute}

	actions = map[failure.Action]string{
		failure.Retry: "retry", failure.AwaitOutage: "await", failure.RetryRecovery: "recover again",
		failure.Split: "split", failure.Recover: "recover",
	}
)

// next describes what follows o, as in "retry 1s".
func next(r failure.Retries, o failure.Outcome, suspects ...*failure.History) string {
	action, delay := r.Next(o, suspects, len(suspects) == 1)
	if delay == 0 {
		return actions[action]
	}
	return fmt.Sprint(actions[action], " ", delay)
}

func TestWhatFollowsEachFailureOfOneRecord(t *testing.T) {
	type outcomes = []failure.Outcome
	for name, c := range map[string]struct {
		retries  failure.Retries
		outcomes outcomes
		want     []string
	}{
		"attempts run out":         {retries(3, 9), outcomes{failed, failed, failed}, []string{"retry 1s", "retry 2s", "recover"}},
		"the back-off stops first": {retries(9, 1), outcomes{failed, failed}, []string{"retry 1s", "recover"}},
		"a permanent error":        {retries(-1, 9), outcomes{failed, permanent}, []string{"retry 1s", "recover"}},
		"for ever":                 {retries(-1, 2), outcomes{failed, failed, failed}, []string{"retry 1s", "retry 2s", "retry 2s"}},
		"for ever with no delay":   {retries(-1, 0), outcomes{failed}, []string{"retry 100ms"}},
		"outages use no attempt, and have their own back-off": {
			retries(2, 2), outcomes{outage, nacked, outage, outage, failed, failed},
			[]string{"await 1s", "await 1m0s", "await 2s", "await 2s", "retry 1s", "recover"},
		},
		"a recovery is never given up": {
			retries(1, 1), outcomes{failed, permanent, failed}, []string{"recover", "recover again 1s", "recover again 1s"},
		},
	} {
		var got []string
		h := new(failure.History)
		for _, o := range c.outcomes {
			got = append(got, next(c.retries, o, h))
		}
		expect.List(t, name, got, c.want...)
	}
}

func TestAHistoryKeepsTheOutageAndTheCauseOfRecovery(t *testing.T) {
	r, h := retries(2, 9), new(failure.History)
	next(r, outage, h)
	expect.Is(t, h.Outage(), errDown)
	next(r, failed, h)
	if _, cause := h.Recovery(); h.Outage() != nil || cause != nil || h.Retries() != 1 {
		t.Errorf("after one attempt: outage %v, cause %v, %d retries", h.Outage(), cause, h.Retries())
	}
	next(r, failed, h)
	next(r, permanent, h) // the recovery's own failure
	retryable, cause := h.Recovery()
	expect.Equal(t, "retryable", retryable, true)
	expect.Is(t, cause, errPlain)
	expect.Is(t, h.Outage(), errInvalid)

	h = new(failure.History)
	next(r, permanent, h)
	retryable, _ = h.Recovery()
	expect.Equal(t, "retryable after a permanent error", retryable, false)
}

func TestABatchIsSplitOnceOneOfItsRecordsHasNoAttemptLeft(t *testing.T) {
	r, a, b, late := retries(2, 9), new(failure.History), new(failure.History), new(failure.History)
	got := []string{next(r, failed, a, b), next(r, failed, late, a, b), next(r, failed, b), next(r, failed, late)}
	expect.List(t, "actions", got, "retry 1s", "split", "recover", "retry 1s")
}

func TestAStoppedBackOffIsNotStartedAgainForHalfABatch(t *testing.T) {
	r, a, b := retries(9, 1), new(failure.History), new(failure.History)
	expect.List(t, "actions", []string{next(r, failed, a, b), next(r, failed, a, b), next(r, failed, b)}, "retry 1s", "split", "recover")
}

func TestAnIsolatedRecordKeepsItsAttemptsAndFailsOnce(t *testing.T) {
	h := new(failure.History)
	next(retries(3, 9), failed, h)
	for retries, before := range []*failure.History{nil, h} {
		isolated := before.Isolated(&permanent)
		expect.Equal(t, "retries", isolated.Retries(), retries)
		expect.List(t, "alone, before and after", []bool{before.Alone(), isolated.Alone()}, false, true)
		expect.List(t, "pending failures", []*failure.Outcome{before.TakePending(), isolated.TakePending(), isolated.TakePending()}, nil, &permanent, nil)
	}
}
