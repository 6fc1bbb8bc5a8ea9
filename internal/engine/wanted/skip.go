package wanted

import (
	"sync/atomic"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A Skip is an order to finish one record without handler or recoverer. It stands, through
// seeks and rebalances, until a commit has passed the record. It is then spent.
//
// A container's members share it, so that what one has spent no other applies. Any
// goroutine may call its methods, and its fields must not change.
type Skip struct {
	listener.TopicPartition
	Offset  int64
	TopicID string // "" matches any topic of that name

	carriedOut, spent atomic.Bool
}

// ByPartition groups skips by their partitions.
func ByPartition(skips []*Skip) map[listener.TopicPartition][]*Skip {
	grouped := map[listener.TopicPartition][]*Skip{}
	for _, s := range skips {
		grouped[s.TopicPartition] = append(grouped[s.TopicPartition], s)
	}
	return grouped
}

// IsFor reports whether the skip is meant for the topic with that id.
func (s *Skip) IsFor(topic driver.TopicID) bool {
	return s.TopicID == "" || topic == driver.TopicID{} || s.TopicID == topic.String()
}

// Applies reports whether the record at offset, in the topic with that id, is to be skipped.
func (s *Skip) Applies(topic driver.TopicID, offset int64) bool {
	return s.Offset == offset && !s.Spent() && s.IsFor(topic)
}

// CarryOut notes that the skip has finished its record.
func (s *Skip) CarryOut() { s.carriedOut.Store(true) }

// CarriedOut reports whether the skip has finished its record.
func (s *Skip) CarriedOut() bool { return s.carriedOut.Load() }

// Spend notes that the skip no longer applies, and reports whether that is news.
func (s *Skip) Spend() bool { return !s.spent.Swap(true) }

// Spent reports whether the skip no longer applies. If it was never carried out, its
// record was finished in another way or belonged to an earlier topic.
func (s *Skip) Spent() bool { return s.spent.Load() }
