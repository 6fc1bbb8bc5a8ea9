package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// CreateTopic creates a topic and waits until it can be used. Each config is
// name=value, such as "max.message.bytes=1024" or "cleanup.policy=compact".
func (b *Broker) CreateTopic(topic string, partitions int, configs ...string) {
	b.t.Helper()
	b.do(fmt.Sprintf("create topic %q", topic), func(ctx context.Context) error {
		if err := checkPartitions(partitions); err != nil {
			return err
		}
		values := map[string]*string{}
		for _, c := range configs {
			name, value, ok := strings.Cut(c, "=")
			if !ok {
				return fmt.Errorf("config %q is not name=value", c)
			}
			values[name] = &value
		}
		if resp, err := b.admin.CreateTopic(ctx, int32(partitions), -1, values, topic); err != nil {
			return explain(err, resp.ErrMessage)
		}
		b.noteBatchBytes(topic, values["max.message.bytes"])
		return b.awaitPartitions(ctx, topic, partitions)
	})
}

// AddPartitions adds n partitions to a topic and waits until they can be used. A
// running container learns of them after topic.metadata.refresh.interval.ms,
// which is five minutes unless its Properties say otherwise.
func (b *Broker) AddPartitions(topic string, n int) {
	b.t.Helper()
	b.do(fmt.Sprintf("add partitions to %q", topic), func(ctx context.Context) error {
		if err := checkPartitions(n); err != nil {
			return err
		}
		meta, err := describeTopic(ctx, b.client, topic)
		if err != nil {
			return err
		}
		total := len(meta.Partitions) + n
		resps, err := b.admin.UpdatePartitions(ctx, total, topic)
		if err != nil {
			return err
		}
		if resp := resps[topic]; resp.Err != nil {
			return explain(resp.Err, resp.ErrMessage)
		}
		return b.awaitPartitions(ctx, topic, total)
	})
}

// DeleteTopic deletes a topic, if it exists.
func (b *Broker) DeleteTopic(topic string) {
	b.t.Helper()
	b.do(fmt.Sprintf("delete topic %q", topic), func(ctx context.Context) error {
		resp, err := b.admin.DeleteTopic(ctx, topic)
		if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return explain(err, resp.ErrMessage)
		}
		return b.onEveryBroker(ctx, func(broker kmsg.Requestor) error {
			_, err := describeTopic(ctx, broker, topic)
			switch {
			case errors.Is(err, errNoTopic):
				return nil
			case err == nil:
				return pendingError("a broker still has it")
			}
			return err
		})
	})
}

// DeleteRecords deletes a partition's records before an offset, as retention would.
func (b *Broker) DeleteRecords(topic string, partition int32, before int64) {
	b.t.Helper()
	b.do(fmt.Sprintf("delete records of %q [%d] before %d", topic, partition, before), func(ctx context.Context) error {
		var offsets kadm.Offsets
		offsets.AddOffset(topic, partition, before, -1)
		resps, err := b.admin.DeleteRecords(ctx, offsets)
		if err != nil {
			return err
		}
		return resps.Error()
	})
}

// Compact compacts every topic that has cleanup.policy=compact, which leaves
// gaps in its offsets. It fails after [Attach]: Kafka has no request for it.
func (b *Broker) Compact() {
	b.t.Helper()
	b.do("compact", func(context.Context) error {
		if b.fake == nil {
			return errors.New("a real cluster compacts when it chooses: use New, or make gaps with an aborted transaction")
		}
		b.fake.Compact()
		return nil
	})
}

const maxPartitions = 10_000

func checkPartitions(n int) error {
	if n < 1 || n > maxPartitions {
		return fmt.Errorf("%d partitions: ask for 1 to %d", n, maxPartitions)
	}
	return nil
}

// noteBatchBytes keeps Produce from building batches that the topic refuses.
func (b *Broker) noteBatchBytes(topic string, limit *string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.batchBytes, topic)
	if limit == nil {
		return
	}
	if n, err := strconv.ParseInt(*limit, 10, 32); err == nil {
		b.batchBytes[topic] = int32(n)
	}
}

var errNoTopic = errors.New("no such topic: create it with CreateTopic")

// describeTopic asks a broker, where the admin client would answer from its cache.
func describeTopic(ctx context.Context, broker kmsg.Requestor, topic string) (kmsg.MetadataResponseTopic, error) {
	req := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	resp, err := req.RequestWith(ctx, broker)
	switch {
	case err != nil:
		return kmsg.MetadataResponseTopic{}, err
	case len(resp.Topics) != 1 || resp.Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code:
		return kmsg.MetadataResponseTopic{}, errNoTopic
	}
	return resp.Topics[0], kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

// awaitPartitions waits until every broker knows n partitions, and their leaders serve them.
func (b *Broker) awaitPartitions(ctx context.Context, topic string, n int) error {
	err := b.onEveryBroker(ctx, func(broker kmsg.Requestor) error {
		meta, err := describeTopic(ctx, broker, topic)
		if errors.Is(err, errNoTopic) || err == nil && len(meta.Partitions) < n {
			return pendingError("a broker does not know all its partitions")
		}
		return err
	})
	if err != nil {
		return err
	}
	return until(ctx, func() error {
		ends, err := listed(b.admin.ListEndOffsets(ctx, topic))
		if err == nil && len(ends[topic]) < n {
			return pendingError("a partition has no leader")
		}
		return err
	})
}

// onEveryBroker waits until check passes on each live broker.
func (b *Broker) onEveryBroker(ctx context.Context, check func(kmsg.Requestor) error) error {
	return until(ctx, func() error {
		req := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
		resp, err := req.RequestWith(ctx, b.client)
		if err != nil {
			return err
		}
		for _, broker := range resp.Brokers {
			if err := check(b.client.Broker(int(broker.NodeID))); err != nil {
				return err
			}
		}
		return nil
	})
}

// listed folds the errors of single partitions into that of the call.
func listed(offsets kadm.ListedOffsets, err error) (kadm.ListedOffsets, error) {
	if err != nil {
		return nil, err
	}
	return offsets, offsets.Error()
}
