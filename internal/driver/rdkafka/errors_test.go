//go:build cgo

package rdkafka

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
)

func TestRefusedLoginEndsTheClientOnlyIfItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &consumer{client: &client{}, group: "g"}
		refused := kafka.NewError(kafka.ErrAuthentication, "SASL authentication error: Invalid username or password", false)
		cut := kafka.NewError(kafka.ErrAuthentication, "SaslAuthenticateRequest failed: Local: Broker transport failure", false)
		want := func(e kafka.Error, class driver.Class) {
			t.Helper()
			if err := c.failed(e); driver.ClassOf(err) != class {
				t.Errorf("%v: class %d; want %d", err, driver.ClassOf(err), class)
			}
		}
		want(refused, driver.Rejected)
		time.Sleep(shared.LoginGrace)
		c.connections.Answered()
		want(refused, driver.Rejected)
		time.Sleep(shared.LoginGrace)
		want(cut, driver.Retriable)
		want(refused, driver.Misconfigured)
	})
}

func TestRepeatsOfALogLineDifferOnlyInWhatVaries(t *testing.T) {
	first := varying.ReplaceAllString("broker 0: refused (after 1ms in state CONNECT)", "")
	again := varying.ReplaceAllString("broker 0: refused (after 20ms in state CONNECT, 3 identical error(s) suppressed)", "")
	other := varying.ReplaceAllString("broker 1: refused (after 1ms in state CONNECT)", "")
	if first != again || first == other {
		t.Errorf("got %q, %q and %q; want only the first two equal", first, again, other)
	}
}
