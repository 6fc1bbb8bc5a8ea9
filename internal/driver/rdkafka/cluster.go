package rdkafka

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
)

func (c *consumer) Ping(ctx context.Context) error {
	return c.ping(ctx, "reach Kafka at "+c.brokers)
}

func (c *consumer) Topics(ctx context.Context, names ...string) (map[string]int, error) {
	counts := map[string]int{}
	if len(names) == 0 {
		all, err := ask(ctx, c.link, "list topics", func(ms int) (*kafka.Metadata, error) { return c.raw.GetMetadata(nil, true, ms) })
		if err != nil {
			return nil, err
		}
		for name, topic := range all.Topics {
			if len(topic.Partitions) > 0 {
				counts[name] = len(topic.Partitions)
			}
		}
	}
	for _, name := range names {
		n, err := c.partitionCount(ctx, name)
		if err != nil {
			return nil, err
		}
		if n > 0 {
			counts[name] = n
		}
	}
	return counts, nil
}

func (c *consumer) DescribeTopics(ctx context.Context, names ...string) (map[string]driver.Topic, error) {
	if len(names) == 0 {
		return nil, nil
	}
	result, err := ask(ctx, c.link, "describe topics", func(ms int) (kafka.DescribeTopicsResult, error) {
		admin, err := kafka.NewAdminClientFromConsumer(c.raw)
		if err != nil {
			return kafka.DescribeTopicsResult{}, err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(c.life, cancel)()
		return admin.DescribeTopics(ctx, kafka.NewTopicCollectionOfTopicNames(names), kafka.SetAdminRequestTimeout(time.Duration(ms)*time.Millisecond))
	})
	if err != nil {
		return nil, err
	}
	topics := map[string]driver.Topic{}
	for _, d := range result.TopicDescriptions {
		switch d.Error.Code() {
		case kafka.ErrUnknownTopicOrPart:
		case kafka.ErrNoError:
			t := driver.Topic{Partitions: len(d.Partitions)}
			binary.BigEndian.PutUint64(t.ID[:], uint64(d.TopicID.GetMostSignificantBits()))
			binary.BigEndian.PutUint64(t.ID[8:], uint64(d.TopicID.GetLeastSignificantBits()))
			for _, p := range d.Partitions {
				if p.Leader == nil || p.Leader.ID < 0 {
					t.Leaderless = append(t.Leaderless, int32(p.Partition))
				}
			}
			topics[d.Name] = t
		default:
			topics[d.Name] = driver.Topic{Err: describe(fmt.Sprintf("describe topic %q", d.Name), d.Error)}
		}
	}
	return topics, nil
}

// partitionCount asks a broker about a topic, which also brings the client's
// own view of it up to date. A missing topic has no partitions.
func (l *link) partitionCount(ctx context.Context, name string) (int, error) {
	if err := checkTopic(name); err != nil {
		return 0, describe("", err)
	}
	return ask(ctx, l, fmt.Sprintf("look up topic %q", name), func(ms int) (int, error) {
		m, err := l.handle.GetMetadata(&name, false, ms)
		if err != nil {
			return 0, err
		}
		topic := m.Topics[name]
		if code := topic.Error.Code(); code != kafka.ErrNoError && code != kafka.ErrUnknownTopicOrPart {
			return 0, topic.Error
		}
		return len(topic.Partitions), nil
	})
}

func (c *consumer) CreateTopic(ctx context.Context, name string, partitions int) error {
	doing := fmt.Sprintf("create topic %q", name)
	// Looking first needs no right to create.
	if n, err := c.partitionCount(ctx, name); n > 0 || err != nil {
		return err
	}
	_, err := ask(ctx, c.link, doing, func(int) (struct{}, error) {
		admin, err := kafka.NewAdminClientFromConsumer(c.raw)
		if err != nil {
			return struct{}{}, err
		}
		// Unlike the other queries, this one can be interrupted.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(c.life, cancel)()
		results, err := admin.CreateTopics(ctx, []kafka.TopicSpecification{{Topic: name, NumPartitions: partitions}})
		for _, r := range results {
			if code := r.Error.Code(); code != kafka.ErrNoError && code != kafka.ErrTopicAlreadyExists {
				err = r.Error
			}
		}
		return struct{}{}, err
	})
	for err == nil {
		var n int
		if n, err = c.partitionCount(ctx, name); n > 0 {
			break
		}
		if err == nil {
			_ = c.sleep(ctx, 20*time.Millisecond) // the next look reports why it was cut short
		}
	}
	return err
}
