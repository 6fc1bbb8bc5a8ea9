package container

import (
	"fmt"

	"github.com/harken/harken/internal/control"
)

// SetWorkers replaces Config.Workers, at once and with no rebalance. Calls that are
// running go on. It may come before Run. While an order in the ControlTopic sets the
// number, that one holds.
func (c *ListenerContainer) SetWorkers(n int) error {
	if err := control.CheckWorkers(n); err != nil {
		return c.settings.named(fmt.Errorf("SetWorkers: %w", err))
	}
	changed := false
	c.settings.controls.changeOwn(func(own *ownControls) { changed, own.workers = own.workers != n, n })
	if changed {
		c.settings.groupLog().Info("workers set", "workers", n)
	}
	return nil
}

// SetRateLimit replaces Config.RateLimit, at once; 0 means no limit. It may come before
// Run. While an order in the ControlTopic sets the limit, that one holds.
func (c *ListenerContainer) SetRateLimit(perSecond float64) error {
	if err := control.CheckRateLimit(perSecond); err != nil {
		return c.settings.named(fmt.Errorf("SetRateLimit: %w", err))
	}
	changed := false
	c.settings.controls.changeOwn(func(own *ownControls) { changed, own.rateLimit = own.rateLimit != perSecond, perSecond })
	if changed {
		c.settings.groupLog().Info("rate limit set", "records_per_second", perSecond)
	}
	return nil
}
