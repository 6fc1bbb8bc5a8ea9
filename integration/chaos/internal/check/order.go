package check

import "github.com/harken/harken/integration/chaos/internal/journal"

// order checks that no record begins before the one ahead of it in its lane
// has been handled by somebody. A new owner may go back to repeat records, but
// from there it must take the lane one record at a time. The only gaps are
// records that were acked or dead-lettered ahead of their turn, which a commit marks as finished.
func (r *Report) order(lane Lane, input []Record, events []journal.Event) {
	type link struct {
		lane     string
		previous int64 // -1 for the first
		poison   bool  // so it needs no ack
	}
	links, ends := map[place]link{}, map[string]int64{}
	for _, in := range input {
		l := lane(in)
		if in.Forwarded {
			l = Unordered(in)
		}
		links[in.place()] = link{l, ends[l] - 1, in.Poison}
		ends[l] = in.Offset + 1
	}
	type turn struct {
		tenure
		lane string
	}
	latest, handled := map[turn]journal.Event{}, map[place]bool{}
	finished := map[place]bool{}
	// follows reports whether previous is last, or leads back to it over finished records.
	follows := func(last journal.Event, previous int64) bool {
		for previous > last.Offset && finished[place{last.Partition, previous}] {
			previous = links[place{last.Partition, previous}].previous
		}
		return previous == last.Offset
	}
	for _, e := range events {
		if e.Kind == journal.Acked || e.Kind == journal.Handled && links[placeOf(e)].poison {
			finished[placeOf(e)] = true
		}
		if e.Kind != journal.Began && e.Kind != journal.Handled {
			continue
		}
		at := placeOf(e)
		l, ok := links[at]
		if !ok {
			r.violate("process %d was given %v, which is not in the topic", e.Process, at)
			continue
		}
		t := turn{tenureOf(e), l.lane}
		last, resumed := latest[t]
		latest[t] = e
		switch {
		case e.Kind == journal.Handled:
			handled[at] = true
		case l.previous >= 0 && !handled[place{e.Partition, l.previous}]:
			r.OutOfOrder++
			r.violate("out of order: process %d began %v before offset %d was handled", e.Process, at, l.previous)
		case !resumed:
		case last.Kind == journal.Began && last.Offset == e.Offset: // a retry
		case last.Kind != journal.Handled || !follows(last, l.previous):
			r.OutOfOrder++
			r.violate("out of order: process %d began %v straight after it %s offset %d", e.Process, at, last.Kind, last.Offset)
		}
	}
}
