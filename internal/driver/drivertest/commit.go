package drivertest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

// wantRefusals checks that err is a CommitError for exactly the partitions of refused.
func wantRefusals(t *testing.T, err error, code driver.Code, refused ...driver.Offset) {
	t.Helper()
	e, ok := errors.AsType[*driver.CommitError](err)
	if !ok || len(e.Refused) != len(refused) {
		t.Fatalf("got %#v (%v); want a CommitError for %v", e, err, refused)
	}
	for _, o := range refused {
		WantError(t, e.Refused[o.TopicPartition], code.Class(), code, o.Topic)
	}
}

func (s suite) TestARefusedPartitionFailsNoOtherCommit(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	first, last := f.otherTopic("a"), f.otherTopic("z")
	m := f.Join(kafkatest.Eager, nil)
	m.AwaitOwned(1)
	for i, code := range []driver.Code{driver.TopicAuthorizationFailed, driver.OffsetMetadataTooLarge} {
		next := int64(i + 1)
		offsets := []driver.Offset{offsetAt(first, 0, next), f.At(0, next), offsetAt(last, 0, next), offsetAt(first, 1, next)}
		given := slices.Clone(offsets)
		fault := f.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Topic: first, Code: kafkatest.ErrorCode(code)})
		wantRefusals(t, m.Commit(f.Ctx, given), code, offsets[0], offsets[3])
		fault.Clear()
		expect.List(t, "the caller's offsets", given, offsets...)
		expect.List(t, "commits", []int64{f.Committed(f.Group, f.Topic, 0).Offset, f.Committed(f.Group, last, 0).Offset}, next, next)
	}
}

func (s suite) TestADeletedTopicDelaysNoOtherCommit(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	deleted := offsetAt(f.otherTopic("deleted"), 0, 1)
	// A commit that waited for one retry would outlast the test.
	m := f.Join(kafkatest.Eager, map[string]string{"retry.backoff.ms": "200000", "retry.backoff.max.ms": "200000"})
	m.AwaitOwned(1)
	f.DeleteTopic(deleted.Topic)
	wantRefusals(t, m.Commit(f.Ctx, []driver.Offset{deleted, f.At(0, 1)}), driver.UnknownTopicOrPartition, deleted)
	expect.Equal(t, "the commit", f.Committed(f.Group, f.Topic, 0).Offset, 1)
	wantRefusals(t, m.Commit(f.Ctx, []driver.Offset{deleted}), driver.UnknownTopicOrPartition, deleted)

	f.CreateTopic(deleted.Topic, 1)
	expect.NoError(t, m.Commit(f.Ctx, []driver.Offset{deleted}))
}

func (s suite) TestMetadataThatTheProtocolCannotCarry(t *testing.T) {
	f := NewFixture(t, s.Driver, 2)
	m := f.Join(kafkatest.Eager, nil)
	m.AwaitOwned(2)
	long := f.At(0, 1)
	long.Metadata = strings.Repeat("x", 40_000)
	err := m.Commit(f.Ctx, []driver.Offset{long, f.At(1, 1)})
	wantRefusals(t, err, driver.OffsetMetadataTooLarge, long)
	WantError(t, err, driver.TooLarge, driver.OffsetMetadataTooLarge, "40000 bytes", "offset.metadata.max.bytes")
	expect.Equal(t, "the other commit", f.Committed(f.Group, f.Topic, 1).Offset, 1)
}

func (s suite) TestAResentCommitOvertakesNoLaterOne(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	m := f.Join(kafkatest.Eager, nil)
	m.AwaitOwned(1)
	f.Inject(kafkatest.Fault{On: kafkatest.OnCommit, DropAnswer: true, Times: 1})
	for next := int64(1); next <= 2; next++ {
		m.Await(func() bool { return m.Commit(f.Ctx, []driver.Offset{f.At(0, next)}) == nil })
	}
	expect.NoError(t, m.Close(f.Ctx))
	commits := f.Commits(f.Group)
	expect.Equal(t, "the last offset sent", commits[len(commits)-1].Offsets[0].Offset, 2)
}

func (s suite) TestCommitsAreAcceptedUntilRevokedReturns(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		f := NewFixture(t, s.Driver, 2)
		m := f.Join(p, nil)
		m.AwaitOwned(2)
		committed := make(chan error, 1)
		m.beforeRevoked = func() {
			m.beforeRevoked = nil
			var wg sync.WaitGroup
			wg.Go(func() { committed <- m.Commit(f.Ctx, []driver.Offset{f.At(0, 1), f.At(1, 1)}) })
			wg.Wait()
		}
		other := f.Join(p, nil)
		other.AwaitOwned(1, m)
		expect.NoError(t, testbed.Receive(t, "the commit", committed))
	})
}

func (s suite) TestCommittedWaitsForAnOpenTransaction(t *testing.T) {
	f := NewFixture(t, s.Driver, 1)
	p, m := f.Transactor(nil), f.Join(kafkatest.Eager, nil)
	m.AwaitOwned(1)
	other := f.Consumer(kafkatest.Eager, nil)
	_, err := other.Committed(f.Ctx, f.Only(0)) // finds the coordinator
	expect.NoError(t, err)

	held := f.Inject(kafkatest.Fault{On: kafkatest.OnEndTransaction, Hold: true})
	done, tx := make(chan error, 1), m.Transaction(7)
	go func() { done <- p.Transact(f.Ctx, tx) }()
	held.Wait(1)
	brief, cancel := context.WithTimeout(f.Ctx, 300*time.Millisecond)
	defer cancel()
	if got, err := other.Committed(brief, f.Only(0)); err == nil {
		t.Errorf("got %v while the transaction was open", got)
	}
	held.Clear()
	expect.NoError(t, <-done)
	got, err := other.Committed(f.Ctx, f.Only(0))
	expect.NoError(t, err)
	expect.Equal(t, "the offset", got[0].Offset, 7)
}
