package transactions

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestMembersComeAndGo(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, protocol kafkatest.Protocol) {
		p := pipeUnder(t, protocol, 4)
		p.cfg.Workers, p.cfg.Ordering, p.cfg.AsyncCommits, p.cfg.MaxPollRecords = 4, container.ByKey, true, 10
		var inputs []kafkatest.Record
		// feedUntil keeps transactions under way while the group changes.
		feedUntil := func(what string, cond func() bool) {
			testbed.Eventually(t, what, func() bool {
				inputs = append(inputs, p.fill(2)...)
				return cond()
			})
		}
		first := p.Start(p.cfg)
		first.WaitAssigned(4)
		second := p.Start(p.cfg)
		feedUntil("the second member to have its half", func() bool { return len(second.Status().Partitions) == 2 })
		first.Cancel()
		feedUntil("the second member to have all", func() bool { return len(second.Status().Partitions) == 4 })
		first.Stop()
		p.finish(second, int64(len(inputs)/4))
		p.wantOnce(inputs, container.ByKey)
	})
}

func TestARevokeCommitsHeldSends(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, protocol kafkatest.Protocol) {
		p := pipeUnder(t, protocol, 2)
		p.holdCommits()
		inputs := p.fill(5)
		first := p.Start(p.cfg)
		p.WaitDelivered(10)
		second := p.Start(p.cfg)
		moved := second.WaitAssigned(1)[0]
		p.WaitOffset(moved.Partition, 5)
		first.Stop()
		second.Stop()
		p.wantOnce(inputs, container.ByPartition)
		if n := len(p.Delivered()); n != 10 {
			t.Errorf("%d deliveries of 10 records", n)
		}
	})
}

func TestLostPartitionsDropHeldSends(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, protocol kafkatest.Protocol) {
		p := pipeUnder(t, protocol, 1)
		p.holdCommits()
		code := kafkatest.FencedMemberEpoch
		if protocol != kafkatest.Consumer {
			code, p.cfg.Properties["session.timeout.ms"] = kafkatest.UnknownMemberID, "3000"
		}
		p.fill(3)
		run := p.Start(p.cfg)
		p.waitFinished(run, 3)
		p.Inject(kafkatest.Fault{On: kafkatest.OnHeartbeat, Code: code, Times: 1})
		p.WaitDelivered(6)
		run.Stop()
		p.want(p.out, "A0 A1 A2")
	})
}

// A member freezes as it commits, and wakes when it has been out of the group.
func TestTheBrokerRefusesATransactionOfAnEarlierGeneration(t *testing.T) {
	p := newPipe(t, 1)
	p.cfg.Properties["session.timeout.ms"] = "3000"
	frozen, release := make(chan struct{}), make(chan struct{})
	freeze, thaw := sync.OnceFunc(func() { close(frozen); <-release }), sync.OnceFunc(func() { close(release) })
	defer thaw()
	cfg := p.cfg
	cfg.CommitTimeout = time.Second // for so long it waits for its commit before it joins again
	cfg.CommitMetadata = func(container.TopicPartition, int64) string { freeze(); return "" }
	outcomes := make(chan error, 100)
	cfg.Hooks.OnCommit = func(_ []container.Offset, err error) { outcomes <- err }
	p.fill(1)
	zombie := p.Start(cfg)
	testbed.Receive(t, "the commit to begin", frozen)
	zombie.Pause()
	p.Inject(kafkatest.Fault{On: kafkatest.OnHeartbeat, Code: kafkatest.UnknownMemberID, Times: 1})
	testbed.Eventually(t, "the partition to be lost", func() bool { return len(zombie.Status().Partitions) == 0 })
	zombie.WaitAssigned(1)
	thaw()
	if testbed.Receive(t, "the commit's outcome", outcomes) == nil {
		t.Error("the transaction was committed")
	}
	zombie.Stop()
	p.finish(p.Start(p.cfg), 1)
	p.wantCalls("A0 A0")
	p.want(p.out, "A0")
}

func (p *pipe) seek(run *rig.Run, to container.Position) {
	p.t.Helper()
	if err := run.Seek(p.t.Context(), to, p.Partition(0)); err != nil {
		p.t.Fatal(err)
	}
}

func TestASeekBackSendsAgain(t *testing.T) {
	t.Parallel()
	for _, state := range []string{"committed", "held"} {
		t.Run(state, func(t *testing.T) {
			p := newPipe(t, 1)
			if state == "held" {
				p.holdCommits()
			}
			p.fill(3)
			run := p.Start(p.cfg)
			p.waitFinished(run, 3)
			if state == "committed" {
				p.WaitOffset(0, 3)
			}
			p.seek(run, container.AtOffset(1))
			p.WaitDelivered(5)
			run.Stop()
			p.wantOffset(3)
			p.want(p.out, "A0 A1 A2 A1 A2")
		})
	}
}

func TestASeekDropsTheSendsOfARunningCall(t *testing.T) {
	p := newPipe(t, 1)
	var run *rig.Run
	p.handle(func(ctx context.Context, r *listener.Record) error {
		if err := p.send(ctx, r); err != nil || r.Offset != 1 {
			return err
		}
		return run.Seek(ctx, container.AtOffset(3), p.Partition(0))
	})
	p.fill(5)
	run = p.Prepare(p.cfg)
	p.finish(run.Go(), 5)
	p.wantCalls("A0 A1 A3 A4")
	p.want(p.out, "A0 A3 A4")
}
