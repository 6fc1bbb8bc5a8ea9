package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/client"
	"github.com/harken/harken/listener"
)

// A Member is one consumer of a group.
type Member struct {
	ID, Host   string
	Partitions []listener.TopicPartition
}

// Groups returns the names of the consumer groups, sorted.
func (c *Cluster) Groups(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	result, err := c.conn.Admin.ListConsumerGroups(ctx)
	if err := errors.Join(err, errors.Join(result.Errors...)); err != nil {
		return nil, c.failed("listing groups", err)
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
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	doing := fmt.Sprintf("describing group %q", group)
	result, err := c.conn.Admin.DescribeConsumerGroups(ctx, []string{group})
	if err != nil {
		return nil, c.failed(doing, err)
	}
	var members []Member
	for _, g := range result.ConsumerGroupDescriptions {
		if code := g.Error.Code(); code != kafka.ErrNoError && code != kafka.ErrGroupIDNotFound {
			return nil, c.failed(doing, g.Error)
		}
		for _, m := range g.Members {
			member := Member{ID: m.ConsumerID, Host: m.Host}
			for _, p := range m.Assignment.TopicPartitions {
				member.Partitions = append(member.Partitions, ours(p))
			}
			members = append(members, member)
		}
	}
	return members, nil
}

// Committed returns every offset that a group has committed.
func (c *Cluster) Committed(ctx context.Context, group string) (map[listener.TopicPartition]client.Offset, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	result, err := c.conn.Admin.ListConsumerGroupOffsets(ctx, []kafka.ConsumerGroupTopicPartitions{{Group: group}})
	offsets := map[listener.TopicPartition]client.Offset{}
	if codeOf(err) == kafka.ErrGroupIDNotFound {
		return offsets, nil
	}
	for _, g := range result.ConsumerGroupsTopicPartitions {
		for _, p := range g.Partitions {
			err = cmp.Or(err, p.Error)
			if p.Offset >= 0 {
				offsets[ours(p)] = client.Offset{TopicPartition: ours(p), Offset: int64(p.Offset), Metadata: *cmp.Or(p.Metadata, new(""))}
			}
		}
	}
	if err != nil {
		return nil, c.failed(fmt.Sprintf("reading the offsets of group %q", group), err)
	}
	return offsets, nil
}

// Commit sets offsets of a group. The broker refuses if the group has members.
func (c *Cluster) Commit(ctx context.Context, group string, offsets ...client.Offset) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	request := kafka.ConsumerGroupTopicPartitions{Group: group}
	for _, o := range offsets {
		p := theirs(o.TopicPartition)
		p.Offset, p.Metadata = kafka.Offset(o.Offset), &o.Metadata
		request.Partitions = append(request.Partitions, p)
	}
	result, err := c.conn.Admin.AlterConsumerGroupOffsets(ctx, []kafka.ConsumerGroupTopicPartitions{request})
	for _, g := range result.ConsumerGroupsTopicPartitions {
		for _, p := range g.Partitions {
			err = cmp.Or(err, p.Error)
		}
	}
	if codeOf(err) == kafka.ErrUnknownMemberID {
		return fmt.Errorf("group %q is running; stop its consumers first: %w", group, err)
	}
	if err != nil {
		return c.failed(fmt.Sprintf("committing for group %q", group), err)
	}
	return nil
}
