package share

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// threeBrokers returns a rig on a cluster whose answers the test can replace.
func threeBrokers(t *testing.T, partitions int) (*kfake.Cluster, *rig.Rig) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3), kfake.BrokerConfigs(map[string]string{
		"group.share.record.lock.duration.ms": "1000", "share.record.lock.sweep.interval.ms": "50",
		"group.share.delivery.count.limit": "10", "group.share.heartbeat.interval.ms": "200",
	}))
	expect.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster, rig.On(t, testbed.Attach(t, cluster.ListenAddrs()...), partitions)
}

// answer has change make the answer to each request of a kind, until it returns false.
func answer[R kmsg.Response](cluster *kfake.Cluster, key kmsg.Key, change func(kmsg.Request, R) bool) {
	cluster.ControlKey(key.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		resp := req.ResponseKind().(R)
		return resp, nil, change(req, resp)
	})
}

func TestAMemberThatCannotFetchIsNotReady(t *testing.T) {
	t.Parallel()
	cluster, r := threeBrokers(t, 1)
	var cured atomic.Bool
	answer(cluster, kmsg.ShareFetch, func(_ kmsg.Request, resp *kmsg.ShareFetchResponse) bool {
		resp.ErrorCode = kerr.ShareSessionLimitReached.Code
		return !cured.Load()
	})
	r.Fill(r.Source, 0, 1)
	run := r.Start(config(r, nil))
	run.WaitStatus(r.Partition(0), "the reason", func(s container.PartitionStatus) bool {
		return strings.Contains(s.Waiting, "SHARE_SESSION_LIMIT_REACHED")
	})
	expect.Error(t, run.Ready(), "SHARE_SESSION_LIMIT_REACHED")
	cured.Store(true)
	r.WaitOffset(0, 1)
	expect.NoError(t, run.Ready())
}

func TestDamagedRecordsEndRunOnlyIfTheyComeAgain(t *testing.T) {
	t.Parallel()
	cluster, r := threeBrokers(t, 1)
	id := cluster.TopicInfo(r.Source).TopicID
	var damage atomic.Int32
	answer(cluster, kmsg.ShareFetch, func(_ kmsg.Request, resp *kmsg.ShareFetchResponse) bool {
		resp.AcquisitionLockTimeoutMillis = 30_000
		resp.Topics = []kmsg.ShareFetchResponseTopic{{TopicID: id, Partitions: []kmsg.ShareFetchResponseTopicPartition{{
			Records:         (&kmsg.RecordBatch{Length: 49, Magic: 2, CRC: 1, NumRecords: 1}).AppendTo(nil),
			AcquiredRecords: []kmsg.ShareFetchResponseTopicPartitionAcquiredRecord{{DeliveryCount: 1}},
		}}}}
		return damage.Swap(0) == 1
	})
	damage.Store(1)
	r.Fill(r.Source, 0, 1)
	run := r.Start(config(r, nil))
	r.WaitOffset(0, 1)
	r.WaitLog("cannot be read")
	damage.Store(1)
	expect.Error(t, run.Wait(), "cannot be read", "archives")
	expect.List(t, "gaps", acked(r, kafkatest.Gap))
}

func TestAPartitionOfWhichTheBrokerCannotTellIsNotCaughtUp(t *testing.T) {
	t.Parallel()
	cluster, r := threeBrokers(t, 1)
	var asked atomic.Int32
	answer(cluster, kmsg.DescribeShareGroupOffsets, func(_ kmsg.Request, resp *kmsg.DescribeShareGroupOffsetsResponse) bool {
		resp.Groups = []kmsg.DescribeShareGroupOffsetsResponseGroup{{GroupID: r.Group, Topics: []kmsg.DescribeShareGroupOffsetsResponseGroupTopic{{
			Topic: r.Source, Partitions: []kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition{{StartOffset: -1, ErrorCode: kerr.CoordinatorLoadInProgress.Code}},
		}}}}
		return asked.Add(1) <= 3
	})
	cfg := config(r, nil)
	cfg.StartAt = container.End()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	if expect.NoError(t, r.Start(cfg).WaitCaughtUp(ctx)); asked.Load() <= 3 {
		t.Error("it caught up without an answer")
	}
}

// Kafka refuses the whole heartbeat of a member that subscribes to a forbidden topic.
func TestAForbiddenTopicHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	cluster, r := threeBrokers(t, 1)
	other := r.Topic(1)
	cfg := config(r, nil)
	cfg.Topics = append(cfg.Topics, other)
	r.Start(cfg).WaitAssigned(2)
	answer(cluster, kmsg.ShareGroupHeartbeat, func(req kmsg.Request, resp *kmsg.ShareGroupHeartbeatResponse) bool {
		resp.ErrorCode = kerr.TopicAuthorizationFailed.Code
		return slices.Contains(req.(*kmsg.ShareGroupHeartbeatRequest).SubscribedTopicNames, other)
	})
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: other, Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.WaitLog("level=WARN", other, "TOPIC_AUTHORIZATION_FAILED")
	r.AddPartitions(r.Source, 1)
	r.Fill(r.Source, 1, 1)
	r.WaitOffset(1, 1)
}

func TestLeadersAndCoordinatorsThatMove(t *testing.T) {
	t.Parallel()
	const partitions, rounds, each = 3, 6, 20
	cluster, r := threeBrokers(t, partitions)
	var handled sync.Map
	cfg := config(r, func(_ context.Context, rec *listener.Record) error {
		handled.Store(rig.Name(rec.Partition, rec.Offset), true)
		return nil
	})
	cfg.Workers = 4
	r.Start(cfg)
	for round := range int32(rounds) {
		for p := range int32(partitions) {
			r.Fill(r.Source, p, each)
		}
		r.WaitDelivered(int(round)*partitions*each + 1)
		expect.NoError(t, cluster.MoveTopicPartition(r.Source, round%partitions, (round/2)%3))
		cluster.RehashCoordinators()
	}
	for p := range int32(partitions) {
		r.WaitOffset(p, rounds*each)
		for offset := range int64(rounds * each) {
			if _, ok := handled.Load(rig.Name(p, offset)); !ok {
				t.Errorf("%s was not handled", rig.Name(p, offset))
			}
		}
	}
}
