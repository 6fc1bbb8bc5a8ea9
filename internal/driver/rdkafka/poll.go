//go:build cgo

package rdkafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
)

func (c *consumer) Poll(ctx context.Context, into *driver.Batch) error {
	var err error
	if len(c.unreported) == 0 || c.fatal != nil || c.closed {
		c.batch, c.rebalanced = into, false
		defer func() { c.batch = nil }()
		err = c.fill(ctx)
		if err := c.holdBackRecreated(); err != nil {
			into.Reset()
			return c.end(err)
		}
	}
	if err == nil && len(c.unreported) > 0 {
		err, c.unreported = c.unreported[0], c.unreported[1:]
	}
	return err
}

// fill waits for a message, and then adds those that librdkafka has queued.
func (c *consumer) fill(ctx context.Context) error {
	if err := c.rejoinIfOutdated(); err != nil {
		return err
	}
	var m driver.Message
	for wait := c.pollStep(); ; {
		got, err := c.pollOne(wait, &m)
		if got && c.batch.Add(&m) && !c.rebalanced {
			wait = 0
			continue
		}
		if err != nil || c.rebalanced || len(c.batch.Messages) > 0 {
			return err
		}
		c.rejoinBeforeSessionEnds()
		if c.reportEmptyJoin() || ctx.Err() != nil {
			return nil
		}
		wait = c.pollStep()
	}
}

// pollStep returns how long to stay in librdkafka's poll, which cannot be
// interrupted, before looking at the context again. The step is short soon
// after a pause or a seek, when the caller is likely to make another.
func (c *consumer) pollStep() time.Duration {
	return min(max(time.Since(c.lastChange)/20, 5*time.Millisecond), 250*time.Millisecond)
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
		p, offset, epoch := c.assigned.get(partitionIn(e.TopicPartition)), int64(e.TopicPartition.Offset), epochIn(e.TopicPartition.LeaderEpoch)
		if p == nil || p.recreated || c.undoStaleLookup(p, offset, epoch) {
			return false, nil
		}
		if c.hadError {
			c.hadError = false
			c.connections.Answered()
		}
		p.next, p.epoch = offset+1, max(p.epoch, epoch)
		m.TopicPartition, m.Offset, m.Epoch, m.End = p.TopicPartition, offset, epoch, false
		m.Timestamp, m.LogAppendTime = e.Timestamp, e.TimestampType == kafka.TimestampLogAppendTime
		m.Key, m.Value, m.Headers = e.Key, e.Value, headersIn(e.Headers)
		return true, nil
	case kafka.PartitionEOF:
		p := c.assigned.get(partitionIn(kafka.TopicPartition(e)))
		if p == nil || p.recreated {
			return false, nil
		}
		p.next = int64(e.Offset)
		// librdkafka does not say which leader wrote the last record.
		*m = driver.Message{TopicPartition: p.TopicPartition, Offset: p.next, Epoch: driver.None, End: true}
		return true, nil
	case kafka.Error:
		return false, c.failed(e)
	case kafka.OAuthBearerTokenRefresh:
		c.tokenWanted()
	}
	return false, nil
}

// failed returns what Poll should for an error of librdkafka, which may be nil.
func (c *consumer) failed(cause error) error {
	e, _ := errors.AsType[kafka.Error](cause)
	if c.group == "" && e.Code() == kafka.ErrGroupAuthorizationFailed {
		return nil
	}
	c.hadError = true
	if failureOf(e) != 0 || e.Code() == kafka.ErrAllBrokersDown {
		c.checkCoordinator()
	}
	err := describe("", cause)
	switch class := classInPoll(e); {
	case c.noteFailure(e):
		return c.end(driver.WithClass(driver.Misconfigured, err))
	case e.Code() == kafka.ErrAutoOffsetReset && c.anyRecreated():
		// The position that is out of range belongs to the earlier topic.
		return c.end(driver.WithClass(driver.ClientFailed, err))
	case class.EndsClient():
		return c.end(driver.WithClass(class, err))
	}
	if topic := c.topicOf(e); topic != "" {
		return &driver.Error{Class: driver.ClassOf(err), Code: driver.CodeOf(err), Topic: topic, Err: fmt.Errorf("read topic %q: %w", topic, err)}
	}
	return err
}

// end makes every later Poll fail, and returns the first reason why.
func (c *consumer) end(err error) error {
	c.fatal = cmp.Or(c.fatal, err)
	return c.fatal
}

var unavailableTopic = regexp.MustCompile(`^Subscribed topic not available: ([^:]+):`)

// topicOf returns the topic that a poll's error is about, or "". The binding
// leaves the partition out of errors (eventPoll in confluent-kafka-go 2.15.1; we
// know of no report).
func (c *consumer) topicOf(e kafka.Error) string {
	if match := unavailableTopic.FindStringSubmatch(e.String()); match != nil {
		return match[1]
	}
	if e.Code() != kafka.ErrTopicAuthorizationFailed || !mentions(e, "Fetch from broker") {
		return ""
	}
	// librdkafka reports each forbidden partition once. It is among those whose
	// last fetch failed, which leaves their first offset at -1.
	var failing []*partition
	for _, p := range c.assigned.all {
		if first, _, err := c.raw.GetWatermarkOffsets(p.Topic, p.Partition); err == nil && first == -1 {
			failing = append(failing, p)
		}
	}
	if len(failing) == 0 || c.syncFacts() != nil {
		return ""
	}
	// One that has lately lost its leader or its topic has another reason to fail.
	if others := slices.DeleteFunc(slices.Clone(failing), func(p *partition) bool { return c.facts.lostLeaderLately(p.TopicPartition) }); len(others) > 0 {
		failing = others
	}
	p := slices.MinFunc(failing, func(a, b *partition) int { return cmp.Compare(a.timesForbidden, b.timesForbidden) })
	p.timesForbidden++
	return p.Topic
}
