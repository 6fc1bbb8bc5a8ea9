package schedule

import (
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/failure"
)

// An Ordering says which records share a queue.
type Ordering uint8

// The orderings.
const (
	ByPartition Ordering = iota
	ByKey
	Unordered
)

// An Entry is a polled record that has yet to be handled or recovered. A worker
// may read its exported fields while the Call that holds it runs.
type Entry struct {
	driver.Message
	Reading    *Reading
	Deliveries int              // made before it came to this topic
	History    *failure.History // nil until it fails

	next      *Entry
	queue     *queue
	seq       int64 // arrival order within the member
	polled    clock.Time
	failedAt  clock.Time
	delivered bool // so it may have been acked
	skipped   bool
}

// Attempt returns the number of the delivery that the record is due, from 1.
func (en *Entry) Attempt() int { return en.Deliveries + en.History.Retries() + 1 }

// FailedAt returns when the record first failed, if its History has an error.
func (en *Entry) FailedAt() clock.Time { return en.failedAt }

func (en *Entry) unfinished() bool {
	_, ok := en.Reading.ledger.Before(en.Offset)
	return ok
}

// wanted reports whether the record is still to be delivered.
func (en *Entry) wanted() bool { return en.Reading.Delivering() && en.unfinished() }

// needsHandler reports whether the record's next call is one of the handler.
func (en *Entry) needsHandler() bool {
	_, cause := en.History.Recovery()
	return cause == nil && !en.skipped
}

// A queue holds records that must be handled in order: those of a partition,
// those of a key, or a single record when nothing is ordered.
type queue struct {
	reading    *Reading
	key        uint64
	head, tail *Entry
	length     int
	state      queueState
	call       *Call // that has it, in the state inCall
	taken      int   // records that have been popped, and that its Call still has
}

type queueState uint8

const (
	empty   queueState = iota
	ready              // waits for a worker
	blocked            // waits for its partition to be unblocked
	inCall
)

func (q *queue) push(en *Entry) {
	if q.head == nil {
		q.head = en
	} else {
		q.tail.next = en
	}
	q.tail = en
	q.length++
}

func (q *queue) pop() *Entry {
	en := q.head
	q.head, en.next = en.next, nil
	q.length--
	q.taken++
	return en
}

// putBack undoes the latest pop.
func (q *queue) putBack(en *Entry) {
	if q.head == nil {
		q.tail = en
	}
	en.next, q.head = q.head, en
	q.length++
	q.taken--
}

// queues are all the queues of a member, and the order in which they are served.
type queues struct {
	ready   heap[*queue] // by the arrival of their first record
	records int          // in the ready queues
	seq     int64

	entryPool pool[Entry]
	queuePool pool[queue]
}

// add returns a new entry at the end of r's queue for key.
func (qs *queues) add(r *Reading, by Ordering, key uint64) *Entry {
	qs.seq++
	switch by {
	case ByPartition:
		key = 0
	case Unordered:
		key = uint64(qs.seq)
	case ByKey:
	}
	q := r.lastQueue
	if q == nil || q.key != key {
		if q = r.queues[key]; q == nil {
			q = qs.queuePool.get()
			*q = queue{reading: r, key: key}
			r.queues[key] = q
		}
		r.lastQueue = q
	}
	en := qs.entryPool.get()
	en.Reading, en.queue, en.seq = r, q, qs.seq
	q.push(en)
	switch q.state {
	case empty:
		qs.makeReady(q)
	case ready:
		qs.records++
	}
	return en
}

func (qs *queues) makeReady(q *queue) {
	qs.ready.push(q.head.seq, q)
	qs.records += q.length
	q.state = ready
	q.reading.readyQueues++
}

// oldest returns the ready queue whose first record came first, or nil. On the
// way it sets aside the queues of blocked partitions, and forgets those of
// closed readings.
func (qs *queues) oldest() *queue {
	for len(qs.ready) > 0 {
		q := qs.ready[0].value
		r, p := q.reading, q.reading.partition
		if !r.closed && !p.Blocked() {
			return q
		}
		if qs.take().state = blocked; !r.closed {
			p.blockedQueues = append(p.blockedQueues, q)
		}
	}
	return nil
}

// take gives the queue that oldest returned to a call.
func (qs *queues) take() *queue {
	q := qs.ready.pop()
	qs.records -= q.length
	q.state = inCall
	q.reading.readyQueues--
	return q
}

// giveBack ends a call's use of q.
func (qs *queues) giveBack(q *queue) {
	switch {
	case q.reading.closed:
	case q.head != nil:
		qs.makeReady(q)
	default:
		delete(q.reading.queues, q.key)
		q.reading.lastQueue = nil
		*q = queue{}
		qs.queuePool.put(q)
	}
}

// forget takes a record out of its call for good.
func (qs *queues) forget(en *Entry) {
	en.queue.taken--
	en.Key, en.Value, en.Headers, en.Reading, en.History = nil, nil, nil, nil, nil
	en.delivered, en.skipped = false, false // Enqueue sets the rest
	qs.entryPool.put(en)
}
