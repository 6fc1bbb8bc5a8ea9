package kafkatest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Read returns what a read_committed consumer could read of a topic now, by
// partition and then by offset.
func (b *Broker) Read(topic string) (records []Record) {
	b.t.Helper()
	b.do(fmt.Sprintf("read %q", topic), func(ctx context.Context) error {
		return until(ctx, func() (err error) {
			records, err = b.read(ctx, topic)
			return err
		})
	})
	return records
}

// WaitRecords waits until the topic exists and [Broker.Read] gives at least n
// records, and returns them all.
func (b *Broker) WaitRecords(topic string, n int) (records []Record) {
	b.t.Helper()
	b.wait(fmt.Sprintf("wait for %d records in %q", n, topic), func(ctx context.Context) (err error) {
		records, err = b.read(ctx, topic)
		switch {
		case errors.Is(err, errNoTopic):
			return pendingError("the topic does not exist")
		case err == nil && len(records) < n:
			return pendingError(fmt.Sprintf("it has %d", len(records)))
		}
		return err
	})
	return records
}

func (b *Broker) read(ctx context.Context, topic string) ([]Record, error) {
	meta, err := describeTopic(ctx, b.client, topic)
	if err != nil {
		return nil, err
	}
	starts, err := listed(b.admin.ListStartOffsets(ctx, topic))
	if err != nil {
		return nil, err
	}
	ends, err := listed(b.admin.ListCommittedOffsets(ctx, topic))
	if err != nil {
		return nil, err
	}
	slices.SortFunc(meta.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })

	var records []Record
	for _, p := range meta.Partitions {
		for at := starts[topic][p.Partition].Offset; at < ends[topic][p.Partition].Offset; {
			fetched, next, err := b.fetch(ctx, meta, p, at)
			if err != nil {
				return nil, err
			}
			if next <= at { // compaction has removed the rest
				break
			}
			for _, r := range fetched {
				records = append(records, recordOf(r))
			}
			at = next
		}
	}
	return records, nil
}

// fetch makes one request. Unlike a consumer it tells how far it got past
// aborted records and markers, and so when the end is reached.
func (b *Broker) fetch(ctx context.Context, topic kmsg.MetadataResponseTopic, p kmsg.MetadataResponseTopicPartition, at int64) ([]*kgo.Record, int64, error) {
	if p.Leader < 0 {
		return nil, 0, kerr.LeaderNotAvailable
	}
	part := kmsg.NewFetchRequestTopicPartition()
	part.Partition, part.FetchOffset, part.PartitionMaxBytes = p.Partition, at, 8<<20
	req := kmsg.NewFetchRequest()
	req.ReplicaID, req.SessionEpoch, req.IsolationLevel = -1, -1, 1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: *topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	resp, err := req.RequestWith(ctx, b.client.Broker(int(p.Leader)))
	if err != nil {
		return nil, 0, err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return nil, 0, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, 0, pendingError("the broker's answer lacks a partition")
	}
	opts := kgo.ProcessFetchPartitionOpts{Topic: *topic.Topic, Partition: p.Partition, Offset: at, IsolationLevel: kgo.ReadCommitted()}
	fetched, next := kgo.ProcessFetchPartition(opts, &resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	return fetched.Records, next, fetched.Err
}
