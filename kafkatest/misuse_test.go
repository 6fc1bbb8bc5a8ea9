package kafkatest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
)

// A failing test panics on Fatalf, as a program does.
type failing struct{ *testing.T }

func (failing) Fatalf(format string, args ...any) { panic(fmt.Errorf(format, args...)) }

func wantFailure(t *testing.T, want string, f func()) {
	t.Helper()
	defer func() {
		t.Helper()
		if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
			t.Errorf("failure = %s, want one with %q", got, want)
		}
	}()
	f()
}

func TestMisuseIsExplained(t *testing.T) {
	t.Parallel()
	b, err := kafkatest.Start()
	expect.NoError(t, err)
	defer b.Close()
	b.CreateTopic("t", 1)
	ended := b.Begin()
	ended.Abort()
	inject := func(f kafkatest.Fault) func() { return func() { b.Inject(f) } }

	for _, c := range []struct {
		want string
		f    func()
	}{
		{"TOPIC_ALREADY_EXISTS", func() { b.CreateTopic("t", 1) }},
		{"ask for 1 to", func() { b.CreateTopic("u", 0) }},
		{"not name=value", func() { b.CreateTopic("u", 1, "compact") }},
		{"create it with CreateTopic", func() { b.Produce("u", kafkatest.Record{}) }},
		{"create it with CreateTopic", func() { b.Read("u") }},
		{"create it with CreateTopic", func() { b.AddPartitions("u", 1) }},
		{"use 0 to 0, or ByKey", func() { b.Produce("t", kafkatest.Record{Partition: 1}) }},
		{"no such partition", func() { b.SetCommitted("g", "t", 1, 0, "") }},
		{"OFFSET_OUT_OF_RANGE", func() { b.DeleteRecords("t", 0, 9) }},
		{"UNKNOWN_TOPIC_OR_PARTITION", func() { b.DeleteRecords("u", 0, 0) }},
		{"it has ended", ended.Commit},
		{"set On", inject(kafkatest.Fault{Hold: true})},
		{"does nothing", inject(kafkatest.Fault{On: kafkatest.OnCommit})},
		{"have a Group", inject(kafkatest.Fault{On: kafkatest.OnProduce, Group: "g", Hold: true})},
		{"have a Topic", inject(kafkatest.Fault{On: kafkatest.OnHeartbeat, Topic: "t", Hold: true})},
		{"negative", inject(kafkatest.Fault{On: kafkatest.OnCommit, Times: -1, Hold: true})},
		{"not both", inject(kafkatest.Fault{On: kafkatest.OnCommit, Hold: true, Delay: 1})},
		{"unknown Protocol(9)", func() { kafkatest.Properties(9) }},
		{"no brokers", func() { kafkatest.Attach(failing{t}) }},
		{"not host:port", func() { kafkatest.Attach(failing{t}, "no-port") }},
		{"compacts when it chooses", kafkatest.Attach(failing{t}, b.Addrs()...).Compact},
		{"is closed", func() { b.Close(); b.Read("t") }},
	} {
		wantFailure(t, c.want, c.f)
	}
}

func TestErrorCodeNames(t *testing.T) {
	t.Parallel()
	got := fmt.Sprint(kafkatest.ErrorCode(0), kafkatest.UnknownServerError, kafkatest.FencedInstanceID, kafkatest.ProducerFenced,
		kafkatest.FencedMemberEpoch, kafkatest.StaleMemberEpoch, kafkatest.ErrorCode(9999))
	want := "NONE UNKNOWN_SERVER_ERROR FENCED_INSTANCE_ID PRODUCER_FENCED FENCED_MEMBER_EPOCH STALE_MEMBER_EPOCH ErrorCode(9999)"
	if got != want {
		t.Errorf("names = %s, want %s", got, want)
	}
}
