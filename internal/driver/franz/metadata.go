package franz

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
)

// request sends req, and returns its response as the type R that it has.
func request[R kmsg.Response](ctx context.Context, to kmsg.Requestor, req kmsg.Request) (R, error) {
	answer, err := to.Request(ctx, req)
	resp, _ := answer.(R) // it is nil after an error
	return resp, err
}

// topicMetadata is what a broker says of a topic. The zero value has no partitions.
type topicMetadata struct {
	id         driver.TopicID
	clusterID  string
	partitions []kmsg.MetadataResponseTopicPartition // in order
	err        error
}

// leaderOf returns the leader of a partition, and its epoch.
func (t topicMetadata) leaderOf(partition int32) (leader, epoch int32, err error) {
	switch {
	case t.err != nil:
		return 0, 0, t.err
	case partition < 0 || int(partition) >= len(t.partitions):
		return 0, 0, fmt.Errorf("the topic has %d partitions: %w", len(t.partitions), kerr.UnknownTopicOrPartition)
	case t.partitions[partition].Leader < 0:
		return 0, 0, kerr.LeaderNotAvailable
	}
	return t.partitions[partition].Leader, t.partitions[partition].LeaderEpoch, nil
}

// metadata asks a broker about the named topics, or about all if names is nil.
func (c *client) metadata(ctx context.Context, names []string) (map[string]topicMetadata, error) {
	req := kmsg.NewPtrMetadataRequest()
	if names != nil {
		req.Topics = []kmsg.MetadataRequestTopic{}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, c)
	if err != nil {
		return nil, err
	}
	topics := make(map[string]topicMetadata, len(resp.Topics))
	for _, t := range resp.Topics {
		if t.Topic != nil {
			slices.SortFunc(t.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return int(a.Partition - b.Partition) })
			topics[*t.Topic] = topicMetadata{t.TopicID, *cmp.Or(resp.ClusterID, new("")), t.Partitions, kerr.ErrorForCode(t.ErrorCode)}
		}
	}
	return topics, nil
}
