package franz

import (
	"errors"
	"sync"
	"time"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
)

// news holds the errors that the next polls are to return.
type news struct {
	connections *shared.Connections
	arrived     await.Signal // wakes the poller, also for records and rebalances

	mu      sync.Mutex
	fatal   error
	pending []error
	seen    map[newsKey]bool // in the current second
	since   time.Time        // when that second began
}

type newsKey struct {
	topic string
	code  driver.Code
}

// maxPending is how many errors wait for a poll. More are dropped; their causes
// report them again.
const maxPending = 64

// report keeps err for a poll, unless one like it came within the last second.
// It reports whether it kept it.
func (n *news) report(err error) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	if n.connections.Failed(failureOf(err), err) {
		err = driver.WithClass(driver.Misconfigured, err)
	}
	if now.Sub(n.since) >= time.Second {
		n.since, n.seen = now, map[newsKey]bool{}
	}
	var key newsKey
	if e, ok := errors.AsType[*driver.Error](err); ok {
		key = newsKey{e.Topic, e.Code}
	}
	switch {
	case n.fatal != nil:
		return false
	case driver.ClassOf(err).EndsClient():
		n.fatal = err
	case n.seen[key] || len(n.pending) >= maxPending:
		return false
	default:
		n.seen[key], n.pending = true, append(n.pending, err)
	}
	n.arrived.Raise()
	return true
}

// ended reports whether an error has ended the client.
func (n *news) ended() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.fatal != nil
}

// take returns the error that has ended the client, or else the oldest other one, or nil.
func (n *news) take() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.fatal != nil || len(n.pending) == 0 {
		return n.fatal
	}
	err := n.pending[0]
	n.pending = n.pending[1:]
	return err
}

// about returns a driver's error with its Topic set.
func about(topic string, err error) error {
	return &driver.Error{Class: driver.ClassOf(err), Code: driver.CodeOf(err), Topic: topic, Err: err}
}
