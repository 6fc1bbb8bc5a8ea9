package container

import (
	"maps"

	"github.com/harken/harken/internal/engine"
)

// Pause stops deliveries once the running calls have returned. The container
// stays in its group and goes on committing. A pause lasts through rebalances,
// and may come before Run.
func (c *ListenerContainer) Pause() { c.changePauses(func(p *engine.Pauses) { p.All = true }) }

// Resume undoes Pause. It leaves what PausePartitions has paused.
func (c *ListenerContainer) Resume() { c.changePauses(func(p *engine.Pauses) { p.All = false }) }

// PausePartitions is Pause for some partitions, whether or not the container has them now.
func (c *ListenerContainer) PausePartitions(ps ...TopicPartition) {
	c.changePauses(func(p *engine.Pauses) {
		for _, name := range ps {
			p.Partitions[name] = true
		}
	})
}

// ResumePartitions undoes PausePartitions. It leaves a Pause in force.
func (c *ListenerContainer) ResumePartitions(ps ...TopicPartition) {
	c.changePauses(func(p *engine.Pauses) {
		for _, name := range ps {
			delete(p.Partitions, name)
		}
	})
}

func (c *ListenerContainer) changePauses(change func(*engine.Pauses)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	partitions := map[TopicPartition]bool{} // the members share the old map
	maps.Copy(partitions, c.pauses.Partitions)
	c.pauses.Partitions = partitions
	change(&c.pauses)
	for _, m := range c.members {
		m.SetPauses(c.pauses)
	}
}
