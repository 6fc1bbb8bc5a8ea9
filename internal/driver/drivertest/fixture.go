package drivertest

import (
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// A Fixture is a topic and a group of one test's own.
type Fixture struct {
	*kafkatest.Broker
	Ctx          context.Context // ends after testbed.Patience
	Brokers      []string        // given to the clients that are made from now on
	Topic, Group string

	t      *testing.T
	driver driver.Driver
}

// NewFixture makes t parallel and creates a topic for it.
func NewFixture(t *testing.T, d driver.Driver, partitions int, configs ...string) *Fixture {
	t.Parallel()
	return fixtureOn(t, d, testbed.New(t).Broker, partitions, configs...)
}

// NewKfakeFixture is [NewFixture] with one partition, for a test that changes
// the broker's answers. Its clients go around the proxy.
func NewKfakeFixture(t *testing.T, d driver.Driver) (*kfake.Cluster, *Fixture) {
	c := newCluster(t)
	f := fixtureOn(t, d, kafkatest.Attach(t, c.ListenAddrs()...), 1)
	f.Brokers = c.ListenAddrs()
	return c, f
}

func newCluster(t *testing.T, opts ...kfake.Opt) *kfake.Cluster {
	t.Parallel()
	c, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(100*time.Millisecond))...)
	expect.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func fixtureOn(t *testing.T, d driver.Driver, b *kafkatest.Broker, partitions int, configs ...string) *Fixture {
	f := &Fixture{Broker: b, Ctx: patience(t), Brokers: b.Addrs(), Topic: "t-" + rand.Text(), Group: "g-" + rand.Text(), t: t, driver: d}
	b.CreateTopic(f.Topic, partitions, configs...)
	t.Cleanup(func() { b.DeleteTopic(f.Topic) })
	return f
}

func patience(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience)
	t.Cleanup(cancel)
	return ctx
}

// Settings returns kafkatest's properties with extra over them, and logs to t.
func Settings(t *testing.T, addrs []string, p kafkatest.Protocol, extra map[string]string) driver.Settings {
	properties := kafkatest.Properties(p)
	maps.Copy(properties, extra)
	return driver.Settings{Brokers: addrs, Properties: properties, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
}

// Partition returns a partition of the fixture's topic.
func (f *Fixture) Partition(n int32) listener.TopicPartition {
	return listener.TopicPartition{Topic: f.Topic, Partition: n}
}

// Only returns a list of that one partition.
func (f *Fixture) Only(n int32) []listener.TopicPartition {
	return []listener.TopicPartition{f.Partition(n)}
}

// At returns a position without an epoch.
func (f *Fixture) At(n int32, offset int64) driver.Offset {
	return driver.Offset{TopicPartition: f.Partition(n), Offset: offset, Epoch: driver.None}
}

// Fill produces n records to a partition.
func (f *Fixture) Fill(partition int32, n int) {
	values := make([]string, n)
	for i := range values {
		values[i] = strconv.Itoa(i)
	}
	f.Produce(f.Topic, kafkatest.Values(partition, values...)...)
}

// Out returns a record to send to the fixture's topic.
func (f *Fixture) Out(value string) delivery.Outgoing {
	return delivery.Outgoing{Topic: f.Topic, Partition: delivery.AnyPartition, Value: []byte(value)}
}

// WantValues waits for as many records as want has, and compares their values.
func (f *Fixture) WantValues(want ...string) {
	f.t.Helper()
	var got []string
	for _, r := range f.WaitRecords(f.Topic, len(want)) {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("the topic holds %.20q; want %.20q", got, want)
	}
}

// Sender returns a sender that is closed when the test ends.
func (f *Fixture) Sender(extra map[string]string) driver.Sender {
	p := f.driver.NewSender(Settings(f.t, f.Brokers, kafkatest.Eager, extra))
	f.t.Cleanup(p.Close)
	return p
}

// Transactor returns a transactor, after Init, that is closed when the test ends.
func (f *Fixture) Transactor(extra map[string]string) driver.Transactor {
	p := f.driver.NewTransactor(Settings(f.t, f.Brokers, kafkatest.Eager, extra), "x-"+f.Group)
	f.t.Cleanup(p.Close)
	expect.NoError(f.t, p.Init(f.Ctx))
	return p
}

// Consumer returns a connected consumer that is closed when the test ends.
func (f *Fixture) Consumer(p kafkatest.Protocol, extra map[string]string) driver.Consumer {
	c, err := f.driver.NewConsumer(Settings(f.t, f.Brokers, p, extra), f.Group)
	expect.NoError(f.t, err)
	f.t.Cleanup(func() { _ = c.Close(context.Background()) })
	expect.NoError(f.t, c.Connect(f.Ctx))
	return c
}

// otherTopic creates a topic of two partitions beside the fixture's.
func (f *Fixture) otherTopic(suffix string) string {
	name := f.Topic + "-" + suffix
	f.CreateTopic(name, 2)
	f.t.Cleanup(func() { f.DeleteTopic(name) })
	return name
}

func offsetAt(topic string, partition int32, offset int64) driver.Offset {
	return driver.Offset{TopicPartition: listener.TopicPartition{Topic: topic, Partition: partition}, Offset: offset, Epoch: driver.None}
}

// HoldRequest keeps the request of the calling control function until released is closed,
// while the cluster serves other connections. After that it keeps none, because kfake has a
// data race (in bsleep.waitQueue) when a connection sleeps again just as it wakes.
func HoldRequest(c *kfake.Cluster, released <-chan struct{}) {
	select {
	case <-released:
	default:
		c.SleepControl(func() { <-released }) //nolint:forbidigo // no connection gets here twice
	}
}
