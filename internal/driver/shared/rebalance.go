package shared

import (
	"cmp"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// Assigned tells r of ps, and returns a position for each, in their order.
func Assigned(r driver.Rebalancer, ps []listener.TopicPartition) []driver.Offset {
	given := map[listener.TopicPartition]driver.Offset{}
	for _, o := range r.Assigned(slices.Clone(ps)) {
		given[o.TopicPartition] = o
	}
	starts := make([]driver.Offset, len(ps))
	for i, p := range ps {
		starts[i] = cmp.Or(given[p], driver.Offset{TopicPartition: p, Offset: driver.None, Epoch: driver.None})
	}
	return starts
}
