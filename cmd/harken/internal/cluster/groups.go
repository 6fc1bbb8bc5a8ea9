package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A Member is one consumer of a group.
type Member struct {
	ID, Host   string
	Partitions []listener.TopicPartition
}

// Groups returns the names of the consumer groups, sorted.
func (c *Cluster) Groups(ctx context.Context) ([]string, error) {
	var result kafka.ListConsumerGroupsResult
	err := c.ask(ctx, "listing groups", func(ctx context.Context) (err error) {
		result, err = c.conn.Admin.ListConsumerGroups(ctx)
		return cmp.Or(err, cmp.Or(result.Errors...))
	})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, g := range result.Valid {
		names = append(names, g.GroupID)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Members returns the members of a group. One that does not exist has none.
func (c *Cluster) Members(ctx context.Context, group string) ([]Member, error) {
	var described []kafka.MemberDescription
	err := c.ask(ctx, fmt.Sprintf("describing group %q", group), func(ctx context.Context) error {
		result, err := c.conn.Admin.DescribeConsumerGroups(ctx, []string{group})
		for _, g := range result.ConsumerGroupDescriptions {
			described, err = g.Members, unless(g.Error, kafka.ErrGroupIDNotFound)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	members := make([]Member, len(described))
	for i, m := range described {
		members[i] = Member{ID: m.ConsumerID, Host: m.Host}
		for _, p := range m.Assignment.TopicPartitions {
			// Under the consumer protocol, a broker may give only a topic's id.
			if *p.Topic != "" {
				members[i].Partitions = append(members[i].Partitions, ours(p))
			}
		}
	}
	return members, nil
}

// Committed returns every offset that a group has committed.
func (c *Cluster) Committed(ctx context.Context, group string) (map[listener.TopicPartition]driver.Offset, error) {
	var ps []kafka.TopicPartition
	err := c.ask(ctx, fmt.Sprintf("reading the offsets of group %q", group), func(ctx context.Context) error {
		result, err := c.conn.Admin.ListConsumerGroupOffsets(ctx, []kafka.ConsumerGroupTopicPartitions{{Group: group}})
		if codeOf(err) == kafka.ErrGroupIDNotFound {
			err = nil
		}
		ps, err = partitionsOf(result.ConsumerGroupsTopicPartitions, err)
		return err
	})
	if err != nil {
		return nil, err
	}
	offsets := map[listener.TopicPartition]driver.Offset{}
	for _, p := range ps {
		if p.Offset >= 0 {
			offsets[ours(p)] = driver.Offset{TopicPartition: ours(p), Offset: int64(p.Offset), Metadata: *cmp.Or(p.Metadata, new(""))}
		}
	}
	return offsets, nil
}

// Commit sets offsets of a group. The broker refuses if the group has members.
func (c *Cluster) Commit(ctx context.Context, group string, offsets ...driver.Offset) error {
	request := kafka.ConsumerGroupTopicPartitions{Group: group}
	for _, o := range offsets {
		p := theirs(o.TopicPartition)
		p.Offset, p.Metadata = kafka.Offset(o.Offset), &o.Metadata
		request.Partitions = append(request.Partitions, p)
	}
	err := c.ask(ctx, fmt.Sprintf("committing for group %q", group), func(ctx context.Context) error {
		result, err := c.conn.Admin.AlterConsumerGroupOffsets(ctx, []kafka.ConsumerGroupTopicPartitions{request})
		_, err = partitionsOf(result.ConsumerGroupsTopicPartitions, err)
		return err
	})
	if codeOf(err) == kafka.ErrUnknownMemberID {
		return fmt.Errorf("group %q is running; stop its consumers first (%w)", group, err)
	}
	return err
}

// partitionsOf returns the partitions of an answer, and the first error of the
// call or of any partition.
func partitionsOf(answer []kafka.ConsumerGroupTopicPartitions, err error) ([]kafka.TopicPartition, error) {
	var ps []kafka.TopicPartition
	for _, g := range answer {
		for _, p := range g.Partitions {
			ps, err = append(ps, p), cmp.Or(err, p.Error)
		}
	}
	return ps, err
}
