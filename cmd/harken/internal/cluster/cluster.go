// Package cluster asks a Kafka cluster what the harken command needs to know,
// through the same driver and settings as a container.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/rdkafka"
	"github.com/harken/harken/listener"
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

// A Cluster is a connection. One goroutine at a time may use it.
type Cluster struct {
	conn    *rdkafka.Conn
	sender  driver.Sender
	timeout time.Duration
}

// Connect returns once a broker has answered.
func Connect(ctx context.Context, o Options) (*Cluster, error) {
	// What matters in librdkafka's log comes back in errors.
	s := driver.Settings{Brokers: o.Brokers, Properties: maps.Clone(o.Properties), Logger: slog.New(slog.DiscardHandler)}
	maps.DeleteFunc(s.Properties, func(name, _ string) bool { return slices.Contains(serviceOnly, name) })
	if errs := rdkafka.Check(s.Properties); len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	// The binding insists on a group, and librdkafka looks up its coordinator.
	// It is never joined, but should be one that these credentials may see.
	conn, err := rdkafka.Dial(ctx, s, cmp.Or(o.Properties["group.id"], o.Group, "harken"))
	if err != nil {
		return nil, err
	}
	return &Cluster{conn: conn, sender: rdkafka.NewSender(s), timeout: o.Timeout}, nil
}

// Send returns once the brokers have every record, or one has failed.
func (c *Cluster) Send(ctx context.Context, records []delivery.Outgoing) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.sender.Send(ctx, records)
}

// Close frees the connection.
func (c *Cluster) Close() {
	c.sender.Close()
	_ = c.conn.Close(context.Background()) // it has no group to leave and nothing to commit
}

// ask calls request until it is answered, for up to the timeout. librdkafka's
// admin client gives up at once on a leader or coordinator that is moving.
func (c *Cluster) ask(ctx context.Context, doing string, request func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	for {
		err := request(limited)
		if err == nil {
			return nil
		}
		if slices.Contains(passing, codeOf(err)) {
			select {
			case <-time.After(100 * time.Millisecond):
				continue
			case <-limited.Done():
			}
		}
		return c.failed(doing, cmp.Or(ctx.Err(), err))
	}
}

var passing = []kafka.ErrorCode{
	kafka.ErrCoordinatorLoadInProgress, kafka.ErrCoordinatorNotAvailable, kafka.ErrNotCoordinator,
	kafka.ErrLeaderNotAvailable, kafka.ErrNotLeaderForPartition, kafka.ErrOffsetNotAvailable, kafka.ErrTransport,
}

// unless returns e, unless it is no error or has one of the harmless codes.
func unless(e kafka.Error, harmless ...kafka.ErrorCode) error {
	if e.Code() == kafka.ErrNoError || slices.Contains(harmless, e.Code()) {
		return nil
	}
	return e
}

func (c *Cluster) failed(doing string, err error) error {
	return fmt.Errorf("%s: %w", doing, c.conn.Explain(err))
}

func codeOf(err error) kafka.ErrorCode {
	e, _ := errors.AsType[kafka.Error](err)
	return e.Code()
}

func ours(p kafka.TopicPartition) listener.TopicPartition {
	return listener.TopicPartition{Topic: *p.Topic, Partition: p.Partition}
}

func theirs(p listener.TopicPartition) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: &p.Topic, Partition: p.Partition}
}
