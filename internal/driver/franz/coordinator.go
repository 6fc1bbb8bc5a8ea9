package franz

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
)

// A coordinator sends requests to the broker that coordinates a group, once
// each. franz-go's own routing keeps to a coordinator that has stopped answering.
type coordinator struct {
	client *client
	group  string
	broker atomic.Pointer[kgo.Broker] // nil until it is found
}

// Request implements [kmsg.Requestor].
func (c *coordinator) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	broker := c.broker.Load()
	if broker == nil {
		// The broker may be back at another address, which only metadata tells franz-go.
		if _, err := c.client.metadata(ctx, []string{}); err != nil {
			return nil, err
		}
		find := kmsg.NewPtrFindCoordinatorRequest()
		find.CoordinatorKey = c.group
		found, err := find.RequestWith(ctx, c.client)
		if err == nil {
			err = brokerError(found.ErrorCode, found.ErrorMessage)
		}
		if err != nil {
			return nil, err
		}
		broker = c.client.Broker(int(found.NodeID))
		c.broker.Store(broker)
	}
	return broker.Request(ctx, req)
}

// check returns err. If another broker might do better, the next request looks
// for the coordinator again.
func (c *coordinator) check(err error) error {
	if err != nil && codeOf(err) == 0 || coordinatorMoving(err) {
		c.broker.Store(nil)
	}
	return err
}

func coordinatorMoving(err error) bool {
	return errors.Is(err, kerr.NotCoordinator) || errors.Is(err, kerr.CoordinatorNotAvailable) || errors.Is(err, kerr.CoordinatorLoadInProgress)
}

// brokerError returns the error for a code, with the broker's own words, or nil for 0.
func brokerError(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err == nil || message == nil || *message == "" {
		return err
	}
	return fmt.Errorf("%w (%.500s)", err, *message)
}

// groupError is describe for a request that the group's member cannot do without.
func groupError(doing string, err error) error {
	if codeOf(err) == driver.GroupAuthorizationFailed {
		return driver.WithClass(driver.Misconfigured, describe(doing, err))
	}
	return describe(doing, err)
}
