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
	// TopicConfig returns a topic's settings, such as max.message.bytes, with
	// those that it inherits from the broker.
	TopicConfig(ctx context.Context, name string) (map[string]string, error)
	// CreateTopic creates a topic with the broker's replication factor, unless
	// it exists, and returns once Topics shows it. config may be nil.
	CreateTopic(ctx context.Context, name string, partitions int, config map[string]string) error
	// OffsetsAt returns, in the order of ps, the first offset at or after a
	// time in Unix milliseconds (the end, if there is none), or the Earliest
	// or Latest offset. Under read_committed the end lies before any open
	// transaction.
	OffsetsAt(ctx context.Context, at int64, ps []listener.TopicPartition) ([]int64, error)
	// HighWatermarks returns, in the order of ps, the ends of the logs with any
	// open transaction, whatever isolation.level says.
	HighWatermarks(ctx context.Context, ps []listener.TopicPartition) ([]int64, error)
}

// A GroupAdmin answers questions about any consumer group, and sets its offsets.
// It works whether or not the consumer has subscribed, and tries again as a
// [Cluster] does. A group that does not exist has no members and no offsets.
type GroupAdmin interface {
	// Groups returns the names of the consumer groups, sorted.
	Groups(ctx context.Context) ([]string, error)
	// Members returns the members of a group, under either group protocol.
	Members(ctx context.Context, group string) ([]Member, error)
	// GroupOffsets returns every offset that a group has committed, in no order.
	// It does not wait for open transactions.
	GroupOffsets(ctx context.Context, group string) ([]Offset, error)
	// SetGroupOffsets commits offsets for a group that has no members. If it has
	// some, the error's Code is UnknownMemberID.
	SetGroupOffsets(ctx context.Context, group string, offsets []Offset) error
}

// A Member is one consumer of a group, as the coordinator describes it.
type Member struct {
	ID         string
	InstanceID string // its group.instance.id, or ""
	ClientID   string
	Host       string
	Partitions []listener.TopicPartition // may lack those of a topic that the broker does not name
}

// A Topic is what a broker says of one topic.
type Topic struct {
	ID         TopicID
	ClusterID  string
	Partitions int
	Leaderless []int32 // partitions that have no leader at the moment
	Err        error   // why the topic could not be described; the rest is then zero
}
