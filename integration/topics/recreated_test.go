package topics

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

// readsTheNewTopic has a container read 10 records, and then the 25 of a new
// topic with the same name. It returns the last commit for the old topic.
func readsTheNewTopic(t *testing.T, r *rig.Rig, paused bool) (old kafkatest.Offset) {
	cfg := r.Config()
	cfg.Handler = r.Handler(nil)
	fill(r, r.Source, 0, "old", 10)
	run := r.Start(cfg)
	old = r.WaitOffset(0, 10)
	if paused {
		run.Pause()
		run.WaitStatus(r.Partition(0), "the pause", func(s container.PartitionStatus) bool { return s.Paused })
	}
	recreate(r, 1)
	want := fill(r, r.Source, 0, "new", 25)
	run.Resume()
	waitFor(t, r, want)
	r.WaitOffset(0, 25)
	run.Stop()
	expect.List(t, "deliveries", delivered(r, "new"), want...)
	if r.Log.Lines("level=WARN", "topic="+r.Source, "created again") == nil {
		t.Error("no warning says that the topic was created again")
	}
	return old
}

func TestARecreatedTopicIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	for name, paused := range map[string]bool{"running": false, "paused": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
				r := rig.New(t, 1)
				r.Protocol = p
				readsTheNewTopic(t, r, paused)
			})
		})
	}
}

// A client ignores metadata whose leader epoch is below the one that it knows,
// and a new topic starts at epoch 0.
func readsTheNewTopicAfterAnElection(t *testing.T, r *rig.Rig) {
	if old := readsTheNewTopic(t, r, false); old.LeaderEpoch < 1 {
		t.Errorf("the old topic's leader epoch was %d, want more than 0", old.LeaderEpoch)
	}
}

// onOwnBroker returns a rig on an in-process broker that the test can control.
func onOwnBroker(t *testing.T, p kafkatest.Protocol) (*rig.Rig, *kfake.Cluster) {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1))
	expect.NoError(t, err)
	t.Cleanup(broker.Close)
	r := rig.On(t, testbed.Attach(t, broker.ListenAddrs()...), 1)
	r.Protocol = p
	return r, broker
}

func TestARecreatedTopicIsReadThoughItsLeaderEpochIsLower(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		r, broker := onOwnBroker(t, p)
		for range 3 {
			expect.NoError(t, broker.MoveTopicPartition(r.Source, 0, broker.LeaderFor(r.Source, 0)))
		}
		readsTheNewTopicAfterAnElection(t, r)
	})
}
