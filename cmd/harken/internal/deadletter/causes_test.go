package deadletter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/internal/testing/expect"
)

func failed(group, class, message string, second int64) (l deadletter.Letter) {
	l.Group, l.Exception.Class, l.Exception.Message, l.Timestamp = group, class, message, time.Unix(second, 0)
	return l
}

func TestACauseLeavesOutWhatDiffersFromRecordToRecord(t *testing.T) {
	for message, want := range map[string]string{
		"":                                       "",
		"card declined\r\n\tat Billing.charge":   "card declined",
		"order 17 of user-4f2a timed out":        "order * of * timed out",
		"dial tcp 10.0.0.7:5432: refused":        "dial tcp *:*: refused",
		`unknown currency "X\"Y" in "total"`:     "unknown currency * in *",
		"order 503 got Status: 503 after 2s":     "order * got Status: 503 after *",
		"status 5031":                            "status *",
		`bad note "code 404 for Ann" in order 7`: "bad note * in order *",
		`bad body "` + strings.Repeat("é", 400):  "bad body *",
		"x" + strings.Repeat("é", 400):           "x" + strings.Repeat("é", 149),
	} {
		var causes deadletter.Causes
		causes.Add(failed("", "", message, 0), false)
		expect.Equal(t, "the cause of "+message, causes.Tallies()[0].Error, want)
	}
}

func TestCausesAreCountedLargestFirst(t *testing.T) {
	var causes deadletter.Causes
	expect.Equal(t, "the causes of no letters", len(causes.Tallies()), 0)
	causes.Add(failed("billing", "Other", "order 1", 4), false)
	causes.Add(failed("audit", "Timeout", "order 2", 4), true)
	for _, second := range []int64{5, 9, 2, 7} {
		causes.Add(failed("billing", "Timeout", fmt.Sprint("order ", second), second), second == 9)
	}
	var got []string
	for _, c := range causes.Tallies() {
		got = append(got, fmt.Sprint(c.Cause, c.Letters, c.Pending, c.First.Unix(), c.Last.Unix()))
	}
	expect.List(t, "the tallies", got, "{billing Timeout order *} 4 3 2 9", "{audit Timeout order *} 1 0 4 4", "{billing Other order *} 1 1 4 4")
}

func TestCausesPastTheLimitAreCountedTogether(t *testing.T) {
	var causes deadletter.Causes
	for i := range deadletter.MaxCauses + 5 {
		causes.Add(failed(fmt.Sprint(i), "", "timeout", 0), false)
	}
	causes.Add(failed("0", "", "timeout", 0), false)
	all := causes.Tallies()
	expect.Equal(t, "the causes", len(all), deadletter.MaxCauses+1)
	expect.Equal(t, "the largest", fmt.Sprint(all[0].Error, all[0].Letters), deadletter.OtherCauses+"5")
	expect.Equal(t, "the letters of a cause that was known", all[1].Letters, 2)
}

func TestATallyKeepsLittleOfAHugeLetter(t *testing.T) {
	huge := strings.Repeat("x", 1<<20)
	var causes deadletter.Causes
	l := failed(huge, huge, huge, 0)
	causes.Add(l, false)
	c := causes.Tallies()[0].Cause
	expect.Equal(t, "the bytes of its texts", len(c.Group)+len(c.ErrorType)+len(c.Error), 900)
	expect.Equal(t, "it shares the message's memory", unsafe.StringData(c.Error) == unsafe.StringData(huge), false)
	expect.Equal(t, "its filter selects the letter", c.Filter(nil).Match(l), true)
}

func TestACausesFilterTellsItFromTheOthers(t *testing.T) {
	const spring = "Listener method threw exception; order * "
	var all []deadletter.Tally
	for _, c := range []deadletter.Cause{
		{Group: "g", ErrorType: "Timeout", Error: spring + "timed out"},
		{Group: "g", ErrorType: "Declined", Error: spring + "was declined"},
		{Group: "g", ErrorType: "java.io.IOException", Error: spring},
		{Group: "other", ErrorType: "Timeout", Error: spring + "timed out"},
	} {
		all = append(all, deadletter.Tally{Cause: c})
	}
	for i, want := range []string{"timed out", "was declined", "java.io.IOException", "Listener method threw exception; order"} {
		if f := all[i].Filter(all); f.Error != want || f.Group != all[i].Group {
			t.Errorf("%+v has the filter %+v, want %q", all[i].Cause, f, want)
		}
	}
}
