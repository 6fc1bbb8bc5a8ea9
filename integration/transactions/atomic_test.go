package transactions

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// threeFates has one transaction carry an output, a dead letter and a retry
// record. It returns checks that none of that is visible, and that all is.
func threeFates(p *pipe) (none, all func()) {
	dead, retry := p.deadLetters(1), p.sibling("-retry")
	p.cfg.ErrorHandler.RetryTopics.Delays = []time.Duration{time.Hour}
	p.handle(func(ctx context.Context, r *listener.Record) error {
		return errors.Join(p.send(ctx, r), []error{nil, errorhandler.Permanent(errDeclined), errDeclined}[r.Offset])
	})
	p.cfg.AckMode, p.cfg.AckCount, p.cfg.IdleAfter = ackmode.Count, 3, time.Hour
	p.fill(3)
	check := func(output, letter, retried string, offset int64) func() {
		return func() {
			p.want(p.out, output)
			p.want(dead, letter)
			p.want(retry, retried)
			p.wantOffset(offset)
		}
	}
	return check("", "", "", -1), check("A0", "1", "2", 3)
}

func TestAllBecomesVisibleTogether(t *testing.T) {
	p := newPipe(t, 1)
	none, all := threeFates(p)
	end := p.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, Hold: true})
	defer end.Clear()
	run := p.Start(p.cfg)
	end.Wait(1)
	if got := refused.ReplaceAllString(p.CommitTrace(), ""); got != "C{A3}" {
		t.Errorf("the open transaction has %s, want C{A3}", got)
	}
	none()
	end.Clear()
	p.finish(run, 3)
	all()
}

func TestNothingOfAnUnfinishedTransactionShows(t *testing.T) {
	p := newPipe(t, 1)
	p.static()
	none, all := threeFates(p)
	p.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, Code: kafkatest.ProducerFenced, Times: 1})
	expect.Error(t, p.Start(p.cfg).Wait(), "transactional id")
	none()
	p.finish(p.Start(p.cfg), 3)
	all()
}

func TestWhatAFailedAttemptSentNeverShows(t *testing.T) {
	p := newPipe(t, 1)
	p.cfg.ErrorHandler.Attempts = 3
	nacked, recoveries := false, 0
	p.handle(func(ctx context.Context, r *listener.Record) error {
		switch err := p.send(ctx, r); {
		case r.Offset == 0 && r.Attempt == 1, r.Offset == 3:
			return errDeclined
		case r.Offset == 1 && r.Attempt == 1:
			panic("broken")
		case r.Offset == 2 && !nacked:
			nacked = true
			return listener.Nack(0, errDeclined)
		default:
			return err
		}
	})
	p.cfg.ErrorHandler.Recover = errorhandler.RecovererFunc(func(ctx context.Context, _ errorhandler.Failure) error {
		err := listener.Send(ctx, listener.Message{Topic: p.out, Value: []byte("recovered")})
		if recoveries++; recoveries == 1 {
			return errDeclined
		}
		return err
	})
	p.fill(5)
	p.finish(p.Start(p.cfg), 5)
	p.wantCalls("A0 A0#2 A1 A1#2 A2 A2 A3 A3#2 A3#3 A4")
	p.want(p.out, "A0 A1 A2 recovered A4")
}

func TestARecordThatEndsRunLeavesOnlyThoseBefore(t *testing.T) {
	eachHandler(t, func(t *testing.T, batch bool) {
		p := newPipe(t, 1)
		p.cfg.ErrorHandler.Attempts = 2
		p.handleEach(batch, func(ctx context.Context, r *listener.Record) error {
			if err := p.send(ctx, r); r.Offset != 2 {
				return err
			}
			return errDeclined
		})
		p.fill(4)
		if err := p.Start(p.cfg).Wait(); !errors.Is(err, errDeclined) {
			t.Fatalf("Run: %v", err)
		}
		p.wantOffset(2)
		p.want(p.out, "A0 A1")
	})
}

func TestFailedAtDeliversThePrefixAgain(t *testing.T) {
	p := newPipe(t, 1)
	p.handleEach(true, func(ctx context.Context, r *listener.Record) error {
		if err := p.send(ctx, r); r.Offset != 2 || r.Attempt > 1 {
			return err
		}
		return errDeclined
	})
	p.batchesOf(4)
	p.fill(4)
	p.finish(p.Start(p.cfg), 4)
	p.wantCalls("[A0 A1 A2 A3] [A0 A1] [A2#2 A3]")
	p.want(p.out, "A0 A1 A2 A3")
}

func TestASplitBatchSendsEachRecordOnce(t *testing.T) {
	p := newPipe(t, 1)
	dead := p.deadLetters(2)
	p.handleBatches(func(ctx context.Context, rs []*listener.Record) (err error) {
		for _, r := range rs {
			if err = errors.Join(err, p.send(ctx, r)); r.Offset%4 == 1 {
				err = errDeclined
			}
		}
		return err
	})
	p.fill(7)
	p.finish(p.Start(p.cfg), 7)
	p.want(p.out, "A0 A2 A3 A4 A6")
	p.want(dead, "1 5")
}

func TestARetryTopicIsReadInTransactionsToo(t *testing.T) {
	p := newPipe(t, 1)
	dead, retry := p.deadLetters(1), p.sibling("-retry")
	p.cfg.ErrorHandler.RetryTopics.Delays = []time.Duration{10 * time.Millisecond}
	p.handle(func(ctx context.Context, r *listener.Record) error {
		err := listener.Send(ctx, listener.Message{Topic: p.out, Value: r.Value})
		if r.Attempt == 1 || string(r.Value) == "0" {
			return errDeclined
		}
		return err
	})
	p.fill(2)
	run := p.Start(p.cfg)
	p.WaitRecords(p.out, 1)
	p.finish(run, 2)
	p.want(retry, "0 1")
	p.want(p.out, "1")
	p.want(dead, "0")
	commits := p.Commits(p.Group + "-retry")
	if len(commits) == 0 {
		t.Fatal("the retry topic's group committed nothing")
	}
	for _, c := range commits {
		expect.Text(t, c.TransactionalID, "tx-"+p.Group+"-retry-")
	}
}

func TestAHandlerMayOutlastTheTransactionTimeout(t *testing.T) {
	const timeout = 4 * time.Second
	p := newPipe(t, 1)
	p.cfg.Properties["transaction.timeout.ms"] = "4000"
	p.handle(func(ctx context.Context, r *listener.Record) error {
		err := p.send(ctx, r)
		if r.Offset == 1 {
			time.Sleep(timeout + time.Second)
		}
		return err
	})
	p.fill(3)
	p.finish(p.Start(p.cfg), 3)
	p.wantCalls("A0 A1 A2")
	p.want(p.out, "A0 A1 A2")
}

func TestSendCopiesItsMessages(t *testing.T) {
	p := newPipe(t, 1)
	p.handle(func(ctx context.Context, _ *listener.Record) error {
		buffer := []byte("kept")
		defer clear(buffer)
		return listener.Send(ctx, listener.Message{Topic: p.out, Key: buffer, Value: buffer, Headers: listener.Headers{{Key: "h", Value: buffer}}})
	})
	p.fill(1)
	p.finish(p.Start(p.cfg), 1)
	got := p.want(p.out, "kept")[0]
	header, _ := got.Headers.Get("h")
	expect.Text(t, got.Key, "kept")
	expect.Text(t, header, "kept")
}

func TestSendOutsideACallIsAnError(t *testing.T) {
	p := newPipe(t, 1)
	stray := listener.Message{Topic: p.out, Value: []byte("stray")}
	fromHook, contexts := make(chan error, 1), make(chan context.Context, 1)
	p.cfg.Hooks.OnAssigned = func(ctx context.Context, _ []container.TopicPartition) error {
		fromHook <- listener.Send(ctx, stray)
		return nil
	}
	p.handle(func(ctx context.Context, r *listener.Record) error {
		contexts <- ctx
		return p.send(ctx, r)
	})
	p.holdCommits()
	p.fill(1)
	run := p.Start(p.cfg)
	if err := testbed.Receive(t, "OnAssigned", fromHook); !errors.Is(err, listener.ErrNoSender) {
		t.Errorf("Send from a hook: %v", err)
	}
	ctx := testbed.Receive(t, "a call", contexts)
	p.waitFinished(run, 1)
	expect.Error(t, listener.Send(ctx, stray), "after its handler had returned")
	run.Stop()
	p.want(p.out, "A0")
}
