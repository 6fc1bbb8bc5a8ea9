package control

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	// Heartbeat is how often a pod that has something to report writes it again.
	Heartbeat = 20 * time.Second
	// StaleAfter is the age at which a report is taken for that of a pod that has died or cannot write.
	StaleAfter = 3 * Heartbeat
	// AbandonedAfter is the age at which any pod of the group deletes a report.
	AbandonedAfter = time.Hour

	// MaxHolds is the most that one report lists.
	MaxHolds = 100
	maxError = 512 // bytes
)

// A Report is what one container has to tell. One with nothing to tell writes none.
type Report struct {
	Pod string    `json:"-"` // from the key
	At  time.Time `json:"at"`
	// Members is how many members of the group the container runs.
	Members int `json:"members"`
	// Orders are the IDs of the orders that it has carried out, and that are still in force.
	Orders      []string `json:"orders,omitempty"`
	BreakerOpen bool     `json:"breaker_open,omitempty"`
	Holds       []Hold   `json:"holds,omitempty"`
	// MoreHolds counts those that were left out for their number.
	MoreHolds int `json:"more_holds,omitempty"`
}

// A Hold is something that holds up a partition.
type Hold struct {
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Reason    Reason    `json:"reason"`
	Since     time.Time `json:"since,omitzero"`
	Error     string    `json:"error,omitempty"`
}

// A Reason is the kind of a Hold. A later release may add others.
type Reason string

// The reasons.
const (
	Parked  Reason = "parked"
	Failing Reason = "failing" // the record waits to be tried again
	Running Reason = "running" // its call has not returned
	Unacked Reason = "unacked"
	Refused Reason = "refused" // the broker refuses the partition's topic or its commits
)

// ReportKey returns the key of a pod's report.
func ReportKey(group, pod string) []byte {
	return Key{Group: group, Kind: reportKind, Name: pod}.Encode()
}

// Empty reports whether r has nothing to tell.
func (r Report) Empty() bool { return len(r.Orders) == 0 && !r.BreakerOpen && len(r.Holds) == 0 }

// HasCarriedOut reports whether r lists o.
func (r Report) HasCarriedOut(o Order) bool { return slices.Contains(r.Orders, o.ID) }

// Stale reports whether r is too old to be believed.
func (r Report) Stale(now time.Time) bool { return now.Sub(r.At) > StaleAfter }

// Encode returns the value of the report's record, which is nil for an Empty one.
func (r Report) Encode() []byte {
	if r.Empty() {
		return nil
	}
	return encode(struct {
		version
		Report
	}{version{Version}, r})
}

// ErrorText returns the text of a call's error as a report may hold it: cut to a limit,
// and without its records' keys and values, which a handler may have quoted.
func ErrorText(text string, keys, values [][]byte) string {
	hide := func(secrets [][]byte, name string) {
		for _, secret := range secrets {
			if n := len(secret); n > 0 && n <= len(text) {
				quoted := strconv.Quote(string(secret))
				text = replaceWhole(replaceWhole(text, string(secret), name), quoted[1:len(quoted)-1], name)
			}
		}
	}
	hide(values, "[value]")
	hide(keys, "[key]")
	if len(text) > maxError {
		text = text[:maxError] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// replaceWhole replaces old wherever it is not a part of a longer word or number, so that
// the key "a" leaves the rest of the text readable.
func replaceWhole(text, old, replacement string) string {
	inWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	joined := func(a, b string) bool {
		return inWord(utf8.DecodeLastRuneInString(a)) && inWord(utf8.DecodeRuneInString(b))
	}
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, old)
		if out.WriteString(before); !found {
			return out.String()
		}
		if text = after; joined(out.String(), old) || joined(old, after) {
			out.WriteString(old)
		} else {
			out.WriteString(replacement)
		}
	}
}
