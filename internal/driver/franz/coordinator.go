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
	found  atomic.Pointer[location] // nil until it is found
}

// A location is a broker, as franz-go knows it and by its address.
type location struct {
	broker  *kgo.Broker
	address string
}

// Request implements [kmsg.Requestor].
func (c *coordinator) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	at, err := c.find(ctx)
	if err != nil {
		return nil, err
	}
	return at.broker.Request(ctx, req)
}

func (c *coordinator) find(ctx context.Context) (*location, error) {
	if at := c.found.Load(); at != nil {
		return at, nil
	}
	// The broker may be back at another address, which only metadata tells franz-go.
	if _, err := c.client.metadata(ctx, []string{}); err != nil {
		return nil, err
	}
	req := kmsg.NewPtrFindCoordinatorRequest()
	req.CoordinatorKey = c.group
	resp, err := req.RequestWith(ctx, c.client)
	if err == nil {
		err = brokerError(resp.ErrorCode, resp.ErrorMessage)
	}
	if err != nil {
		return nil, err
	}
	at := &location{c.client.Broker(int(resp.NodeID)), address(kgo.BrokerMetadata{Host: resp.Host, Port: resp.Port})}
	c.found.Store(at)
	return at, nil
}

// check returns err. If another broker might do better, the next request looks
// for the coordinator again.
func (c *coordinator) check(err error) error {
	if err != nil && codeOf(err) == 0 || coordinatorMoving(err) {
		c.found.Store(nil)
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
