package operator

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
)

func TestAPartitionThatHasLagAndGetsNothingIsNotShownAsHealthy(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	var cured atomic.Bool
	c.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		if cured.Load() {
			return nil, nil, false
		}
		c.KeepControl()
		time.Sleep(10 * time.Millisecond) // as a broker holds a fetch that finds nothing
		answer := r.ResponseKind().(*kmsg.FetchResponse)
		for _, asked := range r.(*kmsg.FetchRequest).Topics {
			empty := kmsg.NewFetchResponseTopicPartition()
			empty.RecordBatches = []byte{}
			answer.Topics = append(answer.Topics, kmsg.FetchResponseTopic{
				Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{empty},
			})
		}
		return answer, nil, true
	})
	r := rig.On(t, testbed.Attach(t, c.ListenAddrs()...), 1)
	cfg := r.Config()
	cfg.Handler = r.Handler(nil)
	r.Fill(r.Source, 0, 5)
	run := r.Start(cfg)

	const cause = "the client delivers none"
	run.WaitStatus(r.Partition(0), "the lag and its cause", func(s container.PartitionStatus) bool {
		return s.Lag == 5 && strings.Contains(s.Waiting, cause)
	})
	testbed.Eventually(t, "Ready to name the partition", func() bool {
		err := run.Ready()
		return err != nil && strings.Contains(err.Error(), r.Partition(0).String()+", but "+cause)
	})
	expect.NoError(t, run.Live())

	cured.Store(true)
	r.WaitOffset(0, 5)
	testbed.Eventually(t, "Ready", func() bool { return run.Ready() == nil })
}
