package engine

import (
	"slices"
	"sort"

	"github.com/harken/harken/internal/engine/clock"
)

// queues are where records wait for a call. A record that has stopped waiting, such as by
// a late ack, stays in its queue until it is met there or swept out.
type queues struct {
	recoveries []*Record
	retries    [][]*Record // each is delivered as one call
	fresh      []*Record   // any of them may share a batch
	timed      []timed     // in order of time
	paused     []*Record
}

// timed are records that go to their queue at a time.
type timed struct {
	at      clock.Time
	records []*Record
}

// push queues records that are to be delivered together.
func (q *queues) push(records []*Record, now clock.Time) {
	switch first := records[0]; {
	case first.inRecovery():
		q.recoveries = append(q.recoveries, records...)
	case first.history != nil:
		q.retries = append(q.retries, records)
	default:
		first.readyAt = now
		q.fresh = append(q.fresh, records...)
	}
}

// pushAt has records come back from popDue at a time.
func (q *queues) pushAt(records []*Record, at clock.Time) {
	i := sort.Search(len(q.timed), func(i int) bool { return q.timed[i].at > at })
	q.timed = slices.Insert(q.timed, i, timed{at, records})
}

// popDue returns records whose time has come, or nil.
func (q *queues) popDue(now clock.Time) []*Record {
	if len(q.timed) == 0 || q.timed[0].at > now {
		return nil
	}
	return shift(&q.timed, 1)[0].records
}

func (q *queues) nextDue() clock.Time {
	if len(q.timed) == 0 {
		return clock.Never
	}
	return q.timed[0].at
}

// ready reports whether a record waits only for a worker, or for its batch to fill.
func (q *queues) ready() bool { return len(q.fresh)+len(q.retries) > 0 }

// remove takes the records that match out of the queues from which calls start.
func (q *queues) remove(match func(*Record) bool) {
	q.recoveries, q.fresh = slices.DeleteFunc(q.recoveries, match), slices.DeleteFunc(q.fresh, match)
	for i := range q.retries {
		q.retries[i] = slices.DeleteFunc(q.retries[i], match)
	}
	q.retries = slices.DeleteFunc(q.retries, func(records []*Record) bool { return len(records) == 0 })
}

// sweep takes out every record that no longer waits.
func (q *queues) sweep() {
	q.remove(notWaiting)
	q.paused = slices.DeleteFunc(q.paused, notWaiting)
	for i := range q.timed {
		q.timed[i].records = slices.DeleteFunc(q.timed[i].records, notWaiting)
	}
	q.timed = slices.DeleteFunc(q.timed, func(t timed) bool { return len(t.records) == 0 })
}

func notWaiting(r *Record) bool { return r.phase != waiting }

// shift takes the first n items off a queue.
func shift[T any](queue *[]T, n int) []T {
	first := slices.Clone((*queue)[:n])
	clear((*queue)[:n])
	*queue = (*queue)[n:]
	return first
}
