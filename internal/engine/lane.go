package engine

import "github.com/harken/harken/internal/driver"

// An Entry is a polled record that has yet to be handled or recovered. The
// owner may read its exported fields while the Call that holds it runs.
type Entry struct {
	driver.Message
	Reading *Reading
	Attempt int

	next      *Entry
	lane      *lane
	seq       int64 // arrival order within the member
	polled    Time
	delivered bool     // so it may have been acked
	trouble   *trouble // nil until it fails
}

// A lane is a queue of records that must be handled in order: a partition, a
// key, or a single record when nothing is ordered. It is in the ready heap,
// parked, busy or empty.
type lane struct {
	r          *Reading
	key        uint64
	head, tail *Entry
	length     int
	offered    bool // it is in the ready heap
	busy       bool // it belongs to a Call
	taken      int  // how many of its records that Call still has
}

func (l *lane) pushBack(en *Entry) {
	if l.head == nil {
		l.head = en
	} else {
		l.tail.next = en
	}
	l.tail = en
	l.length++
}

func (l *lane) take() *Entry {
	en := l.head
	l.head, en.next = en.next, nil
	l.length--
	l.taken++
	return en
}

// giveBack undoes the latest take.
func (l *lane) giveBack(en *Entry) {
	if l.head == nil {
		l.tail = en
	}
	en.next, l.head = l.head, en
	l.length++
	l.taken--
}

// enqueue puts a new record at the end of the lane for key.
func (e *Engine) enqueue(en *Entry, key uint64) {
	s, r := &e.sched, en.Reading
	s.seq++
	en.seq = s.seq
	switch e.cfg.Ordering {
	case ByPartition:
		key = 0
	case Unordered:
		key = uint64(en.seq)
	case ByKey:
	}
	l := r.lanes[key]
	if l == nil {
		l = s.lanes.get()
		*l = lane{r: r, key: key}
		r.lanes[key] = l
	}
	en.lane = l
	l.pushBack(en)
	switch {
	case l.busy:
	case l.length == 1:
		e.offer(l)
	case l.offered:
		s.runnable++
	}
}

// offer makes a lane that is neither busy nor empty wait for a worker.
func (e *Engine) offer(l *lane) {
	e.sched.ready.push(l.head.seq, l)
	e.sched.runnable += l.length
	l.offered = true
	l.r.ready++
}

// withdraw takes the first lane out of the ready heap.
func (e *Engine) withdraw() *lane {
	l := e.sched.ready.pop()
	e.sched.runnable -= l.length
	l.offered = false
	l.r.ready--
	return l
}

// oldestLane returns the runnable lane whose first record came first, or nil.
// On the way it parks the lanes of gated partitions, and forgets closed ones.
func (e *Engine) oldestLane() *lane {
	for len(e.sched.ready) > 0 {
		l := e.sched.ready[0].value
		if !l.r.closed && l.r.p.gates&stopCalls == 0 {
			return l
		}
		if e.withdraw(); !l.r.closed {
			l.r.p.parked = append(l.r.p.parked, l)
		}
	}
	return nil
}

// release ends a Call's hold on a lane.
func (e *Engine) release(l *lane) {
	l.busy = false
	switch {
	case l.r.closed:
	case l.head != nil:
		e.offer(l)
	default:
		delete(l.r.lanes, l.key)
		*l = lane{}
		e.sched.lanes.put(l)
	}
}

// unpark lets what waited behind p's gates run again.
func (e *Engine) unpark(p *Partition) {
	for _, l := range p.parked {
		e.offer(l)
	}
	p.parked = nil
	e.unparkCalls()
}

// retire takes a record out of its Call for good.
func (e *Engine) retire(en *Entry) {
	en.lane.taken--
	*en = Entry{}
	e.sched.entries.put(en)
}
