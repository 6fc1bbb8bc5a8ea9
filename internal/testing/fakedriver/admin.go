package fakedriver

import (
	"context"
	"maps"
	"slices"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

func (c *consumer) Ping(ctx context.Context) error {
	return c.ask(ctx, func() error { return nil })
}

func (c *consumer) Topics(ctx context.Context, names ...string) (map[string]int, error) {
	counts := map[string]int{}
	return counts, c.ask(ctx, func() error {
		for name, t := range c.k.topics {
			if len(names) == 0 || slices.Contains(names, name) {
				counts[name] = len(t.logs)
			}
		}
		return nil
	})
}

func (c *consumer) DescribeTopics(ctx context.Context, names ...string) (map[string]driver.Topic, error) {
	topics := map[string]driver.Topic{}
	return topics, c.ask(ctx, func() error {
		for _, name := range names {
			if t := c.k.topics[name]; t != nil {
				topics[name] = driver.Topic{ID: t.id, Partitions: len(t.logs)}
			}
		}
		return nil
	})
}

func (c *consumer) TopicConfig(ctx context.Context, name string) (map[string]string, error) {
	config := map[string]string{}
	return config, c.ask(ctx, func() error {
		if c.k.topics[name] == nil {
			return Refusal(driver.UnknownTopicOrPartition, name)
		}
		maps.Copy(config, c.k.topics[name].config)
		return nil
	})
}

func (c *consumer) CreateTopic(ctx context.Context, name string, partitions int, config map[string]string) error {
	return c.ask(ctx, func() error {
		c.k.createTopic(name, partitions, config)
		c.k.wake()
		return nil
	})
}

func (c *consumer) OffsetsAt(ctx context.Context, at int64, ps []listener.TopicPartition) ([]int64, error) {
	return query(ctx, c, OffsetsAt, ps, func(p listener.TopicPartition) (int64, error) {
		log, exists := c.k.log(p)
		if !exists {
			return 0, Refusal(driver.UnknownTopicOrPartition, p.Topic)
		}
		if i := slices.IndexFunc(log, func(m driver.Message) bool { return m.Timestamp.UnixMilli() >= at }); i >= 0 && at != driver.Latest {
			return int64(i), nil
		}
		return int64(len(log)), nil
	})
}

// HighWatermarks are the ends, since a transaction is never seen open.
func (c *consumer) HighWatermarks(ctx context.Context, ps []listener.TopicPartition) ([]int64, error) {
	return c.OffsetsAt(ctx, driver.Latest, ps)
}

func (c *consumer) Groups(ctx context.Context) (names []string, err error) {
	err = c.ask(ctx, func() error {
		for _, name := range slices.Sorted(maps.Keys(c.k.groups)) {
			if g := c.k.groups[name]; len(g.members)+len(g.offsets) > 0 {
				names = append(names, name)
			}
		}
		return nil
	})
	return names, err
}

func (c *consumer) Members(ctx context.Context, group string) (members []driver.Member, err error) {
	err = c.ask(ctx, func() error {
		for _, m := range c.k.group(group).members {
			members = append(members, driver.Member{
				ID: m.name.String(), InstanceID: m.instance, ClientID: m.clientID, Host: m.name.Process, Partitions: m.assignment(),
			})
		}
		return nil
	})
	return members, err
}

func (c *consumer) GroupOffsets(ctx context.Context, group string) (offsets []driver.Offset, err error) {
	err = c.ask(ctx, func() error {
		offsets = slices.Collect(maps.Values(c.k.group(group).offsets))
		return nil
	})
	return offsets, err
}

func (c *consumer) SetGroupOffsets(ctx context.Context, group string, offsets []driver.Offset) error {
	return c.ask(ctx, func() error {
		if len(c.k.group(group).members) > 0 {
			return Refusal(driver.UnknownMemberID, "")
		}
		return c.k.group(group).store(c.name, offsets, nil)
	})
}
