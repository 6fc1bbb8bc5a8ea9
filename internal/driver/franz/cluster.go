package franz

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
)

// A cluster implements [driver.Cluster] for both kinds of consumer.
type cluster struct {
	client    *client
	isolation int8 // the protocol's number for isolation.level
}

func newCluster(s driver.Settings) (cluster, error) {
	p := properties(s.Properties)
	cl, err := newClient(s,
		// Enough to pass over a broker that is down. Beyond that the driver tries again, and reports why.
		kgo.RequestRetries(2),
		kgo.RetryBackoffFn(backOff(20*time.Millisecond, 100*time.Millisecond)),
		// A commit that is given up may still be stored, after a later one. So it is given as long as in Java.
		kgo.RequestTimeoutOverhead(min(max(p.millis(30_000, "socket.timeout.ms"), time.Second), 15*time.Minute)),
	)
	return cluster{cl, fetchConfigOf(p).isolationLevel()}, err
}

func (c cluster) Connect(ctx context.Context) error { return c.client.connect(ctx) }

func (c cluster) Ping(ctx context.Context) error {
	_, err := c.askMetadata(ctx, "reach Kafka at "+c.client.connections.Brokers, []string{})
	return err
}

func (c cluster) askMetadata(ctx context.Context, doing string, names []string) (map[string]topicMetadata, error) {
	return ask(ctx, c.client, doing, func(ctx context.Context) (map[string]topicMetadata, error) {
		return c.client.metadata(ctx, names)
	})
}

func (c cluster) Topics(ctx context.Context, names ...string) (map[string]int, error) {
	for _, name := range names {
		if err := shared.CheckTopic(name); err != nil {
			return nil, err
		}
	}
	if len(names) == 0 {
		names = nil
	}
	return ask(ctx, c.client, "look up topics", func(ctx context.Context) (map[string]int, error) {
		topics, err := c.client.metadata(ctx, names)
		counts := map[string]int{}
		for name, t := range topics {
			if len(t.partitions) > 0 {
				counts[name] = len(t.partitions)
			} else if names != nil && t.err != nil && codeOf(t.err) != driver.UnknownTopicOrPartition {
				return nil, about(name, describe(fmt.Sprintf("topic %q", name), t.err))
			}
		}
		return counts, err
	})
}

func (c cluster) DescribeTopics(ctx context.Context, names ...string) (map[string]driver.Topic, error) {
	described, legal := map[string]driver.Topic{}, []string{}
	for _, name := range names {
		if err := shared.CheckTopic(name); err != nil {
			described[name] = driver.Topic{Err: err}
		} else {
			legal = append(legal, name)
		}
	}
	if len(legal) == 0 {
		return described, nil
	}
	topics, err := c.askMetadata(ctx, "describe topics", legal)
	if err != nil {
		return nil, err
	}
	for name, t := range topics {
		switch {
		case codeOf(t.err) == driver.UnknownTopicOrPartition:
		case t.err != nil:
			described[name] = driver.Topic{Err: about(name, describe(fmt.Sprintf("describe topic %q", name), t.err))}
		default:
			topic := driver.Topic{ID: t.id, ClusterID: t.clusterID, Partitions: len(t.partitions)}
			for _, p := range t.partitions {
				if p.Leader < 0 {
					topic.Leaderless = append(topic.Leaderless, p.Partition)
				}
			}
			described[name] = topic
		}
	}
	return described, nil
}

func (c cluster) CreateTopic(ctx context.Context, name string, partitions int, config map[string]string) error {
	// Looking first needs no right to create.
	counts, err := c.Topics(ctx, name)
	if err != nil || counts[name] > 0 {
		return err
	}
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(min(partitions, 1<<31-1)), ReplicationFactor: -1}
	for key, value := range config {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	_, err = ask(ctx, c.client, fmt.Sprintf("create topic %q", name), func(ctx context.Context) (struct{}, error) {
		req := kmsg.NewPtrCreateTopicsRequest()
		req.Topics = []kmsg.CreateTopicsRequestTopic{topic}
		resp, err := req.RequestWith(ctx, c.client)
		if err == nil && len(resp.Topics) > 0 {
			err = brokerError(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
		}
		if errors.Is(err, kerr.TopicAlreadyExists) {
			err = nil
		}
		return struct{}{}, err
	})
	for err == nil {
		if counts, err = c.Topics(ctx, name); counts[name] > 0 {
			break
		}
		await.Sleep(ctx, 20*time.Millisecond) // the next look reports why it was cut short
	}
	return err
}

func (c cluster) TopicConfig(ctx context.Context, name string) (map[string]string, error) {
	return c.client.topicConfig(ctx, name)
}

func (c *client) topicConfig(ctx context.Context, name string) (map[string]string, error) {
	if err := shared.CheckTopic(name); err != nil {
		return nil, err
	}
	return ask(ctx, c, fmt.Sprintf("read the settings of topic %q", name), func(ctx context.Context) (map[string]string, error) {
		settings, err := config(ctx, c, kmsg.ConfigResourceTypeTopic, name)
		values := map[string]string{}
		for name, setting := range settings {
			values[name] = setting.Value
		}
		return values, err
	})
}

// config asks once for the settings of a resource.
func config(ctx context.Context, broker kmsg.Requestor, kind kmsg.ConfigResourceType, name string) (map[string]driver.Setting, error) {
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}
	resp, err := req.RequestWith(ctx, broker)
	if err != nil {
		return nil, err
	}
	settings := map[string]driver.Setting{}
	for _, r := range resp.Resources {
		if err := brokerError(r.ErrorCode, r.ErrorMessage); err != nil {
			return nil, err
		}
		for _, entry := range r.Configs {
			settings[entry.Name] = driver.Setting{Value: deref(entry.Value), Own: entry.Source == kmsg.ConfigSourceGroupConfig}
		}
	}
	return settings, nil
}
