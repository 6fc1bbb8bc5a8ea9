package cli_test

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// withRecords has the keys a to f in the topic orders. They are a minute apart, and take
// turns in the first two of its three partitions.
func withRecords(t *testing.T) *kafkatest.Broker {
	b := kafkatest.New(t)
	b.CreateTopic("orders", 3)
	for i, key := range []byte("abcdef") {
		b.Produce("orders", kafkatest.Record{Partition: int32(i % 2), Key: []byte{key}, Timestamp: time.Date(2024, 3, 1, 0, i, 0, 0, time.UTC)})
	}
	return b
}

const tail = "tail --topic orders --json "

func TestTail(t *testing.T) {
	t.Parallel()
	b := withRecords(t)
	// The last offsets of a partition may hold no record to show.
	aborted := b.Begin()
	aborted.Produce("orders", blanks(0, 9)...)
	aborted.Abort()
	for flags, want := range map[string]string{
		"": "abcdef", "-n 3": "def", "-n 0": "", "--partition 0 -n 2": "ce",
		"--partition 1 --offset 1": "df", "--partition 0 --offset 1 -n 1": "c",
	} {
		expect.Equal(t, "the keys with "+flags, listed(start(t, b, tail+flags).exits(0)), want)
	}
	start(t, b, tail+"--partition 2").exits(0, "there is no record")
	start(t, b, tail+"--partition 1 --offset 3").exits(1, "no offset 3; it starts at 0 and ends before 3")
	b.DeleteRecords("orders", 1, 1)
	start(t, b, tail+"--partition 1 --offset 0").exits(1, "no offset 0; it starts at 1")
	start(t, b, "tail --topic ordres").exits(1, `did you mean "orders"?`)
	start(t, b, "lag").exits(0, "no group")
}

func TestTailSaysWhenAnOffsetHoldsNoRecord(t *testing.T) {
	t.Parallel()
	b := withRecords(t)
	aborted := b.Begin()
	aborted.Produce("orders", blanks(0, 1)...)
	aborted.Abort()
	const line = tail + "--partition 0 --offset 3 -n 1"
	start(t, b, line).exits(0, "offset 3 holds no record").prints("")
	b.Produce("orders", kafkatest.Record{Key: []byte("g")})
	expect.Equal(t, "the key", listed(start(t, b, line).exits(0, "offset 3 holds no record")), "g")
}

func TestTailKeepsAPartitionsOrderWhateverItsTimestamps(t *testing.T) {
	t.Parallel()
	b := withRecords(t)
	b.Produce("orders", kafkatest.Record{Partition: 1, Key: []byte("g"), Timestamp: time.Unix(1, 0)})
	expect.Equal(t, "the keys", listed(start(t, b, tail+"-n 3").exits(0)), "efg")
}

func TestTailFollows(t *testing.T) {
	t.Parallel()
	b := withRecords(t)
	last, from := start(t, b, tail+"-f -n 2"), start(t, b, tail+"--follow --partition 0 --offset 1")
	shown := func(ofLast, ofFrom string) {
		t.Helper()
		testbed.Eventually(t, ofLast+" and "+ofFrom, func() bool { return listed(last) == ofLast && listed(from) == ofFrom })
	}
	shown("ef", "ce")
	b.Produce("orders", kafkatest.Record{Partition: 2, Key: []byte("g")})
	shown("efg", "ce")
	b.Produce("orders", kafkatest.Record{Key: []byte("h")})
	shown("efgh", "ceh")
	for _, c := range []*command{last, from} {
		c.interrupt()
		c.exits(0)
	}
}

func TestTailShowsAnyBytesAsText(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	b.CreateTopic("orders", 1)
	const text = "\x1b[2J\u009b\r\n\u202e\x7f"
	b.Produce("orders",
		kafkatest.Record{Key: []byte(text), Value: []byte(text + "\xff"), Headers: listener.Headers{{Key: text, Value: []byte(text)}}},
		kafkatest.Record{Timestamp: time.Unix(1700000000, 0), Value: []byte("EUR 1"), Headers: listener.Headers{{Key: "tenant", Value: []byte("acme")}}})
	for flags, want := range map[string]string{
		"":       "2023-11-14T22:13:20.000Z partition=0 offset=1 key=(null) header=tenant:acme value=EUR 1\n",
		"--json": `"offset":1,"time":"2023-11-14T22:13:20Z","key":null,"headers":[{"key":"tenant","value":"acme"}],"value":"EUR 1"}`,
	} {
		c := start(t, b, "tail --topic orders "+flags).exits(0)
		expect.Text(t, c.table(), want, `\u009b`)
		if out := c.stdout.String(); strings.ContainsAny(out, "\x1b\u009b\r\u202e\x7f") || !utf8.ValidString(out) || strings.Count(out, "\n") != 2 {
			t.Errorf("with %q it printed %q", flags, out)
		}
	}
}
