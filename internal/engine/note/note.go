// Package note lists what the engines ask to have logged.
package note

import (
	"time"

	"github.com/harken/harken/internal/failure"
	"github.com/harken/harken/listener"
)

// A Kind says what a Note is about.
type Kind uint8

// The kinds of note.
const (
	Retrying       Kind = iota // Count records failed and wait Delay
	Nacked                     // Count records wait Delay for an outage to pass
	Splitting                  // a batch of Count is split to find its bad records
	Exhausted                  // a record goes to recovery
	RecoveryFailed             // its recovery is tried again after Delay
	Parked                     // a record stays unfinished until it is skipped
	Skipped                    // a record has been finished by a skip
	BreakerOpened              // by the outage Err
	BreakerClosed              // by a probe
	Disregarded                // a call failed, but its records are finished or no longer ours to retry
	Abandoned                  // a drain timed out with Count records unfinished
	CommitFailed               // Count offsets, the first of them named, stay due
	Full                       // a partition waits with Count unfinished records
	FullOfUnacked              // the same, when they only lack acks
	Deleted                    // retention removed Count offsets that were unfinished
	Rewound                    // the log now ends before where it was read to
	Recreated                  // the partition's topic is a new one, and is read from its start
	Sought                     // a seek to Offset passes over Count offsets, or goes back if that is negative
	SeekUndone                 // a record before a seek has failed, and is read again from Offset
	PassedOver                 // a record is meant for another group
	Stale                      // the offset store has another owner
	HookCutShort               // OnAssigned failed because its partitions are going
	AlsoFailed                 // a second error, after the one that ends the member
	LocksLost                  // Count records of a share group, the first of them named, may be another member's
	LastDelivery               // the handler gets a record that the broker will not deliver again
	Archived                   // such a record has been given up unfinished
	Kinds                      // the number of kinds
)

// KindOf returns the kind of note that tells what follows a failure.
func KindOf(a failure.Action) Kind {
	return [...]Kind{
		failure.Retry: Retrying, failure.AwaitOutage: Nacked, failure.RetryRecovery: RecoveryFailed,
		failure.Split: Splitting, failure.Recover: Exhausted,
	}[a]
}

// A Note is something to log.
type Note struct {
	Kind Kind
	listener.TopicPartition
	Offset  int64
	Count   int64
	Attempt int
	Delay   time.Duration
	Err     error
}
