package driver

import (
	"context"

	"github.com/harken/harken/listener"
)

// The two moments that [Cluster.OffsetsAt] takes besides a time.
const (
	Latest   int64 = -1
	Earliest int64 = -2
)

// A Cluster answers questions about topics. Its methods ask a broker, never a
// cache, and try again after Retriable errors until their context ends. None
// but CreateTopic creates a topic.
type Cluster interface {
	// Ping returns nil if a broker answers.
	Ping(ctx context.Context) error
	// Topics returns the partition counts of those named topics that exist,
	// or of every topic if none is named.
	Topics(ctx context.Context, names ...string) (map[string]int, error)
	// DescribeTopics returns those of the named topics that exist or are
	// forbidden. Trouble with one topic does not fail the call.
	DescribeTopics(ctx context.Context, names ...string) (map[string]Topic, error)
	// CreateTopic creates a topic with the broker's replication factor, unless
	// it exists, and returns once Topics shows it.
	CreateTopic(ctx context.Context, name string, partitions int) error
	// OffsetsAt returns, in the order of ps, the first offset at or after a
	// time in Unix milliseconds (the end, if there is none), or the Earliest
	// or Latest offset. Under read_committed the end lies before any open
	// transaction.
	OffsetsAt(ctx context.Context, at int64, ps []listener.TopicPartition) ([]int64, error)
}

// A Topic is what a broker says of one topic.
type Topic struct {
	ID         TopicID
	Partitions int
	Leaderless []int32 // partitions that have no leader at the moment
	Err        error   // why the topic could not be described; the rest is then zero
}
