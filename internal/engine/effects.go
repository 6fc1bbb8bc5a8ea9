package engine

import (
	"context"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/listener"
)

// An Effect is something that the engine's owner must do. It is one of the types
// in this file.
type Effect interface{ effect() }

// FindPositions asks where partitions start. [Engine.PositionsFound] answers.
type FindPositions struct{ Queries []Query }

// RunOnAssigned asks for that hook to run, and then [Engine.OnAssignedDone].
type RunOnAssigned struct {
	Context    context.Context
	Partitions []listener.TopicPartition

	partitions []*Partition
}

// RunOnRevoked asks for that hook to run, and then [Handover.OnRevokedDone].
type RunOnRevoked struct {
	Context    context.Context
	Partitions []listener.TopicPartition
	Handover   *Handover
}

// RunOnLost asks for that hook to run.
type RunOnLost struct{ Partitions []listener.TopicPartition }

// RunOnIdle asks for that hook to run.
type RunOnIdle struct{ Partitions []listener.TopicPartition }

// RunOnCommit asks for that hook to run, and then [Engine.OnCommitDone].
type RunOnCommit struct {
	Offsets []driver.Offset
	Err     error
}

// SkipChanged says that a skip has been carried out, or is spent.
type SkipChanged struct{}

// Log asks for a note to be logged.
type Log struct{ note.Note }

func (FindPositions) effect() {}
func (RunOnAssigned) effect() {}
func (RunOnRevoked) effect()  {}
func (RunOnLost) effect()     {}
func (RunOnIdle) effect()     {}
func (RunOnCommit) effect()   {}
func (SkipChanged) effect()   {}
func (Log) effect()           {}

// Effects returns, in order, the effects that have arisen since the last call.
func (e *Engine) Effects() []Effect {
	fx := e.effects
	e.effects = nil
	return fx
}

func (e *Engine) emit(f Effect)    { e.effects = append(e.effects, f) }
func (e *Engine) note(n note.Note) { e.emit(Log{n}) }
