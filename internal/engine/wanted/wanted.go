// Package wanted holds what a program or an operator may ask of a member while it runs.
// The engines of consumer groups and of share groups take the same values.
package wanted

import "github.com/harken/harken/listener"

// A State is all that is asked of a member. Its maps must not change once a member has it.
type State struct {
	Pauses    Pauses
	Workers   int
	RateLimit float64 // the container's, which its pacer enforces; 0 means none
	Skips     []*Skip
}

// Pauses are what is paused, whoever owns it.
type Pauses struct {
	All        bool
	Topics     map[string]bool
	Partitions map[listener.TopicPartition]bool
}

// Has reports whether a partition is paused.
func (ps Pauses) Has(name listener.TopicPartition) bool {
	return ps.All || ps.Topics[name.Topic] || ps.Partitions[name]
}
