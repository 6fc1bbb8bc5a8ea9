package shared

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
)

func TestLogLimiter(t *testing.T) {
	var l LogLimiter
	now, allowed := time.Now(), 0
	for i := range 1000 {
		if _, ok := l.Allow(now, fmt.Sprint("broker ", i%2)); ok {
			allowed++
		}
	}
	if suppressed, ok := l.Allow(now.Add(logWindow), "broker 0"); allowed != 2 || !ok || suppressed != 998 {
		t.Errorf("allowed %d, then %t with %d suppressed; want 2, then true with 998", allowed, ok, suppressed)
	}
	for i := range 1000 {
		if _, ok := l.Allow(now.Add(logWindow), fmt.Sprint("line ", i)); ok != (i < logLines-1) {
			t.Fatalf("line %d allowed: %t", i, ok)
		}
	}
}

func TestADialThatRunsOutOfTimeHidesNoEarlierCause(t *testing.T) {
	hungUp, timedOut := errors.New("hung up"), &net.OpError{Op: "dial", Err: os.ErrDeadlineExceeded}
	refused := &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	for _, step := range []struct {
		earlier     Failure
		later, want error
	}{
		{HungUpInHandshake, timedOut, hungUp},
		{HungUpOnFirstRequest, timedOut, hungUp},
		{HungUpOnFirstRequest, refused, refused},
		{Disconnected, timedOut, timedOut},
	} {
		var c Connections
		c.Failed(step.earlier, hungUp)
		c.Failed(Unreachable, Explain("broker", step.later, Unreachable.Advice()))
		expect.Is(t, c.GaveUp("connect", context.Canceled, nil), step.want)
	}
}

func TestOnlyARefusalEndsTheWaitForABroker(t *testing.T) {
	for kind := Disconnected; kind <= LoginRefused; kind++ {
		var c Connections
		cause := errors.New("the cause")
		c.Failed(kind, cause)
		expect.Equal(t, fmt.Sprint("a refusal after one failure of kind ", kind), c.Refusal("connect") != nil, kind >= PortSpeaksTLS)
		c.Failed(kind, cause)
		expect.Equal(t, fmt.Sprint("a refusal after two of kind ", kind), c.Refusal("connect") != nil, kind >= HungUpInLogin)
		expect.Is(t, c.GaveUp("connect", context.Canceled, nil), cause)
		c.Answered()
		expect.NoError(t, c.Refusal("connect"))
	}
}

func TestQueryRepeatsOnlyWhatIsRetriable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limits []time.Duration
		moved, forbidden := errors.New("moved"), driver.WithClass(driver.Rejected, errors.New("forbidden"))
		_, err := Query(t.Context(), new(Connections), "look", func(limit time.Duration) (int, error) {
			if limits = append(limits, limit); len(limits) < 3 {
				return 0, moved
			}
			return 0, forbidden
		})
		expect.Error(t, err, "look: forbidden")
		expect.List(t, "limits", limits, connectTry, 2*connectTry, 4*connectTry)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err = Query(ctx, new(Connections), "look", func(time.Duration) (int, error) { return 0, moved })
		expect.Is(t, err, context.DeadlineExceeded)
		expect.Is(t, err, moved)
	})
}

func TestTokensAreRenewedBeforeTheyExpireAndAfterFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Second)
		defer cancel()
		start, calls, failures := time.Now(), 0, 0
		var used []time.Duration
		RenewTokens(ctx, func(context.Context) (driver.Token, error) {
			if calls++; calls == 2 || calls == 3 {
				return driver.Token{Value: "expired"}, nil
			}
			return driver.Token{Value: "v", Expiry: time.Now().Add(time.Minute)}, nil
		}, func(driver.Token) error {
			used = append(used, time.Since(start))
			return nil
		}, func(error) { failures++ })
		expect.List(t, "tokens", used, 0, 48*time.Second, 93*time.Second)
		expect.Equal(t, "failures", failures, 2)
	})
}
