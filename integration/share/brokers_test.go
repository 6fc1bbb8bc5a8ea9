package share

import (
	"context"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
)

func TestLeadersAndCoordinatorsThatMove(t *testing.T) {
	t.Parallel()
	const partitions, rounds, each = 3, 6, 20
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3), kfake.BrokerConfigs(map[string]string{
		"group.share.record.lock.duration.ms": "1000", "share.record.lock.sweep.interval.ms": "50", "group.share.delivery.count.limit": "10",
	}))
	expect.NoError(t, err)
	t.Cleanup(cluster.Close)
	r := rig.On(t, testbed.Attach(t, cluster.ListenAddrs()...), partitions)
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
