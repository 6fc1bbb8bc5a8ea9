package integration

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { testbed.Main(m, 12) }

const (
	brief = 200 * time.Millisecond // for a timeout that a test means to run out
	never = time.Hour
)

var errBoom = errors.New("boom")

// newRig starts a parallel test.
func newRig(t *testing.T, partitions int) *rig.Rig {
	t.Helper()
	t.Parallel()
	return rig.New(t, partitions)
}

// eachProtocol starts a parallel test with a subtest for each rebalance protocol.
func eachProtocol(t *testing.T, partitions int, test func(*testing.T, *rig.Rig)) {
	t.Helper()
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		r := rig.New(t, partitions)
		r.Protocol = p
		test(t, r)
	})
}

// plain is a Config whose handler succeeds.
func plain(r *rig.Rig) container.Config {
	cfg := r.Config()
	cfg.Handler = r.Handler(nil)
	return cfg
}

func fillAll(r *rig.Rig, partitions int32, n int) {
	for p := range partitions {
		r.Fill(r.Source, p, n)
	}
}

func waitAll(r *rig.Rig, partitions int32, offset int64) {
	for p := range partitions {
		r.WaitOffset(p, offset)
	}
}

func ack(_ context.Context, r *listener.Record) error { return r.Ack() }

func every(d time.Duration) func() backoff.BackOff {
	return func() backoff.BackOff { return backoff.NewConstantBackOff(d) }
}

// holdAt is a handler that waits at the gate with one offset, whatever its context says.
func holdAt(g testbed.Gate, offset int64) listener.HandlerFunc {
	return func(_ context.Context, r *listener.Record) error {
		if r.Offset == offset {
			g.Pass()
		}
		return nil
	}
}

// watchRebalances sets hooks that list their calls, as in "assigned AB".
func watchRebalances(cfg *container.Config) *testbed.List[string] {
	var events testbed.List[string]
	hook := func(what string) func(context.Context, []container.TopicPartition) error {
		return func(_ context.Context, ps []container.TopicPartition) error {
			letters := make([]rune, len(ps))
			for i, p := range ps {
				letters[i] = 'A' + p.Partition
			}
			slices.Sort(letters)
			events.Add(what + " " + string(letters))
			return nil
		}
	}
	cfg.Hooks.OnAssigned, cfg.Hooks.OnRevoked = hook("assigned"), hook("revoked")
	cfg.Hooks.OnLost = func(ctx context.Context, ps []container.TopicPartition) { _ = hook("lost")(ctx, ps) }
	return &events
}

// stays checks for a while that something does not happen. A slow machine
// cannot make it fail.
func stays(t *testing.T, what string, d time.Duration, cond func() bool) {
	t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		if !cond() {
			t.Fatalf("did not hold: %s", what)
		}
	}
}

// wantTrace waits for as many events as want has, and for their answers, and compares them.
func wantTrace(t *testing.T, r *rig.Rig, want string) {
	t.Helper()
	var got string
	testbed.Eventually(t, want, func() bool {
		got = r.Trace()
		unanswered := slices.ContainsFunc(r.Commits(r.Group), func(c kafkatest.Commit) bool { return !c.Answered })
		return got == want || !unanswered && got == r.Trace() && !strings.HasPrefix(want, got)
	})
	expect.Equal(t, "trace", got, want)
}

// wantQuiet is wantTrace for a trace to which nothing is added.
func wantQuiet(t *testing.T, r *rig.Rig, want string) {
	t.Helper()
	wantTrace(t, r, want)
	stays(t, "nothing follows "+want, brief, func() bool { return r.Trace() == want })
}

// wantProgress checks that each accepted commit is beyond the one before it in its partition.
func wantProgress(t *testing.T, r *rig.Rig) {
	t.Helper()
	// When its own heartbeat times out, librdkafka drops the connection and sends the commit in flight again.
	resent := r.Log.Lines("Timed out ConsumerGroupHeartbeatRequest") != nil
	last := map[int32]int64{}
	for _, c := range r.Commits(r.Group) {
		for _, o := range c.Offsets {
			if before, ok := last[o.Partition]; ok && (o.Offset < before || o.Offset == before && !resent) {
				t.Fatalf("%s was sent after %d was accepted", rig.Name(o.Partition, o.Offset), before)
			}
			if c.Accepted() {
				last[o.Partition] = o.Offset
			}
		}
	}
}

// committers returns the members that have sent a commit for a partition, in order.
func committers(r *rig.Rig, p int32) (members []string) {
	for _, c := range r.Commits(r.Group) {
		if slices.ContainsFunc(c.Offsets, func(o kafkatest.Offset) bool { return o.Partition == p }) {
			members = append(members, c.Member)
		}
	}
	return slices.Compact(members)
}

func committed(r *rig.Rig, p int32) int64 { return r.Committed(r.Group, r.Source, p).Offset }
