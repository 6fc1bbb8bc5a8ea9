package control_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/harken/harken/internal/control"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
)

// sample returns the stored records of version 1. Each line has a key and, unless it is
// a tombstone, a tab and a value.
func sample(t testing.TB) (records []*listener.Record) {
	t.Helper()
	text, err := os.ReadFile("testdata/version1.tsv")
	expect.NoError(t, err)
	for line := range bytes.Lines(text) {
		key, value, _ := bytes.Cut(bytes.TrimSpace(line), []byte("\t"))
		records = append(records, &listener.Record{Offset: int64(len(records)), Key: key, Value: value})
	}
	return records
}

func describe(orders []control.Order) (texts []string) {
	for _, o := range orders {
		texts = append(texts, o.String())
	}
	return texts
}

func TestTheStoredSampleOpensWhole(t *testing.T) {
	state, stored := control.NewState("billing"), map[string]string{}
	for _, r := range sample(t) {
		expect.NoError(t, state.Apply(r))
		stored[string(r.Key)] = string(r.Value)
	}
	expect.List(t, "orders", describe(state.Orders()),
		"pause topic refunds", "pause orders-0", "workers 8", "rate limit 12.5 a second", "skip orders-3 offset 42")
	expect.List(t, "spent", describe(state.Spent()), "skip orders-3 offset 41")
	// Compaction goes by a key's bytes, so every release must write the same.
	for _, o := range append(state.Orders(), state.Spent()...) {
		expect.Equal(t, "the value of "+o.String(), string(o.Encode()), stored[string(o.Key.Encode())])
	}
	report := state.Reports()[0]
	expect.Equal(t, "the report", string(report.Encode()), stored[string(control.ReportKey("billing", report.Pod))])
}

func TestARecordThatCannotBeFollowedChangesNothing(t *testing.T) {
	const workers, skip = `{"group":"g","kind":"workers"}`, `{"group":"g","kind":"skip","topic":"t","partition":0`
	for _, c := range []struct{ key, value, want string }{
		{``, `{}`, "its key"},
		{`{"kind":"workers"}`, `{}`, "its key"},
		{workers, ``, "its value"},
		{workers, `{"id":"b","workers":2}`, `"version"`},
		{workers, `{"version":2,"id":"b","workers":2}`, "upgrade"},
		{workers, `{"version":1,"workers":2}`, `"id"`},
		{workers, `{"version":1,"id":"b","workers":"secret"}`, "wrong type"},
		{workers, `{"version":1,"id":"b","workers":2,"at":"secret"}`, "RFC 3339"},
		{workers, `{"version":1,"id":"b","workers":100001}`, "out of range"},
		{workers, `{"version":1,"id":"b","workers":2,"spent":{}}`, "only a skip"},
		{workers, strings.Repeat(" ", 1<<20), "the limit is"},
		{`{"group":"g","kind":"rate-limit"}`, `{"version":1,"id":"b"}`, `needs a "rate_limit"`},
		{`{"group":"g","kind":"pause","partition":1}`, `{"version":1,"id":"b"}`, "not a topic's name"},
		{skip + `}`, `{"version":1,"id":"b"}`, "an offset"},
		{skip + `,"offset":-1}`, `{"version":1,"id":"b"}`, "count from 0"},
	} {
		state := control.NewState("g")
		expect.NoError(t, state.Apply(&listener.Record{Key: []byte(workers), Value: []byte(`{"version":1,"id":"a","workers":5,"later":true}`)}))
		err := state.Apply(&listener.Record{Offset: 1, Key: []byte(c.key), Value: []byte(c.value)})
		expect.Error(t, err, c.want)
		expect.Equal(t, "the error quotes the value", strings.Contains(fmt.Sprint(err), "secret"), false)
		expect.List(t, "orders", describe(state.Orders()), "workers 5")
	}
}

func TestTheNumberOfOrdersIsLimited(t *testing.T) {
	state := control.NewState("g")
	pause := func(offset int64, partition int32) error {
		o := control.Order{Key: control.Key{Group: "g", Kind: control.Pause, Topic: "t", Partition: &partition}, ID: "a"}
		return state.Apply(&listener.Record{Offset: offset, Key: o.Key.Encode(), Value: o.Encode()})
	}
	for i := range int32(control.MaxOrders) {
		expect.NoError(t, pause(int64(i), i))
	}
	expect.Error(t, pause(control.MaxOrders, control.MaxOrders), "the limit")
	expect.NoError(t, pause(control.MaxOrders+1, 0))
}

func TestReadingTheTopicAgainIsNotTakenForANewTopic(t *testing.T) {
	state, records := control.NewState("billing"), sample(t)
	for _, r := range append(records, records[0]) {
		expect.Equal(t, "Recreated", state.Recreated(r), false)
		expect.NoError(t, state.Apply(r))
	}
	expect.Equal(t, "orders", len(state.Orders()), 5)
	expect.Equal(t, "Recreated", state.Recreated(&listener.Record{Timestamp: time.Now()}), true)
}

func TestErrorTextLeavesOutTheKeyAndTheValue(t *testing.T) {
	for _, c := range []struct{ text, key, value, want string }{
		{`bad order {"card":"4111"} for c-17`, "c-17", `{"card":"4111"}`, `bad order [value] for [key]`},
		{`bad order "{\"card\":\"4111\"}"`, "", `{"card":"4111"}`, `bad order "[value]"`},
		{"a bank said no", "a", "", "[key] bank said no"},
		{strings.Repeat("é", 300), "", "", strings.Repeat("é", 256) + "…"},
	} {
		expect.Equal(t, "the text", control.ErrorText(c.text, [][]byte{[]byte(c.key)}, [][]byte{[]byte(c.value)}), c.want)
	}
}

// What Apply accepts is sound, can be described, and reads the same once written again.
func FuzzApply(f *testing.F) {
	for _, r := range sample(f) {
		f.Add(r.Key, r.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		state := control.NewState("billing")
		err := state.Apply(&listener.Record{Key: key, Value: value})
		orders := append(state.Orders(), state.Spent()...)
		if err != nil && len(orders)+len(state.Reports()) > 0 {
			t.Errorf("%v, yet the state has changed", err)
		}
		for _, o := range orders {
			expect.NoError(t, o.Check())
			again := control.NewState("billing")
			expect.NoError(t, again.Apply(&listener.Record{Key: o.RawKey, Value: o.Encode()}))
			expect.List(t, "orders", describe(append(again.Orders(), again.Spent()...)), o.String())
		}
		if text := control.ErrorText(string(value), [][]byte{key}, nil); !utf8.ValidString(text) {
			t.Errorf("ErrorText returns %q", text)
		}
	})
}
