package check_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/integration/chaos/internal/check"
	"github.com/harken/harken/integration/chaos/internal/journal"
)

// topic returns n records of one partition, under the keys 0 and 1 in turn.
func topic(n int) (records []check.Record) {
	for i := range n {
		records = append(records, check.Record{Offset: int64(i), ID: i, Key: strconv.Itoa(i % 2)})
	}
	return records
}

// story makes a journal of words, 10 ms apart. A or B names the process that
// the next words are about, a number or a range begins and handles offsets, >N
// only begins one, ok and no are commits, and the rest are kinds of event.
func story(text string) (events []journal.Event) {
	now, process, tenures := time.Unix(0, 0), 0, map[int]int{}
	add := func(kind journal.Kind, offset int) {
		events = append(events, journal.Event{Time: now, Process: process, Kind: kind, Tenure: tenures[process], Offset: int64(offset)})
	}
	for word := range strings.FieldsSeq(text) {
		first, last, isRange := strings.Cut(strings.TrimPrefix(word, ">"), "-")
		from, err := strconv.Atoi(first)
		to, _ := strconv.Atoi(last)
		if !isRange {
			to = from
		}
		switch {
		case word == "A", word == "B":
			process = int(word[0] - 'A')
		case word == "ok", word == "no":
			add(journal.CommitSent, 0)
			add(map[string]journal.Kind{"ok": journal.CommitOK, "no": journal.CommitFailed}[word], 0)
		case word[0] == '>':
			add(journal.Began, from)
		case err == nil:
			for offset := from; offset <= to; offset++ {
				now = now.Add(10 * time.Millisecond)
				add(journal.Began, offset)
				add(journal.Handled, offset)
			}
		default:
			if word == "assigned" {
				tenures[process]++
			}
			add(journal.Kind(word), 0)
		}
	}
	return events
}

func settings(mode ackmode.Mode, workers int) check.Settings {
	return check.Settings{
		AckMode: mode, Workers: workers, AckCount: 3, AckTime: 45 * time.Millisecond, MaxPollRecords: 4, CommitTimeout: time.Minute,
	}
}

func expect(t *testing.T, r check.Report, counts [3]int, violation string) {
	t.Helper()
	if got := [3]int{r.Lost, r.OutOfOrder, r.Repeated}; got != counts {
		t.Errorf("lost, out of order and repeated are %v; want %v", got, counts)
	}
	if all := strings.Join(r.Violations, "\n"); !strings.Contains(all, violation) || violation == "" && all != "" {
		t.Errorf("the violations are %q; want %q", all, violation)
	}
}

func TestAtLeastOnce(t *testing.T) {
	for _, c := range []struct {
		name      string
		lane      check.Lane
		story     string
		counts    [3]int
		violation string
	}{
		{"a retry", check.ByPartition, "assigned 0 >1 1-5 ok revoked stopped", [3]int{}, ""},
		{"loss at the end", check.ByPartition, "assigned 0-4 >5 killed", [3]int{1, 0, 0}, "lost: partition 0 offset 5"},
		{"loss in a handover", check.Unordered, "assigned 0-1 killed B assigned 3-5", [3]int{1, 0, 0}, "lost: partition 0 offset 2"},
		{"a partition reordered", check.ByPartition, "assigned 1 0 2-5", [3]int{0, 3, 0}, "out of order"},
		{"keys overtake each other", check.ByKey, "assigned 1 0 2-5", [3]int{}, ""},
		{"a key reordered", check.ByKey, "assigned 0-1 4 2-3 5", [3]int{0, 2, 0}, "out of order"},
		{"a key run twice at once", check.ByKey, "assigned 0-1 >2 >4 2-5", [3]int{0, 2, 0}, "out of order"},
		{"a gap in a replay", check.ByPartition, "assigned 0-2 killed B assigned 0 2-5", [3]int{0, 1, 2}, "out of order"},
		{"a repeat for no reason", check.Unordered, "assigned 0-3 3-5", [3]int{0, 1, 1}, "never gave it up"},
		{"a repeat after a clean revoke", check.ByPartition, "assigned 0-2 revoked ok stopped B assigned 2-5", [3]int{0, 0, 1}, "the bound is 0"},
		{"a failed last commit", check.ByPartition, "assigned 0-2 revoked no stopped B assigned 0-5", [3]int{0, 0, 3}, ""},
		{"a kill while commits fail", check.ByPartition, "assigned 0-3 no 4 killed B assigned 0-5", [3]int{0, 0, 5}, ""},
		{"a kill once they succeed again", check.ByPartition, "assigned 0-3 no ok 4 killed B assigned 0-5", [3]int{0, 0, 5}, "the bound is 4"},
		{"committed work comes back", check.ByPartition, "assigned 0-3 ok 4 ok no lost B assigned 0-5", [3]int{0, 0, 5}, "the bound is 2"},
		{"a frozen process goes on", check.ByPartition, "assigned 0 B assigned 0-5 ok revoked stopped A 1-2 no lost", [3]int{0, 0, 3}, ""},
		{"a frozen process hears of its assignment late", check.ByPartition, "B assigned 0-2 A assigned 0-1 no lost B 3-5", [3]int{0, 0, 2}, ""},
		{"a record from nowhere", check.Unordered, "assigned 0-6", [3]int{}, "not in the topic"},
		{"a record of no assignment", check.ByPartition, "0-5", [3]int{}, "cannot have"},
	} {
		t.Run(c.name, func(t *testing.T) {
			expect(t, check.AtLeastOnce(settings(ackmode.Batch, 1), c.lane, topic(6), nil, story(c.story)), c.counts, c.violation)
		})
	}
}

func TestOneRepeatPastEachBoundIsCaught(t *testing.T) {
	batches, async := settings(ackmode.Count, 1), settings(ackmode.Record, 1)
	batches.Batch, async.AsyncCommits = true, true
	for s, bound := range map[check.Settings]int{
		settings(ackmode.Record, 1): 1, settings(ackmode.ManualImmediate, 1): 1, settings(ackmode.Record, 3): 3,
		settings(ackmode.Batch, 1): 4, settings(ackmode.Manual, 1): 4, settings(ackmode.Batch, 3): 15,
		settings(ackmode.Count, 1): 3, settings(ackmode.CountTime, 1): 3, batches: 6,
		settings(ackmode.Time, 1): 6, settings(ackmode.Auto, 1): 16, async: 13,
	} {
		for repeats, violation := range map[int]string{bound: "", bound + 1: "the bound is " + strconv.Itoa(bound)} {
			events := story("assigned 0-49 ok killed B assigned " + strconv.Itoa(50-repeats) + "-49")
			expect(t, check.AtLeastOnce(s, check.ByPartition, topic(50), nil, events), [3]int{0, 0, repeats}, violation)
		}
	}
}

func TestDeadLetters(t *testing.T) {
	input, events, s := topic(3), story("assigned 0-2"), settings(ackmode.Batch, 1)
	input[1].Poison = true
	expect(t, check.AtLeastOnce(s, check.ByPartition, input, input[1:2], events), [3]int{}, "")
	expect(t, check.AtLeastOnce(s, check.ByPartition, input, nil, events), [3]int{1, 0, 0}, "lost")
	expect(t, check.AtLeastOnce(s, check.ByPartition, input, input[1:], events), [3]int{}, "nothing is wrong with it")
}

func TestPipeline(t *testing.T) {
	input := topic(5)
	input[4].Poison = true
	pick := func(ids ...int) (records []check.Record) {
		for _, id := range ids {
			records = append(records, input[id])
		}
		return records
	}
	expect(t, check.Pipeline(input, pick(1, 0, 2, 3), pick(4)), [3]int{}, "")
	expect(t, check.Pipeline(input, pick(0, 1, 3), pick(4)), [3]int{1, 0, 0}, "lost")
	expect(t, check.Pipeline(input, pick(0, 1, 2, 3), nil), [3]int{1, 0, 0}, "lost")
	expect(t, check.Pipeline(input, pick(2, 0, 1, 3), pick(4)), [3]int{0, 1, 0}, "out of order")
	expect(t, check.Pipeline(input, pick(0, 1, 2, 0, 3), pick(4, 4)), [3]int{0, 0, 2}, "")
	expect(t, check.Pipeline(input, pick(0, 1, 2, 3, 4), pick(4)), [3]int{}, "no call that succeeded")
}

func TestLedger(t *testing.T) {
	input := topic(4)
	input[3].Poison = true
	with := func(payments int, balance int64) map[string]check.Account {
		return map[string]check.Account{"0": {Payments: payments, Balance: balance}, "1": {Payments: 1, Balance: 2}}
	}
	expect(t, check.Ledger(input, input[3:], with(2, 4)), [3]int{}, "")
	expect(t, check.Ledger(input, input[3:], with(3, 7)), [3]int{0, 0, 1}, "")
	expect(t, check.Ledger(input, input[3:], with(1, 1)), [3]int{1, 0, 0}, "account 0")
	expect(t, check.Ledger(input, input[3:], with(2, 6)), [3]int{1, 0, 0}, "account 0") // one lost, one repeated
	expect(t, check.Ledger(input, nil, with(2, 4)), [3]int{1, 0, 0}, "offset 3")
}

func TestTrends(t *testing.T) {
	for leak, grow := range map[string]func(*check.Sample, int){
		"":             func(s *check.Sample, round int) { s.ResidentKiB += 1000 * min(round, 8) }, // warming up
		"goroutines":   func(s *check.Sample, round int) { s.Goroutines += round },
		"threads":      func(s *check.Sample, round int) { s.Threads += round / 4 },
		"descriptors":  func(s *check.Sample, round int) { s.Descriptors += round },
		"resident KiB": func(s *check.Sample, round int) { s.ResidentKiB += 200 * round },
	} {
		samples := slices.Repeat([]check.Sample{{Goroutines: 30, Threads: 20, Descriptors: 40, ResidentKiB: 50_000}}, 40)
		for i := range samples {
			grow(&samples[i], i)
		}
		trends, err := check.Trends(samples)
		if err != nil || len(trends) != 4 {
			t.Fatal(trends, err)
		}
		for _, trend := range trends {
			if trend.Flat() == (trend.Name == leak) {
				t.Errorf("with a leak of %q: %+v", leak, trend)
			}
		}
	}
	if _, err := check.Trends(make([]check.Sample, 3)); err == nil {
		t.Error("three samples passed for a trend")
	}
}

func TestLateAcksAndRetryTopics(t *testing.T) {
	judge := func(s check.Settings, input []check.Record, events []journal.Event) [3]int {
		r := check.AtLeastOnce(s, check.ByPartition, input, nil, events)
		return [3]int{r.Lost, r.OutOfOrder, r.Repeated}
	}
	acked := append(story("A assigned 0-1 killed B assigned 1"), journal.Event{Kind: journal.Acked, Offset: 1})
	if got := judge(check.Settings{LateAcks: true}, topic(2), acked); got != [3]int{1, 0, 1} {
		t.Errorf("a commit passed an unacked record: lost, out of order and repeated are %v", got)
	}

	for offset, want := range map[int64]int{1: 0, 2: 1} {
		events := slices.Concat(story("A assigned 0-2"), []journal.Event{{Kind: journal.Acked, Offset: offset}}, story("A killed B assigned 0 2"))
		if got := judge(check.Settings{LateAcks: true}, topic(3), events)[1]; got != want {
			t.Errorf("with offset %d acked, passing over offset 1 counts as %d out of order, want %d", offset, got, want)
		}
	}

	for poison, want := range map[bool]int{true: 0, false: 1} {
		input := topic(3)
		input[1].Poison = poison
		if got := judge(check.Settings{LateAcks: true}, input, story("A assigned 0-2 killed B assigned 0 2"))[1]; got != want {
			t.Errorf("passing over an unacked record (dead-lettered: %t) counts as %d out of order, want %d", poison, got, want)
		}
	}

	input, retries := topic(4), check.Settings{RetryTopics: true}
	input[1].Forwarded = true
	for text, want := range map[string][3]int{
		"A assigned 0 >1 2-3 1": {},
		"A assigned 0 >1 2-3":   {1, 0, 0},
		"A assigned 0 >1 3 2 1": {0, 2, 0},
	} {
		if got := judge(retries, input, story(text)); got != want {
			t.Errorf("%s: lost, out of order and repeated are %v, want %v", text, got, want)
		}
	}
	if r := check.Pipeline(input, []check.Record{input[0], input[3], input[2], input[1]}, nil); len(r.Violations) > 0 {
		t.Errorf("a forwarded record's output may come late, but: %v", r.Violations)
	}
}
