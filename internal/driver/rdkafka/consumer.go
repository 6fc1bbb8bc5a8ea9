package rdkafka

import (
	"context"
	"errors"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// loginGrace is how long logins may be refused, once one has worked, before
// that is fatal. A broker that has just restarted refuses good credentials
// until it has loaded them.
const loginGrace = time.Minute

type consumer struct {
	*link
	raw   *kafka.Consumer
	group string
	// forgets is whether Close alone would not leave the group, if the member
	// has no partitions. The next rebalance would wait out its session.
	forgets bool

	// The rest belongs to the goroutine that polls.
	rebalancer driver.Rebalancer
	paused     map[listener.TopicPartition]bool // has every assigned partition
	guards     guards
	troubled   bool // an error has come since the last record
	fatal      error
	closed     bool
}

// NewConsumer returns a member of group that has not yet subscribed.
func NewConsumer(s driver.Settings, group string) (driver.Consumer, error) {
	c, err := newConsumer(s, group)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func newConsumer(s driver.Settings, group string) (*consumer, error) {
	config := ConsumerConfig(s, group)
	l, raw, err := open(s, config, kafka.NewConsumer)
	if err != nil {
		return nil, err
	}
	return &consumer{
		link: l, raw: raw, group: group,
		forgets: config["partition.assignment.strategy"] == "cooperative-sticky" && config["group.instance.id"] == nil,
		paused:  map[listener.TopicPartition]bool{},
	}, nil
}

func (c *consumer) Connect(ctx context.Context) error {
	return c.connect(ctx, func() error {
		if _, err := c.Poll(2*time.Millisecond, new(driver.Message)); driver.ClassOf(err) == driver.Fatal {
			return err
		}
		return nil
	})
}

func (c *consumer) Subscribe(topics []string, r driver.Rebalancer) error {
	if c.closed {
		return errClosed
	}
	c.rebalancer = r
	if len(topics) == 0 {
		return describe("unsubscribe", c.raw.Unsubscribe())
	}
	return describe("subscribe", c.raw.SubscribeTopics(topics, c.rebalance))
}

func (c *consumer) Poll(timeout time.Duration, m *driver.Message) (driver.Event, error) {
	if c.closed {
		return driver.Nothing, errClosed
	}
	event := c.raw.Poll(millis(timeout))
	if c.fatal != nil {
		// Records may have been skipped, so no later one may be seen.
		return driver.Nothing, c.fatal
	}
	switch e := event.(type) {
	case *kafka.Message:
		if e.TopicPartition.Error != nil {
			return driver.Nothing, c.failed(e.TopicPartition.Error)
		}
		p, offset, epoch := partitionIn(e.TopicPartition), int64(e.TopicPartition.Offset), epochIn(e.TopicPartition.LeaderEpoch)
		if c.strayed(p, offset, epoch) {
			return driver.Nothing, nil
		}
		if c.troubled {
			c.troubled = false
			c.noteContact()
		}
		m.TopicPartition, m.Offset, m.Epoch = p, offset, epoch
		m.Timestamp, m.LogAppendTime = e.Timestamp, e.TimestampType == kafka.TimestampLogAppendTime
		m.Key, m.Value, m.Headers = e.Key, e.Value, headersIn(e.Headers)
		return driver.Record, nil
	case kafka.PartitionEOF:
		p := partitionIn(kafka.TopicPartition(e))
		c.guards.of(p).pass(int64(e.Offset), driver.None)
		// librdkafka does not say which leader wrote the last record.
		*m = driver.Message{TopicPartition: p, Offset: int64(e.Offset), Epoch: driver.None}
		return driver.End, nil
	case kafka.Error:
		return driver.Nothing, c.failed(e)
	case kafka.OAuthBearerTokenRefresh:
		c.tokenWanted()
	}
	return driver.Nothing, nil
}

// failed classifies an error that a poll found.
func (c *consumer) failed(err error) error {
	e, _ := errors.AsType[kafka.Error](err)
	c.troubled = true
	err = describe("", err)
	if c.noteFailure(e, true) >= loginGrace || endsMember(e) {
		c.fatal = withClass(driver.Fatal, err)
		return c.fatal
	}
	return err
}

func (c *consumer) Close() error {
	if !c.shut() {
		return errClosed
	}
	c.closed = true
	var err error
	c.release(func() {
		if c.forgets && len(c.paused) == 0 {
			_ = c.raw.Unsubscribe() // it fails only if the member is out of the group already
		}
		err = c.raw.Close()
	})
	return describe("leave the group", err)
}
