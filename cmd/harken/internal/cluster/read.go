package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

const pollMillis = 50

// Read calls each with the committed records of a span, in order. It joins no
// group and commits nothing.
func (c *Cluster) Read(ctx context.Context, s Span, each func(driver.Message) error) error {
	if s.First >= s.End {
		return nil
	}
	if err := c.assign(map[listener.TopicPartition]int64{s.TopicPartition: s.First}); err != nil {
		return err
	}
	for heard := time.Now(); time.Since(heard) < c.timeout; {
		event, err := c.poll(ctx)
		if err != nil {
			return err
		}
		switch e := event.(type) {
		case *kafka.Message:
			m := message(e)
			if m.Offset >= s.End {
				return nil
			}
			if err := each(m); err != nil || m.Offset == s.End-1 {
				return err
			}
			heard = time.Now()
		case kafka.PartitionEOF:
			// The last offsets may be transaction markers, or compacted away.
			if int64(e.Offset) >= s.End {
				return nil
			}
		}
	}
	return c.failed(fmt.Sprintf("reading %s partition %d", s.Topic, s.Partition), context.DeadlineExceeded)
}

// Follow calls each with the committed records from the given offsets on, until
// ctx ends or no broker answers.
func (c *Cluster) Follow(ctx context.Context, from map[listener.TopicPartition]int64, each func(driver.Message) error) error {
	if err := c.assign(from); err != nil {
		return err
	}
	for heard := time.Now(); ; {
		event, err := c.poll(ctx)
		if err != nil {
			return err
		}
		if m, ok := event.(*kafka.Message); ok {
			err = each(message(m))
			heard = time.Now()
		} else if time.Since(heard) > c.timeout/2 {
			err = c.ping(ctx)
			heard = time.Now()
		}
		if err != nil {
			return err
		}
	}
}

func (c *Cluster) assign(from map[listener.TopicPartition]int64) error {
	var ps []kafka.TopicPartition
	for p, offset := range from {
		at := theirs(p)
		at.Offset = kafka.Offset(offset)
		ps = append(ps, at)
	}
	return c.conn.Raw.Assign(ps)
}

func (c *Cluster) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.conn.Ping(ctx)
}

// poll returns the next event, or nil. It passes over errors from which
// librdkafka recovers by itself, and that of a group which we never join.
func (c *Cluster) poll(ctx context.Context) (kafka.Event, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	event := c.conn.Raw.Poll(pollMillis)
	var err error
	switch e := event.(type) {
	case *kafka.Message:
		err = e.TopicPartition.Error
	case kafka.Error:
		err = e
	}
	switch codeOf(err) {
	case kafka.ErrNoError:
		return event, nil
	case kafka.ErrAllBrokersDown, kafka.ErrTransport, kafka.ErrResolve, kafka.ErrTimedOut, kafka.ErrGroupAuthorizationFailed:
		return nil, nil
	}
	return nil, c.failed("reading", err)
}

func message(m *kafka.Message) driver.Message {
	out := driver.Message{
		TopicPartition: ours(m.TopicPartition), Offset: int64(m.TopicPartition.Offset),
		Timestamp: m.Timestamp, Key: m.Key, Value: m.Value,
	}
	for _, h := range m.Headers {
		out.Headers = append(out.Headers, listener.Header(h))
	}
	return out
}
