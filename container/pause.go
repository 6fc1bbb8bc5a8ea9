package container

import (
	"fmt"
	"maps"

	"github.com/harken/harken/internal/engine/wanted"
)

// Pause stops deliveries once the running calls have returned. The container
// stays in its group and goes on committing. A pause lasts through rebalances,
// and may come before Run.
func (c *ListenerContainer) Pause() {
	c.changePauses("paused", func(p *wanted.Pauses) { p.All = true })
}

// Resume undoes Pause. It leaves what PausePartitions or an order in the ControlTopic has
// paused, and does not close the breaker.
func (c *ListenerContainer) Resume() {
	c.changePauses("resumed", func(p *wanted.Pauses) { p.All = false })
}

// PausePartitions is Pause for some partitions, whether or not the container has them now.
func (c *ListenerContainer) PausePartitions(ps ...TopicPartition) {
	c.changePauses("paused partitions", func(p *wanted.Pauses) {
		for _, name := range ps {
			p.Partitions[name] = true
		}
	}, ps...)
}

// ResumePartitions undoes PausePartitions. It leaves a Pause in force.
func (c *ListenerContainer) ResumePartitions(ps ...TopicPartition) {
	c.changePauses("resumed partitions", func(p *wanted.Pauses) {
		for _, name := range ps {
			delete(p.Partitions, name)
		}
	}, ps...)
}

// changePauses applies change, and logs message with ps if it made a difference.
func (c *ListenerContainer) changePauses(message string, change func(*wanted.Pauses), ps ...TopicPartition) {
	changed := false
	c.settings.controls.changeOwn(func(own *ownControls) {
		all, partitions := own.pauses.All, maps.Clone(own.pauses.Partitions)
		change(&own.pauses)
		changed = own.pauses.All != all || !maps.Equal(own.pauses.Partitions, partitions)
	})
	log := c.settings.groupLog()
	if len(ps) > 0 {
		log = log.With("partitions", fmt.Sprint(ps))
	}
	if changed {
		log.Info(message)
	}
}
