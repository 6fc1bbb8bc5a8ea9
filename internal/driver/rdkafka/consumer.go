//go:build cgo

package rdkafka

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
)

type consumer struct {
	*client
	raw   *kafka.Consumer
	admin *kafka.AdminClient // shares raw's connections
	group string             // "" if it has none
	// username and password are those of its login, if any. See wakeBrokers.
	username, password string
	missing            sync.Map // its keys are the topics that did not exist when last described
	session            session

	// The rest belongs to the goroutine that polls.
	rebalancer driver.Rebalancer
	assigned   assignment
	batch      *driver.Batch // of the Poll under way
	rebalanced bool          // during that Poll
	lastChange time.Time     // the last pause, seek or rebalance
	hadError   bool          // since the last record
	unreported []error       // errors that later polls return, one each
	fatal      error         // the error that ended the client
	closed     bool
}

// NewConsumer returns a member of group that has not yet subscribed.
func NewConsumer(s driver.Settings, group string) (driver.Consumer, error) {
	// librdkafka reads nothing without a group, and looks up its coordinator even
	// if it is never joined. The one in the properties is the likeliest to be allowed.
	config := ConsumerConfig(s, cmp.Or(group, s.Properties["group.id"], "harken"))
	askForFacts(config)
	base, raw, err := open(s, config, kafka.NewConsumer)
	if err != nil {
		return nil, err
	}
	c := &consumer{client: base, raw: raw, group: group}
	c.admin, _ = kafka.NewAdminClientFromConsumer(raw) // it fails only on a closed consumer
	c.username, _ = config["sasl.username"].(string)
	c.password, _ = config["sasl.password"].(string)
	c.session.configure(canonical(s.Properties))
	return c, nil
}

func (c *consumer) Connect(ctx context.Context) error {
	return c.connect(ctx, func() error {
		if _, err := c.pollOne(2*time.Millisecond, new(driver.Message)); driver.ClassOf(err).EndsClient() {
			return err
		}
		return nil
	})
}

func (c *consumer) Close(ctx context.Context) error {
	if !c.beginClose() {
		return errClosed
	}
	c.closed = true
	done := make(chan error, 1)
	go func() {
		var err error
		c.finishClose(func() {
			c.leaveIfEmpty()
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
