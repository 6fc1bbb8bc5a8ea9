package franz

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

func (c *consumer) Groups(ctx context.Context) ([]string, error) {
	// A group that has only been committed to has no protocol type.
	return c.client.groups(ctx, "consumer", "")
}

// groups returns the names of the groups that have one of the protocol types, sorted.
func (c *client) groups(ctx context.Context, protocolTypes ...string) ([]string, error) {
	return ask(ctx, c, "list groups", func(ctx context.Context) ([]string, error) {
		resp, err := kmsg.NewPtrListGroupsRequest().RequestWith(ctx, c)
		if err != nil {
			return nil, err
		}
		var names []string
		for _, g := range resp.Groups {
			if slices.Contains(protocolTypes, g.ProtocolType) {
				names = append(names, g.Group)
			}
		}
		slices.Sort(names)
		return slices.Compact(names), kerr.ErrorForCode(resp.ErrorCode)
	})
}

// askGroup is ask for a query to the coordinator of any group.
func askGroup[T any](ctx context.Context, c *client, group, doing string, query func(context.Context, *coordinator) (T, error)) (T, error) {
	return ask(ctx, c, fmt.Sprintf("%s group %q", doing, group), func(ctx context.Context) (T, error) {
		return query(ctx, &coordinator{client: c, group: group})
	})
}

func (c *consumer) Members(ctx context.Context, group string) ([]driver.Member, error) {
	return askGroup(ctx, c.client, group, "describe", func(ctx context.Context, g *coordinator) ([]driver.Member, error) {
		members, err := g.consumerMembers(ctx)
		if codeOf(err) == driver.GroupIDNotFound || errors.Is(err, kerr.UnsupportedVersion) || brokerTooOld(err) {
			members, err = g.classicMembers(ctx)
		}
		if codeOf(err) == driver.GroupIDNotFound {
			return nil, nil
		}
		return members, err
	})
}

func (c *coordinator) consumerMembers(ctx context.Context) (members []driver.Member, _ error) {
	resp, err := (&kmsg.ConsumerGroupDescribeRequest{Groups: []string{c.group}}).RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, g := range resp.Groups {
		err = brokerError(g.ErrorCode, g.ErrorMessage)
		for _, m := range g.Members {
			topics := map[string][]int32{}
			for _, t := range m.Assignment.TopicPartitions {
				topics[t.Topic] = t.Partitions
			}
			delete(topics, "") // a broker may give only a topic's id
			members = append(members, driver.Member{
				ID: m.MemberID, InstanceID: deref(m.InstanceID), ClientID: m.ClientID, Host: m.ClientHost, Partitions: partitionList(topics),
			})
		}
	}
	return members, err
}

func (c *coordinator) classicMembers(ctx context.Context) (members []driver.Member, _ error) {
	resp, err := (&kmsg.DescribeGroupsRequest{Groups: []string{c.group}}).RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, g := range resp.Groups {
		err = brokerError(g.ErrorCode, g.ErrorMessage)
		for _, m := range g.Members {
			topics, _ := kgo.ParseConsumerSyncAssignment(m.MemberAssignment) // it has none during a rebalance
			members = append(members, driver.Member{
				ID: m.MemberID, InstanceID: deref(m.InstanceID), ClientID: m.ClientID, Host: m.ClientHost, Partitions: partitionList(topics),
			})
		}
	}
	return members, err
}

func partitionList(topics map[string][]int32) []listener.TopicPartition {
	return slices.SortedFunc(maps.Keys(partitionSet(topics)), comparePartitions)
}

func (c *consumer) GroupOffsets(ctx context.Context, group string) ([]driver.Offset, error) {
	return askGroup(ctx, c.client, group, "read the offsets of", func(ctx context.Context, g *coordinator) ([]driver.Offset, error) {
		found, err := g.fetchOffsets(ctx, nil)
		return slices.DeleteFunc(slices.Collect(maps.Values(found)), func(o driver.Offset) bool { return o.Offset < 0 }), err
	})
}

func (c *consumer) SetGroupOffsets(ctx context.Context, group string, offsets []driver.Offset) error {
	_, err := askGroup(ctx, c.client, group, "commit for", func(ctx context.Context, g *coordinator) (struct{}, error) {
		return struct{}{}, g.commit(ctx, g, outsider(group), offsets)
	})
	return err
}
