package integration

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestARevokeCommitsWhatIsFinished(t *testing.T) {
	eachProtocol(t, 2, func(t *testing.T, r *rig.Rig) {
		fillAll(r, 2, 2)
		cfg := plain(r)
		cfg.AckMode, cfg.AckTime = ackmode.Time, never
		var before testbed.List[string]
		cfg.Hooks.OnRevoked = func(context.Context, []container.TopicPartition) error {
			before.Add(r.CommitTrace())
			return nil
		}
		r.Start(cfg)
		r.WaitDelivered(4)
		r.Start(plain(r)).WaitAssigned(1)
		expect.Equal(t, "commits before OnRevoked", before.All()[0], "")
		stays(t, "nothing is repeated", brief, func() bool { return r.Count() == 4 })
		expect.Equal(t, "commits", r.CommitTrace(), "C{A2,B2}")
	})
}

func TestACallThatOutlastsItsRevokeCommitsNothing(t *testing.T) {
	eachProtocol(t, 2, func(t *testing.T, r *rig.Rig) {
		fillAll(r, 2, 1)
		g, cfg := testbed.NewGate(t), r.Config()
		var cause testbed.List[error]
		cfg.MaxPollRecords, cfg.BatchWait, cfg.DrainTimeout = 2, never, brief
		cfg.BatchHandler = r.BatchHandler(func(ctx context.Context, _ []*listener.Record) error {
			g.Pass()
			cause.Add(ctx.Err())
			return nil
		})
		old := r.Start(cfg)
		r.WaitDelivered(2)
		moved := r.Start(plain(r)).WaitAssigned(1)[0].Partition
		r.Fill(r.Source, moved, 2)
		r.WaitOffset(moved, 3)

		g.Open()
		expect.Is(t, cause.Wait(t, "the old call", 1)[0], context.Canceled)
		old.Stop()
		expect.Equal(t, "members that committed", len(committers(r, moved)), 1)
		expect.Equal(t, "the commit", committed(r, moved), 3)
	})
}

func TestAnAckAfterARevokeIsRefused(t *testing.T) {
	eachProtocol(t, 2, func(t *testing.T, r *rig.Rig) {
		fillAll(r, 2, 1)
		cfg := plain(r)
		cfg.AckMode, cfg.DrainTimeout = ackmode.ManualImmediate, brief
		old := r.Start(cfg)
		held := r.WaitDelivered(2)
		moved := r.Start(plain(r)).WaitAssigned(1)[0].Partition
		r.Fill(r.Source, moved, 2)
		r.WaitOffset(moved, 3)

		i := slices.IndexFunc(held, func(rec *listener.Record) bool { return rec.Partition == moved })
		expect.Is(t, held[i].Ack(), listener.ErrRevoked)
		old.Stop()
		expect.Equal(t, "members that committed", len(committers(r, moved)), 1)
	})
}

func TestACommitRefusedInARebalanceIsSentAgainForWhatWeKeep(t *testing.T) {
	t.Parallel()
	for _, protocol := range []kafkatest.Protocol{kafkatest.Cooperative, kafkatest.Consumer} {
		t.Run(protocol.String(), func(t *testing.T) {
			r := newRig(t, 2)
			r.Protocol = protocol
			fillAll(r, 2, 2)
			fault := r.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Code: kafkatest.RebalanceInProgress})
			cfg := plain(r)
			cfg.CommitTimeout = brief
			events := watchRebalances(&cfg)
			r.Start(cfg)
			r.WaitDelivered(4)
			fault.Wait(1)
			second := r.Prepare(plain(r))
			second.Pause()
			moved := second.Go().WaitAssigned(1)[0].Partition

			fault.Clear()
			kept := 1 - moved
			r.WaitOffset(kept, 2)
			expect.List(t, "deliveries", r.Offsets(kept), 0, 1)
			expect.Equal(t, "members that committed", len(committers(r, kept)), 1)
			expect.Equal(t, "the moved partition's commit", committed(r, moved), -1)
			expect.List(t, "rebalances", events.All(), "assigned AB", "revoked "+string('A'+moved))
		})
	}
}

func TestARevokeRetriesItsCommit(t *testing.T) {
	eachProtocol(t, 2, func(t *testing.T, r *rig.Rig) {
		fillAll(r, 2, 2)
		r.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Times: 2, Code: kafkatest.RebalanceInProgress})
		cfg := plain(r)
		cfg.AckMode, cfg.AckTime = ackmode.Time, never
		r.Start(cfg)
		r.WaitDelivered(4)
		moved := r.Start(plain(r)).WaitAssigned(1)[0].Partition
		expect.Equal(t, "the commit", committed(r, moved), 2)
		expect.Equal(t, "refusals", strings.Count(r.CommitTrace(), "!"), 2)
		stays(t, "nothing is repeated", brief, func() bool { return r.Count() == 4 })
	})
}

func TestLostPartitionsCancelTheirCallsAndCommitNothing(t *testing.T) {
	eachProtocol(t, 1, func(t *testing.T, r *rig.Rig) {
		r.Fill(r.Source, 0, 2)
		var cut atomic.Bool
		cfg := r.Config()
		cfg.AckMode, cfg.AckTime, cfg.DrainTimeout, cfg.ErrorHandler.Attempts = ackmode.Time, never, never, 1
		code := kafkatest.FencedMemberEpoch
		if r.Protocol != kafkatest.Consumer {
			code, cfg.Properties["session.timeout.ms"] = kafkatest.UnknownMemberID, "2000"
		}
		cfg.Handler = r.Handler(func(ctx context.Context, rec *listener.Record) error {
			if rec.Offset == 1 && !cut.Swap(true) {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		events := watchRebalances(&cfg)
		run := r.Start(cfg)
		r.WaitDelivered(2)
		r.Inject(kafkatest.Fault{On: kafkatest.OnHeartbeat, Times: 1, Code: code})
		r.WaitDelivered(4)
		run.Stop()
		expect.Equal(t, "trace", r.Trace(), "A0 A1 A0 A1 C{A2}")
		expect.List(t, "rebalances", events.All(), "assigned A", "lost A", "assigned A", "revoked A")
	})
}

func TestAFullPartitionIsReadAgainWhenItComesBack(t *testing.T) {
	eachProtocol(t, 2, func(_ *testing.T, r *rig.Rig) {
		fillAll(r, 2, 30)
		var acking atomic.Bool
		cfg := r.Config()
		cfg.AckMode, cfg.MaxPollRecords, cfg.MaxInFlight, cfg.DrainTimeout = ackmode.Manual, 5, 10, brief
		cfg.Handler = r.Handler(func(_ context.Context, rec *listener.Record) error {
			if acking.Load() {
				return rec.Ack()
			}
			return nil
		})
		run := r.Start(cfg)
		for p := range int32(2) {
			run.WaitStatus(r.Partition(p), "a full partition", func(s container.PartitionStatus) bool {
				return strings.Contains(s.Waiting, "full of unacked") && strings.Contains(s.Waiting, "MaxInFlight")
			})
		}
		r.WaitLog("full of unacked", "MaxInFlight", "topic="+r.Source)
		second := r.Prepare(plain(r))
		second.Pause()
		moved := second.Go().WaitAssigned(1)[0].Partition
		acking.Store(true)
		second.Stop()
		r.WaitOffset(moved, 30)
	})
}

func TestAMemberWithoutPartitionsLeavesTheGroup(t *testing.T) {
	eachProtocol(t, 1, func(t *testing.T, r *rig.Rig) {
		cfg := plain(r)
		if r.Protocol != kafkatest.Consumer {
			cfg.Properties["session.timeout.ms"] = "200000" // for which the group would wait for it
		}
		owner := r.Start(cfg)
		owner.WaitAssigned(1)
		spare := r.Start(cfg)
		testbed.Eventually(t, "the second member to be ready", func() bool { return spare.Ready() == nil })
		if len(spare.Status().Partitions) > 0 {
			owner, spare = spare, owner
		}
		spare.Stop()
		owner.Stop()
		r.Start(cfg).WaitAssigned(1)
	})
}

func static(cfg container.Config, id string) container.Config {
	cfg.Properties["group.instance.id"] = id
	return cfg
}

func TestAStaticMembersPartitionsWaitForIt(t *testing.T) {
	eachProtocol(t, 2, func(t *testing.T, r *rig.Rig) {
		cfg := static(plain(r), "first")
		events := watchRebalances(&cfg)
		first := r.Start(cfg)
		first.WaitAssigned(2)
		second := r.Start(static(plain(r), "second"))
		p := second.WaitAssigned(1)[0].Partition
		r.Fill(r.Source, 1-p, 1)
		r.WaitOffset(1-p, 1)
		settled := events.All()

		second.Stop()
		r.Fill(r.Source, p, 1)
		stays(t, "nobody takes the partition", brief, func() bool { return r.Offsets(p) == nil })
		expect.Equal(t, "the partition", r.Start(static(plain(r), "second")).WaitAssigned(1)[0].Partition, p)
		r.WaitOffset(p, 1)
		if r.Protocol != kafkatest.Cooperative { // its subscription names what it owned, so a broker may rebalance
			expect.List(t, "the other member's rebalances", events.All(), settled...)
		}
	})
}

func TestADuplicateInstanceIDEndsRun(t *testing.T) {
	eachProtocol(t, 1, func(t *testing.T, r *rig.Rig) {
		first := r.Start(static(plain(r), "twin"))
		first.WaitAssigned(1)
		loser, second := first, r.Start(static(plain(r), "twin"))
		if r.Protocol == kafkatest.Consumer { // which keeps the first, where the others fence it
			loser = second
		}
		err := loser.Wait()
		expect.Error(t, err, "group.instance.id")
		expect.Is(t, loser.Live(), err)
	})
}

func TestConcurrencyMakesMembersThatWorkAtOnce(t *testing.T) {
	eachProtocol(t, 3, func(t *testing.T, r *rig.Rig) {
		var calls atomic.Int32
		var mu sync.Mutex
		owners := map[int32]int{} // how many partitions came in the assignment that has each
		together, cfg := testbed.NewGate(t), static(r.Config(), "pod")
		cfg.Concurrency = 3
		cfg.Handler = r.Handler(func(context.Context, *listener.Record) error {
			if calls.Add(1) == 3 {
				together.Open()
			}
			together.Pass()
			return nil
		})
		cfg.Hooks.OnAssigned = func(_ context.Context, ps []container.TopicPartition) error {
			mu.Lock()
			defer mu.Unlock()
			for _, p := range ps {
				owners[p.Partition] = len(ps)
			}
			return nil
		}
		r.Start(cfg)
		testbed.Eventually(t, "a partition for each member", func() bool {
			mu.Lock()
			defer mu.Unlock()
			alone := 0
			for _, n := range owners {
				if n == 1 {
					alone++
				}
			}
			return alone >= 2 // the first member may keep one of a larger assignment
		})
		fillAll(r, 3, 1)
		waitAll(r, 3, 1)
		members := slices.Concat(committers(r, 0), committers(r, 1), committers(r, 2))
		expect.Equal(t, "members", len(slices.Compact(slices.Sorted(slices.Values(members)))), 3)
	})
}

func TestTopicPatternMatchesWholeNamesAndFindsNewOnes(t *testing.T) {
	eachProtocol(t, 1, func(t *testing.T, r *rig.Rig) {
		create := func(suffix string) string {
			topic := r.Source + suffix
			r.CreateTopic(topic, 1)
			t.Cleanup(func() { r.DeleteTopic(topic) })
			r.Fill(topic, 0, 1)
			return topic
		}
		one := create("-1")
		create("-1x")
		cfg := plain(r)
		cfg.Topics, cfg.TopicPattern = nil, regexp.QuoteMeta(r.Source)+`-\d`
		cfg.Properties["topic.metadata.refresh.interval.ms"] = "300"
		run := r.Start(cfg)
		r.WaitCommit(r.Group, one, 0, 1)
		two := create("-2")
		r.WaitCommit(r.Group, two, 0, 1)
		run.Stop()
		var topics []string
		for _, rec := range r.Delivered() {
			topics = append(topics, rec.Topic)
		}
		expect.List(t, "topics", topics, one, two)
	})
}

func TestNewPartitionsAreRead(t *testing.T) {
	eachProtocol(t, 1, func(t *testing.T, r *rig.Rig) {
		cfg := plain(r)
		cfg.Properties["topic.metadata.refresh.interval.ms"] = "300"
		r.Start(cfg).WaitAssigned(1)
		r.AddPartitions(r.Source, 1)
		r.Fill(r.Source, 1, 2)
		wantTrace(t, r, "B0 B1 C{B2}")
	})
}
