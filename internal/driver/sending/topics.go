package sending

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// lookupTimeout bounds a question about a topic. Sending goes on without the answer.
const lookupTimeout = 2 * time.Second

// A topicCache remembers what brokers have said about topics. Any goroutine may use it.
type topicCache struct {
	mu     sync.Mutex
	topics map[string]topicFacts
}

type topicFacts struct {
	partitions int
	limitAsked bool
	lowLimit   bool // max.message.bytes is below batch.size
}

func (c *topicCache) get(topic string) topicFacts {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.topics[topic]
}

func (c *topicCache) update(topic string, change func(*topicFacts)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.topics == nil {
		c.topics = map[string]topicFacts{}
	}
	facts := c.topics[topic]
	change(&facts)
	c.topics[topic] = facts
}

// dropBadHints leaves to the partitioner each record whose hinted partition does
// not exist. That spares a refusal, which in a transaction costs an abort.
func (c *topicCache) dropBadHints(ctx context.Context, p Producer, ms []delivery.Outgoing) {
	var asked []string
	for i := range ms {
		m := &ms[i]
		if !m.PartitionIsHint || int(m.Partition) < c.get(m.Topic).partitions {
			continue
		}
		if !slices.Contains(asked, m.Topic) { // it may have grown
			asked = append(asked, m.Topic)
			c.countPartitions(ctx, p, m.Topic)
		}
		if n := c.get(m.Topic).partitions; 0 < n && n <= int(m.Partition) {
			m.Partition = delivery.AnyPartition
		}
	}
}

// blamePartition marks the [listener.SendError] in err as Refused if its topic
// exists and lacks the partition. A missing topic has the same error code.
func (c *topicCache) blamePartition(ctx context.Context, p Producer, err error) {
	send, ok := errors.AsType[*listener.SendError](err)
	if !ok || send.Partition == nil || driver.CodeOf(err) != driver.UnknownTopicOrPartition {
		return
	}
	n := c.countPartitions(ctx, p, send.Topic)
	send.Refused = 0 < n && n <= int(*send.Partition)
}

func (c *topicCache) countPartitions(ctx context.Context, p Producer, topic string) int {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	n, _ := p.Partitions(ctx, topic) // 0 after an error, which keeps the hint
	c.update(topic, func(f *topicFacts) { f.partitions = n })
	return n
}

// hasLowLimit reports whether a topic is known to refuse a batch of batchSize bytes.
func (c *topicCache) hasLowLimit(ctx context.Context, p Producer, topic string, batchSize int) bool {
	if facts := c.get(topic); facts.limitAsked {
		return facts.lowLimit
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	config, err := p.TopicConfig(ctx, topic)
	limit := number(config, "max.message.bytes")
	// A missing topic may yet be created. After other errors, such as a missing
	// right, asking again would only slow every send.
	if driver.CodeOf(err) != driver.UnknownTopicOrPartition && ctx.Err() == nil {
		c.update(topic, func(f *topicFacts) { f.limitAsked, f.lowLimit = true, f.lowLimit || 0 < limit && limit < batchSize })
	}
	return c.get(topic).lowLimit
}

// noteLowLimit records that a topic refused a batch whose records it takes apart.
func (c *topicCache) noteLowLimit(topic string) {
	c.update(topic, func(f *topicFacts) { f.limitAsked, f.lowLimit = true, true })
}
