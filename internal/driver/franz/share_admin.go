package franz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

var errNoShareGroups error = &driver.Error{Class: driver.Misconfigured, Err: errors.New(
	"the cluster does not offer share groups whose locks can be renewed; use Kafka 4.2 or later, and after an upgrade " +
		"run `kafka-features.sh upgrade --feature share.version=1`, or use a consumer group")}

// renewalVersion is the first version of ShareFetch and ShareAcknowledge that renews locks.
const renewalVersion = 2

func (c *shareConsumer) CheckShareGroups(ctx context.Context) error {
	resp, err := ask(ctx, c.client, "ask what the broker offers", func(ctx context.Context) (*kmsg.ApiVersionsResponse, error) {
		req := kmsg.NewPtrApiVersionsRequest()
		req.ClientSoftwareName, req.ClientSoftwareVersion = "harken", "1"
		return req.RequestWith(ctx, c.client)
	})
	if err != nil {
		return err
	}
	renews := slices.ContainsFunc(resp.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool {
		return k.ApiKey == kmsg.ShareAcknowledge.Int16() && k.MaxVersion >= renewalVersion
	})
	if !renews { // whether share.version is set shows at the first heartbeat
		return errNoShareGroups
	}
	return nil
}

func (c *shareConsumer) ShareGroups(ctx context.Context) ([]string, error) {
	return c.client.groups(ctx, "share")
}

// noShareGroup reports whether err says that there is no such share group, or can be none.
func noShareGroup(err error) bool {
	return codeOf(err) == driver.GroupIDNotFound || errors.Is(err, kerr.UnsupportedVersion) || brokerTooOld(err)
}

func (c *shareConsumer) ShareMembers(ctx context.Context, group string) ([]driver.Member, error) {
	return askGroup(ctx, c.client, group, "describe", func(ctx context.Context, g *coordinator) (members []driver.Member, _ error) {
		resp, err := (&kmsg.ShareGroupDescribeRequest{GroupIDs: []string{group}}).RequestWith(ctx, g)
		if err == nil && len(resp.Groups) > 0 {
			err = brokerError(resp.Groups[0].ErrorCode, resp.Groups[0].ErrorMessage)
			for _, m := range resp.Groups[0].Members {
				topics := map[string][]int32{}
				for _, t := range m.Assignment.TopicPartitions {
					topics[t.Topic] = t.Partitions
				}
				delete(topics, "") // a broker may give only a topic's id
				members = append(members, driver.Member{ID: m.MemberID, ClientID: m.ClientID, Host: m.ClientHost, Partitions: partitionList(topics)})
			}
		}
		if noShareGroup(err) {
			return nil, nil
		}
		return members, err
	})
}

func (c *shareConsumer) ShareOffsets(ctx context.Context, group string) ([]driver.ShareOffset, error) {
	return askGroup(ctx, c.client, group, "read the offsets of", func(ctx context.Context, g *coordinator) (offsets []driver.ShareOffset, _ error) {
		req := &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}}}
		resp, err := req.RequestWith(ctx, g)
		if err == nil && len(resp.Groups) > 0 {
			err = brokerError(resp.Groups[0].ErrorCode, resp.Groups[0].ErrorMessage)
			for _, t := range resp.Groups[0].Topics {
				for _, p := range t.Partitions {
					if p.ErrorCode == 0 && p.StartOffset < 0 {
						continue
					}
					name := driver.SharePartition{TopicPartition: listener.TopicPartition{Topic: t.Topic, Partition: p.Partition}, TopicID: t.TopicID}
					offsets = append(offsets, driver.ShareOffset{SharePartition: name, Start: p.StartOffset, Lag: max(p.Lag, driver.None), Unknown: p.ErrorCode != 0})
				}
			}
		}
		if noShareGroup(err) {
			return nil, nil
		}
		return offsets, err
	})
}

var errSettingsSpread = errors.New("not every broker has the group's latest settings yet")

// GroupConfig asks every broker, since each leader goes by the settings that it has.
func (c *shareConsumer) GroupConfig(ctx context.Context, group string) (map[string]driver.Setting, error) {
	return ask(ctx, c.client, fmt.Sprintf("read the settings of group %q", group), func(ctx context.Context) (agreed map[string]driver.Setting, _ error) {
		brokers, err := c.client.brokers(ctx)
		if err != nil {
			return nil, err
		}
		answers, errs := make([]map[string]driver.Setting, len(brokers)), make([]error, len(brokers))
		var wg sync.WaitGroup
		for i, id := range brokers {
			wg.Go(func() {
				answers[i], errs[i] = config(ctx, c.client.Broker(int(id)), kmsg.ConfigResourceTypeGroupConfig, group)
			})
		}
		wg.Wait()
		for i, settings := range answers {
			if errs[i] != nil {
				continue
			}
			for name, s := range agreed { // brokers of two releases know different names
				if other, ok := settings[name]; ok && other.Own != s.Own {
					return nil, errSettingsSpread
				}
			}
			agreed = settings
		}
		if agreed == nil {
			return nil, errs[0]
		}
		return agreed, nil
	})
}

// brokers returns the ids of the cluster's brokers, of which there is at least one.
func (c *client) brokers(ctx context.Context) (ids []int32, _ error) {
	resp, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, b := range resp.Brokers {
		ids = append(ids, b.NodeID)
	}
	if ids == nil {
		return nil, kerr.BrokerNotAvailable
	}
	return ids, nil
}

func (c *shareConsumer) SetGroupConfig(ctx context.Context, group string, values map[string]string) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group}
	for name, value := range values {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value})
	}
	_, err := ask(ctx, c.client, fmt.Sprintf("change the settings of group %q", group), func(ctx context.Context) (struct{}, error) {
		resp, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}).RequestWith(ctx, c.client)
		if err == nil && len(resp.Resources) > 0 {
			err = brokerError(resp.Resources[0].ErrorCode, resp.Resources[0].ErrorMessage)
		}
		return struct{}{}, err
	})
	return err
}

func (c *shareConsumer) BrokerConfig(ctx context.Context) (map[string]driver.Setting, error) {
	return ask(ctx, c.client, "read a broker's settings", func(ctx context.Context) (map[string]driver.Setting, error) {
		brokers, err := c.client.brokers(ctx)
		if err != nil {
			return nil, err
		}
		return config(ctx, c.client, kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(brokers[0])))
	})
}
