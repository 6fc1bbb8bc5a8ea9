//go:build cgo

package kafkatest_test

import (
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

func commitLater(m *member, offset kafka.TopicPartition) <-chan error {
	done := make(chan error, 1)
	go func() { done <- m.commit(offset) }()
	return done
}

func TestFailedCommits(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		b, m, group, topic := reading(t, kafkatest.Properties(p))
		other := b.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Group: "other", Code: kafkatest.UnknownServerError})
		f := b.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Group: group, Times: 2, Code: kafkatest.GroupAuthorizationFailed})
		for range 2 {
			wantCode(t, m.commit(at(topic, 0, 1, "")), kafka.ErrGroupAuthorizationFailed)
		}
		if got := b.Committed(group, topic, 0).Offset; got != -1 {
			t.Errorf("a refused commit stored %d", got)
		}
		expect.NoError(t, m.commit(at(topic, 0, 1, "")))
		if f.Hits() != 2 || other.Hits() != 0 {
			t.Errorf("hits = %d and %d, want 2 and 0", f.Hits(), other.Hits())
		}
	})
}

func TestFaultForOneTopicOfACommit(t *testing.T) {
	t.Parallel()
	b, m, group, topic := reading(t, kafkatest.Properties(kafkatest.Eager))
	refused := b.Topic(1)
	b.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Topic: refused, Code: kafkatest.TopicAuthorizationFailed})
	wantCode(t, m.commit(at(topic, 0, 1, ""), at(refused, 0, 1, "")), kafka.ErrTopicAuthorizationFailed)
	if kept, lost := b.Committed(group, topic, 0).Offset, b.Committed(group, refused, 0).Offset; kept != 1 || lost != -1 {
		t.Errorf("committed = %d, %d, want 1, -1", kept, lost)
	}
}

func TestHeldCommitLetsHeartbeatsPass(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		b, m, group, topic := reading(t, kafkatest.Properties(p))
		hold := b.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Hold: true})
		defer hold.Clear()
		done := commitLater(m, at(topic, 0, 1, ""))
		hold.Wait(1)
		b.Inject(kafkatest.Fault{On: kafkatest.OnHeartbeat, Group: group, Times: 3, Delay: time.Nanosecond}).Wait(3)
		if c := b.Commits(group); len(c) != 1 || c[0].Answered || len(done) > 0 || b.Committed(group, topic, 0).Offset != -1 {
			t.Errorf("a held commit went through: %+v", c)
		}
		hold.Clear()
		expect.NoError(t, testbed.Receive(t, "the commit", done))
		b.WaitCommit(group, topic, 0, 1)
	})
}

func TestCommitBehindAHeldOneIsListedAndWaits(t *testing.T) {
	t.Parallel()
	b, m, group, topic := reading(t, kafkatest.Properties(kafkatest.Eager))
	hold := b.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Times: 1, Hold: true})
	defer hold.Clear()
	first := commitLater(m, at(topic, 0, 1, ""))
	hold.Wait(1)
	second := commitLater(m, at(topic, 0, 2, ""))
	testbed.Eventually(t, "two commits", func() bool { return len(b.Commits(group)) == 2 })
	if b.Commits(group)[1].Answered {
		t.Error("the second commit passed the first")
	}
	hold.Clear()
	expect.NoError(t, testbed.Receive(t, "the first commit", first))
	expect.NoError(t, testbed.Receive(t, "the second commit", second))
	if got := b.Committed(group, topic, 0).Offset; got != 2 {
		t.Errorf("committed %d, want 2", got)
	}
}

func TestDelayedCommit(t *testing.T) {
	t.Parallel()
	b, m, _, topic := reading(t, kafkatest.Properties(kafkatest.Eager))
	const delay = 200 * time.Millisecond
	b.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Delay: delay})
	start := time.Now()
	expect.NoError(t, m.commit(at(topic, 0, 1, "")))
	if took := time.Since(start); took < delay {
		t.Errorf("the commit took %v, less than its delay", took)
	}
}

func TestDroppedAnswer(t *testing.T) {
	t.Parallel()
	b, m, group, topic := reading(t, kafkatest.Properties(kafkatest.Eager))
	b.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Times: 1, DropAnswer: true})
	err := m.commit(at(topic, 0, 1, ""))
	commits := b.Commits(group)
	if !commits[0].Accepted() || b.Committed(group, topic, 0).Offset != 1 {
		t.Errorf("the commit did not take effect: %+v", commits)
	}
	if err == nil && len(commits) == 1 {
		t.Error("the client neither failed nor tried again")
	}
}

func TestHeartbeatFaultLosesPartitions(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		props := kafkatest.Properties(p)
		if p != kafkatest.Consumer {
			props["session.timeout.ms"] = "2000" // the broker waits this long for the old member
		}
		b, m, _, _ := reading(t, props)
		b.Inject(kafkatest.Fault{On: kafkatest.OnHeartbeat, Times: 1, Code: kafkatest.UnknownMemberID})
		testbed.Receive(t, "the loss", m.lost)
		m.next(t) // nothing was committed, so the record comes again
	})
}

func TestProduceFaults(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	topic, other := b.Topic(1), b.Topic(1)
	p := newProducer(t, b, kafka.ConfigMap{"enable.idempotence": true})
	f := b.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Topic: topic, Code: kafkatest.MessageTooLarge})
	expect.NoError(t, send(t, p, other, "elsewhere"))
	wantCode(t, send(t, p, topic, "refused"), kafka.ErrMsgSizeTooLarge)
	f.Clear()
	drop := b.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Times: 1, DropAnswer: true})
	expect.NoError(t, send(t, p, topic, "once"))
	drop.Wait(1)
	wantValues(t, b.Read(topic), "once")
}

func TestProduceWithoutAcks(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	topic := b.Topic(1)
	p := newProducer(t, b, kafka.ConfigMap{"acks": 0})
	expect.NoError(t, send(t, p, topic, "a"))
	expect.NoError(t, send(t, p, topic, "b"))
	wantValues(t, b.WaitRecords(topic, 2), "a", "b")
}

func TestOutage(t *testing.T) {
	t.Parallel()
	testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		b, m, _, topic := reading(t, kafkatest.Properties(p))
		restore := b.Outage()
		defer restore()
		b.Produce(topic, kafkatest.Values(0, "during")...)
		if _, err := m.GetMetadata(&topic, false, 300); err == nil || len(m.messages) > 0 {
			t.Errorf("the client reached the broker: error %v, %d records", err, len(m.messages))
		}
		restore()
		for string(m.next(t).Value) != "during" {
			continue
		}
	})
}
