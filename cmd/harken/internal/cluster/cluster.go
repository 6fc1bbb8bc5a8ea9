// Package cluster asks a Kafka cluster what the harken command needs to know,
// through the same driver and settings as a container.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/builtin"
)

// Options say how to connect.
type Options struct {
	Brokers []string
	// Properties are in librdkafka's names.
	Properties map[string]string
	// Group is the group that the command is about, if any.
	Group string
	// Timeout bounds the wait for each answer.
	Timeout time.Duration
}

// serviceOnly are settings of the service whose file the command borrows. They
// say how that service consumes or produces, not how to reach the cluster.
var serviceOnly = []string{
	"acks", "auto.commit.interval.ms", "auto.offset.reset", "enable.auto.commit", "enable.idempotence",
	"fetch.min.bytes", "fetch.wait.max.ms", "group.id", "group.instance.id", "group.protocol",
	"group.remote.assignor", "heartbeat.interval.ms", "isolation.level", "linger.ms", "max.poll.interval.ms",
	"max.poll.records", "partition.assignment.strategy", "retries", "session.timeout.ms", "transactional.id",
}

// A Cluster is a connection. Any goroutine may use it.
type Cluster struct {
	settings driver.Settings
	timeout  time.Duration
	client   driver.Consumer
	shares   driver.ShareConsumer // may be nil
	sender   driver.Sender
	// Reads have clients of their own. A broker answers a connection's requests in
	// order, so on client's connections a commit would wait behind a fetch.
	readers *readers
}

// Connect returns once a broker has answered.
func Connect(ctx context.Context, o Options) (*Cluster, error) {
	// What matters in the client's log comes back in errors.
	s := driver.Settings{Brokers: o.Brokers, Properties: map[string]string{}, Logger: slog.New(slog.DiscardHandler)}
	maps.Copy(s.Properties, o.Properties)
	maps.DeleteFunc(s.Properties, func(name, _ string) bool { return slices.Contains(serviceOnly, name) })
	if errs := builtin.Driver().Check(s.Properties); len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	// No group is joined, but librdkafka looks up a group's coordinator all the
	// same. It should be a group that these credentials may see.
	if group := cmp.Or(o.Properties["group.id"], o.Group); group != "" {
		s.Properties["group.id"] = group
	}
	c := &Cluster{settings: s, timeout: o.Timeout, readers: newReaders()}
	var err error
	if c.client, err = c.connect(ctx, "", nil); err != nil {
		return nil, err
	}
	c.shares, c.sender = newShareClient(s), builtin.Driver().NewSender(withoutLinger(s))
	return c, nil
}

// SendSize is the number of records for which [Cluster.Send] is quickest.
const SendSize = 100

// withoutLinger keeps a full send from waiting for more records, which cannot come
// while it is awaited. A driver that can count a batch's records does that, since
// librdkafka with no linger at all cuts a send into many requests.
func withoutLinger(s driver.Settings) driver.Settings {
	tuning := map[string]string{"batch.num.messages": strconv.Itoa(SendSize)}
	if len(driver.PassedOver(builtin.Driver(), tuning)) > 0 {
		tuning = map[string]string{"linger.ms": "0"}
	}
	maps.Copy(tuning, s.Properties)
	s.Properties = tuning
	return s
}

// connect returns a new client, which has properties besides the user's. group may be empty.
func (c *Cluster) connect(ctx context.Context, group string, properties map[string]string) (driver.Consumer, error) {
	s := c.settings
	s.Properties = maps.Clone(s.Properties)
	maps.Copy(s.Properties, properties)
	consumer, err := builtin.Driver().NewConsumer(s, group)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	if err := consumer.Connect(ctx); err != nil {
		closeConsumer(consumer)
		return nil, err
	}
	return consumer, nil
}

// Send returns once the brokers have every record, or one has failed.
func (c *Cluster) Send(ctx context.Context, records []delivery.Outgoing) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.sender.Send(ctx, records)
}

// Name returns the addresses that the connection began with.
func (c *Cluster) Name() string { return strings.Join(c.settings.Brokers, ", ") }

// Ping returns nil if a broker answers.
func (c *Cluster) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.client.Ping(ctx)
}

// Close frees the connection. No other call may be under way.
func (c *Cluster) Close() {
	c.sender.Close()
	closeConsumer(c.client)
	if c.shares != nil {
		_ = c.shares.Close(context.Background()) // it has no group to leave
	}
	c.readers.close()
}

func closeConsumer(c driver.Consumer) {
	if c != nil {
		_ = c.Close(context.Background()) // it has no group to leave and nothing to commit
	}
}
