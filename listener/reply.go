package listener

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/harken/harken/internal/failure/headers"
)

// The headers of a request, as Spring Kafka names them.
const (
	correlationHeader    = "kafka_correlationId"
	replyTopicHeader     = "kafka_replyTopic"
	replyPartitionHeader = "kafka_replyPartition"
)

// Reply sends m, as [Send] does, in answer to the request r. The request may come
// from package request or from Spring's ReplyingKafkaTemplate.
//
// The reply carries the request's correlation id. An empty Topic, a nil Partition
// and a nil Key are taken from the request: its reply topic, its reply partition
// and its key. A reply partition is not used for another topic than
// the one that the request names. If neither names a topic, Reply sends nothing
// and returns nil. A malformed header that it needs gives a [*DecodeError].
//
// Whoever can send requests chooses the topic, unless m.Topic is set.
func Reply(ctx context.Context, r *Record, m Message) error {
	asked, _ := r.Headers.Get(replyTopicHeader)
	if m.Topic == "" {
		if len(asked) == 0 {
			return nil
		}
		if m.Topic = headers.DecodeTopic(asked); m.Topic == "" {
			return &DecodeError{Err: errors.New("header " + replyTopicHeader + " is not a topic's name")}
		}
	}
	if b, _ := r.Headers.Get(replyPartitionHeader); b != nil && m.Partition == nil && (len(asked) == 0 || string(asked) == m.Topic) {
		if len(b) != 4 || b[0] >= 0x80 {
			return &DecodeError{Err: errors.New("header " + replyPartitionHeader + " is not a partition's number in 4 bytes")}
		}
		m.Partition = new(int32(binary.BigEndian.Uint32(b)))
	}
	if m.Key == nil {
		m.Key = r.Key
	}
	if id, _ := r.Headers.Get(correlationHeader); id != nil {
		others := slices.DeleteFunc(slices.Clone(m.Headers), func(h Header) bool { return h.Key == correlationHeader })
		m.Headers = slices.Concat(others, Headers{{Key: correlationHeader, Value: id}})
	}
	return Send(ctx, m)
}
