// Package client is the narrow interface through which Harken speaks to
// Kafka. It holds types only; package rdkafka implements them.
package driver

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/listener"
)

// None stands for an offset or a leader epoch that is absent or unknown.
const None = -1

// The two moments that [Cluster.OffsetsAt] takes besides a time.
const (
	Latest   int64 = -1
	Earliest int64 = -2
)

// Settings configure a consumer or a producer.
type Settings struct {
	Brokers []string
	// Properties are in librdkafka's names, for consumer and producer alike.
	// Each takes those that apply to it, over its own defaults.
	Properties map[string]string
	// Token, if set, supplies OAUTHBEARER tokens.
	Token  func(context.Context) (Token, error)
	Logger *slog.Logger
}

// A Token is an OAUTHBEARER credential.
type Token struct {
	Value      string
	Expiry     time.Time
	Principal  string
	Extensions map[string]string
}

// A Message is a record as it was polled.
type Message struct {
	listener.TopicPartition
	Offset        int64
	Epoch         int32 // or None
	LogAppendTime bool
	Timestamp     time.Time
	Key, Value    []byte
	Headers       listener.Headers
}

// An Offset is a place in a partition: the next offset to read.
type Offset struct {
	listener.TopicPartition
	Offset   int64 // or None
	Epoch    int32 // of the record before Offset, or None
	Metadata string
}

func (o Offset) String() string {
	return strings.TrimSpace(fmt.Sprintf("%v@%d %s", o.TopicPartition, o.Offset, o.Metadata))
}

// An Event says what [Consumer.Poll] found.
type Event uint8

// The events of a poll.
const (
	// Nothing came in time, or only a rebalance or an error did.
	Nothing Event = iota
	// Record means that the message was filled in.
	Record
	// End means that a partition has been read up to the message's Offset and
	// has no more for now. Only TopicPartition, Offset and Epoch are set.
	End
)

// A Rebalancer is told of changes to the assignment, from inside Poll.
type Rebalancer interface {
	// Assigned returns where to start each of ps, which may be empty. None is
	// the earliest record. They start unpaused, whatever they were before.
	Assigned(ps []listener.TopicPartition) []Offset
	// Revoked returns once ps may go to another member.
	Revoked(ps []listener.TopicPartition)
	// Lost reports that ps may belong to another member already.
	Lost(ps []listener.TopicPartition)
}

// A Cluster answers questions about topics. Any goroutine may use it, and its
// calls return promptly once their context ends.
type Cluster interface {
	// Ping returns nil if a broker answers.
	Ping(ctx context.Context) error
	// Topics returns the partition counts of those named topics that exist,
	// or of every topic if none is named. It creates none.
	Topics(ctx context.Context, names ...string) (map[string]int, error)
	// CreateTopic creates a topic with the broker's replication factor, unless
	// it exists, and returns once Topics shows it.
	CreateTopic(ctx context.Context, name string, partitions int) error
	// OffsetsAt returns, in the order of ps, the first offset at or after a
	// time in Unix milliseconds (the end, if there is none), or the Earliest
	// or Latest offset.
	OffsetsAt(ctx context.Context, at int64, ps []listener.TopicPartition) ([]int64, error)
}

// A Consumer is one member of a group. One goroutine makes the calls from
// Connect to Close, in the order here; any may make the others.
type Consumer interface {
	// Connect waits until a broker answers. A refused login or a failed TLS
	// handshake is returned at once; when ctx ends first, the error gives the
	// last reason why no broker was reached.
	Connect(ctx context.Context) error
	// Subscribe sets or replaces the subscription.
	Subscribe(topics []string, r Rebalancer) error
	// Poll waits up to timeout for one event and allocates nothing of its own.
	// Only an error of class Fatal is the end of the consumer.
	Poll(timeout time.Duration, m *Message) (Event, error)
	// Pause stops fetching and discards what was fetched ahead.
	Pause(ps []listener.TopicPartition) error
	// Resume goes on after the last record polled, or at the last Seek or
	// starting offset if none has been polled since.
	Resume(ps []listener.TopicPartition) error
	// Seek makes the next record polled the first at or after to.Offset (None:
	// the earliest), whatever pauses, resumes and rebalances come between. It
	// fails with class Retriable while the partition's fetcher is starting.
	Seek(to Offset) error
	// Close waits for the calls under way, leaves the group without calling
	// the Rebalancer, and frees the consumer. Later calls fail. It has no
	// time limit.
	Close() error

	Cluster
	// Bounds returns the first and the end offset as last fetched, or None.
	// It does no I/O.
	Bounds(p listener.TopicPartition) (first, end int64)
	// Committed returns the group's offsets, in the order of ps, once no open
	// transaction holds them. It returns promptly once ctx ends.
	Committed(ctx context.Context, ps []listener.TopicPartition) ([]Offset, error)
	// Commit returns the first error of the request or of any partition. It
	// returns only when the request can no longer be sent, so it has no time
	// limit.
	Commit(offsets []Offset) error
	// Membership captures the member's generation, to fence a transaction.
	Membership() (Membership, error)
}

// A Membership is a member's standing in its group at one moment. Only the
// driver that made it can read it.
type Membership interface{ Group() string }

// A Transaction is what becomes visible together.
type Transaction struct {
	Records    []delivery.Outgoing
	Offsets    []Offset
	Membership Membership
}

// A Sender writes records: idempotently, with acks=all and Java's partitioner.
// It honours PartitionIsHint and Leaner. Any goroutine may use it.
type Sender interface {
	// Send returns once every record is acknowledged, one has failed or ctx
	// has ended.
	Send(ctx context.Context, ms []delivery.Outgoing) error
	// Close fails the calls under way and all later ones, promptly.
	Close()
}

// A Transactor writes records as a [Sender] does, in transactions. Its calls
// run one at a time, apart from Close.
type Transactor interface {
	// Init fences the earlier holders of the transactional id. It comes before
	// the first Transact.
	Init(ctx context.Context) error
	// Transact writes t in one transaction. After nil the transaction is
	// committed. After an error of any class but Fatal it can no longer commit,
	// and may be tried again; an outcome that is still unknown when ctx ends is
	// Fatal. A record that the broker refuses on its own account is named by a
	// *RefusedError.
	Transact(ctx context.Context, t Transaction) error
	// Close fails the calls under way and all later ones, promptly.
	Close()
}
