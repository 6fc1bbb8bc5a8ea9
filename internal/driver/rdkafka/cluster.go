//go:build cgo

package rdkafka

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
	"github.com/harken/harken/listener"
)

func (c *consumer) Ping(ctx context.Context) error {
	return c.ping(ctx, "reach Kafka at "+c.connections.Brokers)
}

func (c *consumer) Topics(ctx context.Context, names ...string) (map[string]int, error) {
	counts := map[string]int{}
	if len(names) == 0 {
		all, err := ask(ctx, c.client, "list topics", func(ms int) (*kafka.Metadata, error) { return c.raw.GetMetadata(nil, true, ms) })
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
	result, err := askAdmin(ctx, c, "describe topics", func(ctx context.Context, timeout kafka.AdminOptionRequestTimeout) (kafka.DescribeTopicsResult, error) {
		return c.admin.DescribeTopics(ctx, kafka.NewTopicCollectionOfTopicNames(names), timeout)
	})
	if err != nil {
		return nil, err
	}
	// librdkafka has this from its first answer, and asks no broker again.
	clusterID, err := askAdmin(ctx, c, "read the cluster's id", func(ctx context.Context, _ kafka.AdminOptionRequestTimeout) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return c.admin.ClusterID(ctx)
	})
	if err != nil {
		return nil, err
	}
	topics := map[string]driver.Topic{}
	for _, d := range result.TopicDescriptions {
		switch d.Error.Code() {
		case kafka.ErrUnknownTopicOrPart:
			c.missing.Store(d.Name, true)
		case kafka.ErrNoError:
			c.missing.Delete(d.Name)
			t := driver.Topic{ClusterID: clusterID, Partitions: len(d.Partitions)}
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
func (c *client) partitionCount(ctx context.Context, name string) (int, error) {
	if err := shared.CheckTopic(name); err != nil {
		return 0, describe("", err)
	}
	return ask(ctx, c, fmt.Sprintf("look up topic %q", name), func(ms int) (int, error) {
		m, err := c.handle.GetMetadata(&name, false, ms)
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

func (c *consumer) CreateTopic(ctx context.Context, name string, partitions int, config map[string]string) error {
	doing := fmt.Sprintf("create topic %q", name)
	// Looking first needs no right to create.
	if n, err := c.partitionCount(ctx, name); n > 0 || err != nil {
		return err
	}
	_, err := askAdmin(ctx, c, doing, func(ctx context.Context, _ kafka.AdminOptionRequestTimeout) (struct{}, error) {
		// Creating many partitions may take longer than one try at a query.
		results, err := c.admin.CreateTopics(ctx, []kafka.TopicSpecification{{Topic: name, NumPartitions: partitions, Config: config}})
		for _, r := range results {
			err = errorUnless(r.Error, kafka.ErrTopicAlreadyExists)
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

func (c *consumer) TopicConfig(ctx context.Context, name string) (map[string]string, error) {
	return c.topicConfig(ctx, c.admin, name)
}

func (c *client) topicConfig(ctx context.Context, admin *kafka.AdminClient, name string) (map[string]string, error) {
	doing := fmt.Sprintf("read the settings of topic %q", name)
	if err := shared.CheckTopic(name); err != nil {
		return nil, describe(doing, err)
	}
	return ask(ctx, c, doing, func(ms int) (map[string]string, error) {
		ctx, cancel := c.untilClosed(ctx)
		defer cancel()
		results, err := admin.DescribeConfigs(ctx, []kafka.ConfigResource{{Type: kafka.ResourceTopic, Name: name}}, requestTimeout(ms))
		config := map[string]string{}
		for _, r := range results {
			err = errorUnless(r.Error)
			for key, entry := range r.Config {
				config[key] = entry.Value
			}
		}
		return config, err
	})
}

func (c *consumer) HighWatermarks(ctx context.Context, ps []listener.TopicPartition) ([]int64, error) {
	answers, err := c.lookUp(ctx, "look up high watermarks", func(ps []kafka.TopicPartition, ms int) ([]kafka.TopicPartition, error) {
		ctx, cancel := c.untilClosed(ctx)
		defer cancel()
		request := make(map[kafka.TopicPartition]kafka.OffsetSpec, len(ps))
		for _, p := range ps {
			request[p] = kafka.LatestOffsetSpec
		}
		result, err := c.admin.ListOffsets(ctx, request, requestTimeout(ms), kafka.SetAdminIsolationLevel(kafka.IsolationLevelReadUncommitted))
		var answers []kafka.TopicPartition
		for p, info := range result.ResultInfos {
			p.Offset, p.Error = info.Offset, errorUnless(info.Error)
			answers = append(answers, p)
		}
		if err == nil && len(answers) < len(ps) {
			err = kafka.NewError(kafka.ErrOffsetNotAvailable, "", false)
		}
		return answers, err
	}, ps, kafka.OffsetInvalid)
	ends := make([]int64, len(answers))
	for i, a := range answers {
		ends[i] = int64(a.Offset)
	}
	return ends, err
}
