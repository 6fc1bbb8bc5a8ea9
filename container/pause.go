package container

import (
	"fmt"
	"maps"

	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/logging"
)

// Pause stops deliveries once the running calls have returned. The container
// stays in its group and goes on committing. A pause lasts through rebalances,
// and may come before Run.
func (c *ListenerContainer) Pause() {
	c.changePauses("paused", func(p *engine.Pauses) { p.All = true })
}

// Resume undoes Pause. It leaves what PausePartitions has paused.
func (c *ListenerContainer) Resume() {
	c.changePauses("resumed", func(p *engine.Pauses) { p.All = false })
}

// PausePartitions is Pause for some partitions, whether or not the container has them now.
func (c *ListenerContainer) PausePartitions(ps ...TopicPartition) {
	c.changePauses("paused partitions", func(p *engine.Pauses) {
		for _, name := range ps {
			p.Partitions[name] = true
		}
	}, ps...)
}

// ResumePartitions undoes PausePartitions. It leaves a Pause in force.
func (c *ListenerContainer) ResumePartitions(ps ...TopicPartition) {
	c.changePauses("resumed partitions", func(p *engine.Pauses) {
		for _, name := range ps {
			delete(p.Partitions, name)
		}
	}, ps...)
}

// changePauses applies change, and logs message with ps if it made a difference.
func (c *ListenerContainer) changePauses(message string, change func(*engine.Pauses), ps ...TopicPartition) {
	c.mu.Lock()
	old := c.pauses
	c.pauses.Partitions = map[TopicPartition]bool{} // the members share the old map
	maps.Copy(c.pauses.Partitions, old.Partitions)
	change(&c.pauses)
	changed := c.pauses.All != old.All || !maps.Equal(c.pauses.Partitions, old.Partitions)
	for _, m := range c.members {
		m.SetPauses(c.pauses)
	}
	c.mu.Unlock()
	log := c.settings.Logger.With(logging.Group(c.settings.Group))
	if len(ps) > 0 {
		log = log.With("partitions", fmt.Sprint(ps))
	}
	if changed {
		log.Info(message)
	}
}
