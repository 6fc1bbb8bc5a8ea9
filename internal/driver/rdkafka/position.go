//go:build cgo

package rdkafka

import (
	"cmp"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

func (c *consumer) Seek(to driver.Offset) error {
	if c.closed {
		return errClosed
	}
	c.lastChange = time.Now()
	if err := firstError(c.raw.SeekPartitions([]kafka.TopicPartition{offsetOut(to)})); err != nil {
		return describe(fmt.Sprintf("seek to offset %d", to.Offset), err)
	}
	p := c.assigned.get(to.TopicPartition)
	if p == nil {
		return nil
	}
	p.next, p.epoch = to.Offset, to.Epoch
	moved := to.TopicID.Differs(p.topicID)
	p.topicID = cmp.Or(to.TopicID, p.topicID)
	if !p.recreated || !moved {
		return nil
	}
	if p.recreated = false; p.paused {
		return nil
	}
	return c.startFetching(p.TopicPartition)
}

// undoStaleLookup reports whether a record is one that librdkafka went back to
// by mistake, and if so seeks to where the partition was.
//
// If a seek or an assignment overtakes librdkafka's lookup of a partition's
// earliest offset, it repeats the lookup half a second later and reads from there
// (2.15.1, rd_kafka_toppar_handle_Offset; we know of no report).
func (c *consumer) undoStaleLookup(p *partition, offset int64, epoch int32) bool {
	// Going back is right after a new leader has cut the log.
	if offset >= p.next || p.epoch != driver.None && epoch > p.epoch {
		return false
	}
	// It is also right after the position was out of range. The log may have grown
	// past it again since then, so its end alone does not tell.
	if _, end := c.Bounds(p.TopicPartition); end < p.next || c.syncFacts() != nil || c.facts.takeReset(p.TopicPartition) >= p.next {
		p.epoch = epoch // a new topic's epochs start again
		return false
	}
	// If this fails, the next record brings us here again.
	_ = c.Seek(driver.Offset{TopicPartition: p.TopicPartition, Offset: p.next, Epoch: driver.None})
	return true
}

// holdBackRecreated takes out of the batch, and stops, each partition whose
// position belongs to another topic than the one that librdkafka now fetches.
//
// librdkafka 2.15.1 keeps its position when a topic is created again, and raises
// no error: https://github.com/confluentinc/librdkafka/issues/3255. It does log
// the new id before it fetches under it. So once the log has been read up to now,
// a topic whose id has not changed has no such record in the batch.
func (c *consumer) holdBackRecreated() error {
	var polled []*partition
	for i := range c.batch.Messages {
		p := c.assigned.get(c.batch.Messages[i].TopicPartition)
		if p != nil && p.topicID != (driver.TopicID{}) && (len(polled) == 0 || p != polled[len(polled)-1]) {
			polled = append(polled, p)
		}
	}
	if len(polled) == 0 {
		return nil
	}
	if err := c.syncFacts(); err != nil {
		return err
	}
	var held []listener.TopicPartition
	for _, p := range polled {
		if now := c.facts.topicID(p.Topic); now.Differs(p.topicID) && !p.recreated {
			p.recreated, held = true, append(held, p.TopicPartition)
			c.unreported = append(c.unreported, &driver.Error{Class: driver.Retriable, Topic: p.Topic, Err: fmt.Errorf(
				"topic %q was deleted and created again: its id was %v and is %v, so partition %d is not read", p.Topic, p.topicID, now, p.Partition)})
		}
	}
	if len(held) > 0 {
		c.batch.Remove(held)
	}
	return c.stopFetching(held...)
}

// anyRecreated reports whether some position belongs to an earlier topic.
func (c *consumer) anyRecreated() bool {
	if c.syncFacts() != nil {
		return false
	}
	for _, p := range c.assigned.all {
		if c.facts.topicID(p.Topic).Differs(p.topicID) {
			return true
		}
	}
	return false
}
