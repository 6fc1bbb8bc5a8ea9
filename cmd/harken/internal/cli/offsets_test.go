package cli_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

type lagRow struct {
	Group, Topic, Owner string
	Partition           int32
	Committed, End, Lag *int64
	Rate                *float64
	CatchUp             *float64 `json:"catch_up_seconds"`
}

func TestLag(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	start(t, b, "lag").exits(0, "no group")
	b.CreateTopic("orders", 2)
	b.Produce("orders", slices.Concat(blanks(0, 10), blanks(1, 3))...)
	b.SetCommitted("billing", "orders", 0, 4, "")
	b.SetCommitted("billing", "orders", 1, 3, "")
	b.SetCommitted("audit\x1b[2J", "orders", 1, 0, "")

	const want = `GROUP TOPIC PARTITION COMMITTED END LAG OWNER HOST
audit\x1b[2J orders 1 0 3 3 - -
billing orders 0 4 10 6 - -
billing orders 1 3 3 0 - -
`
	if got := start(t, b, "lag").exits(0).table(); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	rows := objects[lagRow](start(t, b, "lag --group billing --json").exits(0))
	if len(rows) != 2 || *rows[0].Committed != 4 || *rows[0].End != 10 || *rows[0].Lag != 6 {
		t.Errorf("got %+v", rows)
	}
	start(t, b, "lag --group biling").exits(1, `group "biling" has no offsets`)
}

func TestLagOfOneTopic(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	for _, topic := range []string{"orders", "refunds", "unread"} {
		b.CreateTopic(topic, 1)
	}
	b.Produce("orders", blanks(0, 5)...)
	b.SetCommitted("audit", "orders", 0, 1, "")
	b.SetCommitted("billing", "orders", 0, 4, "")
	b.SetCommitted("billing", "refunds", 0, 0, "")

	const head = "GROUP TOPIC PARTITION COMMITTED END LAG OWNER HOST\n"
	expect.Equal(t, "every group", start(t, b, "lag --topic orders").exits(0).table(), head+"audit orders 0 1 5 4 - -\nbilling orders 0 4 5 1 - -\n")
	expect.Equal(t, "one group", start(t, b, "lag --topic refunds --group billing").exits(0).table(), head+"billing refunds 0 0 0 0 - -\n")
	start(t, b, "lag --topic unread").exits(0, `no group has offsets or owns a partition of topic "unread"`)
	start(t, b, "lag --topic refunds --group audit").exits(1, `group "audit" has no offsets and owns no partition of topic "refunds"; leave out --group`)
	start(t, b, "lag --topic ordres").exits(1, `topic "ordres" does not exist; did you mean "orders"?`)
}

func TestLagWatchShowsThePace(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	b.CreateTopic("orders", 1)
	b.Produce("orders", blanks(0, 10)...)
	b.SetCommitted("billing", "orders", 0, 1, "")

	text, lines := start(t, b, "lag --watch --interval 20ms"), start(t, b, "lag --watch --interval 20ms --json")
	testbed.Eventually(t, "a group that stands still", func() bool {
		return strings.Contains(text.table(), "billing orders 0 1 10 9 0.0/s never") && len(objects[lagRow](lines)) > 0
	})
	b.SetCommitted("billing", "orders", 0, 5, "")
	testbed.Eventually(t, "a group that catches up", func() bool {
		return slices.ContainsFunc(objects[lagRow](lines), func(r lagRow) bool { return *r.Lag == 5 && *r.Rate > 0 && *r.CatchUp > 0 })
	})
	for _, c := range []*command{text, lines} {
		c.interrupt()
		c.exits(0)
	}
}

// The in-process broker has no such topic, so the test writes one.
func TestOffsetsWatch(t *testing.T) {
	t.Parallel()
	const log = "__consumer_offsets"
	commit := func(group string, offset int64, metadata string) kafkatest.Record {
		key := kmsg.OffsetCommitKey{Version: 1, Group: group, Topic: "orders", Partition: 2}
		value := kmsg.OffsetCommitValue{Version: 4, Offset: offset, Metadata: metadata, CommitTimestamp: 1700000000000}
		return kafkatest.Record{Partition: 1, Key: key.AppendTo(nil), Value: value.AppendTo(nil)}
	}
	b := kafkatest.New(t)
	start(t, b, "offsets watch").exits(1, "does not exist", "lag --watch")
	b.CreateTopic(log, 2)
	b.Produce(log, commit("billing", 1, ""))

	live := start(t, b, "offsets watch --group billing")
	testbed.Eventually(t, "the watch to begin", func() bool { return strings.Contains(live.stderr.String(), "watching") })
	aborted := b.Begin()
	aborted.Produce(log, commit("billing", 666, ""))
	aborted.Abort()
	tombstone := commit("billing", 0, "")
	tombstone.Value, tombstone.Timestamp = nil, time.Unix(1700000001, 0)
	b.Produce(log,
		kafkatest.Record{Partition: 1, Key: []byte{0, 5, 0, 0}, Value: []byte{0, 0}},
		kafkatest.Record{Partition: 1, Key: []byte{0, 1, 0}},
		commit("audit", 9, ""), commit("billing", 7, "harken:1\a"), tombstone)
	testbed.Eventually(t, "the tombstone", func() bool { return strings.Contains(live.table(), "tombstone") })
	live.interrupt()
	const want = `2023-11-14T22:13:20.000Z group=billing topic=orders partition=2 offset=7 metadata=harken:1\a
2023-11-14T22:13:21.000Z group=billing topic=orders partition=2 tombstone (offset deleted or expired)
`
	if got := live.exits(0, "passing over").table(); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}

	all := start(t, b, "offsets watch --from-beginning --json --timeout 4s")
	testbed.Eventually(t, "every commit", func() bool { return len(objects[struct{}](all)) == 4 })
	expect.Text(t, all.table(), `"group":"billing","topic":"orders","partition":2,"offset":1,`, `"offset":null,"metadata":"","tombstone":true`)
	b.Outage()
	all.exits(1)
}

func TestReset(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	b.CreateTopic("orders", 2)
	for hour := range 10 {
		b.Produce("orders", kafkatest.Record{Timestamp: time.Date(2024, 3, 1, hour, 0, 0, 0, time.UTC)})
	}
	b.Produce("orders", kafkatest.Record{Partition: 1, Timestamp: time.Now().Add(-time.Hour)})
	b.DeleteRecords("orders", 0, 2)
	b.SetCommitted("billing", "orders", 0, 6, "harken:marks")
	const reset = "offsets reset --group billing --topic orders --to "

	expect.Text(t, start(t, b, reset+"4").exits(0, "nothing was changed").table(),
		"billing orders 0 6 4 repeats 2 -\n", "billing orders 1 - 1 first commit 4 is past the end\n")
	if got := b.Commits("billing"); len(got) > 0 {
		t.Fatalf("without --execute it committed %+v", got)
	}
	for _, step := range []struct {
		to   string
		want [2]int64
	}{
		{"6 --partition 0", [2]int64{6, -1}},
		{"LATEST", [2]int64{10, 1}},
		{"earliest", [2]int64{2, 0}},
		{"2024-03-01T05:30:00+01:00", [2]int64{5, 0}},
		{"0", [2]int64{2, 0}},
		{"2d", [2]int64{10, 0}},
		{"2024-03-01", [2]int64{2, 0}},
		{"10m", [2]int64{10, 1}},
	} {
		start(t, b, reset+step.to, "--execute").exits(0, "moved")
		for p, want := range step.want {
			if got := b.Committed("billing", "orders", int32(p)); got.Offset != want || got.Metadata != "" {
				t.Errorf("--to %s: got %+v, want offset %d and no metadata", step.to, got, want)
			}
		}
	}
	expect.Text(t, start(t, b, reset+"3 --partition 0 --json").exits(0).table(), `"partition":0,"from":10,"to":3}`)
	start(t, b, reset+"0 --partition 2").exits(1, "no partition 2")
	start(t, b, "offsets reset --group billing --topic ordres --to 0").exits(1, `topic "ordres" does not exist`)
	b.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Code: kafkatest.UnknownMemberID})
	start(t, b, reset+"0 --execute").exits(1, "is running")
}

func TestResetByANumberOfOffsets(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	b.CreateTopic("orders", 3)
	b.Produce("orders", slices.Concat(blanks(0, 10), blanks(1, 3), blanks(2, 3))...)
	b.SetCommitted("billing", "orders", 0, 6, "")
	b.SetCommitted("billing", "orders", 1, 2, "")
	const reset = "offsets reset --group billing --topic orders --to "

	expect.Text(t, start(t, b, reset+"-3").exits(0, "leaving out partition 2", "nothing was changed").table(),
		"billing orders 0 6 3 repeats 3 -\n", "billing orders 1 2 0 repeats 2 -1 is before the earliest\n")
	expect.Text(t, start(t, b, reset+"+2 --execute").exits(0, "in 2 partitions").table(),
		"billing orders 0 6 8 skips 2 -\n", "billing orders 1 2 3 skips 1 4 is past the end\n")
	start(t, b, reset+"-1 --partition 0 --execute").exits(0, "in 1 partition")
	for p, want := range []int64{7, 3, -1} {
		expect.Equal(t, "the commit", b.Committed("billing", "orders", int32(p)).Offset, want)
	}
	start(t, b, reset+"+1 --partition 2 --execute").exits(1, "no commit to count from in partition 2", "give --to an offset")
	start(t, b, "offsets reset --group biling --topic orders --to +1 --execute").exits(1, "partitions 0, 1, 2", `did you mean "billing"?`)
}

func TestResetWarnsOfAGroupThatDoesNotExist(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	b.CreateTopic("orders", 1)
	b.CreateTopic("refunds", 1)
	b.SetCommitted("audit-svc", "refunds", 0, 0, "")
	const reset = "offsets reset --topic orders --to 0 --group "

	start(t, b, reset+"audit-scv").exits(0, `warning: there is no group "audit-scv"`, `did you mean "audit-svc"?`)
	start(t, b, reset+"payments --execute").exits(0, `no group "payments", so this reset makes one`+"\n", "moved")
	expect.Equal(t, "the new group's offset", b.Committed("payments", "orders", 0).Offset, 0)
	if notes := start(t, b, reset+"audit-svc").exits(0).stderr.String(); strings.Contains(notes, "warning") {
		t.Errorf("a group that exists got a warning: %s", notes)
	}
	start(t, b, "lag --group audit-scv").exits(1, `did you mean "audit-svc"?`)
}
