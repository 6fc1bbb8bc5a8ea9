package rdkafka_test

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/rdkafka"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestNullAndEmptyStayApart(t *testing.T) {
	f := newFixture(t, 1)
	at := time.UnixMilli(time.Now().UnixMilli())
	forms := [][]byte{nil, {}, []byte("x")}
	p := f.sender(nil)
	m := f.join(kafkatest.Eager, nil)
	for i, b := range forms {
		out := delivery.Outgoing{Topic: f.topic, Key: b, Value: b, Timestamp: at, Headers: []delivery.Header{{Key: "h", Value: b}, {Key: "", Value: b}}}
		expect.NoError(t, p.Send(f.ctx, []delivery.Outgoing{out}))
		m.read(1)
		want := driver.Message{
			TopicPartition: f.partition(0), Offset: int64(i), Timestamp: at, Key: b, Value: b,
			Headers: listener.Headers{{Key: "h", Value: b}, {Key: "", Value: b}},
		}
		if !reflect.DeepEqual(m.last, want) {
			t.Errorf("got %#v\nwant %#v", m.last, want)
		}
	}
	f.fill(0, 1)
	if m.read(1); m.last.Headers != nil {
		t.Errorf("a record without headers has %#v", m.last.Headers)
	}
}

func TestEndPassesTransactionMarkers(t *testing.T) {
	f := newFixture(t, 1)
	tx := f.Begin()
	tx.Produce(f.topic, kafkatest.Values(0, "kept")...)
	tx.Commit()
	tx = f.Begin()
	tx.Produce(f.topic, kafkatest.Values(0, "dropped")...)
	tx.Abort()
	m := f.join(kafkatest.Eager, nil)
	m.await(func() bool { return m.ends[0] == 4 })
	if m.polled != 1 {
		t.Errorf("polled %d records; want 1", m.polled)
	}
}

func TestCommit(t *testing.T) {
	f := newFixture(t, 2)
	f.fill(0, 5)
	m := f.join(kafkatest.Eager, map[string]string{"enable.auto.commit": "true", "auto.commit.interval.ms": "1"})
	m.read(5)
	expect.NoError(t, m.Commit(f.ctx, nil))
	if got := f.Commits(f.group); len(got) != 0 {
		t.Fatalf("commits that nobody asked for: %v", got)
	}
	o := driver.Offset{TopicPartition: f.partition(0), Offset: 3, Epoch: m.last.Epoch, Metadata: "marks"}
	expect.NoError(t, m.Commit(f.ctx, []driver.Offset{o}))
	got, err := m.Committed(f.ctx, []listener.TopicPartition{f.partition(1), f.partition(0)})
	expect.NoError(t, err)
	if want := []driver.Offset{f.at(1, driver.None), o}; !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
	for code, class := range map[kafkatest.ErrorCode]driver.Class{
		kafkatest.OffsetMetadataTooLarge:   driver.TooLarge,
		kafkatest.TopicAuthorizationFailed: driver.Rejected,
		kafkatest.RebalanceInProgress:      driver.Rebalancing,
	} {
		fault := f.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Code: code})
		wantError(t, m.Commit(f.ctx, []driver.Offset{o}), class, kafka.ErrorCode(code))
		fault.Clear()
	}
}

func TestLostAssignment(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
		f := newFixture(t, 1)
		m := f.join(p, nil)
		m.awaitOwned(1)
		f.Inject(kafkatest.Fault{On: kafkatest.OnHeartbeat, Code: kafkatest.UnknownMemberID, Times: 2})
		m.await(func() bool { return m.lost+m.revoked > 0 })
		if m.revoked > 0 {
			t.Error("the partition was revoked, not lost")
		}
	})
}

func TestFencedMemberEndsAndCloses(t *testing.T) {
	f := newFixture(t, 1)
	static := map[string]string{"group.instance.id": "pod"}
	m := f.join(kafkatest.Eager, static)
	m.awaitOwned(1)
	f.join(kafkatest.Eager, static).awaitOwned(1)
	wantError(t, m.awaitFatal(), driver.Fenced, kafka.ErrFencedInstanceID, "give each process its own")
	_ = m.Close(context.Background()) // it must return, with an error or without
}

func TestCloseWaitsForCallsAndRefusesLaterOnes(t *testing.T) {
	f := newFixture(t, 1)
	m := f.join(kafkatest.Cooperative, nil)
	m.awaitOwned(1)
	slow := f.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Delay: 300 * time.Millisecond})
	committed := make(chan error, 1)
	go func() { committed <- m.Commit(f.ctx, []driver.Offset{f.at(0, 0)}) }()
	slow.Wait(1)
	expect.NoError(t, m.Close(context.Background()))
	expect.NoError(t, <-committed)
	if m.revoked+m.lost != 0 {
		t.Error("Close called the Rebalancer")
	}
	_, membership := m.Membership()
	for i, err := range []error{m.poll(), m.Ping(f.ctx), m.Commit(f.ctx, nil), m.Pause(f.only(0)), m.Seek(f.at(0, 0)), membership, m.Close(context.Background())} {
		if !driver.ClassOf(err).EndsClient() {
			t.Errorf("call %d after Close: %v", i, err)
		}
	}
}

func TestTopics(t *testing.T) {
	f := newFixture(t, 3)
	c := f.consumer(kafkatest.Eager, nil)
	made := f.topic + "-dlt"
	defer f.DeleteTopic(made)
	check := func(want map[string]int) {
		t.Helper()
		got, err := c.Topics(f.ctx, f.topic, made)
		expect.NoError(t, err)
		all, err := c.Topics(f.ctx)
		expect.NoError(t, err)
		if !maps.Equal(got, want) || all[f.topic] != 3 || all[made] != want[made] {
			t.Errorf("got %v, and %d and %d among all; want %v", got, all[f.topic], all[made], want)
		}
	}
	check(map[string]int{f.topic: 3})
	expect.NoError(t, c.CreateTopic(f.ctx, made, 2, nil))
	expect.NoError(t, c.CreateTopic(f.ctx, made, 5, nil))
	check(map[string]int{f.topic: 3, made: 2})
	_, err := c.Topics(f.ctx, "no spaces")
	wantError(t, err, driver.Rejected, kafka.ErrTopicException, "not a topic name")
}

func TestOffsetsAt(t *testing.T) {
	f := newFixture(t, 2)
	base := time.Now()
	for i := range 5 {
		f.Produce(f.topic, kafkatest.Record{Timestamp: base.Add(time.Duration(i) * time.Second)})
	}
	f.DeleteRecords(f.topic, 0, 1)
	c := f.consumer(kafkatest.Eager, nil)
	ps := []listener.TopicPartition{f.partition(1), f.partition(0), f.partition(0)}
	for at, want := range map[int64]int64{driver.Earliest: 1, driver.Latest: 5, base.UnixMilli() + 2500: 3, base.UnixMilli() + 9000: 5} {
		got, err := c.OffsetsAt(f.ctx, at, ps)
		expect.NoError(t, err)
		if !slices.Equal(got, []int64{0, want, want}) {
			t.Errorf("at %d: got %v; want [0 %d %[3]d]", at, got, want)
		}
	}
	_, err := c.OffsetsAt(f.ctx, driver.Latest, append(f.only(0), f.partition(7)))
	wantError(t, err, driver.Rejected, kafka.ErrUnknownPartition)
}

func TestQueriesEndWithTheirContext(t *testing.T) {
	f := newFixture(t, 1)
	c := f.consumer(kafkatest.Eager, nil)
	restore := f.Outage()
	for name, call := range map[string]func(context.Context) error{
		"Ping":        c.Ping,
		"CreateTopic": func(ctx context.Context) error { return c.CreateTopic(ctx, "new", 1, nil) },
		"Topics":      func(ctx context.Context) error { _, err := c.Topics(ctx); return err },
		"Committed":   func(ctx context.Context) error { _, err := c.Committed(ctx, f.only(0)); return err },
		"OffsetsAt":   func(ctx context.Context) error { _, err := c.OffsetsAt(ctx, driver.Latest, f.only(0)); return err },
	} {
		ctx, cancel := context.WithCancel(f.ctx)
		time.AfterFunc(30*time.Millisecond, cancel)
		err := call(ctx)
		if _, ok := errors.AsType[kafka.Error](err); !ok || !errors.Is(err, context.Canceled) || driver.ClassOf(err) != driver.Retriable {
			t.Errorf("%s: %v", name, err)
		}
	}
	restore()
	expect.NoError(t, c.Ping(f.ctx))
}

func TestDial(t *testing.T) {
	f := newFixture(t, 1)
	conn, err := rdkafka.Dial(f.ctx, settings(t, f.addrs, kafkatest.Eager, nil), f.group)
	expect.NoError(t, err)
	defer func() { expect.NoError(t, conn.Close(context.Background())) }()
	results, err := conn.Admin.DeleteTopics(f.ctx, []string{f.topic + "-absent"})
	expect.NoError(t, err)
	wantError(t, conn.Explain(results[0].Error), driver.Rejected, kafka.ErrUnknownTopicOrPart, "create it")
}
