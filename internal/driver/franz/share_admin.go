package franz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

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
					if p.ErrorCode != 0 || p.StartOffset < 0 { // trouble with one partition only leaves it out
						continue
					}
					name := driver.SharePartition{TopicPartition: listener.TopicPartition{Topic: t.Topic, Partition: p.Partition}, TopicID: t.TopicID}
					offsets = append(offsets, driver.ShareOffset{SharePartition: name, Start: p.StartOffset, Lag: max(p.Lag, driver.None)})
				}
			}
		}
		if noShareGroup(err) {
			return nil, nil
		}
		return offsets, err
	})
}

func (c *shareConsumer) GroupConfig(ctx context.Context, group string) (map[string]driver.Setting, error) {
	return c.client.config(ctx, kmsg.ConfigResourceTypeGroupConfig, group, fmt.Sprintf("group %q", group))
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
	broker, err := ask(ctx, c.client, "list the brokers", func(ctx context.Context) (string, error) {
		resp, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, c.client)
		if err != nil {
			return "", err
		}
		if len(resp.Brokers) == 0 {
			return "", kerr.BrokerNotAvailable
		}
		return strconv.Itoa(int(resp.Brokers[0].NodeID)), nil
	})
	if err != nil {
		return nil, err
	}
	return c.client.config(ctx, kmsg.ConfigResourceTypeBroker, broker, "broker "+broker)
}
