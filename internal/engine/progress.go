package engine

import "github.com/harken/harken/internal/engine/backlog"

// Progress returns how far each of the member's partitions has been finished.
func (e *Engine) Progress() []backlog.Progress {
	all := make([]backlog.Progress, len(e.partitions))
	for i, p := range e.partitions {
		all[i] = p.progress()
	}
	return all
}

func (p *Partition) progress() backlog.Progress {
	safe := p.ledger.Safe().Offset
	at := backlog.Progress{
		TopicPartition: p.TopicPartition, TopicID: p.topicID, Next: safe,
		Unsettled: p.waitsForAny(itsPosition | onAssigned),
	}
	if committed := p.commits.Committed(); p.engine.sink.aborts && committed < safe {
		at.Next, at.Busy = committed, true // a refused send would undo the rest
	} else if oldest, _, ok := p.ledger.Oldest(); ok {
		at.Next, at.Busy = oldest, true // the offsets from safe up to it hold no record
	}
	return at
}
