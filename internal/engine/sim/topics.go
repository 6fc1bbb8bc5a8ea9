package sim

import (
	"errors"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/history"
	"github.com/harken/harken/listener"
)

// The last partition is a topic of its own, and the only one that meets trouble.
// Trouble that is left at faultsEnd lasts until the others have caught up.
func (w *world) lastPartition() *partition { return w.parts[len(w.parts)-1] }

// logOf returns the partition that has, or once had, this number in the topic with this id.
func (w *world) logOf(number int32, id driver.TopicID) *partition {
	i := slices.IndexFunc(w.logs, func(p *partition) bool { return p.name.Partition == number && p.topicID == id })
	if i < 0 {
		w.Failf("partition %d has no topic %v", number, id)
	}
	return w.logs[i]
}

func refusalOf(code driver.Code) error {
	return &driver.Error{Class: code.Class(), Code: code, Err: errors.New(code.Cure())}
}

// forbid has the broker refuse the last topic's commits.
func (w *world) forbid() {
	if p := w.lastPartition(); p.refusal == nil {
		w.Logf("%v is forbidden", p.name)
		p.refusal, p.troubled = refusalOf(driver.TopicAuthorizationFailed), true
		w.healLater()
	}
}

// deleteTopic deletes the last topic, with its commits. heal creates the next.
func (w *world) deleteTopic() {
	old := w.lastPartition()
	if old.missing {
		return
	}
	w.Logf("%v is deleted", old.name)
	old.replaced, old.troubled, old.sought = true, true, true // nothing more is promised of its records
	p := w.newPartition(old.name, old.topicID[0]+1)
	p.missing, p.troubled, p.refusal, p.end = true, true, refusalOf(driver.UnknownTopicOrPartition), p.size
	p.owner, p.hasRow, p.row, p.rowOwner, p.rowTopic = old.owner, old.hasRow, old.row, old.rowOwner, old.rowTopic
	w.parts[p.name.Partition] = p
	w.watchTopics()
	w.healLater()
}

func (w *world) healLater() {
	if w.Chance(70) {
		w.After(w.UpTo(history.Pick(w.Rand, 0, 20*ms, 400*ms)), w.heal)
	}
}

func (w *world) heal() {
	p := w.lastPartition()
	w.Logf("%v is well", p.name)
	if p.missing {
		w.watchTopics()
	}
	p.missing, p.refusal = false, nil
	w.produce(p, p.end)
	for _, m := range w.members {
		m.after(0, func() {}) // a search for a position may be waiting
	}
}

func (w *world) watchTopics() {
	for _, m := range w.members {
		m.after(w.UpTo(history.Pick(w.Rand, ms, 200*ms)), func() { m.describe(w.lastPartition()) })
	}
}

var errRecreated = errors.New("the topic has been created again")

// describe tells the engine what has become of p's topic.
func (m *member) describe(p *partition) {
	if p.missing {
		m.eng.TopicFailed(p.name.Topic, p.refusal)
		return
	}
	h := m.held[p.name.Partition]
	if h != nil && h.ctx != nil && h.log != p && !ended(h.ctx) {
		m.w.Logf("%v finds that %v is new", m, p.name)
		h.pass, h.seek = nil, 0
		defer m.eng.Replace(errRecreated, m.w.Now)
	}
	m.eng.TopicFound(p.name.Topic, p.topicID)
}

// refusals returns the error of a commit for partitions that are missing or
// forbidden, or nil. A transaction fails as a whole, and does not say for which.
func (w *world) refusals(offsets []driver.Offset, transaction bool) error {
	partial := &driver.CommitError{Refused: map[listener.TopicPartition]error{}}
	for _, o := range offsets {
		if err := w.parts[o.Partition].refusal; err != nil {
			partial.Refused[o.TopicPartition], partial.Err = err, err
		}
	}
	if transaction || len(partial.Refused) == 0 || len(partial.Refused) == len(offsets) {
		return partial.Err
	}
	return partial
}

// stored reports whether the broker stored o in a commit that returned err.
func stored(o driver.Offset, err error) bool {
	partial, ok := errors.AsType[*driver.CommitError](err)
	return err == nil || ok && partial.Refused[o.TopicPartition] == nil
}
