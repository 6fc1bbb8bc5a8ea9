package engine

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
)

const (
	renew, accept, release, gap = driver.AckRenew, driver.AckAccept, driver.AckRelease, driver.AckGap

	// longestRenewal keeps a session's connection from being closed as idle.
	longestRenewal = 10 * time.Second
	// ackRetry is the wait before acks that a broker could not store are sent again.
	ackRetry = 100 * time.Millisecond
)

var (
	errExpired    = errors.New("the lock ran out before the broker could be reached")
	errLost       = errors.New("its lock was lost during the call")
	errReacquired = errors.New("the broker has delivered the record again")
)

// A lock is a broker's promise to give an offset to no other member until a time.
type lock struct {
	place
	identity identity
	broker   *brokerLocks
	until    clock.Time // no later than the broker's own reckoning
	renewAt  clock.Time
	ack      driver.AckType // renew until the record is settled
	awaited  func(error, clock.Time)
}

// brokerLocks are the locks of one session.
type brokerLocks struct {
	all       map[*lock]struct{}
	settled   []*lock    // their acks are yet to be sent
	inspectAt clock.Time // when one of all needs a renewal, or its ack sent again
}

// locks keeps every lock from its acquisition until the broker has confirmed its last
// ack, and renews it meanwhile.
type locks struct {
	duration    time.Duration // as the latest answer gave it
	byPlace     map[place]*lock
	byBroker    map[int32]*brokerLocks
	unconfirmed int        // settled locks whose ack the broker has not confirmed
	expireAt    clock.Time // no lock, and no entry of finishedUnlocked, runs out before
	// finishedUnlocked are records that were finished without the broker learning of it. If
	// one is delivered to this member again, it is accepted without a call.
	finishedUnlocked map[place]finishedRecord
	lost             func(at place, wasFinished bool, cause error)
	now              clock.Time // of the latest event that could lose a lock
}

type finishedRecord struct {
	identity identity
	forgetAt clock.Time
}

func newLocks(lost func(place, bool, error)) *locks {
	return &locks{byPlace: map[place]*lock{}, byBroker: map[int32]*brokerLocks{}, finishedUnlocked: map[place]finishedRecord{}, expireAt: clock.Never, lost: lost}
}

func (ls *locks) at(broker int32) *brokerLocks {
	b := ls.byBroker[broker]
	if b == nil {
		b = &brokerLocks{all: map[*lock]struct{}{}, inspectAt: clock.Never}
		ls.byBroker[broker] = b
	}
	return b
}

// renewal returns the time between a lock's renewals, which leaves room for one to fail.
func (ls *locks) renewal() time.Duration { return min(ls.duration/3, longestRenewal) }

// add takes the lock of r, acquired by a request that was sent at since. It reports
// whether the member has finished that record already.
func (ls *locks) add(r *Record, broker int32, since, now clock.Time) (wasFinished bool) {
	if old := ls.byPlace[r.place]; old != nil {
		ls.lose(old, errReacquired, now)
	}
	l := &lock{place: r.place, identity: r.identity(), broker: ls.at(broker), ack: renew}
	ls.byPlace[r.place], l.broker.all[l] = l, struct{}{}
	ls.restart(l, since)
	u, ok := ls.finishedUnlocked[r.place]
	delete(ls.finishedUnlocked, r.place)
	return ok && u.identity == l.identity
}

func (ls *locks) restart(l *lock, since clock.Time) {
	l.until, l.renewAt = since+ls.duration, since+ls.renewal()
	ls.expireAt, l.broker.inspectAt = min(ls.expireAt, l.until), min(l.broker.inspectAt, l.renewAt)
}

// accept has the broker told that r is finished, or remembers it if r's lock is lost.
func (ls *locks) accept(r *Record) {
	if l := ls.byPlace[r.place]; l != nil && r.locked {
		ls.settle(r.place, accept)
	} else {
		ls.remember(r.place, r.identity())
		ls.lost(r.place, true, errLost)
	}
}

// release has the broker deliver r again, unless r's lock is lost.
func (ls *locks) release(r *Record) {
	if r.locked {
		ls.settle(r.place, release)
	}
}

func (ls *locks) remember(at place, id identity) {
	forgetAt := ls.now + 2*ls.duration // the broker may keep the lost lock for one of them
	ls.finishedUnlocked[at], ls.expireAt = finishedRecord{id, forgetAt}, min(ls.expireAt, forgetAt)
}

// settle gives a lock its last ack.
func (ls *locks) settle(at place, ack driver.AckType) {
	if l := ls.byPlace[at]; l != nil && l.ack == renew {
		l.ack, l.broker.settled = ack, append(l.broker.settled, l)
		ls.unconfirmed++
	}
}

// afterAccept has f called once the accept of the record at a place is confirmed or has
// failed for good. It reports false if there is no such accept.
func (ls *locks) afterAccept(at place, f func(error, clock.Time)) bool {
	l := ls.byPlace[at]
	if l == nil || l.ack != accept || l.awaited != nil {
		return false
	}
	l.awaited = f
	return true
}

func (ls *locks) remove(l *lock, result error, now clock.Time) {
	delete(ls.byPlace, l.place)
	delete(l.broker.all, l)
	if l.ack != renew {
		ls.unconfirmed--
	}
	if l.awaited != nil {
		l.awaited(result, now)
	}
}

func (ls *locks) lose(l *lock, cause error, now clock.Time) {
	ls.remove(l, cause, now)
	if ls.now = now; l.ack == accept {
		ls.remember(l.place, l.identity)
	}
	ls.lost(l.place, l.ack == accept, cause)
}

// loseAll loses the locks that match, and returns how many that were and the first of them.
func (ls *locks) loseAll(match func(*lock) bool, cause error, now clock.Time) (count int, first place) {
	var lost []*lock
	for _, l := range ls.byPlace {
		if match(l) {
			lost = append(lost, l)
		}
	}
	slices.SortFunc(lost, func(a, b *lock) int { return comparePlaces(a.place, b.place) })
	for _, l := range lost {
		ls.lose(l, cause, now)
	}
	if len(lost) > 0 {
		first = lost[0].place
	}
	return len(lost), first
}

// loseAt is loseAll for the locks at a broker.
func (ls *locks) loseAt(broker int32, cause error, now clock.Time) (count int, first place) {
	b := ls.at(broker)
	return ls.loseAll(func(l *lock) bool { return l.broker == b }, cause, now)
}

func (ls *locks) heldAt(broker int32) bool { return len(ls.at(broker).all) > 0 }

// expire loses the locks that have run out, and returns how many that were and the first.
func (ls *locks) expire(now clock.Time) (count int, first place) {
	if ls.now = now; now < ls.expireAt {
		return 0, first
	}
	maps.DeleteFunc(ls.finishedUnlocked, func(_ place, u finishedRecord) bool { return u.forgetAt <= now })
	count, first = ls.loseAll(func(l *lock) bool { return l.until <= now }, errExpired, now)
	ls.expireAt = clock.Never
	for _, l := range ls.byPlace {
		ls.expireAt = min(ls.expireAt, l.until)
	}
	for _, u := range ls.finishedUnlocked {
		ls.expireAt = min(ls.expireAt, u.forgetAt)
	}
	return count, first
}

// A sentAck is one ack of a request. Its lock may be settled before the answer comes.
type sentAck struct {
	*lock
	sent driver.AckType
}

// take returns, in order, the acks that are due at a broker. confirm, retry or the loss
// of its lock must follow for each, before take is called for that broker again.
func (ls *locks) take(broker int32, now clock.Time) (acks []sentAck) {
	b := ls.at(broker)
	due := b.settled
	if now >= b.inspectAt {
		due, b.inspectAt = due[:0], clock.Never
		for l := range b.all {
			// Those that are nearly due go along, which saves requests.
			if l.ack != renew || l.renewAt-ls.renewal()/2 <= now {
				due = append(due, l)
			} else {
				b.inspectAt = min(b.inspectAt, l.renewAt)
			}
		}
	}
	for _, l := range due {
		if ls.holds(l) {
			acks = append(acks, sentAck{l, l.ack})
		}
	}
	clear(due)
	b.settled = due[:0]
	slices.SortFunc(acks, func(a, b sentAck) int { return comparePlaces(a.place, b.place) })
	return acks
}

func (ls *locks) holds(l *lock) bool {
	_, ok := l.broker.all[l]
	return ok
}

// confirm notes that the broker has applied an ack of a request that was sent at since.
func (ls *locks) confirm(a sentAck, since, now clock.Time) {
	switch {
	case !ls.holds(a.lock):
	case a.sent == renew:
		ls.restart(a.lock, since)
	default:
		ls.remove(a.lock, nil, now)
	}
}

// retry has an ack that the broker did not apply sent again, with all others like it.
func (ls *locks) retry(a sentAck, now clock.Time) {
	a.broker.inspectAt = min(a.broker.inspectAt, now+ackRetry)
}

func comparePlaces(a, b place) int {
	if a.SharePartition == b.SharePartition {
		return cmp.Compare(a.offset, b.offset)
	}
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), bytes.Compare(a.TopicID[:], b.TopicID[:]))
}
