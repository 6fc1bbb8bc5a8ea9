package driver

import (
	"context"

	"github.com/harken/harken/internal/delivery"
)

// A Sender writes records: idempotently, with acks=all and Java's partitioner.
// Records of one call that share a partition are written in order. It honours every
// field of [delivery.Outgoing], and stays usable after any error. Any goroutine may
// use it.
type Sender interface {
	// Send returns once every record is acknowledged, one has failed or ctx has
	// ended. Before it returns it sets the Receipt of each record whose outcome
	// it knows, and it does not touch ms afterwards.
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
	// committed, and the Receipt of each of t.Records is set. After an error
	// whose class does not end the client, the transaction can no longer commit
	// and may be tried again. An outcome that stays unknown ends the client. A
	// record that the broker refuses on its own account is named by a
	// [*RefusedError].
	Transact(ctx context.Context, t Transaction) error
	// Close fails the calls under way and all later ones, promptly.
	Close()
}

// A Transaction is what becomes visible together.
type Transaction struct {
	Records    []delivery.Outgoing
	Offsets    []Offset
	Membership Membership // required with Offsets
}
