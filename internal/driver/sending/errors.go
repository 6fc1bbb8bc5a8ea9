package sending

import (
	"errors"
	"fmt"

	"github.com/harken/harken/internal/driver"
)

// ErrReopen from Abort means that the transaction is over, but that the library
// cannot begin another on this producer.
var ErrReopen = errors.New("the producer cannot begin another transaction")

// ErrNoPartition is the error of a record whose topic lacks its partition.
var ErrNoPartition error = &driver.Error{
	Class: driver.Rejected, Code: driver.UnknownTopicOrPartition,
	Err: errors.New("the topic has no such partition, or has just been deleted: name one that exists"),
}

// ErrForeignMembership is the error of offsets that come without the membership
// of a consumer of the same driver.
var ErrForeignMembership error = &driver.Error{Class: driver.ClientFailed, Err: errors.New("a transaction's offsets need the Membership of a consumer")}

// Ending returns err with a class that ends the client: its own, or else ClientFailed.
func Ending(err error) error {
	if driver.ClassOf(err).EndsClient() {
		return err
	}
	return driver.WithClass(driver.ClientFailed, err)
}

// Overdue returns the error of a transaction that could not be written in its
// time. It ends the client, whose requests could still arrive during the next.
func Overdue(err error) error {
	return Ending(fmt.Errorf("no answer within transaction.timeout.ms: %w", err))
}

// UnknownOutcome returns the error of a commit that cannot be followed by an abort.
func UnknownOutcome(err error) error {
	if class := driver.ClassOf(err); class == driver.Fenced || class == driver.Misconfigured {
		return err
	}
	return Ending(fmt.Errorf("its outcome is unknown: %w", err))
}
