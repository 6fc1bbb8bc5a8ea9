package container

import (
	"context"
	"errors"
	"fmt"
)

// WaitCaughtUp returns nil once every record that existed when the container got
// its first partitions is finished, and at every call after that. It returns an
// error if Run or ctx ends first. It may be called before Run, but a handler or a
// hook that calls it waits for itself.
//
// An empty topic is caught up at once. An outage, a pause, a failing record and a
// transaction that was open at that moment are all waited out. In a consumer group,
// a partition that another process has is caught up once the group's commit is. In
// a share group, it is the whole group that must have finished the records.
func (c *ListenerContainer) WaitCaughtUp(ctx context.Context) error {
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.lifetime, cancel)()
	if c.settings.kind.waitCaughtUp(waiting) {
		return nil
	}
	err := context.Cause(ctx)
	if c.lifetime.Err() != nil {
		err = errors.New("it has stopped")
		if runErr := errors.Unwrap(c.Live()); runErr != nil {
			err = fmt.Errorf("it has stopped: %w", runErr)
		}
	}
	return c.settings.named(fmt.Errorf("not caught up: %w", err))
}
