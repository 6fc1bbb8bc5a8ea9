package nogroup

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/failure/headers"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { testbed.Main(m, 16) }

func noGroup(r *rig.Rig, h listener.HandlerFunc) container.Config {
	cfg := r.Config()
	cfg.Group, cfg.GroupType, cfg.Handler = "", container.NoGroup, r.Handler(h)
	return cfg
}

func catchUp(t *testing.T, run *rig.Run) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	expect.NoError(t, run.WaitCaughtUp(ctx))
}

func TestEveryStartReadsEveryRecord(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3)
	for p := range int32(3) {
		r.Fill(r.Source, p, 4)
	}
	cfg := noGroup(r, nil)
	// A map that is shared with a group's container changes nothing.
	cfg.Properties["group.id"], cfg.Properties["auto.offset.reset"], cfg.Properties["enable.auto.commit"] = r.Group, "latest", "true"
	for i, members := range []int{1, 2, 5} {
		cfg.Concurrency = members
		run := r.Start(cfg)
		catchUp(t, run)
		expect.Equal(t, "deliveries", r.Count(), 12*(i+1))
		testbed.Eventually(t, "readiness", func() bool { return run.Ready() == nil })
		run.Stop()
	}
	expect.Equal(t, "commits", len(r.Commits(r.Group)), 0)
}

// Compaction keeps a replayed dead letter in place of the record that it repeats.
func TestAReplayForAGroupIsRead(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	r.Produce(r.Source, kafkatest.Record{Key: []byte("tea"), Value: []byte("350"), Headers: headers.Replay(listener.Headers{}, r.Source, r.Group)})
	run := r.Start(noGroup(r, nil))
	catchUp(t, run)
	expect.Equal(t, "deliveries", r.Count(), 1)
	run.Stop()
}

func TestStartAt(t *testing.T) {
	t.Parallel()
	base := time.Now().Add(-time.Hour).Truncate(time.Second)
	for name, c := range map[string]struct {
		at    container.Position
		first int64
	}{
		"zero":             {container.Position{}, 1},
		"end":              {container.End(), 5},
		"offset":           {container.AtOffset(3), 3},
		"before the first": {container.AtOffset(0), 1},
		"past the end":     {container.AtOffset(99), 5},
		"time":             {container.AtTime(base.Add(2 * time.Minute)), 2},
	} {
		for _, groupType := range []container.GroupType{container.NoGroup, container.ConsumerGroup} {
			t.Run(name+" "+groupType.String(), func(t *testing.T) {
				t.Parallel()
				r := rig.New(t, 1)
				for i := range 5 {
					r.Produce(r.Source, kafkatest.Record{Value: []byte("v"), Timestamp: base.Add(time.Duration(i) * time.Minute)})
				}
				r.DeleteRecords(r.Source, 0, 1)
				cfg := noGroup(r, nil)
				if cfg.StartAt, cfg.GroupType = c.at, groupType; groupType == container.ConsumerGroup {
					cfg.Group = r.Group
				}
				catchUp(t, r.Start(cfg))
				r.Fill(r.Source, 0, 1)
				r.WaitDelivered(int(6 - c.first))
				expect.List(t, "offsets", r.Offsets(0), testbed.Span(c.first, 6)...)
			})
		}
	}
}

func TestAnAddedPartitionIsReadFromItsBeginning(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	r.Fill(r.Source, 0, 2)
	cfg := noGroup(r, nil)
	cfg.StartAt = container.End()
	catchUp(t, r.Start(cfg))
	r.AddPartitions(r.Source, 1)
	r.Fill(r.Source, 1, 3)
	r.WaitDelivered(3)
	expect.List(t, "the old partition", r.Offsets(0))
	expect.List(t, "the new partition", r.Offsets(1), 0, 1, 2)
}

func TestATopicThatIsCreatedAgainIsReadFromItsBeginning(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 2)
	cfg := noGroup(r, nil)
	cfg.StartAt = container.End()
	run := r.Start(cfg)
	catchUp(t, run)
	r.Fill(r.Source, 0, 2)
	r.WaitDelivered(2)
	r.DeleteTopic(r.Source)
	r.CreateTopic(r.Source, 1)
	r.Fill(r.Source, 0, 3)
	r.WaitDelivered(5)
	expect.List(t, "offsets", r.Offsets(0), 0, 1, 0, 1, 2)
	run.WaitAssigned(1)
}

func TestPartitionsWithAGroupCommitWithoutJoining(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, protocol kafkatest.Protocol) {
		r := rig.New(t, 3)
		r.Protocol = protocol
		config := func(p int32) container.Config {
			cfg := r.Config()
			cfg.Topics, cfg.Partitions, cfg.Handler = nil, []container.TopicPartition{r.Partition(p)}, r.Handler(nil)
			cfg.Properties["group.instance.id"] = "pod"
			return cfg
		}
		for p := range int32(3) {
			r.Fill(r.Source, p, 2)
		}
		first, second := r.Start(config(0)), r.Start(config(2))
		catchUp(t, first)
		catchUp(t, second)
		r.WaitOffset(0, 2)
		r.WaitOffset(2, 2)
		first.Stop()

		r.Fill(r.Source, 0, 1)
		again := config(0)
		again.StartAt = container.End() // the commit wins
		catchUp(t, r.Start(again))
		expect.List(t, "partition 0", r.Offsets(0), 0, 1, 2)
		expect.List(t, "partition 1", r.Offsets(1))
	})
}

func TestPartitionsWithAGroupHaveRetryTopics(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 2)
	r.Fill(r.Source, 1, 1)
	cfg := r.Config()
	cfg.Topics, cfg.Partitions, cfg.CreateTopics = nil, []container.TopicPartition{r.Partition(1)}, true
	cfg.ErrorHandler.RetryTopics.Delays = []time.Duration{time.Millisecond}
	cfg.Handler = r.Handler(func(_ context.Context, rec *listener.Record) error {
		if rec.Attempt == 1 {
			return errors.New("not yet")
		}
		return nil
	})
	catchUp(t, r.Start(cfg))
	expect.Equal(t, "the retry's topic", r.WaitDelivered(2)[1].Topic, r.Source+"-retry")
}

func TestAMissingPartitionEndsTheStart(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 2)
	cfg := noGroup(r, nil)
	cfg.Name, cfg.Topics, cfg.Partitions = "prices", nil, []container.TopicPartition{r.Partition(2)}
	run := r.Start(cfg)
	expect.Error(t, run.Wait(), `container "prices"`, "no partition 2, only 0 to 1")
	expect.Error(t, run.WaitCaughtUp(t.Context()), "not caught up", "no partition 2")
}

func TestPauseSeekAndStatus(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	r.Fill(r.Source, 0, 3)
	cfg := noGroup(r, nil)
	cfg.Name = "prices"
	run := r.Prepare(cfg)
	run.Pause()
	run.Go().WaitStatus(r.Partition(0), "the pause", func(s container.PartitionStatus) bool { return s.Waiting == "paused" })
	expect.Equal(t, "deliveries", r.Count(), 0)
	run.Resume()
	catchUp(t, run)
	s := run.WaitStatus(r.Partition(0), "no lag", func(s container.PartitionStatus) bool { return s.Lag == 0 })
	expect.Equal(t, "Committed", s.Committed, -1)
	expect.NoError(t, run.Seek(t.Context(), container.AtOffset(1), r.Partition(0)))
	r.WaitDelivered(5)
	expect.List(t, "offsets", r.Offsets(0), 0, 1, 2, 1, 2)
	expect.NoError(t, run.Live())
	run.Stop()
	for _, line := range r.Log.Lines() {
		if !strings.Contains(line, "listener=prices") || strings.Contains(line, " group=") {
			t.Errorf("want the name and no group in: %s", line)
		}
	}
}

func TestATailWithoutRecordsKeepsNobodyWaiting(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 4)
	committed := r.Begin()
	committed.Produce(r.Source, kafkatest.Values(0, "a", "b")...)
	committed.Commit()
	aborted := r.Begin()
	aborted.Produce(r.Source, kafkatest.Values(1, "c")...)
	aborted.Abort()
	r.Fill(r.Source, 2, 3)
	r.DeleteRecords(r.Source, 2, 3)
	catchUp(t, r.Start(noGroup(r, nil)))
	expect.Equal(t, "deliveries", r.Count(), 2)
}

func TestRecordsBehindAnOpenTransactionAreWaitedFor(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1)
	r.Fill(r.Source, 0, 1)
	open := r.Begin()
	open.Produce(r.Source, kafkatest.Values(0, "open")...)
	r.Fill(r.Source, 0, 1)
	run := r.Start(noGroup(r, nil))
	r.WaitDelivered(1)
	run.WaitStatus(r.Partition(0), "no lag", func(s container.PartitionStatus) bool { return s.Lag == 0 })
	expectBehind(t, run)
	open.Abort()
	catchUp(t, run)
	expect.List(t, "offsets", r.Offsets(0), 0, 2)
}

// expectBehind fails the test if the container has caught up.
func expectBehind(t *testing.T, run *rig.Run) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	expect.Is(t, run.WaitCaughtUp(ctx), context.Canceled)
}

func TestAGroupCatchesUpOnWhatOtherProcessesHave(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, protocol kafkatest.Protocol) {
		r := rig.New(t, 1)
		r.Protocol = protocol
		r.Fill(r.Source, 0, 2)
		gate := testbed.NewGate(t)
		cfg := r.Config()
		cfg.ErrorHandler.Attempts = errorhandler.Forever
		cfg.Handler = r.Handler(func(context.Context, *listener.Record) error {
			select {
			case <-gate.Opened:
				return nil
			default:
				return listener.Nack(10*time.Millisecond, nil)
			}
		})
		runs := []*rig.Run{r.Start(cfg), r.Start(cfg)}
		testbed.Eventually(t, "both to join", func() bool {
			return !slices.ContainsFunc(runs, func(run *rig.Run) bool { return run.Ready() != nil })
		})
		for _, run := range runs {
			expectBehind(t, run)
		}
		gate.Open()
		for _, run := range runs {
			catchUp(t, run)
		}
	})
}
