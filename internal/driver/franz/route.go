package franz

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A route says where a partition is fetched from. It is looked up again after any error.
type route struct {
	known         bool
	topicID       driver.TopicID // stays while the route is not known
	leader, epoch int32
	follower      int32 // a replica in the client's rack
	followerUntil time.Time
}

func (r *route) source(now time.Time) int32 {
	if now.Before(r.followerUntil) {
		return r.follower
	}
	return r.leader
}

// lookupTimeout bounds a request for leaders or earliest offsets, so that a
// broker that hangs is soon passed over.
const lookupTimeout = 10 * time.Second

// findRoutes starts a request for the leaders of ps. The lock must be held.
func (f *fetcher) findRoutes(life context.Context, ps []*partition) {
	f.start(ps, func() func() {
		ctx, cancel := context.WithTimeout(life, lookupTimeout)
		defer cancel()
		names := make([]string, len(ps))
		for i, p := range ps {
			names[i] = p.Topic
		}
		topics, err := f.client.metadata(ctx, names)
		return func() {
			if err != nil {
				f.requestFailed("find the partitions' leaders", err, ps)
				return
			}
			for _, p := range ps {
				if !p.gone {
					f.setRoute(p, topics[p.Topic])
				}
			}
		}
	})
}

func (f *fetcher) setRoute(p *partition, topic topicMetadata) {
	if p.pinned.Differs(topic.id) {
		f.news.report(&driver.Error{Class: driver.Retriable, Topic: p.Topic, Err: fmt.Errorf(
			"topic %q was deleted and created again: its id was %v and is now %v", p.Topic, p.pinned, topic.id)})
		p.retryAt = time.Now().Add(f.errorBackOff)
		return
	}
	leader, epoch, err := topic.leaderOf(p.Partition)
	if err != nil {
		f.partitionFailed("find the leader of", err, p)
		return
	}
	if p.route.topicID.Differs(topic.id) {
		f.reset(p, earliest)
	}
	p.route = route{known: true, topicID: topic.id, leader: leader, epoch: epoch}
}

// findEarliest starts a request for the earliest offsets of ps. The lock must be held.
func (f *fetcher) findEarliest(life context.Context, leader int32, ps []*partition) {
	epochs := make(map[listener.TopicPartition]int32, len(ps))
	for _, p := range ps {
		epochs[p.TopicPartition] = p.route.epoch
	}
	f.start(ps, func() func() {
		ctx, cancel := context.WithTimeout(life, lookupTimeout)
		defer cancel()
		found, err := f.client.listOffsets(ctx, leader, epochs, driver.Earliest, f.isolationLevel())
		return func() {
			if err != nil {
				f.requestFailed(fmt.Sprintf("ask broker %d for earliest offsets", leader), err, ps)
				return
			}
			for _, p := range ps {
				switch a, ok := found[p.TopicPartition]; {
				case p.gone:
				case a.ErrorCode != 0:
					f.partitionFailed("find the earliest offset of", kerr.ErrorForCode(a.ErrorCode), p)
				case !ok || a.Offset < 0:
					f.partitionFailed("find the earliest offset of", kerr.OffsetNotAvailable, p)
				default:
					p.next = position{a.Offset, driver.None}
				}
			}
		}
	})
}

// requestFailed reports an error of a whole request, and has ps tried again.
func (f *fetcher) requestFailed(doing string, err error, ps []*partition) {
	f.news.report(describe(doing, err))
	for _, p := range ps {
		p.route.known, p.retryAt = false, time.Now().Add(min(f.errorBackOff, minMetadataAge))
	}
}

// leaderMoved lists the errors that a change of leader gives. They are not reported.
var leaderMoved = []error{
	kerr.NotLeaderForPartition, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch, kerr.OffsetNotAvailable,
	kerr.ReplicaNotAvailable, kerr.UnknownTopicID, kerr.InconsistentTopicID,
}

// partitionFailed has p tried again, by whatever route it has then.
func (f *fetcher) partitionFailed(doing string, err error, p *partition) {
	wait := min(f.errorBackOff, 100*time.Millisecond)
	if !slices.Contains(leaderMoved, err) {
		wait = f.errorBackOff
		err = describe(fmt.Sprintf("%s topic %q partition %d", doing, p.Topic, p.Partition), err)
		if f.news.report(about(p.Topic, err)) && driver.ClassOf(err) == driver.Rejected {
			f.missing()
		}
	}
	p.route.known, p.retryAt = false, time.Now().Add(wait)
}

// leaderLookups is how often a leader that knows a position's epoch is looked for.
const leaderLookups = 20

// leaderIsBehind acts on a leader whose epoch is earlier than that of p's position, and
// which therefore calls any offset out of range. It may be an old leader. If no newer one
// is found, the epoch came from another log, and the offset is tried without it.
func (f *fetcher) leaderIsBehind(p *partition) {
	if p.behind++; p.behind == leaderLookups {
		p.behind, p.next.epoch = 0, driver.None
	}
	f.partitionFailed("read", kerr.UnknownLeaderEpoch, p)
}

// listOffsets asks one leader about partitions, given with their leader epochs.
func (c *client) listOffsets(ctx context.Context, leader int32, epochs map[listener.TopicPartition]int32, at int64, isolation int8,
) (map[listener.TopicPartition]kmsg.ListOffsetsResponseTopicPartition, error) {
	byTopic := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for p, epoch := range epochs {
		part := kmsg.NewListOffsetsRequestTopicPartition()
		part.Partition, part.CurrentLeaderEpoch, part.Timestamp = p.Partition, epoch, at
		byTopic[p.Topic] = append(byTopic[p.Topic], part)
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = isolation
	for topic, parts := range byTopic {
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: parts})
	}
	resp, err := request[*kmsg.ListOffsetsResponse](ctx, c.Broker(int(leader)), req)
	if err != nil {
		return nil, err
	}
	found := make(map[listener.TopicPartition]kmsg.ListOffsetsResponseTopicPartition, len(epochs))
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			found[listener.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = p
		}
	}
	return found, nil
}
