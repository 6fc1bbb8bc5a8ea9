package drivertest

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

// Transaction returns one that moves partition 0 to offset.
func (m *Member) Transaction(offset int64, records ...delivery.Outgoing) driver.Transaction {
	membership, err := m.Membership()
	expect.NoError(m.Fixture.t, err)
	return driver.Transaction{Records: records, Offsets: []driver.Offset{m.Fixture.At(0, offset)}, Membership: membership}
}

// pipeline returns a member that owns an empty topic, and a producer.
func (s suite) pipeline(t *testing.T, configs ...string) (*Fixture, *Member, driver.Transactor) {
	f := NewFixture(t, s.Driver, 1, configs...)
	p := f.Transactor(nil)
	m := f.Join(kafkatest.Eager, map[string]string{"session.timeout.ms": "30000"})
	m.AwaitOwned(1)
	return f, m, p
}

func (s suite) TestTransact(t *testing.T) {
	f, m, p := s.pipeline(t)
	expect.NoError(t, p.Transact(f.Ctx, driver.Transaction{}))
	expect.NoError(t, p.Transact(f.Ctx, m.Transaction(1)))
	f.WaitCommit(f.Group, f.Topic, 0, 1)
	f.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, DropAnswer: true, Times: 1})
	expect.NoError(t, p.Transact(f.Ctx, m.Transaction(2, f.Out("a"), f.Out("b"))))
	got, err := m.Committed(f.Ctx, f.Only(0))
	if expect.NoError(t, err); got[0].Offset != 2 {
		t.Errorf("committed %d; want 2", got[0].Offset)
	}
	f.WantValues("a", "b")
}

func (s suite) TestFencedOffsetsAbortTheTransaction(t *testing.T) {
	f, m, p := s.pipeline(t)
	for code, class := range map[kafkatest.ErrorCode]driver.Class{
		kafkatest.IllegalGeneration: driver.Rebalancing,
		kafkatest.UnknownMemberID:   driver.Rejected,
		kafkatest.FencedInstanceID:  driver.Rejected,
		// It is the topic being read that is forbidden, so no record is to blame.
		kafkatest.TopicAuthorizationFailed: driver.Rejected,
	} {
		fault := f.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Code: code})
		err := p.Transact(f.Ctx, m.Transaction(9, f.Out("aborted")))
		WantError(t, err, class, driver.Code(code), "commit offsets in a transaction")
		if _, blamed := errors.AsType[*driver.RefusedError](err); blamed {
			t.Errorf("a record was blamed for %v", err)
		}
		fault.Clear()
	}
	expect.NoError(t, p.Transact(f.Ctx, m.Transaction(1, f.Out("kept"))))
	f.WantValues("kept")
}

func (s suite) TestAnAbortThatFailsIsRepeated(t *testing.T) {
	f, m, p := s.pipeline(t)
	f.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, Code: kafkatest.UnknownServerError, Times: 3}) // the commit, and two aborts
	err := p.Transact(f.Ctx, m.Transaction(9, f.Out("aborted")))
	WantError(t, err, driver.Retriable, driver.CodeOf(err))
	expect.NoError(t, p.Transact(f.Ctx, m.Transaction(1, f.Out("kept"))))
	f.WantValues("kept")
}

func (s suite) TestTransactNamesTheRefusedRecord(t *testing.T) {
	f, m, p := s.pipeline(t, "max.message.bytes=2000")
	large, astray := f.Out(strings.Repeat("x", 5000)), f.Out("x")
	astray.Partition = 4
	for _, bad := range []delivery.Outgoing{astray, large, astray} {
		WantRefused(t, p.Transact(f.Ctx, m.Transaction(9, f.Out("a"), f.Out("b"), bad, f.Out("c"))), 2)
	}
	other := f.Out("x")
	other.Topic += "-forbidden"
	f.CreateTopic(other.Topic, 1)
	defer f.DeleteTopic(other.Topic)
	f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Topic: other.Topic, Code: kafkatest.TopicAuthorizationFailed})
	err := p.Transact(f.Ctx, m.Transaction(9, f.Out("a"), other))
	WantError(t, err, driver.Rejected, driver.TopicAuthorizationFailed, other.Topic)
	WantRefused(t, err, 1)

	expect.NoError(t, p.Transact(f.Ctx, m.Transaction(1, f.Out("kept"))))
	f.WantValues("kept")
	if got := f.WaitCommit(f.Group, f.Topic, 0, 1); got.Offset != 1 {
		t.Errorf("committed %d; want 1", got.Offset)
	}
}

func (s suite) TestTransactWhoseContextEnds(t *testing.T) {
	f, m, p := s.pipeline(t)
	interrupt := func(on kafkatest.Request) error {
		held := f.Inject(kafkatest.Fault{On: on, Hold: true})
		defer held.Clear()
		ctx, cancel := context.WithCancel(f.Ctx)
		done, tx := make(chan error), m.Transaction(9, f.Out("interrupted"))
		go func() { done <- p.Transact(ctx, tx) }()
		held.Wait(1)
		cancel()
		return <-done
	}
	for _, on := range []kafkatest.Request{kafkatest.OnProduce, kafkatest.OnCommit} {
		if err := interrupt(on); !errors.Is(err, context.Canceled) || driver.ClassOf(err) != driver.Retriable {
			t.Fatalf("before the commit: %v", err)
		}
		expect.NoError(t, p.Transact(f.Ctx, m.Transaction(1, f.Out("kept"))))
	}
	f.WantValues("kept", "kept")
	if err := interrupt(kafkatest.OnEndTransaction); !driver.ClassOf(err).EndsClient() {
		t.Fatalf("during the commit: %v", err)
	}
	if err := p.Transact(f.Ctx, driver.Transaction{}); !driver.ClassOf(err).EndsClient() {
		t.Fatalf("afterwards: %v", err)
	}
}

func (s suite) TestFencedProducerIsFatal(t *testing.T) {
	f, m, old := s.pipeline(t)
	expect.NoError(t, old.Transact(f.Ctx, m.Transaction(1, f.Out("a"))))
	f.Transactor(nil)
	WantError(t, old.Transact(f.Ctx, m.Transaction(2, f.Out("b"))), driver.Fenced, driver.ProducerFenced, "another producer")
	f.WantValues("a")
}

// Without the right to write, the broker refuses to add the partition to the
// transaction, and no record is ever sent.
func (s suite) TestTopicForbiddenToATransactionIsNamed(t *testing.T) {
	c, f := NewKfakeFixture(t, s.Driver)
	f.CreateTopic("forbidden", 1)
	c.ControlKey(kmsg.AddPartitionsToTxn.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		answer, refuse := r.ResponseKind().(*kmsg.AddPartitionsToTxnResponse), false
		for _, topic := range r.(*kmsg.AddPartitionsToTxnRequest).Topics {
			code := kerr.OperationNotAttempted.Code
			if topic.Topic == "forbidden" {
				code, refuse = kerr.TopicAuthorizationFailed.Code, true
			}
			answer.Topics = append(answer.Topics, kmsg.AddPartitionsToTxnResponseTopic{
				Topic: topic.Topic, Partitions: []kmsg.AddPartitionsToTxnResponseTopicPartition{{ErrorCode: code}},
			})
		}
		return answer, nil, refuse
	})
	p := f.Transactor(nil)
	m := f.Join(kafkatest.Eager, nil)
	m.AwaitOwned(1)
	ms := []delivery.Outgoing{f.Out("a"), f.Out("b"), {Topic: "forbidden"}, {Topic: "forbidden"}, f.Out("c")}
	for _, tx := range []driver.Transaction{{Records: ms}, m.Transaction(1, ms...)} {
		err := p.Transact(f.Ctx, tx)
		WantError(t, err, driver.Rejected, driver.TopicAuthorizationFailed, "forbidden")
		WantRefused(t, err, 2)
	}
	expect.NoError(t, p.Transact(f.Ctx, m.Transaction(1, f.Out("kept"))))
	f.WantValues("kept")
}

// The broker has written a batch that the producer believes has failed. If the
// next transaction used its sequence numbers again, it would be dropped as a repeat.
func (s suite) TestARecordAfterAFailedOneIsNotTakenForIt(t *testing.T) {
	f, m, p := s.pipeline(t)
	f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, DropAnswer: true, Times: 1})
	f.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Code: kafkatest.UnknownServerError, Times: 1})
	err := p.Transact(f.Ctx, m.Transaction(9, f.Out("aborted")))
	WantError(t, err, driver.Retriable, driver.CodeOf(err))
	expect.NoError(t, p.Transact(f.Ctx, m.Transaction(1, f.Out("kept"))))
	f.WantValues("kept")
}

// The commit takes effect, but its repeat is answered with an error. A Retriable
// error would have the caller write the records a second time.
func (s suite) TestACommitThatTookEffectIsNeverCalledAborted(t *testing.T) {
	t.Parallel()
	for name, values := range map[string][]string{"offsets only": nil, "with a record": {"a"}} {
		t.Run(name, func(t *testing.T) {
			f, m, p := s.pipeline(t)
			tx := m.Transaction(1)
			for _, value := range values {
				tx.Records = append(tx.Records, f.Out(value))
			}
			f.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, DropAnswer: true, Times: 1})
			f.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, Code: kafkatest.UnknownServerError, Times: 1})
			WantError(t, p.Transact(f.Ctx, tx), driver.ClientFailed, driver.InvalidTxnState)
			f.WaitCommit(f.Group, f.Topic, 0, 1)
			f.WantValues(values...)
		})
	}
}

func (s suite) TestTheOffsetsOfAnAbortedTransactionStayOutOfTheNext(t *testing.T) {
	f, m, p := s.pipeline(t)
	astray := f.Out("x")
	astray.Partition = 4
	WantRefused(t, p.Transact(f.Ctx, m.Transaction(9, astray)), 0)
	expect.NoError(t, p.Transact(f.Ctx, driver.Transaction{Records: []delivery.Outgoing{f.Out("kept")}}))
	f.WantValues("kept")
	got, err := m.Committed(f.Ctx, f.Only(0))
	expect.NoError(t, err)
	expect.Equal(t, "the offset", got[0].Offset, driver.None)
}

func (s suite) TestAnEarlierGenerationCannotCommit(t *testing.T) {
	f, m, p := s.pipeline(t)
	stale, joins := m.Transaction(9, f.Out("fenced")), m.assigned
	other := f.Join(kafkatest.Eager, map[string]string{"session.timeout.ms": "30000"})
	m.Await(func() bool { return m.assigned > joins && other.assigned > 0 }, other)
	WantError(t, p.Transact(f.Ctx, stale), driver.Rebalancing, driver.IllegalGeneration)
	expect.NoError(t, p.Transact(f.Ctx, m.Transaction(1, f.Out("kept"))))
	f.WantValues("kept")
}

func (s suite) TestAFencedProducerCannotCommitOffsetsAlone(t *testing.T) {
	f, m, old := s.pipeline(t)
	f.Transactor(nil)
	WantError(t, old.Transact(f.Ctx, m.Transaction(1)), driver.Fenced, driver.ProducerFenced, "another producer")
}

func (s suite) TestAnExpiredProducerIDEndsTheClient(t *testing.T) {
	c, f := NewKfakeFixture(t, s.Driver)
	p, m := f.Transactor(nil), f.Join(kafkatest.Eager, nil)
	m.AwaitOwned(1)
	c.ControlKey(kmsg.AddOffsetsToTxn.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		answer := r.ResponseKind().(*kmsg.AddOffsetsToTxnResponse)
		answer.ErrorCode = kerr.InvalidProducerIDMapping.Code
		return answer, nil, true
	})
	WantError(t, p.Transact(f.Ctx, m.Transaction(1)), driver.ClientFailed, driver.InvalidProducerIDMapping)
}

// After three refusals librdkafka stops looking for the group's coordinator, and
// its call never returns unless a connection opens or closes.
func (s suite) TestAProducerThatFindsNoCoordinatorEndsAndIsFreed(t *testing.T) {
	c, f := NewKfakeFixture(t, s.Driver)
	m := f.Join(kafkatest.Eager, map[string]string{"session.timeout.ms": "60000"})
	m.AwaitOwned(1)
	var back atomic.Bool
	c.ControlKey(kmsg.FindCoordinator.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		asked, answer := r.(*kmsg.FindCoordinatorRequest), r.ResponseKind().(*kmsg.FindCoordinatorResponse)
		answer.ErrorCode, answer.NodeID = kerr.CoordinatorNotAvailable.Code, -1
		answer.Coordinators = []kmsg.FindCoordinatorResponseCoordinator{{Key: f.Group, NodeID: -1, ErrorCode: answer.ErrorCode}}
		return answer, nil, !back.Load() && asked.CoordinatorType == 0
	})
	awaitFreed := testbed.Track(t, func() {
		p := f.Transactor(map[string]string{"transaction.timeout.ms": "3000"})
		defer p.Close()
		err := p.Transact(f.Ctx, m.Transaction(9, f.Out("aborted")))
		WantError(t, err, driver.ClientFailed, driver.CodeOf(err), "transaction.timeout.ms")
	})
	back.Store(true)
	awaitFreed()
}

func (s suite) TestMetadataThatNoRequestCarriesFailsItsTransaction(t *testing.T) {
	f, m, p := s.pipeline(t)
	tx := m.Transaction(9, f.Out("refused"))
	tx.Offsets[0].Metadata = strings.Repeat("x", 40_000)
	WantError(t, p.Transact(f.Ctx, tx), driver.TooLarge, driver.OffsetMetadataTooLarge, "offset.metadata.max.bytes")
	expect.NoError(t, p.Transact(f.Ctx, m.Transaction(1, f.Out("kept"))))
	f.WantValues("kept")
}
