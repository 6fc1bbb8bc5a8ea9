package deadletter

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/harken/harken/internal/failure/headers"
)

const (
	// MaxCauses is the most causes that are told apart. Letters with further ones count as [OtherCauses].
	MaxCauses = 1_000
	// OtherCauses is the Error of the letters past MaxCauses.
	OtherCauses = "(other causes)"
	causeBytes  = 300
)

// A Cause is what the letters that failed in the same way have in common. Its texts are cut.
type Cause struct {
	Group     string `json:"group,omitzero"`
	ErrorType string `json:"error_type,omitzero"`
	// Error is the first line of the error, with * for what tends to differ from record to record.
	Error string `json:"error"`
}

// Filter returns a filter that selects the letters of the cause. It goes by a part of their error,
// or by its type, whichever the fewest of all causes share. So it may select another cause too.
func (c Cause) Filter(all []Tally) (f Filter) {
	if len(c.Group) <= MaxFilterText {
		f.Group = c.Group
	}
	parts := strings.Split(c.Error, "*")
	slices.SortStableFunc(parts, func(a, b string) int { return len(b) - len(a) })
	fewest := len(all) + 1
	for _, part := range append(parts, c.ErrorType) {
		// Spring's errors begin alike, so of a long part the end is kept.
		part = strings.TrimSpace(strings.ToValidUTF8(part[max(len(part)-MaxFilterText, 0):], ""))
		sharing := 0
		for _, t := range all {
			if (Filter{Group: f.Group, Error: part}).Describes(t.Cause) {
				sharing++
			}
		}
		if part != "" && sharing < fewest {
			f.Error, fewest = part, sharing
		}
	}
	return f
}

// Describes reports whether f has a group or an error, and a cause meets those. A cause has only a
// part of its letters' errors, so f may select letters of other causes too.
func (f Filter) Describes(c Cause) bool {
	return (f.Group != "" || f.Error != "") && (f.Group == "" || f.Group == c.Group) &&
		mentions(headers.Exception{Cause: c.ErrorType, Message: c.Error}, f.Error)
}

// A Tally counts the letters of one cause.
type Tally struct {
	Cause
	Letters int       `json:"letters"`
	Pending int       `json:"pending"` // those that have not been replayed
	First   time.Time `json:"first,omitzero"`
	Last    time.Time `json:"last,omitzero"`
}

// particulars are quoted texts, which a cut may have left open, and words with a digit, such
// as ids and addresses. Its group is a number that may be HTTP's status, which tells causes apart.
var particulars = regexp.MustCompile(`"(?:[^"\\]|\\.?)*"?|((?i)\b(?:status|code|http)\W{1,2}[1-5]\d\d\b)|[\w.-]*\d[\w.-]*`)

func causeOf(l Letter) Cause {
	line, _, _ := strings.Cut(l.Exception.Message, "\n")
	line = strings.ToValidUTF8(line[:min(len(line), causeBytes)], "")
	var text strings.Builder
	from := 0
	for _, at := range particulars.FindAllStringSubmatchIndex(line, -1) {
		if isStatus := at[2] >= 0; !isStatus {
			text.WriteString(line[from:at[0]] + "*")
			from = at[1]
		}
	}
	text.WriteString(line[from:]) // a copy, so that a tally does not keep the whole message
	return Cause{cut(l.Group), cut(l.Exception.Type()), strings.TrimSpace(text.String())}
}

// Causes counts letters by their cause. The zero value has counted none.
type Causes struct{ tallies map[Cause]*Tally }

// Add counts a letter.
func (cs *Causes) Add(l Letter, replayed bool) {
	cause := causeOf(l)
	if cs.tallies[cause] == nil && len(cs.tallies) >= MaxCauses {
		cause = Cause{Error: OtherCauses}
	}
	t, at := cs.tallies[cause], l.Timestamp.UTC()
	if t == nil {
		if t = (&Tally{Cause: cause, First: at, Last: at}); cs.tallies == nil {
			cs.tallies = map[Cause]*Tally{}
		}
		cs.tallies[cause] = t
	}
	if t.Letters++; !replayed {
		t.Pending++
	}
	if at.Before(t.First) {
		t.First = at
	} else if at.After(t.Last) {
		t.Last = at
	}
}

// Tallies returns the counts, the largest first.
func (cs *Causes) Tallies() []*Tally {
	return slices.SortedFunc(maps.Values(cs.tallies), func(a, b *Tally) int {
		return cmp.Or(b.Letters-a.Letters, cmp.Compare(a.Error, b.Error), cmp.Compare(a.Group, b.Group), cmp.Compare(a.ErrorType, b.ErrorType))
	})
}
