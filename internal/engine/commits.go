package engine

import (
	"maps"

	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/commit"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/engine/schedule"
	"github.com/harken/harken/internal/failure"
)

// request passes the trigger's answer on to the committer, and returns the number
// of the commit to wait for, or 0.
func (e *Engine) request(due commit.Due, now clock.Time) commit.Seq {
	if due == commit.NotDue || due == commit.DueIfChanged && !e.commits.HasChanges() {
		return 0
	}
	return e.commits.Request(now)
}

func (e *Engine) awaitsCommits() bool { return !e.cfg.Async && !e.rule.Background }

// commit requests a commit if one is due, and reports whether a worker waits for
// it. The worker is c's, or else a free one. With one worker that is Spring's
// synchronous commit; with more, the others go on.
func (e *Engine) commit(due commit.Due, c *schedule.Call, now clock.Time) bool {
	seq := e.request(due, now)
	if seq == 0 || !e.awaitsCommits() {
		return false
	}
	e.workerWaits(seq, c, now)
	return true
}

// workerWaits has c, unless it is nil, keep its worker and its queues until a
// commit is answered.
func (e *Engine) workerWaits(seq commit.Seq, c *schedule.Call, now clock.Time) {
	var release func(error, clock.Time)
	if c != nil {
		release = func(_ error, now clock.Time) { e.calls.Release(c, now) }
	}
	e.commits.WorkerWaits(seq, release, now)
}

// wakeTrigger acts on the passing of AckTime and of IdleAfter.
func (e *Engine) wakeTrigger(now clock.Time) {
	due, idle := e.trigger.Wake(e.freeWorkers() > 0, e.commits.HasChanges(), now)
	if due != commit.NotDue && e.calls.HasWork() {
		// If commits fail slowly, a clock has always run out by the end of a wait.
		// Another wait would keep the worker from the records for ever.
		e.request(due, now)
	} else {
		e.commit(due, nil, now)
	}
	if idle && !e.stopping && len(e.calls.Running()) == 0 && !e.calls.HasWork() {
		e.emit(RunOnIdle{names(e.partitions)})
	}
}

// CommitReady reports whether TakeCommit has a commit to give.
func (e *Engine) CommitReady() bool { return e.commits.Ready() }

// Committing reports whether a commit has been taken and not answered.
func (e *Engine) Committing() bool { return e.commits.Sending() }

// CommittingGone reports whether that commit is for a partition that has since been given up.
func (e *Engine) CommittingGone() bool { return e.commits.SendingRemoved() }

// TakeCommit returns the commit to send now, or nil. The owner answers it with
// Committed, however long that takes.
func (e *Engine) TakeCommit() *commit.Request { return e.commits.Take() }

// Committed reports the result of the commit that was taken. If err is a
// *driver.RefusedError, refusal is what the failure plan makes of it.
func (e *Engine) Committed(err error, refusal failure.Outcome, now clock.Time) {
	result := e.commits.Done(err, now)
	if e.cfg.Reports {
		e.emit(RunOnCommit{result.Request.Offsets, err})
	}
	for _, o := range result.Request.Offsets {
		if p := e.byName[o.TopicPartition]; p != nil {
			maps.DeleteFunc(p.histories, func(offset int64, _ *failure.History) bool { return offset < p.commits.Committed() && err == nil })
			e.fetches.Shrunk(p.fetches) // its outbox may have emptied
			p.spendSkips()
		}
	}
	if result.Refusal != nil {
		e.sendRefused(result.Refusal, refusal, now)
	}
	if result.Fatal != nil {
		e.ClientEnded(result.Fatal, now)
		e.Lose(names(e.partitions), now)
	}
	e.findPositions()
}

// OnCommitDone says that the hook has returned for one RunOnCommit.
func (e *Engine) OnCommitDone(now clock.Time) { e.commits.Reported(now) }

// sendRefused makes the broker's refusal of a transactional send a failure of
// the record that sent it. That record and the later ones are polled again.
func (e *Engine) sendRefused(r *commit.Refusal, o failure.Outcome, now clock.Time) {
	n := note.Note{Kind: note.Disregarded, TopicPartition: r.TopicPartition, Offset: r.Offsets[0], Count: int64(len(r.Offsets)), Err: o.Err}
	p := e.byName[r.TopicPartition]
	if o.Verdict == failure.Stop {
		e.Fail(recordError(r.TopicPartition, r.Offsets[0], o.Err), now)
	} else if r.Gone || !p.reading.Delivering() { // its next owner will meet the failure again
		e.note(n)
	}
	if r.Gone {
		return
	}
	if r.UndoesSeek {
		e.note(note.Note{Kind: note.SeekUndone, TopicPartition: r.TopicPartition, Offset: r.From.Offset, Err: o.Err})
	}
	if p.histories == nil {
		p.histories = map[int64]*failure.History{}
	}
	if len(r.Offsets) == 1 {
		p.histories[r.Offsets[0]] = r.History.Isolated(&o)
	} else {
		for _, offset := range r.Offsets { // which of a batch sent it shows when each runs alone
			p.histories[offset] = new(failure.History).Isolated(nil)
		}
		n.Kind = note.Splitting
		e.note(n)
	}
	handedOver := p.reading.Closed()
	if p.startReading(r.From, nil); handedOver {
		e.calls.Close(p.calls)
	}
}
