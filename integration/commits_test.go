package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

func TestAnAwaitedCommitHoldsUpTheNextRecord(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 2)
	held := r.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Hold: true})
	cfg := plain(r)
	cfg.AckMode, cfg.CommitTimeout = ackmode.Record, testbed.Patience
	r.Start(cfg)
	held.Wait(1)
	stays(t, "A1 waits", brief, func() bool { return r.Count() == 1 })
	held.Clear()
	wantTrace(t, r, "A0 C{A1} A1 C{A2}")
}

func TestAsyncCommitsMergeBehindTheOneInFlight(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 10)
	held := r.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Hold: true})
	var seen testbed.List[string]
	cfg := plain(r)
	cfg.AckMode, cfg.AckCount, cfg.AsyncCommits, cfg.IdleAfter = ackmode.Count, 10, true, never
	cfg.Hooks.OnCommit = func(offsets []container.Offset, err error) { seen.Add(fmt.Sprint(offsets[0].Offset, err)) }
	run := r.Start(cfg)
	held.Wait(1)
	r.Fill(r.Source, 0, 20)
	r.WaitDelivered(30)
	run.WaitStatus(r.Partition(0), "all to finish", func(s container.PartitionStatus) bool { return s.InFlight == 0 })
	held.Clear()
	r.WaitOffset(0, 30)
	run.Stop()
	expect.Equal(t, "commits", r.CommitTrace(), "C{A10} C{A30}")
	expect.List(t, "OnCommit", seen.All(), "10 <nil>", "30 <nil>")
}

func TestARetriedCommitCarriesTheNewestOffset(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 10)
	held := r.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Times: 1, Hold: true, Code: kafkatest.RebalanceInProgress})
	var failed testbed.List[bool]
	cfg := plain(r)
	cfg.AckMode, cfg.AckCount, cfg.AsyncCommits, cfg.IdleAfter = ackmode.Count, 10, true, never
	cfg.Hooks.OnCommit = func(_ []container.Offset, err error) { failed.Add(err != nil) }
	run := r.Start(cfg)
	held.Wait(1)
	r.Fill(r.Source, 0, 10)
	r.WaitDelivered(20)
	run.WaitStatus(r.Partition(0), "all to finish", func(s container.PartitionStatus) bool { return s.InFlight == 0 })
	held.Clear()
	r.WaitOffset(0, 20)
	run.Stop()
	expect.Equal(t, "commits", r.CommitTrace(), "C{A10}! C{A20}")
	expect.List(t, "failures in OnCommit", failed.All(), true, false)
}

// Spring gives up after its retries, and forgets the offset.
func TestAFailingCommitStaysDueAndIsBlamedOnNoRecord(t *testing.T) {
	t.Parallel()
	for _, code := range []kafkatest.ErrorCode{
		kafkatest.CoordinatorLoadInProgress, kafkatest.RequestTimedOut, kafkatest.RebalanceInProgress, kafkatest.GroupAuthorizationFailed,
	} {
		t.Run(code.String(), func(t *testing.T) {
			r := newRig(t, 1)
			r.Fill(r.Source, 0, 2)
			fault := r.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Code: code})
			cfg := plain(r)
			cfg.CommitTimeout = 5 * brief
			run := r.Start(cfg)
			fault.Wait(3)
			r.Fill(r.Source, 0, 1)
			r.WaitDelivered(3)
			r.WaitLog("commit failed", "topic="+r.Source, "partition=0")
			expect.NoError(t, run.Live())
			fault.Clear()
			r.WaitOffset(0, 3)
			run.Stop()
			expect.List(t, "deliveries", r.Offsets(0), 0, 1, 2)
			wantProgress(t, r)
		})
	}
}

func TestARetriableCommitErrorIsRetriedBeforeTheNextRecord(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 2)
	r.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Times: 4, Code: kafkatest.CoordinatorLoadInProgress})
	cfg := plain(r)
	cfg.AckMode, cfg.CommitTimeout = ackmode.Record, testbed.Patience
	r.Start(cfg)
	wantTrace(t, r, "A0 "+strings.Repeat("C{A1}! ", 4)+"C{A1} A1 C{A2}")
}

func TestACommitWhoseAnswerIsLostRepeatsNothing(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 3)
	fault := r.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Times: 1, DropAnswer: true})
	cfg := plain(r)
	cfg.AckMode = ackmode.Record
	run := r.Start(cfg)
	r.WaitOffset(0, 3)
	run.Stop()
	expect.Equal(t, "dropped answers", fault.Hits(), 1)
	expect.List(t, "deliveries", r.Offsets(0), 0, 1, 2)
}

func TestCommitsCarryMetadataAndTheLeaderEpoch(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 2)
	var seen testbed.List[container.Offset]
	cfg := plain(r)
	cfg.CommitMetadata = func(p container.TopicPartition, offset int64) string {
		return fmt.Sprint("é ", p.Partition, "/", offset)
	}
	cfg.Hooks.OnCommit = func(offsets []container.Offset, _ error) { seen.Add(offsets[0]) }
	r.Start(cfg)
	expect.Equal(t, "stored metadata", r.WaitOffset(0, 2).Metadata, "é 0/2")
	if epoch := r.Commits(r.Group)[0].Offsets[0].LeaderEpoch; epoch < 0 {
		t.Errorf("the commit has the leader epoch %d", epoch)
	}
	expect.List(t, "OnCommit", seen.Wait(t, "OnCommit", 1), container.Offset{TopicPartition: r.Partition(0), Offset: 2, Metadata: "é 0/2"})
}

func TestOversizedMetadataEndsRun(t *testing.T) {
	r := newRig(t, 1)
	r.Fill(r.Source, 0, 1)
	cfg := plain(r)
	cfg.CommitMetadata = func(container.TopicPartition, int64) string { return strings.Repeat("x", 5000) }
	expect.Error(t, r.Start(cfg).Wait(), "CommitMetadata", "offset.metadata.max.bytes")
}
