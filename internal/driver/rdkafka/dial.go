package rdkafka

import (
	"context"
	"errors"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
)

// A Conn is a connected consumer with the binding's own clients laid open, for
// tools that need more than package client offers. Close the Conn, not Raw or
// Admin, and only once their calls have returned.
type Conn struct {
	driver.Consumer
	Raw   *kafka.Consumer
	Admin *kafka.AdminClient

	link *link
}

// Dial returns a Conn once a broker has answered. It does not join group.
func Dial(ctx context.Context, s driver.Settings, group string) (*Conn, error) {
	c, err := newConsumer(s, group)
	if err != nil {
		return nil, err
	}
	admin, err := kafka.NewAdminClientFromConsumer(c.raw)
	if err == nil {
		err = c.Connect(ctx)
	}
	// A broker that refuses the group has answered, and the group is not joined.
	if err != nil && codeOf(err) != kafka.ErrGroupAuthorizationFailed {
		_ = c.Close(context.Background()) // it has joined nothing
		return nil, err
	}
	return &Conn{Consumer: c, Raw: c.raw, Admin: admin, link: c.link}, nil
}

// Explain adds the cause and the cure to an error of Raw or Admin.
func (c *Conn) Explain(err error) error {
	if e, _ := errors.AsType[kafka.Error](err); e.IsTimeout() || errors.Is(err, context.DeadlineExceeded) {
		return c.link.gaveUp("ask Kafka", err, nil)
	}
	return describe("", err)
}
