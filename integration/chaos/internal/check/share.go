package check

import (
	"slices"

	"github.com/harken/harken/integration/chaos/internal/journal"
)

// Share checks a share group that has no lag left: each input was handled or is a
// dead letter, and each poison one is a dead letter. A good record may be one only if
// its deliveries ran out. Repeats are counted, and have no bound.
func Share(s Settings, input, deadLetters []Record, events []journal.Event) Report {
	r := Report{Records: len(input), BusyKills: busyKills(events)}
	handled, acked, spent := countEvents(events, journal.Handled), countEvents(events, journal.Acked), countEvents(events, journal.Spent)
	mayBeDead := slices.Clone(input)
	for i, in := range input {
		mayBeDead[i].Poison = in.Poison || spent[in.place()] > 0
	}
	dead := r.deadLetters(mayBeDead, deadLetters)
	for _, in := range input {
		at := in.place()
		switch {
		case dead[in.ID] > 0 && !in.Poison:
			r.OutOfDeliveries++
		case dead[in.ID] > 0:
		case in.Poison || handled[at] == 0 || s.LateAcks && acked[at] == 0:
			r.Lost++
			r.violate("lost: %v", at)
		}
		r.Repeated += max(handled[at]-1, 0)
	}
	return r
}

// busyKills counts the processes that were killed with a record begun and not handled.
func busyKills(events []journal.Event) (n int) {
	begun := map[int]map[place]bool{} // by process
	for _, e := range events {
		switch e.Kind {
		case journal.Began:
			if begun[e.Process] == nil {
				begun[e.Process] = map[place]bool{}
			}
			begun[e.Process][placeOf(e)] = true
		case journal.Handled:
			delete(begun[e.Process], placeOf(e))
		case journal.Killed:
			n += min(len(begun[e.Process]), 1)
		}
	}
	return n
}
