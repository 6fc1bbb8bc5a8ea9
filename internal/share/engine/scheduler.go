package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/engine/clock"
	"github.com/harken/harken/internal/engine/note"
	"github.com/harken/harken/internal/engine/wanted"
	"github.com/harken/harken/internal/failure"
)

// A scheduler has the records in flight, and decides which are called and when. There is
// no order among them, so a record that is slow or waits holds up no other.
type scheduler struct {
	cfg    *Config
	accept func(*Record)
	giveUp func(*Record)

	inFlight map[place]*Record
	bytes    int
	queues   queues
	running  []*Call
	busy     int // workers that are in a call, or wait for its accept
	contexts contexts

	pauses              wanted.Pauses
	stopping, abandoned bool
	outages             int        // first calls that have met an outage since any call last met none
	wakeAt              clock.Time // when a batch has waited long enough, or the pacer allows a call
	pickedRetry         bool       // so the next pick is of fresh records, if there is a choice
	paced               bool       // the pacer has held back the latest call
}

func newScheduler(cfg *Config, accept, giveUp func(*Record)) *scheduler {
	return &scheduler{
		cfg: cfg, accept: accept, giveUp: giveUp,
		inFlight: map[place]*Record{}, contexts: newContexts(cfg.Context), wakeAt: clock.Never,
	}
}

// add takes a record that has just been acquired. If its call from an earlier delivery is
// still running, that call stands for this delivery too.
func (s *scheduler) add(r *Record, now clock.Time) {
	if old := s.inFlight[r.place]; old != nil && old.identity() == r.identity() {
		old.locked, old.deliveries = true, r.deliveries
		return
	} else if old != nil {
		s.leave(old, givenUp) // the log was truncated
	}
	s.inFlight[r.place] = r
	s.bytes += r.Message.Size()
	if s.lastDelivery(r) && s.cfg.Recoverer != Keeping {
		s.cfg.Note(r.note(note.LastDelivery, nil))
	}
	s.wait([]*Record{r}, r.due, now)
}

// wait has records wait for a call, which is not made before due. Every way into a queue
// leads through here, so this is where a record is kept from the handler.
func (s *scheduler) wait(records []*Record, due, now clock.Time) {
	records = slices.DeleteFunc(records, func(r *Record) bool {
		if r.phase >= finished {
			return true
		}
		r.phase, r.due = waiting, due
		return s.divert(r, now)
	})
	switch {
	case len(records) == 0:
	case due > now:
		s.queues.pushAt(records, due)
	default:
		s.queues.push(records, now)
	}
}

// divert reports whether r is not to wait with the others, and has then dealt with it.
func (s *scheduler) divert(r *Record, now clock.Time) bool {
	switch {
	case !r.locked || s.abandoned:
		s.leave(r, givenUp)
	case s.lastDelivery(r) && s.cfg.Recoverer == Keeping && !r.inRecovery():
		s.recoverNow(r, now)
	case s.stopping && s.lastDelivery(r): // it has the drain's time to be finished
		return false
	case s.stopping:
		s.leave(r, givenUp)
	case !s.pauses.Has(r.TopicPartition):
		return false
	case r.history == nil && s.hasDeliveriesToSpare(r): // a member that is not paused can take it
		s.leave(r, givenUp)
	default:
		s.queues.paused = append(s.queues.paused, r)
	}
	return true
}

// lastDelivery reports whether the broker archives r unless this member finishes it.
func (s *scheduler) lastDelivery(r *Record) bool { return r.deliveries >= s.cfg.DeliveryLimit }

// hasDeliveriesToSpare reports whether r may be released by a member that could keep it.
func (s *scheduler) hasDeliveriesToSpare(r *Record) bool {
	return r.deliveries <= s.cfg.DeliveryLimit/2 && r.deliveries+1 < s.cfg.DeliveryLimit
}

// recoverNow keeps r from the handler, which may be what has ended its earlier deliveries.
func (s *scheduler) recoverNow(r *Record, now clock.Time) {
	err := fmt.Errorf("the broker has delivered the record %d times, which is its limit, and no member has finished it", r.deliveries)
	s.fail([]*Record{r}, failure.Outcome{Verdict: failure.Permanent, Err: err}, true, now)
}

// finish ends a record's flight, and has it accepted.
func (s *scheduler) finish(r *Record) {
	s.leave(r, finished)
	s.accept(r)
}

// leave ends a record's flight.
func (s *scheduler) leave(r *Record, as phase) {
	r.phase = as
	delete(s.inFlight, r.place)
	s.bytes -= r.Message.Size()
	if r.context != nil {
		s.contexts.put(r.context)
		r.context = nil
	}
	if as == givenUp {
		s.giveUp(r)
	}
}

// lockLost gives up the record at a place. A call that has it goes on, since its result
// counts if the broker delivers the record to this member again. sweep must follow.
func (s *scheduler) lockLost(at place) {
	if r := s.inFlight[at]; r != nil {
		if r.locked = false; r.phase != running {
			s.leave(r, givenUp)
		}
	}
}

func (s *scheduler) sweep() { s.queues.sweep() }

// skip finishes the record at a place, if it is in flight, and ends the context of its call.
func (s *scheduler) skip(at place) {
	r := s.inFlight[at]
	if r == nil {
		return
	}
	for _, c := range s.running {
		if slices.Contains(c.Records, r) {
			c.context.cancel(delivery.ErrSkipped)
		}
	}
	s.finish(r)
	s.sweep()
}

// records returns the records in flight, in order.
func (s *scheduler) records() []*Record {
	return slices.SortedFunc(maps.Values(s.inFlight), func(a, b *Record) int { return comparePlaces(a.place, b.place) })
}

func (s *scheduler) setPauses(ps wanted.Pauses, now clock.Time) {
	s.pauses = ps
	s.reconsider(now)
}

// reconsider follows a change to what divert decides.
func (s *scheduler) reconsider(now clock.Time) {
	s.sweep()
	again := s.queues.paused
	s.queues.paused = nil
	s.queues.remove(func(r *Record) bool {
		if s.stopping || s.pauses.Has(r.TopicPartition) {
			again = append(again, r)
			return true
		}
		return false
	})
	for _, r := range again {
		s.wait([]*Record{r}, r.due, now)
	}
}

// heldUp reports whether every worker is busy, and has left fresh records waiting for a while.
func (s *scheduler) heldUp(now clock.Time) bool {
	fresh := s.queues.fresh
	return s.busy >= s.cfg.Workers && len(fresh) > 0 && len(s.running) > 0 && now-max(fresh[0].readyAt, s.running[len(s.running)-1].Started) >= heldUpAfter
}

const heldUpAfter = time.Second

func (s *scheduler) releaseFresh() {
	for _, r := range s.queues.fresh {
		if r.phase == waiting && s.hasDeliveriesToSpare(r) {
			s.leave(r, givenUp)
		}
	}
	s.sweep()
}

// stop gives up every record that waits or is parked. Only one at its last delivery is
// still started.
func (s *scheduler) stop(now clock.Time) {
	s.stopping = true
	for _, r := range s.records() {
		if r.phase == parked || r.phase == waiting && !s.lastDelivery(r) {
			s.leave(r, givenUp)
		}
	}
	s.reconsider(now)
}

func (s *scheduler) idle() bool { return len(s.inFlight) == 0 && len(s.running) == 0 }

// abandon gives up what is still in flight, and ends the contexts of the running calls.
func (s *scheduler) abandon() {
	s.abandoned = true
	if records := s.records(); len(records) > 0 {
		n := records[0].note(note.Abandoned, nil)
		n.Count, n.Attempt = int64(len(records)), 0
		s.cfg.Note(n)
		for _, r := range records {
			s.leave(r, givenUp)
		}
	}
	s.sweep()
	s.contexts.cancelAll()
}

func (s *scheduler) freeWorker() { s.busy-- }

func (s *scheduler) deadline() clock.Time { return min(s.wakeAt, s.queues.nextDue()) }

// load says how much the scheduler has to do.
func (s *scheduler) load() load {
	return load{
		freeWorkers: max(s.cfg.Workers-s.busy, 0), fresh: len(s.queues.fresh), retrying: len(s.queues.retries) > 0,
		records: len(s.inFlight), bytes: s.bytes, paced: s.paced, outages: s.outages,
	}
}
