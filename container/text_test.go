package container_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
)

func TestOrderingAsText(t *testing.T) {
	for text, want := range map[string]container.Ordering{
		"ByKey": container.ByKey, "by_key": container.ByKey, "BY-PARTITION": container.ByPartition, "unordered": container.Unordered,
	} {
		for _, typed := range []string{text, " " + text + "\r\n"} {
			got := container.Ordering(-1)
			expect.NoError(t, got.UnmarshalText([]byte(typed)))
			expect.Equal(t, typed, got, want)
		}
	}
	o := container.ByKey
	expect.Error(t, o.UnmarshalText([]byte("key")), `"key"`, "ByPartition, ByKey or Unordered")
	expect.Equal(t, "after an error", o, container.ByKey)
	_, err := container.Ordering(3).MarshalText()
	expect.Error(t, err, "unknown ordering 3")
}

func FuzzOrdering(f *testing.F) {
	for _, seed := range []string{"", "ByKey", " by-partition ", "UNORDERED", "by__key"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var o container.Ordering
		if o.UnmarshalText([]byte(text)) != nil {
			return
		}
		name, err := o.MarshalText()
		expect.NoError(t, err)
		if bare := strings.NewReplacer("-", "", "_", "").Replace(strings.TrimSpace(text)); !strings.EqualFold(bare, string(name)) {
			t.Errorf("%q was read as %s", text, name)
		}
	})
}

func FuzzGroupType(f *testing.F) {
	for _, seed := range []string{"", "NoGroup", " no-group ", "CONSUMER_GROUP", "no__group"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var g container.GroupType
		if err := g.UnmarshalText([]byte(text)); err != nil {
			expect.Error(t, err, "ConsumerGroup, NoGroup or ShareGroup")
			return
		}
		name, err := g.MarshalText()
		expect.NoError(t, err)
		if bare := strings.NewReplacer("-", "", "_", "").Replace(strings.TrimSpace(text)); !strings.EqualFold(bare, string(name)) {
			t.Errorf("%q was read as %s", text, name)
		}
	})
}

func TestPositionAsText(t *testing.T) {
	for text, want := range map[string]container.Position{
		"": {}, "Beginning": container.Beginning(), "earliest": container.Beginning(), "end": container.End(), "LATEST": container.End(),
		"42": container.AtOffset(42), "2026-01-31T10:00:00+01:00": container.AtTime(time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)),
	} {
		got := container.AtOffset(7)
		expect.NoError(t, got.UnmarshalText([]byte(text)))
		expect.Equal(t, text, got, want)
	}
	expect.Error(t, new(container.Position).UnmarshalText([]byte("-1")), `"-1"`, "beginning, end, an offset")
}

func FuzzPosition(f *testing.F) {
	for _, seed := range []string{"", "end", "earliest", "+7", "2026-01-31t09:00:00.1234z", "9999-12-31T23:59:59-01:00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var p, again container.Position
		if p.UnmarshalText([]byte(text)) != nil {
			return
		}
		written, err := p.MarshalText()
		expect.NoError(t, err)
		expect.NoError(t, again.UnmarshalText(written))
		expect.Equal(t, "read back", again, p)
	})
}

func TestStatusAsJSON(t *testing.T) {
	got, err := json.Marshal(container.Status{
		State: container.Running, LastError: errors.New("boom"),
		Partitions: []container.PartitionStatus{{
			TopicPartition: container.TopicPartition{Topic: "orders", Partition: 1},
			Committed:      7, Lag: 2, InFlight: 1, OldestOffset: 7, OldestAge: 1500 * time.Millisecond,
		}},
	})
	expect.NoError(t, err)
	expect.Equal(t, "JSON", string(got), `{"state":"running","last_error":"boom","partitions":[{"topic":"orders","partition":1,`+
		`"committed":7,"lag":2,"in_flight":1,"unacked":0,"paused":false,"oldest_offset":7,"oldest_age_seconds":1.5}]}`)
}
