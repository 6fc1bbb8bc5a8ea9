package sending

import (
	"slices"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
)

// A search finds which record of a transaction the broker refuses, or a form in
// which it takes them all. A refusal aborts the transaction, so the search spans
// several tries. It does no I/O.
type search struct {
	records []delivery.Outgoing // a copy, amended as the tries go
	alone   []bool              // for each record, whether it is sent by itself
	role    role                // of the producer for the next try
}

func newSearch(records []delivery.Outgoing) *search {
	return &search{records: slices.Clone(records), alone: make([]bool, len(records))}
}

// groupEnd returns the end of the records that are sent together, starting at from.
func (s *search) groupEnd(from int) int {
	if i := slices.Index(s.alone[from:], true); i >= 0 {
		return from + max(i, 1)
	}
	return len(s.records)
}

// learn takes the reports on the group that starts at from. If a record was
// refused it returns an error: a [*driver.RefusedError] once the record is found,
// and until then any other, with again set, since another try will get further.
func (s *search) learn(from int, reports []Report) (again bool, first error) {
	suspectTopics := map[string]bool{}
	for i, r := range reports {
		if !Refused(r.Err) {
			continue
		}
		at, m := from+i, &s.records[from+i]
		err := sendError(m, r.Err)
		switch {
		case len(reports) == 1, !r.Indirect && misaddressed(r.Err): // the refusal is its own
			if amend(m, &s.role, r.Err) {
				break
			}
			if again { // an earlier suspect comes first
				return true, first
			}
			return false, &driver.RefusedError{Index: at, Err: err}
		case !r.Indirect:
			s.alone[at] = true
		case misaddressed(r.Err) && !suspectTopics[m.Topic]:
			// A forbidden topic fails the transaction without being named, so
			// one record of each topic is a suspect.
			suspectTopics[m.Topic], s.alone[at] = true, true
		default:
			continue
		}
		if !again {
			again, first = true, err
		}
	}
	return again, first
}
