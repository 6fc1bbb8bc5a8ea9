package fetch

import (
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/ledger"
)

// An Arrival is one message of a poll, with what its key and headers say.
type Arrival struct {
	*driver.Message
	OrderHash  uint64     // of its key, under ByKey
	PassOver   bool       // it is meant for another group
	Due        clock.Time // it is not delivered before
	Deliveries int        // made before it came to this topic
	Poison     error      // it has failed already, for good
}

// After returns the position that follows a.
func (a *Arrival) After() ledger.Position {
	if a.End {
		return ledger.Position{Offset: a.Offset, Epoch: a.Epoch}
	}
	return ledger.Position{Offset: a.Offset + 1, Epoch: a.Epoch}
}

// Overhead is what a message in a read-ahead counts for besides its key, value and
// headers. It is about the size of a node.
const Overhead = 208

// A readAhead holds, in order, the messages of one partition that have been polled
// and are not yet in flight.
type readAhead struct {
	head, tail *node
	length     int
	bytes      int // with Overhead
}

type node struct {
	Arrival // its Message is the one below
	message driver.Message
	next    *node
}

func (r *readAhead) empty() bool { return r.head == nil }

func (r *readAhead) push(a *Arrival, spare *spareNodes) {
	n := spare.get()
	n.Arrival, n.message = *a, *a.Message
	if n.Message = &n.message; r.head == nil {
		r.head = n
	} else {
		r.tail.next = n
	}
	r.tail = n
	r.length++
	r.bytes += a.Size() + Overhead
}

func (r *readAhead) pop(spare *spareNodes) {
	n := r.head
	if r.head = n.next; r.head == nil {
		r.tail = nil
	}
	r.length--
	r.bytes -= n.Size() + Overhead
	spare.put(n)
}

// trim drops what follows the message that reaches limit bytes, and reports whether
// there was any.
func (r *readAhead) trim(limit int) bool {
	length, bytes := 0, 0
	for n := r.head; n != r.tail; n = n.next {
		if length, bytes = length+1, bytes+n.Size()+Overhead; bytes >= limit {
			n.next, r.tail, r.length, r.bytes = nil, n, length, bytes
			return true
		}
	}
	return false
}

// spareNodes are kept for use again, so that steady running allocates none.
type spareNodes []*node

const mostSpareNodes = 8192

func (s *spareNodes) get() *node {
	last := len(*s) - 1
	if last < 0 {
		return new(node)
	}
	n := (*s)[last]
	*s = (*s)[:last]
	return n
}

func (s *spareNodes) put(n *node) {
	if len(*s) < mostSpareNodes {
		*n = node{}
		*s = append(*s, n)
	}
}
