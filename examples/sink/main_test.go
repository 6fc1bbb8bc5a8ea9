package main

import (
	"context"
	"errors"
	"testing"

	"go.uber.org/goleak"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Where the timer cuts the groups varies. Main panics unless all is committed.
func TestTheProgramCommitsEveryRecord(*testing.T) { main() }

func TestEachRecordIsWrittenOnce(t *testing.T) {
	r := rig.New(t, 1)
	r.Protocol = kafkatest.Consumer
	r.Fill(r.Source, 0, 5)
	var written testbed.List[int64]
	writes := 0
	s := &sink{size: 3, write: func(_ context.Context, rs []*listener.Record) error {
		if writes++; writes == 1 {
			return errors.New("the warehouse is down")
		}
		for _, rec := range rs {
			written.Add(rec.Offset)
		}
		return nil
	}}
	cfg := r.Config()
	s.configure(&cfg)
	run := r.Start(cfg)
	twoAreBuffered := func() {
		run.WaitStatus(r.Partition(0), "two records to be buffered", func(p container.PartitionStatus) bool { return p.Committed == 3 && p.Unacked == 2 })
	}
	twoAreBuffered()

	r.Inject(kafkatest.Fault{On: kafkatest.OnHeartbeat, Times: 1, Code: kafkatest.FencedMemberEpoch})
	testbed.Eventually(t, "the partition to be lost and come back", func() bool { return len(r.Log.Lines("partitions assigned")) > 1 })
	twoAreBuffered()
	run.Stop()
	expect.List(t, "written", written.All(), 0, 1, 2, 3, 4)
	expect.Equal(t, "the commit", r.Committed(r.Group, r.Source, 0).Offset, 5)
}
