package member

import (
	"context"
	"sync"

	"github.com/harken/harken/internal/call"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine"
	"github.com/harken/harken/internal/engine/commit"
	"github.com/harken/harken/internal/engine/marks"
	"github.com/harken/harken/listener"
)

// A memorySink is the sink of a member without a group. It tells Kafka nothing, and
// keeps what would be committed for the member's replacement to start from. To the
// engine it is a plain commit that never fails. The zero value is empty.
type memorySink struct {
	call.Plain

	mu      sync.Mutex
	offsets map[listener.TopicPartition]driver.Offset
}

func (s *memorySink) committed(_ context.Context, ps []listener.TopicPartition) ([]driver.Offset, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := make([]driver.Offset, len(ps))
	for i, p := range ps {
		var ok bool
		if found[i], ok = s.offsets[p]; !ok {
			found[i] = driver.Offset{TopicPartition: p, Offset: driver.None, Epoch: driver.None}
		}
	}
	return found, nil
}

// claim keeps a partition's first position at once. If the client failed before
// the first commit, the next would otherwise find a later end and skip records.
func (s *memorySink) claim(at *engine.Position) error {
	if at.Start != driver.None && at.Committed.Offset == driver.None {
		metadata := marks.NewTopic(at.Topic.ClusterID, at.Topic.ID.String()).Encode(at.Start, nil, marks.MaxBytes)
		s.store(driver.Offset{TopicPartition: at.Partition.TopicPartition, Offset: at.Start, Epoch: driver.None, Metadata: metadata})
	}
	return nil
}

func (s *memorySink) prepareCommit() func(context.Context, *commit.Request) error {
	return func(_ context.Context, r *commit.Request) error {
		s.store(r.Offsets...)
		return nil
	}
}

func (s *memorySink) store(offsets ...driver.Offset) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.offsets == nil {
		s.offsets = map[listener.TopicPartition]driver.Offset{}
	}
	for _, o := range offsets {
		s.offsets[o.TopicPartition] = o
	}
}

func (*memorySink) close() {}
