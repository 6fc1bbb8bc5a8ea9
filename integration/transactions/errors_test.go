package transactions

import (
	"maps"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
)

const (
	invalidTxnState                    kafkatest.ErrorCode = 48
	concurrentTransactions             kafkatest.ErrorCode = 51
	transactionalIDAuthorizationFailed kafkatest.ErrorCode = 53
)

// A transaction that fails is tried again from memory: nothing is skipped, and
// no handler runs twice.
func TestATransactionOutlastsPassingErrors(t *testing.T) {
	t.Parallel()
	for what, c := range map[string]struct {
		fault  kafkatest.Fault
		aborts bool
	}{
		"produce retriable":    {fault: kafkatest.Fault{On: kafkatest.OnProduce, Code: kafkatest.NotEnoughReplicas}},
		"produce unanswered":   {fault: kafkatest.Fault{On: kafkatest.OnProduce, DropAnswer: true}},
		"offsets retriable":    {fault: kafkatest.Fault{On: kafkatest.OnCommit, Code: kafkatest.CoordinatorLoadInProgress}},
		"offsets unanswered":   {fault: kafkatest.Fault{On: kafkatest.OnCommit, DropAnswer: true}},
		"end retriable":        {fault: kafkatest.Fault{On: kafkatest.OnEndTransaction, Code: concurrentTransactions}},
		"end moved":            {fault: kafkatest.Fault{On: kafkatest.OnEndTransaction, Code: kafkatest.NotCoordinator}},
		"end unanswered":       {fault: kafkatest.Fault{On: kafkatest.OnEndTransaction, DropAnswer: true}},
		"produce aborts":       {kafkatest.Fault{On: kafkatest.OnProduce, Code: kafkatest.UnknownServerError}, true},
		"offsets are outdated": {kafkatest.Fault{On: kafkatest.OnCommit, Code: kafkatest.IllegalGeneration}, true},
		"member is unknown":    {kafkatest.Fault{On: kafkatest.OnCommit, Code: kafkatest.UnknownMemberID}, true},
		"group is forbidden":   {kafkatest.Fault{On: kafkatest.OnCommit, Code: kafkatest.GroupAuthorizationFailed}, true},
		"end aborts":           {kafkatest.Fault{On: kafkatest.OnEndTransaction, Code: kafkatest.UnknownServerError}, true},
	} {
		t.Run(what, func(t *testing.T) {
			p := newPipe(t, 1)
			p.cfg.MaxPollRecords, p.cfg.ErrorHandler.Attempts = 2, 1
			var failures atomic.Int32
			p.cfg.Hooks.OnCommit = func(_ []container.Offset, err error) {
				if err != nil {
					failures.Add(1)
				}
			}
			p.fill(1)
			run := p.Start(p.cfg)
			p.WaitOffset(0, 1)
			c.fault.Times = 1
			fault := p.Inject(c.fault)
			p.fill(5)
			p.finish(run, 6)
			fault.Wait(1)
			p.wantCalls("A0 A1 A2 A3 A4 A5")
			p.want(p.out, "A0 A1 A2 A3 A4 A5")
			if c.aborts && (failures.Load() == 0 || p.Log.Lines("level=WARN", p.Source) == nil) {
				t.Errorf("want the abort in the log and in OnCommit, which saw %d failures", failures.Load())
			}
		})
	}
}

func TestAnOutageInMidTransaction(t *testing.T) {
	p := newPipe(t, 1)
	inputs := p.fill(5)
	end := p.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, Hold: true, Times: 1})
	run := p.Start(p.cfg)
	end.Wait(1)
	p.Outage()()
	inputs = append(inputs, p.fill(5)...)
	p.finish(run, 10)
	p.wantOnce(inputs, container.ByPartition)
}

func TestAMissingRightEndsRunAndTheNextRunSkipsNothing(t *testing.T) {
	p := newPipe(t, 1)
	p.static()
	p.fill(1)
	run := p.Start(p.cfg)
	p.WaitOffset(0, 1)
	p.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Code: transactionalIDAuthorizationFailed, Times: 1})
	p.fill(2)
	expect.Error(t, run.Wait(), "committing offsets")
	if run.Live() == nil {
		t.Error("Live passes")
	}
	p.wantOffset(1)
	p.want(p.out, "A0")
	p.finish(p.Start(p.cfg), 3)
	p.want(p.out, "A0 A1 A2")
}

func TestAProducerInABadStateIsReplacedAndSkipsNothing(t *testing.T) {
	p := newPipe(t, 1)
	p.static()
	p.fill(1)
	run := p.Start(p.cfg)
	p.WaitOffset(0, 1)
	p.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, Code: invalidTxnState, Times: 1})
	p.fill(2)
	p.WaitLog("replacing the Kafka client")
	p.finish(run, 3)
	p.want(p.out, "A0 A1 A2")
}

func TestAFencedProducerEndsRun(t *testing.T) {
	p := newPipe(t, 1)
	p.static()
	p.fill(1)
	run := p.Start(p.cfg)
	p.WaitOffset(0, 1)

	// Its parts make up the same transactional id, in a group of its own.
	head, tail, _ := strings.Cut(p.Group, "-")
	rival := p.Config()
	rival.Topics, rival.Handler = []string{p.Topic(1)}, p.Handler(nil)
	rival.TransactionalID, rival.Group = "tx-"+head, tail
	rival.Properties["group.instance.id"] = "pod"
	p.Start(rival).WaitAssigned(1)

	p.fill(1)
	expect.Error(t, run.Wait(), "another producer")
	p.wantOffset(1)
	p.want(p.out, "A0")
}

// Whether the producer survives is the broker's choice; the output is the same.
func TestATransactionThatTheBrokerTimesOut(t *testing.T) {
	p := newPipe(t, 1)
	p.static()
	cfg := p.cfg
	cfg.Properties = maps.Clone(cfg.Properties)
	cfg.Properties["transaction.timeout.ms"] = "3000"
	end := p.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, Hold: true})
	defer end.Clear()
	p.fill(2)
	run := p.Start(cfg)
	end.Wait(1)
	p.Produce(p.out, kafkatest.Values(0, "behind")...)
	p.want(p.out, "behind") // readable once the transaction before it is aborted
	end.Clear()
	run.Cancel()
	if err := run.Wait(); err != nil {
		t.Log(err)
		expect.Error(t, err, "transaction.timeout.ms")
	}
	p.finish(p.Start(p.cfg), 2)
	p.want(p.out, "behind A0 A1")
}
