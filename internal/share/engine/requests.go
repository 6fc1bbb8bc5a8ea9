package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/engine/clock"
)

const (
	// shortestWait is how long a broker keeps a fetch while records come and go. Acks
	// cannot pass that fetch, so it grows only while nothing happens.
	shortestWait = 2 * time.Millisecond
	// The wait before a session that has ended is opened again doubles between these.
	firstReopen, longestReopen = 25 * time.Millisecond, time.Second
)

// A Request is one request to a broker. The owner sends it and reports the answer.
type Request struct {
	driver.ShareRequest
	session  *session
	sentAt   clock.Time
	acks     []sentAck
	expected bool // the broker had records last time
}

// A session is the member's dealings with one broker, which takes one request at a time.
type session struct {
	broker       int32
	request      *Request // under way, or nil
	hadRecords   bool
	activeAt     clock.Time // when a record last came or was settled
	reopenIn     time.Duration
	reopenAt     clock.Time
	err          error // of the last request
	failingSince clock.Time
}

// Assign replaces the member's partitions. It keeps the records that it has of others.
func (e *Engine) Assign(ps []driver.AssignedPartition) {
	e.fetcher.assign(ps)
	for _, p := range ps {
		if p.Leader != driver.None && !slices.ContainsFunc(e.sessions, func(s *session) bool { return s.broker == p.Leader }) {
			e.sessions = append(e.sessions, &session{broker: p.Leader})
		}
	}
}

// NextRequest returns a request to send, or nil. The owner asks for calls first.
func (e *Engine) NextRequest(now clock.Time) *Request {
	if e.Stopped() {
		return nil
	}
	for i, s := range e.sessions {
		if s.request != nil || now < s.reopenAt {
			continue
		}
		if s.request = e.request(s, now); s.request != nil {
			e.sessions = append(slices.Delete(e.sessions, i, i+1), s)
			return s.request
		}
	}
	return nil
}

func (e *Engine) request(s *session, now clock.Time) *Request {
	acks := e.locks.take(s.broker, now)
	var fetch []driver.SharePartition
	records, bytes := e.fetcher.size(e.load(), now)
	if records > 0 && !e.Stopping() {
		fetch = e.fetcher.partitions(s.broker, now)
	}
	if len(acks)+len(fetch) == 0 {
		return nil
	}
	r := &Request{ShareRequest: driver.ShareRequest{Broker: s.broker}, session: s, sentAt: now, acks: acks, expected: s.hadRecords}
	awaited := false
	for i, a := range acks {
		if i == 0 || a.SharePartition != acks[i-1].SharePartition {
			r.Acks = append(r.Acks, driver.PartitionAcks{SharePartition: a.SharePartition})
			if !slices.Contains(fetch, a.SharePartition) {
				fetch = nil
			}
		}
		last := &r.Acks[len(r.Acks)-1]
		last.Acks = append(last.Acks, driver.Ack{Offset: a.offset, Type: a.sent})
		if awaited = awaited || a.awaited != nil; a.sent == renew {
			fetch = nil
		} else {
			s.activeAt = now
		}
	}
	if len(fetch) > 0 {
		r.Fetch, r.MaxRecords, r.MaxBytes = fetch, records, bytes
		if !awaited {
			r.MaxWait = e.fetchWait(s, now)
		}
	}
	return r
}

func (e *Engine) load() load {
	l := e.calls.load()
	for _, s := range e.sessions {
		if r := s.request; r != nil {
			if l.asked += r.MaxRecords; r.expected {
				l.expected += r.MaxRecords
			}
		}
	}
	return l
}

// fetchWait returns how long a broker may keep a fetch that finds no record.
func (e *Engine) fetchWait(s *session, now clock.Time) time.Duration {
	wait := e.cfg.IdleWait
	if e.locks.duration > 0 { // a lock is taken to start when its fetch is sent
		wait = min(wait, e.locks.renewal()/2)
	}
	if s.hadRecords || e.locks.heldAt(s.broker) {
		wait = min(wait, max((now-s.activeAt)/4, shortestWait))
	}
	return wait
}

// Answered takes in a broker's answer. arrivals are its Acquired, in order.
func (e *Engine) Answered(r *Request, resp *driver.ShareResponse, arrivals []Arrival, now clock.Time) {
	s := r.session
	s.request, s.reopenIn, s.err = nil, 0, nil
	if len(r.Fetch) > 0 {
		s.hadRecords = len(arrivals) > 0
	}
	if resp.LockDuration > 0 {
		e.locks.duration = resp.LockDuration
	}
	e.fetcher.answered(r, resp, now)
	acks := r.acks
	for _, p := range r.Acks {
		e.acknowledged(acks[:len(p.Acks)], resp.Refused[p.SharePartition], r.sentAt, now)
		acks = acks[len(p.Acks):]
	}
	if r.sentAt+e.locks.duration <= now && len(arrivals) > 0 { // the answer has taken so long that it is of no use
		e.noteLost(len(arrivals), placeOf(&arrivals[0]), errExpired)
		for i := range arrivals {
			if record := newRecord(&arrivals[i], now); !arrivals[i].Gap {
				record.locked = false
				e.giveUp(record)
			}
		}
		arrivals = nil
	}
	for i := range arrivals {
		s.activeAt = now
		e.acquire(&arrivals[i], r, now)
	}
	for _, p := range r.Fetch {
		if err := resp.Failed[p]; driver.ClassOf(err) == driver.Unreadable {
			e.damaged(err, now)
		}
	}
}

// damageRemembered is how long after records that cannot be decoded further ones stop the member.
const damageRemembered = 10 * time.Minute

// damaged follows records that cannot be decoded. They may have been damaged on the way,
// and are delivered again once their locks run out.
func (e *Engine) damaged(err error, now clock.Time) {
	if e.damagedAt != 0 && now-e.damagedAt < damageRemembered {
		e.Fail(fmt.Errorf("%w; each start uses up one of their deliveries, after which the broker archives them", err), now)
	}
	e.damagedAt = max(now, 1)
}

// failingAfter is how long a session may fail before that is shown as trouble.
const failingAfter = 5 * time.Second

// SessionErr returns why the member has long been unable to fetch from the leader of some
// of its partitions, or nil.
func (e *Engine) SessionErr(now clock.Time) error {
	for _, s := range e.sessions {
		if err := e.lastingErr(s, now); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) lastingErr(s *session, now clock.Time) error {
	if s.err == nil || now-s.failingSince < failingAfter || len(e.fetcher.partitions(s.broker, now)) == 0 {
		return nil
	}
	return s.err
}

// acknowledged takes in the result of one partition's acks.
func (e *Engine) acknowledged(acks []sentAck, err error, sentAt, now clock.Time) {
	switch {
	case err == nil:
		for _, a := range acks {
			e.locks.confirm(a, sentAt, now)
		}
	case driver.ClassOf(err) == driver.Retriable:
		e.locks.retry(acks[0], now)
	default:
		count := 0
		for _, a := range acks {
			if e.locks.holds(a.lock) {
				e.locks.lose(a.lock, err, now)
				count++
			}
		}
		e.noteLost(count, acks[0].place, err)
	}
}

// Failed reports that r has ended its session, and with it every lock at its broker.
func (e *Engine) Failed(r *Request, err error, now clock.Time) {
	s := r.session
	if s.err == nil {
		s.failingSince = now
	}
	s.request, s.hadRecords, s.err = nil, false, err
	s.reopenIn = min(max(2*s.reopenIn, firstReopen), longestReopen)
	s.reopenAt = now + s.reopenIn
	count, first := e.locks.loseAt(s.broker, err, now)
	if e.noteLost(count, first, err); driver.ClassOf(err).EndsClient() {
		e.Fail(err, now)
	}
}

func (e *Engine) requestDeadline(now clock.Time) clock.Time {
	if e.Stopped() {
		return clock.Never
	}
	at := e.fetcher.deadline(e.calls.load(), now)
	for _, s := range e.sessions {
		switch {
		case s.request != nil:
		case s.reopenAt > now:
			at = min(at, s.reopenAt)
		default:
			at = min(at, e.locks.at(s.broker).inspectAt)
		}
	}
	return at
}
