// Package sending implements [driver.Sender] and [driver.Transactor] for every
// driver. It holds what follows from Kafka's protocol: which record a refusal is
// about, what to change and send again, and when to abort. A driver supplies
// only a [Producer].
package sending

import (
	"context"
	"iter"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
)

// An Open makes a producer without any I/O. The producer is transactional
// unless transactionalID is empty. s.Properties has the defaults filled in.
type Open func(s driver.Settings, transactionalID string) (Producer, error)

// A Producer is one idempotent producer of a Kafka library. Its errors follow
// the rules of package driver. Any goroutine may call the methods listed here.
type Producer interface {
	// Connect is [driver.Consumer.Connect].
	Connect(ctx context.Context) error
	// Produce queues copies of ms, in order, and returns their reports as they
	// come. A record that is never queued, because an earlier one of its topic
	// failed, has none. If ctx ends or the producer is closed first, the last
	// report says so, and the records may still be written.
	Produce(ctx context.Context, ms []delivery.Outgoing) iter.Seq[Report]
	// Partitions asks a broker how many partitions a topic has. A missing topic has 0.
	Partitions(ctx context.Context, topic string) (int, error)
	// TopicConfig is [driver.Cluster.TopicConfig].
	TopicConfig(ctx context.Context, topic string) (map[string]string, error)
	// Close fails the calls under way and all later ones. It may be called again.
	Close()

	Transactions
}

// Transactions are the methods that only a transactional producer has. They are
// called one at a time. After an error of Begin, Produce, SendOffsets or Commit
// whose class does not end the client, the next call is Abort.
type Transactions interface {
	// Init fences the earlier holders of the transactional id.
	Init(ctx context.Context) error
	// Begin opens a transaction.
	Begin(ctx context.Context) error
	// SendOffsets adds offsets to the open transaction, while records are on their way.
	SendOffsets(ctx context.Context, offsets []driver.Offset, m driver.Membership) error
	// Commit follows the last record's report. An outcome that Abort could not
	// settle ends the client.
	Commit(ctx context.Context) error
	// Abort returns nil or [ErrReopen] once the broker has confirmed that the
	// transaction did not commit. Any other error ends the client.
	Abort() error
}

// A Report says what became of one record.
type Report struct {
	Index     int // of the record, in the call of Produce
	Partition int32
	Offset    int64
	Err       error // nil if the record was written
	// Indirect means that the record was dropped because its transaction failed.
	// Err is then the reason for that, and may be about another record.
	Indirect bool
}
