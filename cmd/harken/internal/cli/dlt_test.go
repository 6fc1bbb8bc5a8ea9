package cli_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// letter returns a dead letter from orders[1]@41 as Spring writes it. family is
// "kafka_dlt-", or "kafka_" after retry topics.
func letter(family, group, key, why string) kafkatest.Record {
	r := kafkatest.Record{Key: []byte(key), Value: []byte("value of " + key), Headers: listener.Headers{
		{Key: "tenant", Value: []byte("acme")},
		{Key: family + "exception-cause-fqcn", Value: []byte("java.io.IOException")},
		{Key: family + "exception-message", Value: []byte(why)},
		{Key: family + "exception-stacktrace", Value: []byte(why + "\n\tat Billing.charge")},
		{Key: family + "original-topic", Value: []byte("orders")},
		{Key: family + "original-partition", Value: binary.BigEndian.AppendUint32(nil, 1)},
		{Key: family + "original-offset", Value: binary.BigEndian.AppendUint64(nil, 41)},
	}}
	if group != "" {
		r.Headers = append(r.Headers, listener.Header{Key: "kafka_dlt-original-consumer-group", Value: []byte(group)})
	}
	return r
}

func withLetters(t *testing.T, letters ...kafkatest.Record) *kafkatest.Broker {
	b := kafkatest.New(t)
	b.CreateTopic("orders", 2)
	b.CreateTopic("orders-dlt", 3)
	b.Produce("orders-dlt", letters...)
	return b
}

// threeLetters has the keys a, b and c, written on the 1st, 2nd and 3rd of March.
func threeLetters() []kafkatest.Record {
	letters := []kafkatest.Record{
		letter("kafka_dlt-", "billing", "a", "card declined"),
		letter("kafka_", "audit", "b", "Timeout"),
		letter("kafka_", "billing", "c", "timeout again"),
	}
	for i := range letters {
		letters[i].Timestamp = time.Date(2024, 3, 1+i, 0, 0, 0, 0, time.UTC)
	}
	letters[1].Headers = append(letters[1].Headers, listener.Header{Key: "retry_topic-attempts", Value: []byte{0, 0, 0, 4}})
	letters[2].Partition = 2
	return letters
}

func listed(c *command) (keys string) {
	for _, l := range objects[struct{ Key string }](c) {
		keys += l.Key
	}
	return keys
}

func replayed(b *kafkatest.Broker) (keys []string) {
	for _, r := range b.Read("orders") {
		keys = append(keys, string(r.Key))
	}
	return keys
}

func wantReplayed(t *testing.T, b *kafkatest.Broker, keys ...string) {
	t.Helper()
	if got := replayed(b); !slices.Equal(got, keys) {
		t.Fatalf("the source topic holds %q, want %q", got, keys)
	}
}

const replay = "dlt replay --topic orders-dlt "

func TestListAndFilter(t *testing.T) {
	t.Parallel()
	b := withLetters(t, threeLetters()...)
	// Partitions may end in a marker, or in a transaction that is still open.
	aborted := b.Begin()
	aborted.Produce("orders-dlt", letter("kafka_", "billing", "aborted", ""))
	aborted.Abort()
	b.Begin().Produce("orders-dlt", letter("kafka_", "billing", "open", ""))

	const want = `PARTITION OFFSET TIME GROUP ORIGIN KEY ERROR
0 0 2024-03-01T00:00:00.000Z billing orders[1]@41 a card declined
0 1 2024-03-02T00:00:00.000Z audit orders[1]@41 b Timeout
2 0 2024-03-03T00:00:00.000Z billing orders[1]@41 c timeout again
`
	if got := start(t, b, "dlt list --topic orders-dlt").exits(0, "3 dead letters").table(); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	for filter, want := range map[string]string{
		"--group billing": "ac", "--error TIMEOUT": "bc", "--error ioexception": "abc", "--key b": "b",
		"--since 2024-03-02": "bc", "--until 2024-03-02": "a", "--since 1h": "",
		"--partition 2": "c", "--partition 0 --offset 1": "b", "--group billing --error timeout": "c",
	} {
		if got := listed(start(t, b, "dlt list --topic orders-dlt --json "+filter).exits(0)); got != want {
			t.Errorf("%s: got %q, want %q", filter, got, want)
		}
	}
	start(t, b, "dlt list --topic nothing").exits(1, `topic "nothing" does not exist`)
}

func TestShow(t *testing.T) {
	t.Parallel()
	b := withLetters(t, threeLetters()...)
	expect.Text(t, start(t, b, "dlt show --topic orders-dlt --partition 0 --offset 1").exits(0).table(),
		"Group: audit\nOrigin: orders[1]@41\nAttempts: 3\nError type: java.io.IOException\n",
		"Stack: Timeout\nat Billing.charge\nHeader: tenant=acme\nKey: b\nValue: value of b\n")
	expect.Text(t, start(t, b, "dlt show --topic orders-dlt --key a --json").exits(0).table(),
		`"origin_offset":41`, `"headers":[{"key":"tenant","value":"acme"}],"value":"value of a"}`)
	start(t, b, "dlt show --topic orders-dlt --partition 0 --offset 9223372036854775807").exits(1, "no dead letter")
}

func TestLettersCannotSteerTheTerminal(t *testing.T) {
	t.Parallel()
	const text = "\x1b[2J\u009b\r\u202e\x7f"
	r := letter("kafka_", text, text, text)
	r.Headers = append(r.Headers, listener.Header{Key: text, Value: []byte(text + "\xff")})
	b := withLetters(t, r)
	for _, line := range []string{"list", "list --json", "show", "show --json", "replay"} {
		c := start(t, b, "dlt "+line+" --topic orders-dlt").exits(0)
		if out := c.stdout.String() + c.stderr.String(); strings.ContainsAny(out, "\x1b\u009b\r\u202e\x7f") || !utf8.ValidString(out) || !strings.Contains(out, `\u009b`) {
			t.Errorf("%s printed %q", line, out)
		}
	}
}

func TestReplaySendsEachLetterOnceWhateverTheFilters(t *testing.T) {
	t.Parallel()
	b := withLetters(t, threeLetters()...)
	if got := listed(start(t, b, replay+"--json").exits(0, "add --execute to replay 3", "not Harken containers")); got != "abc" {
		t.Errorf("the plan has %q", got)
	}
	wantReplayed(t, b)

	start(t, b, replay+"--execute --key b").exits(0, "replayed 1 dead letter", "not Harken containers")
	r := b.Read("orders")[0]
	if got := fmt.Sprintf("%d %s %s", r.Partition, r.Value, r.Headers); got != "1 value of b [{tenant acme} {harken_replay-group audit} {harken_replay-topic orders}]" {
		t.Errorf("it sent %s", got)
	}
	start(t, b, replay+"--execute --error timeout --since 2024-03-01T01:00+01:00").exits(0, "replayed 1 dead letter (left out: 1 replayed before)")
	start(t, b, replay+"--execute").exits(0, "left out: 2")
	start(t, b, replay+"--execute").exits(0, "replayed 0 dead letters")
	wantReplayed(t, b, "b", "c", "a")
	start(t, b, "lag").exits(0, "no group")

	b.Produce("orders-dlt", letter("kafka_", "audit", "b", "failed once more"))
	start(t, b, replay+"--execute --key b").exits(0)
	start(t, b, replay+"--execute --key a --journal again").exits(0)
	wantReplayed(t, b, "b", "c", "a", "b", "a")
}

func manyLetters(n int) (letters []kafkatest.Record, keys []string) {
	for i := range n {
		keys = append(keys, strconv.Itoa(i))
		letters = append(letters, letter("kafka_dlt-", "billing", keys[i], "timeout"))
	}
	return letters, keys
}

func TestAnInterruptedReplayGoesOn(t *testing.T) {
	t.Parallel()
	letters, keys := manyLetters(250)
	b := withLetters(t, letters...)
	held := b.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Hold: true})
	first := start(t, b, replay+"--execute --group billing")
	held.Wait(1)
	first.interrupt()
	held.Clear()
	first.exits(130, "replayed 100 dead letters", "run the command again")

	start(t, b, replay+"--execute --error timeout").exits(0, "replayed 150 dead letters")
	wantReplayed(t, b, keys...)
}

func TestNoBatchIsSentBeforeTheLastIsRecorded(t *testing.T) {
	t.Parallel()
	letters, keys := manyLetters(350)
	b := withLetters(t, letters...)
	b.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Delay: time.Millisecond, Times: 2}) // the trial, and the first batch's
	refused := b.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Delay: 200 * time.Millisecond, Code: kafkatest.GroupAuthorizationFailed})
	start(t, b, replay+"--execute").exits(1, "replayed 100 dead letters", "offsets 100 to 199, which the next run may repeat")
	refused.Clear()
	wantReplayed(t, b, keys[:200]...)

	start(t, b, replay+"--execute").exits(0, "replayed 250 dead letters")
	wantReplayed(t, b, slices.Concat(keys[:200], keys[100:])...)
}

func TestReplayDoesNotWaitForEachLetter(t *testing.T) {
	t.Parallel()
	letters, keys := manyLetters(300)
	b := withLetters(t, letters...)
	requests := b.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Delay: time.Millisecond})
	start(t, b, replay+"--execute").exits(0)
	wantReplayed(t, b, keys...)
	if n := requests.Hits(); n >= len(letters) {
		t.Errorf("%d letters took %d requests", len(letters), n)
	}
}

func TestReplayShowsProgressAndStopsAtTheEndItSaw(t *testing.T) {
	t.Parallel()
	letters, keys := manyLetters(150)
	b := withLetters(t, letters...)
	b.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Delay: time.Second, Times: 1})
	held := b.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Hold: true})
	c := start(t, b, replay+"--execute")
	held.Wait(1)
	b.Produce("orders-dlt", threeLetters()...)
	held.Clear()
	c.exits(0, "replayed 100 so far; read 100 of 150 offsets (66%)")
	wantReplayed(t, b, keys...)
}

func TestAFailedReplayLosesNothing(t *testing.T) {
	t.Parallel()
	b := withLetters(t, threeLetters()...)
	for _, f := range []kafkatest.Fault{
		{On: kafkatest.OnCommit, Code: kafkatest.GroupAuthorizationFailed},
		{On: kafkatest.OnProduce, Code: kafkatest.TopicAuthorizationFailed},
	} {
		refused := b.Inject(f)
		start(t, b, replay+"--execute").exits(1, "replayed 0", "grant")
		refused.Clear()
		wantReplayed(t, b)
	}
	b.DeleteTopic("orders")
	start(t, b, replay+"--execute").exits(1, `topic "orders" does not exist`)
	b.CreateTopic("orders", 1) // without the letters' partition
	start(t, b, replay+"--execute").exits(0)
	wantReplayed(t, b, "a", "b", "c")
}

func TestLettersThatNameNoGroupOrSource(t *testing.T) {
	t.Parallel()
	b := withLetters(t, letter("kafka_", "", "a", ""), kafkatest.Record{}, letter("kafka_", "audit", "c", ""))
	start(t, b, replay+"--execute").exits(1, "offset 0: it does not name the group", "offset 1: it does not name its source", "2 dead letters cannot be replayed")
	wantReplayed(t, b, "c")
	start(t, b, replay+"--execute --as-group billing").exits(1, "1 dead letter cannot be replayed")
	wantReplayed(t, b, "c", "a")
	if group, _ := b.Read("orders")[1].Headers.Get("harken_replay-group"); string(group) != "billing" {
		t.Errorf("it is marked for %q", group)
	}
}

func TestUnreadableProgressStopsAReplay(t *testing.T) {
	t.Parallel()
	b := withLetters(t, threeLetters()...)
	b.SetCommitted("harken-replay.orders-dlt.0123456789abcdef", "orders-dlt", 0, 1, `harken:replay:1:{"newer":true}`)
	start(t, b, replay+"--execute").exits(1, "another --journal")
	wantReplayed(t, b)
}

func TestAnOrdinaryTopicHasNoDeadLetters(t *testing.T) {
	t.Parallel()
	b := withLetters(t, append(threeLetters(), kafkatest.Record{})...)
	b.Produce("orders", blanks(0, 30)...)
	for line, status := range map[string]int{"list": 0, "list --error timeout": 0, "show": 0, "show --key k": 1, "replay": 1} {
		c := start(t, b, "dlt "+line+" --topic orders").exits(status, `"orders" does not look like a dead-letter topic`, "30 records")
		if strings.Contains(c.stderr.String(), "30 dead letters") {
			t.Errorf("%s: %s", line, &c.stderr)
		}
	}
	start(t, b, "dlt list --topic orders-dlt").exits(0, "3 dead letters, and 1 record without failure headers")
}

func TestADeadLetterTopicMayHaveAnySuffix(t *testing.T) {
	t.Parallel()
	b := withLetters(t)
	b.DeleteTopic("orders-dlt")
	b.CreateTopic("orders-eu-dlt", 1)
	b.CreateTopic("orders.DLT", 3)
	b.Produce("orders.DLT", threeLetters()...)
	start(t, b, "dlt replay --topic orders.DLT --execute").exits(0, "replayed 3")
	start(t, b, "dlt replay --topic orders.DLT --execute").exits(0, "left out: 3")
	wantReplayed(t, b, "a", "b", "c")
	start(t, b, "dlt list --topic orders").exits(0, `may be in "orders.DLT"`)
}

// unfiltered is the group that keeps the progress of a replay without filters.
const unfiltered = "harken-replay.orders-dlt.1ef1b8d6be1cba5d"

func TestProgressBelongsToOneTopic(t *testing.T) {
	t.Parallel()
	b := withLetters(t, letter("kafka_", "billing", "old", ""))
	start(t, b, replay+"--execute").exits(0)
	progress := b.Committed(unfiltered, "orders-dlt", 0)
	expect.Equal(t, "the progress", progress.Offset, 1)

	b.DeleteTopic("orders-dlt")
	b.CreateTopic("orders-dlt", 1)
	b.Produce("orders-dlt", letter("kafka_", "billing", "a", ""), letter("kafka_", "billing", "b", ""))
	b.SetCommitted(unfiltered, "orders-dlt", 0, progress.Offset, progress.Metadata) // it came late, or the broker kept it
	start(t, b, replay+"--execute").exits(0, "replayed 2 dead letters\n")
	start(t, b, replay+"--execute").exits(0, "left out: 2")
	wantReplayed(t, b, "old", "a", "b")
}

// The metadata here is as releases have stored it: never edit it.
func TestStoredProgressIsStillRead(t *testing.T) {
	t.Parallel()
	for metadata, want := range map[string][]string{
		`harken:replay:1:{"only_with_group":true}`:                        {"b", "c"},
		`harken:replay:2:q1Xb0cT4R9mZ-3kPwLh_Ag:{"only_with_group":true}`: {"a", "b", "c"},
	} {
		b := withLetters(t, threeLetters()...)
		b.SetCommitted(unfiltered, "orders-dlt", 0, 1, metadata)
		start(t, b, "lag").exits(0, "no group")
		start(t, b, replay+"--execute").exits(0)
		start(t, b, replay+"--execute").exits(0, "left out: 3")
		wantReplayed(t, b, want...)
	}
}

func TestALetterShowsWhetherItWasReplayed(t *testing.T) {
	t.Parallel()
	b := withLetters(t, threeLetters()...)
	const list = "dlt list --topic orders-dlt "
	expect.Equal(t, "pending at first", listed(start(t, b, list+"--pending --json").exits(0)), "abc")
	start(t, b, replay+"--execute --key b").exits(0)

	expect.Text(t, start(t, b, list).exits(0).table(), "ORIGIN REPLAYED KEY", "@41 no a ", "@41 yes b ", "@41 no c ")
	expect.Text(t, start(t, b, list+"--json").exits(0).table(), `"card declined","replayed":false}`, `"Timeout","replayed":true}`)
	expect.Text(t, start(t, b, "dlt show --topic orders-dlt --key b").exits(0).table(), "Replayed: yes\n")
	expect.Equal(t, "pending", listed(start(t, b, list+"--pending --json").exits(0, "2 dead letters")), "ac")
	expect.Equal(t, "pending in another journal", listed(start(t, b, list+"--pending --json --journal again").exits(0)), "abc")
}

func TestAListDoesWithoutProgressThatCannotBeRead(t *testing.T) {
	t.Parallel()
	b := withLetters(t, threeLetters()...)
	b.SetCommitted(unfiltered, "orders-dlt", 0, 1, `harken:replay:1:{"newer":true}`)
	c := start(t, b, "dlt list --topic orders-dlt --json").exits(0, "cannot tell which letters have been replayed")
	if listed(c) != "abc" || strings.Contains(c.table(), "replayed") {
		t.Errorf("got:\n%s", c.table())
	}
	start(t, b, "dlt list --topic orders-dlt --pending").exits(1, "another --journal").prints("")
}

func TestSummaryCountsLettersByCause(t *testing.T) {
	t.Parallel()
	letters := []kafkatest.Record{
		letter("kafka_dlt-", "billing", "a", "card declined"),
		letter("kafka_dlt-", "billing", "b", "order 17 timed out"),
		letter("kafka_dlt-", "billing", "c", "order 18 timed out"),
	}
	for i := range letters {
		letters[i].Timestamp = time.Date(2024, 3, 1+i, 0, 0, 0, 0, time.UTC)
	}
	b := withLetters(t, letters...)
	start(t, b, replay+"--execute --key b").exits(0)
	const summary = "dlt list --topic orders-dlt --summary "
	start(t, b, summary).exits(0, "3 dead letters").prints(`LETTERS PENDING FIRST LAST GROUP TYPE ERROR
2 1 2024-03-02T00:00:00.000Z 2024-03-03T00:00:00.000Z billing java.io.IOException order * timed out
1 1 2024-03-01T00:00:00.000Z 2024-03-01T00:00:00.000Z billing java.io.IOException card declined
`)
	start(t, b, summary+"--pending --error timed --json").exits(0, "1 dead letter").prints(`{"group":"billing","error_type":"java.io.IOException",` +
		`"error":"order * timed out","letters":1,"pending":1,"first":"2024-03-03T00:00:00Z","last":"2024-03-03T00:00:00Z"}` + "\n")
	start(t, b, summary+"--group audit").exits(0, "0 dead letters").prints("")
}

func TestALongReplayOnATerminalShowsProgressAndATotal(t *testing.T) {
	t.Parallel()
	letters, keys := manyLetters(150)
	b := withLetters(t, letters...)
	onTerminal := func(o *output) io.Writer { return terminal{o} }
	rows := func(c *command) int { return strings.Count(c.table(), "orders") }
	expect.Equal(t, "rows in a pipe", rows(start(t, b, replay).exits(0)), 150)
	expect.Equal(t, "rows of JSON", len(objects[struct{}](startOn(t, b, onTerminal, replay+"--json").exits(0))), 150)
	expect.Equal(t, "rows of a plan", rows(startOn(t, b, onTerminal, replay).exits(0, "only the first 20", "to replay 150 dead letters")), 20)

	b.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Delay: time.Second, Times: 1})
	c := startOn(t, b, onTerminal, replay+"--execute").exits(0,
		"replayed 100 so far; read 100 of 150 offsets (66%)\r\x1b[K", "\r\x1b[Kharken: replayed 150 dead letters\n")
	expect.Equal(t, "rows", rows(c), 20)
	wantReplayed(t, b, keys...)
}
