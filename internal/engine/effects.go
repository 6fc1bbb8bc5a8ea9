package engine

import (
	"context"
	"time"

	"github.com/harken/harken/listener"
)

// An Effect is something that the owner must do: a [Locate], [Greet],
// [Farewell], [Idle], [Report] or [Note].
type Effect interface{ effect() }

// Locate asks where partitions start. Each is answered with [Engine.Located].
type Locate struct{ Queries []Query }

// Greet asks for OnAssigned to run, and then [Engine.Greeted].
type Greet struct{ Partitions []*Partition }

// Farewell asks for OnRevoked to run, and then [Engine.Farewelled]. With a nil
// Handover it asks for OnLost, and needs no answer.
type Farewell struct {
	Handover   *Handover
	Context    context.Context
	Partitions []listener.TopicPartition
}

// Idle asks for OnIdle to run.
type Idle struct{ Partitions []listener.TopicPartition }

// Report asks for OnCommit to run, and then [Engine.Reported].
type Report struct {
	Commit *Commit
	Err    error
}

// A NoteKind says what a Note is about.
type NoteKind uint8

// The kinds of note.
const (
	Retrying       NoteKind = iota // Count records failed and wait Delay
	Nacked                         // Count records wait Delay for an outage to pass
	Splitting                      // a batch of Count is split to find its bad records
	Exhausted                      // a record goes to recovery
	RecoveryFailed                 // its recovery is tried again after Delay
	Disregarded                    // a call failed, but its records are finished or no longer ours to retry
	Abandoned                      // a drain timed out with Count records unfinished
	CommitFailed                   // Count offsets, the first of them named, stay due
	Full                           // a partition waits with Count unfinished records
	FullOfUnacked                  // the same, when they only lack acks
	Deleted                        // retention removed Count offsets that were unfinished
	Rewound                        // the log now ends before where it was read to
	PassedOver                     // a record is meant for another group
	Stale                          // the offset store has another owner
	AlsoFailed                     // a second error, after the one that ends the member
	NoteKinds                      // the number of kinds
)

// A Note is something to log.
type Note struct {
	Kind NoteKind
	listener.TopicPartition
	Offset  int64
	Count   int64
	Attempt int
	Delay   time.Duration
	Err     error
}

func (Locate) effect()   {}
func (Greet) effect()    {}
func (Farewell) effect() {}
func (Idle) effect()     {}
func (Report) effect()   {}
func (Note) effect()     {}

// Effects returns, in order, the effects that have arisen since the last call.
func (e *Engine) Effects() []Effect {
	fx := e.effects
	e.effects = nil
	return fx
}

func (e *Engine) emit(f Effect) { e.effects = append(e.effects, f) }
func (e *Engine) note(n Note)   { e.emit(n) }
