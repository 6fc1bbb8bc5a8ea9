package container

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/harken/harken/internal/engine/status"
	"github.com/harken/harken/internal/probe"
)

// Live returns an error only when a restart could help: a call or hook has run
// for StuckAfter, the poll loop has stalled, or Run has returned an error. A
// broker outage, a replaced client, an idle topic, a pause or an empty assignment
// never fails it.
func (c *ListenerContainer) Live() error {
	c.mu.Lock()
	state, err := c.state, c.err
	c.mu.Unlock()
	if state == Stopped {
		return err
	}
	return c.ask(groupMember.Live)
}

// Ready returns nil while the container is running, has joined its groups, is in
// touch with a broker and gets the records that the broker has. A rebalance does
// not fail it, nor does one topic that is missing or forbidden: see [Status]. It
// fails while a member's Kafka client is being replaced.
func (c *ListenerContainer) Ready() error {
	c.mu.Lock()
	state := c.state
	c.mu.Unlock()
	if state != Running {
		return c.settings.named(fmt.Errorf("not running, but %v", state))
	}
	return c.ask(groupMember.Ready)
}

func (c *ListenerContainer) ask(question func(groupMember) error) error {
	var errs []error
	for _, cause := range causes(c.running(), question) {
		errs = append(errs, c.settings.named(cause))
	}
	return errors.Join(errs...)
}

// causes returns the errors with which members answer question, each cause once.
func causes(members []groupMember, question func(groupMember) error) (errs []error) {
	for _, m := range members {
		err := question(m)
		if err == nil {
			continue
		}
		sameCause := func(other error) bool {
			return other.Error() == err.Error() || errors.Is(other, status.ErrUnreachable) && errors.Is(err, status.ErrUnreachable)
		}
		if !slices.ContainsFunc(errs, sameCause) {
			errs = append(errs, err)
		}
	}
	return errs
}

// HealthHandler serves probes under any prefix, by the path's last element:
// "live" or "livez" and "ready" or "readyz" answer 200, or 503 with the
// reason, and "status" answers with [Status] as JSON. That includes the text
// of handlers' errors, so serve it on an internal port.
func (c *ListenerContainer) HealthHandler() http.Handler {
	return probe.Handler(c.Live, c.Ready, c.Status)
}
