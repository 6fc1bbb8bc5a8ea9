// Package offsetstore defines how a container keeps its offsets in a service's
// own database, in the transaction that holds a handler's writes. Package
// pgstore implements it for PostgreSQL; a [Store] for another database needs
// one table and two methods.
package offsetstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/harken/harken/listener"
)

// ErrStale is returned by [Store.Move] when the row has another owner or
// another offset than the caller believes. It uses up no attempt: the member
// drops the partition's work, and claims it again if Kafka confirms that it
// still owns it.
var ErrStale = errors.New("offsetstore: the partition's row has another owner or offset")

// A Claim names one row and its owner. It is a plain value; the zero Claim is
// never passed to a Store.
type Claim struct {
	Group string
	listener.TopicPartition
	// Owner is a random token of at most 64 ASCII characters, new for each
	// assignment.
	Owner string
	// TopicID tells the topic from an earlier one of the same name. It is the
	// id as Kafka's tools print it, 22 ASCII characters, or empty if unknown.
	TopicID string
}

// String returns the partition, group and owner, as in `orders-3 of "billing", owner x`.
func (c Claim) String() string {
	return fmt.Sprintf("%v of %q, owner %s", c.TopicPartition, c.Group, c.Owner)
}

// A Store holds one row for each group and partition: an owner, the topic's
// id, and the next offset to read, which is -1 while there is none. Its methods
// are called from many goroutines at once. It will gain none; anything new will
// be an optional interface beside it.
type Store interface {
	// Claim makes c.Owner the row's owner and returns the row's offset, in one
	// atomic step. A missing row is created with the offset initial.
	//
	// A row that was kept for another topic id belongs to an earlier topic of
	// that name. In the same step, Claim resets its offset to 0 and gives it
	// c.TopicID. A row without an id adopts c.TopicID and keeps its offset. An
	// empty c.TopicID changes neither the row's id nor its offset.
	//
	// An error that wraps [listener.Nack] is an outage, and Claim is called
	// again. Any other ends the container.
	Claim(ctx context.Context, c Claim, initial int64) (int64, error)

	// Move calls work in a transaction that also changes the row's offset from
	// one value to another, and returns nil only if that transaction has
	// committed. The context given to work derives from ctx and carries the
	// transaction.
	//
	// If work fails, Move rolls back and returns work's error. If the row's
	// owner is not c.Owner or its offset is not from, Move rolls back and
	// returns [ErrStale]. It reports an outage with [listener.Nack]. So it
	// does a commit whose outcome it cannot learn: if that commit took effect,
	// the next Move is stale and the row is read again.
	Move(ctx context.Context, c Claim, from, to int64, work func(context.Context) error) error
}
