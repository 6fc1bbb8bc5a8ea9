//go:build cgo

package rdkafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
)

// askAdmin is ask for a call of the admin client. Unlike the binding's other
// queries, those can be interrupted, so closing does not wait for them.
func askAdmin[T any](ctx context.Context, c *consumer, doing string, query func(context.Context, kafka.AdminOptionRequestTimeout) (T, error)) (T, error) {
	return ask(ctx, c.client, doing, func(ms int) (T, error) {
		ctx, cancel := c.untilClosed(ctx)
		defer cancel()
		return query(ctx, requestTimeout(ms))
	})
}

// askCoordinator is askAdmin for a call that goes to a group's coordinator.
//
// If such a call times out before the coordinator is reached, librdkafka 2.15.1
// aborts the process once it is: https://github.com/confluentinc/librdkafka/issues/4605.
// So the call is made only when a broker has just answered, and with the longest
// timeout that librdkafka allows. The caller's context still ends the wait.
func askCoordinator[T any](ctx context.Context, c *consumer, doing string, query func(context.Context, kafka.AdminOptionRequestTimeout) (T, error)) (T, error) {
	return askAdmin(ctx, c, doing, func(ctx context.Context, timeout kafka.AdminOptionRequestTimeout) (none T, _ error) {
		if _, err := c.admin.DescribeCluster(ctx, timeout); err != nil {
			return none, err
		}
		return query(ctx, kafka.SetAdminRequestTimeout(time.Hour))
	})
}

// untilClosed returns a context that also ends when closing begins.
func (c *client) untilClosed(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}

func requestTimeout(ms int) kafka.AdminOptionRequestTimeout {
	return kafka.SetAdminRequestTimeout(time.Duration(ms) * time.Millisecond)
}

// errorUnless returns e, or nil if e is no error or has one of the given codes.
func errorUnless(e kafka.Error, harmless ...kafka.ErrorCode) error {
	if e.Code() == kafka.ErrNoError || slices.Contains(harmless, e.Code()) {
		return nil
	}
	return e
}

func (c *consumer) Groups(ctx context.Context) ([]string, error) {
	return askAdmin(ctx, c, "list groups", func(ctx context.Context, timeout kafka.AdminOptionRequestTimeout) ([]string, error) {
		result, err := c.admin.ListConsumerGroups(ctx, timeout)
		var names []string
		for _, g := range result.Valid {
			names = append(names, g.GroupID)
		}
		slices.Sort(names)
		return slices.Compact(names), cmp.Or(err, cmp.Or(result.Errors...))
	})
}

func (c *consumer) Members(ctx context.Context, group string) ([]driver.Member, error) {
	doing := fmt.Sprintf("describe group %q", group)
	return askCoordinator(ctx, c, doing, func(ctx context.Context, timeout kafka.AdminOptionRequestTimeout) ([]driver.Member, error) {
		result, err := c.admin.DescribeConsumerGroups(ctx, []string{group}, timeout)
		var members []driver.Member
		for _, g := range result.ConsumerGroupDescriptions {
			err = errorUnless(g.Error, kafka.ErrGroupIDNotFound)
			for _, m := range g.Members {
				// Under the consumer protocol, a broker may give only a topic's id.
				named := slices.DeleteFunc(m.Assignment.TopicPartitions, func(p kafka.TopicPartition) bool { return *p.Topic == "" })
				members = append(members, driver.Member{
					ID: m.ConsumerID, InstanceID: m.GroupInstanceID, ClientID: m.ClientID, Host: m.Host, Partitions: partitionsIn(named),
				})
			}
		}
		return members, err
	})
}

func (c *consumer) GroupOffsets(ctx context.Context, group string) ([]driver.Offset, error) {
	doing := fmt.Sprintf("read the offsets of group %q", group)
	return askCoordinator(ctx, c, doing, func(ctx context.Context, timeout kafka.AdminOptionRequestTimeout) ([]driver.Offset, error) {
		result, err := c.admin.ListConsumerGroupOffsets(ctx, []kafka.ConsumerGroupTopicPartitions{{Group: group}}, timeout)
		if codeOf(err) == kafka.ErrGroupIDNotFound {
			return nil, nil
		}
		var offsets []driver.Offset
		for _, g := range result.ConsumerGroupsTopicPartitions {
			err = firstError(g.Partitions, err)
			for _, p := range g.Partitions {
				if p.Offset >= 0 {
					offsets = append(offsets, offsetIn(p))
				}
			}
		}
		return offsets, err
	})
}

func (c *consumer) SetGroupOffsets(ctx context.Context, group string, offsets []driver.Offset) error {
	if len(offsets) == 0 {
		return nil
	}
	request := []kafka.ConsumerGroupTopicPartitions{{Group: group, Partitions: offsetsOut(offsets)}}
	doing := fmt.Sprintf("commit for group %q", group)
	_, err := askCoordinator(ctx, c, doing, func(ctx context.Context, timeout kafka.AdminOptionRequestTimeout) (struct{}, error) {
		result, err := c.admin.AlterConsumerGroupOffsets(ctx, request, timeout)
		for _, g := range result.ConsumerGroupsTopicPartitions {
			err = firstError(g.Partitions, err)
		}
		return struct{}{}, err
	})
	return err
}
