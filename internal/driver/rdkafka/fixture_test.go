package rdkafka_test

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/rdkafka"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { testbed.Main(m, 4) }

var protocols = []kafkatest.Protocol{kafkatest.Eager, kafkatest.Cooperative, kafkatest.Consumer}

// A fixture is a topic and a group of one test's own.
type fixture struct {
	*kafkatest.Broker
	t            *testing.T
	ctx          context.Context
	addrs        []string
	topic, group string
}

func newFixture(t *testing.T, partitions int, configs ...string) *fixture {
	t.Parallel()
	return fixtureOn(t, newBroker(t), partitions, configs...)
}

func fixtureOn(t *testing.T, b *kafkatest.Broker, partitions int, configs ...string) *fixture {
	f := &fixture{Broker: b, t: t, ctx: patience(t), addrs: b.Addrs(), topic: "t-" + rand.Text(), group: "g-" + rand.Text()}
	b.CreateTopic(f.topic, partitions, configs...)
	t.Cleanup(func() { b.DeleteTopic(f.topic) })
	return f
}

func patience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func settings(t *testing.T, addrs []string, p kafkatest.Protocol, extra map[string]string) driver.Settings {
	properties := kafkatest.Properties(p)
	maps.Copy(properties, extra)
	return driver.Settings{Brokers: addrs, Properties: properties, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
}

func wantError(t *testing.T, err error, class driver.Class, code kafka.ErrorCode, phrases ...string) {
	t.Helper()
	e, ok := errors.AsType[kafka.Error](err)
	if !ok || e.Code() != code || driver.ClassOf(err) != class {
		t.Fatalf("got class %d, code %d: %v; want class %d, code %d", driver.ClassOf(err), e.Code(), err, class, code)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q does not say %q", err, phrase)
		}
	}
}

func wantRefused(t *testing.T, err error, index int) {
	t.Helper()
	if r, ok := errors.AsType[*driver.RefusedError](err); !ok || r.Index != index {
		t.Fatalf("got %#v (%v); want record %d refused", r, err, index)
	}
}

func (f *fixture) partition(n int32) listener.TopicPartition {
	return listener.TopicPartition{Topic: f.topic, Partition: n}
}

func (f *fixture) only(n int32) []listener.TopicPartition {
	return []listener.TopicPartition{f.partition(n)}
}

func (f *fixture) at(n int32, offset int64) driver.Offset {
	return driver.Offset{TopicPartition: f.partition(n), Offset: offset, Epoch: driver.None}
}

func (f *fixture) fill(partition int32, n int) {
	values := make([]string, n)
	for i := range values {
		values[i] = strconv.Itoa(i)
	}
	f.Produce(f.topic, kafkatest.Values(partition, values...)...)
}

func (f *fixture) out(value string) delivery.Outgoing {
	return delivery.Outgoing{Topic: f.topic, Partition: delivery.AnyPartition, Value: []byte(value)}
}

func (f *fixture) wantValues(want ...string) {
	f.t.Helper()
	var got []string
	for _, r := range f.WaitRecords(f.topic, len(want)) {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("the topic holds %.20q; want %.20q", got, want)
	}
}

func (f *fixture) sender(extra map[string]string) driver.Sender {
	p := rdkafka.NewSender(settings(f.t, f.addrs, kafkatest.Eager, extra))
	f.t.Cleanup(p.Close)
	return p
}

func (f *fixture) transactor() driver.Transactor { return f.transactorWith(nil) }

func (f *fixture) transactorWith(extra map[string]string) driver.Transactor {
	p := rdkafka.NewTransactor(settings(f.t, f.addrs, kafkatest.Eager, extra), "x-"+f.group)
	f.t.Cleanup(p.Close)
	expect.NoError(f.t, p.Init(f.ctx))
	return p
}

// A member is a consumer that fails the test if a record is not the next one.
type member struct {
	driver.Consumer
	f     *fixture
	start map[int32]int64 // where an assignment starts; absent is None
	next  map[int32]int64 // for each partition that it owns
	ends  map[int32]int64
	last  driver.Message

	polled, assigned, revoked, lost int
}

func (f *fixture) consumer(p kafkatest.Protocol, extra map[string]string) driver.Consumer {
	c, err := rdkafka.NewConsumer(settings(f.t, f.addrs, p, extra), f.group)
	expect.NoError(f.t, err)
	f.t.Cleanup(func() { _ = c.Close(context.Background()) })
	expect.NoError(f.t, c.Connect(f.ctx))
	return c
}

func (f *fixture) join(p kafkatest.Protocol, extra map[string]string) *member {
	m := &member{Consumer: f.consumer(p, extra), f: f, start: map[int32]int64{}, next: map[int32]int64{}, ends: map[int32]int64{}}
	expect.NoError(f.t, m.Subscribe([]string{f.topic}, m))
	return m
}

func (m *member) Assigned(ps []listener.TopicPartition) (starts []driver.Offset) {
	m.assigned++
	for _, p := range ps {
		offset, ok := m.start[p.Partition]
		m.next[p.Partition] = offset
		if !ok {
			offset = driver.None
		}
		starts = append(starts, m.f.at(p.Partition, offset))
	}
	return starts
}

func (m *member) Revoked(ps []listener.TopicPartition) { m.revoked++; m.drop(ps) }
func (m *member) Lost(ps []listener.TopicPartition)    { m.lost++; m.drop(ps) }

func (m *member) drop(ps []listener.TopicPartition) {
	for _, p := range ps {
		delete(m.next, p.Partition)
		delete(m.ends, p.Partition)
	}
}

// poll polls once, and returns only a Fatal error.
func (m *member) poll() error {
	t := m.f.t
	t.Helper()
	if m.f.ctx.Err() != nil {
		t.Fatalf("gave up waiting; next offsets %v, ends %v", m.next, m.ends)
	}
	ctx, cancel := context.WithTimeout(m.f.ctx, 2*time.Millisecond)
	defer cancel()
	batch := driver.Batch{MaxRecords: 1}
	err := m.Poll(ctx, &batch)
	for _, got := range batch.Messages {
		if got.End {
			m.ends[got.Partition] = got.Offset
			continue
		}
		if want, owned := m.next[got.Partition]; !owned || got.Offset != want {
			t.Fatalf("partition %d gave offset %d; want %d (owned: %t)", got.Partition, got.Offset, want, owned)
		}
		m.next[got.Partition]++
		m.polled++
		m.last = got
	}
	if !driver.ClassOf(err).EndsClient() {
		return nil
	}
	return err
}

// await polls m and the others until done.
func (m *member) await(done func() bool, others ...*member) {
	m.f.t.Helper()
	for !done() {
		expect.NoError(m.f.t, m.poll())
		for _, o := range others {
			expect.NoError(m.f.t, o.poll())
		}
	}
}

func (m *member) awaitOwned(n int, others ...*member) {
	m.f.t.Helper()
	m.await(func() bool { return len(m.next) == n }, others...)
}

func (m *member) read(n int) {
	m.f.t.Helper()
	goal := m.polled + n
	m.await(func() bool { return m.polled == goal })
}

func (m *member) awaitFatal() error {
	for {
		if err := m.poll(); err != nil {
			return err
		}
	}
}

func (m *member) seek(partition int32, offset int64) {
	m.f.t.Helper()
	m.await(func() bool {
		err := m.Seek(m.f.at(partition, offset))
		if driver.ClassOf(err) != driver.Retriable {
			m.f.t.Fatal(err)
		}
		return err == nil
	})
	m.next[partition] = max(offset, 0)
	delete(m.ends, partition)
}
