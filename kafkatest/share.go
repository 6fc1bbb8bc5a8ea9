package kafkatest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// An Ack is what a member of a share group has told the broker of one offset.
type Ack struct {
	Topic     string // "" if it has been deleted since
	Partition int32
	Offset    int64
	Type      AckType
}

// An AckType says what becomes of a record of a share group.
type AckType int8

// The types of ack.
const (
	Gap     AckType = iota // the offset has no record
	Accept                 // the record is finished
	Release                // it is to be delivered again
	Reject                 // it is to be archived; a Harken container never sends this
	Renew                  // its lock starts again
)

// String returns the constant's name.
func (t AckType) String() string {
	if t < Gap || t > Renew {
		return "AckType(" + strconv.Itoa(int(t)) + ")"
	}
	return [...]string{"Gap", "Accept", "Release", "Reject", "Renew"}[t]
}

// Acks returns the acks of a share group, applied or not, in the order in which they
// reached [Broker.Addrs].
func (b *Broker) Acks(group string) (acks []Ack) {
	b.t.Helper()
	b.do(fmt.Sprintf("list the acks of group %q", group), func(ctx context.Context) error {
		sent := b.proxy.Acks(group)
		topics, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, b.client)
		if err != nil {
			return err
		}
		names := map[[16]byte]string{}
		for _, t := range topics.Topics {
			names[t.TopicID] = *t.Topic
		}
		for _, a := range sent {
			for offset := a.First; offset <= a.Last; offset++ {
				acks = append(acks, Ack{names[a.TopicID], a.Partition, offset, AckType(a.Type)})
			}
		}
		return nil
	})
	return acks
}

// SetShareLimits sets how long a share group's locks last, and after how many deliveries
// a record is archived. Kafka's defaults are 30 s and 5. The in-process broker applies
// them to all its groups. A real one takes only values within its own limits, and
// Kafka 4.2 only 5 deliveries.
func (b *Broker) SetShareLimits(group string, lock time.Duration, deliveries int) {
	b.t.Helper()
	b.do(fmt.Sprintf("set the limits of share group %q", group), func(ctx context.Context) error {
		if lock < time.Millisecond || deliveries < 2 {
			return errors.New("a lock lasts at least 1 ms, and a record has at least 2 deliveries")
		}
		set := func(kind kmsg.ConfigResourceType, name, prefix string) error {
			values := []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: prefix + "share.record.lock.duration.ms", Value: new(strconv.FormatInt(lock.Milliseconds(), 10))}}
			if b.fake != nil || deliveries != 5 {
				values = append(values, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: prefix + "share.delivery.count.limit", Value: new(strconv.Itoa(deliveries))})
			}
			resp, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
				{ResourceType: kind, ResourceName: name, Configs: values},
			}}).RequestWith(ctx, b.client)
			if err != nil {
				return err
			}
			return explain(kerr.ErrorForCode(resp.Resources[0].ErrorCode), *cmp.Or(resp.Resources[0].ErrorMessage, new("")))
		}
		err := set(kmsg.ConfigResourceTypeGroupConfig, group, "")
		if err == nil && b.fake != nil { // kfake stores a group's values, but goes by the broker's
			err = set(kmsg.ConfigResourceTypeBroker, "", "group.")
		}
		return err
	})
}

// shareOffset returns the offset before which a share group has finished every record of
// a partition, or -1. A broker without share groups, and a consumer group, have none.
func (b *Broker) shareOffset(ctx context.Context, group, topic string, partition int32) int64 {
	// The broker stores the offset late, but its lag is current. So the end is read first.
	ends, _ := b.admin.ListEndOffsets(ctx, topic)
	resp, err := (&kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}}}).RequestWith(ctx, b.client)
	if err != nil || len(resp.Groups) == 0 {
		return -1
	}
	for _, t := range resp.Groups[0].Topics {
		for _, p := range t.Partitions {
			if t.Topic != topic || p.Partition != partition || p.ErrorCode != 0 {
				continue
			}
			if end, ok := ends.Lookup(topic, partition); ok && p.Lag == 0 {
				return max(p.StartOffset, end.Offset)
			}
			return p.StartOffset
		}
	}
	return -1
}
