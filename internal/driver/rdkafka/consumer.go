//go:build cgo

package rdkafka

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

type consumer struct {
	*link
	raw   *kafka.Consumer
	admin *kafka.AdminClient // shares raw's connections
	group string
	// forgets is whether Close alone would not leave the group, if the member
	// has no partitions. The next rebalance would wait out its session.
	forgets       bool
	joinsSilently bool // see announceJoin

	// The rest belongs to the goroutine that polls.
	rebalancer driver.Rebalancer
	paused     map[listener.TopicPartition]bool // has every assigned partition
	guards     guards
	troubled   bool // an error has come since the last record
	fatal      error
	closed     bool
	batch      *driver.Batch // of the Poll under way
	rebalanced bool          // during that Poll
	ordered    time.Time     // the last pause, seek or rebalance
	joining    time.Time     // since when an assignment is awaited, or zero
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
	// librdkafka reads nothing without a group, and looks up its coordinator even
	// if it is never joined. The one in the properties is the likeliest to be allowed.
	config := ConsumerConfig(s, cmp.Or(group, s.Properties["group.id"], "harken"))
	l, raw, err := open(s, config, kafka.NewConsumer)
	if err != nil {
		return nil, err
	}
	admin, _ := kafka.NewAdminClientFromConsumer(raw) // it fails only on a closed consumer
	return &consumer{
		link: l, raw: raw, admin: admin, group: group,
		forgets:       config["partition.assignment.strategy"] == "cooperative-sticky" && config["group.instance.id"] == nil,
		joinsSilently: strings.EqualFold(s.Properties["group.protocol"], "consumer"),
		paused:        map[listener.TopicPartition]bool{},
	}, nil
}

func (c *consumer) Connect(ctx context.Context) error {
	return c.connect(ctx, func() error {
		if _, err := c.pollOne(2*time.Millisecond, new(driver.Message)); driver.ClassOf(err).EndsClient() {
			return err
		}
		return nil
	})
}

func (c *consumer) Subscribe(topics []string, r driver.Rebalancer) error {
	if c.closed {
		return errClosed
	}
	c.rebalancer, c.joining = r, time.Now()
	if len(topics) == 0 {
		return describe("unsubscribe", c.raw.Unsubscribe())
	}
	return describe("subscribe", c.raw.SubscribeTopics(topics, c.rebalance))
}

func (c *consumer) Poll(ctx context.Context, into *driver.Batch) error {
	c.batch, c.rebalanced = into, false
	defer func() { c.batch = nil }()
	var m driver.Message
	for wait := c.pollStep(); ; {
		got, err := c.pollOne(wait, &m)
		switch {
		case got && into.Add(&m) && !c.rebalanced:
			wait = 0
		case got, err != nil, c.rebalanced, len(into.Messages) > 0, ctx.Err() != nil, c.announceJoin():
			return err
		default:
			wait = c.pollStep()
		}
	}
}

// pollStep returns how long to stay in librdkafka's poll, which cannot be
// interrupted, before looking at the context again. The step is short soon
// after a pause or a seek, when the caller is likely to have another order.
func (c *consumer) pollStep() time.Duration {
	return min(max(time.Since(c.ordered)/20, 5*time.Millisecond), 50*time.Millisecond)
}

// silentJoin is how long a member that reaches its brokers waits for its first
// assignment under group.protocol=consumer before it counts as joined.
const silentJoin = 2 * time.Second

// announceJoin reports an empty assignment to the Rebalancer, which librdkafka
// does not do under group.protocol=consumer, and says whether it did.
func (c *consumer) announceJoin() bool {
	if !c.joinsSilently || c.joining.IsZero() || c.troubled && c.connections.Failing() || time.Since(c.joining) < silentJoin {
		return false
	}
	c.joining = time.Time{}
	c.rebalancer.Assigned(nil)
	return true
}

// pollOne waits for one event, and reports whether it filled in m.
func (c *consumer) pollOne(timeout time.Duration, m *driver.Message) (bool, error) {
	if c.closed {
		return false, errClosed
	}
	event := c.raw.Poll(millis(timeout))
	if c.fatal != nil {
		// Records may have been skipped, so no later one may be seen.
		return false, c.fatal
	}
	switch e := event.(type) {
	case *kafka.Message:
		if e.TopicPartition.Error != nil {
			return false, c.failed(e.TopicPartition.Error)
		}
		p, offset, epoch := partitionIn(e.TopicPartition), int64(e.TopicPartition.Offset), epochIn(e.TopicPartition.LeaderEpoch)
		if c.strayed(p, offset, epoch) {
			return false, nil
		}
		if c.troubled {
			c.troubled = false
			c.connections.Answered()
		}
		m.TopicPartition, m.Offset, m.Epoch, m.End = p, offset, epoch, false
		m.Timestamp, m.LogAppendTime = e.Timestamp, e.TimestampType == kafka.TimestampLogAppendTime
		m.Key, m.Value, m.Headers = e.Key, e.Value, headersIn(e.Headers)
		return true, nil
	case kafka.PartitionEOF:
		p := partitionIn(kafka.TopicPartition(e))
		c.guards.of(p).pass(int64(e.Offset), driver.None)
		// librdkafka does not say which leader wrote the last record.
		*m = driver.Message{TopicPartition: p, Offset: int64(e.Offset), Epoch: driver.None, End: true}
		return true, nil
	case kafka.Error:
		return false, c.failed(e)
	case kafka.OAuthBearerTokenRefresh:
		c.tokenWanted()
	}
	return false, nil
}

// failed classifies an error that a poll found.
func (c *consumer) failed(err error) error {
	e, _ := errors.AsType[kafka.Error](err)
	if c.group == "" && e.Code() == kafka.ErrGroupAuthorizationFailed {
		return nil
	}
	c.troubled = true
	err = describe("", err)
	class := classInPoll(e)
	if c.noteFailure(e) {
		class = driver.Misconfigured
	}
	if class.EndsClient() {
		c.fatal = driver.WithClass(class, err)
		return c.fatal
	}
	return err
}

func (c *consumer) Close(ctx context.Context) error {
	if !c.shut() {
		return errClosed
	}
	c.closed = true
	done := make(chan error, 1)
	go func() {
		var err error
		c.release(func() {
			if c.forgets && len(c.paused) == 0 {
				_ = c.raw.Unsubscribe() // it fails only if the member is out of the group already
			}
			err = c.raw.Close()
		})
		done <- describe("leave the group", err)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return describe("leave the group", ctx.Err())
	}
}
