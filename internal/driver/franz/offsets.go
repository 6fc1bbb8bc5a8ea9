package franz

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
	"github.com/harken/harken/listener"
)

func (c *consumer) Membership() (driver.Membership, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.identity()
}

// identity returns what to commit under. The lock must be held.
func (c *consumer) identity() (membership, error) {
	id, joined, _ := c.member.standing()
	switch {
	case c.closed:
		return id, errClosed
	case !c.subscribed:
		return outsider(id.group), nil
	case !joined:
		// Without a generation, the broker would take it for a commit from outside the group.
		return id, errNotInGroup
	}
	return id, nil
}

func outsider(group string) membership { return membership{group: group, generation: driver.None} }

// commitTries is how often a commit is sent while its coordinator cannot be reached.
const commitTries = 3

func (c *consumer) Commit(ctx context.Context, offsets []driver.Offset) error {
	if len(offsets) == 0 {
		return c.open()
	}
	c.mu.Lock()
	id, err := c.identity()
	if err == nil {
		c.committing.Add(1)
		defer c.committing.Done()
	}
	c.mu.Unlock()
	if err != nil {
		return err
	}
	for try := 1; ; try++ {
		err = c.commits.commit(ctx, c.commits, id, offsets)
		if err == nil || driver.ClassOf(err) != driver.Retriable || try == commitTries || !await.Sleep(ctx, time.Duration(try)*50*time.Millisecond) {
			break
		}
	}
	if code := driver.CodeOf(err); code == driver.UnknownMemberID || code == driver.FencedMemberEpoch || code.Class() == driver.Rebalancing {
		c.member.hurry()
	}
	return err
}

// commitByName is a request in the last version that names its topics.
type commitByName struct{ *kmsg.OffsetCommitRequest }

func (commitByName) MaxVersion() int16 { return 9 }

// commit sends offsets once, as id, by a way that leads to c.
func (c *coordinator) commit(ctx context.Context, way kmsg.Requestor, id membership, offsets []driver.Offset) error {
	var refusals shared.Refusals
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.MemberID, req.Generation, req.InstanceID = id.group, id.memberID, id.generation, id.instanceID
	topics, unanswered := map[string][]kmsg.OffsetCommitRequestTopicPartition{}, map[listener.TopicPartition]bool{}
	for _, o := range refusals.Sendable(offsets) {
		part := kmsg.NewOffsetCommitRequestTopicPartition()
		part.Partition, part.Offset, part.LeaderEpoch, part.Metadata = o.Partition, o.Offset, max(o.Epoch, driver.None), &o.Metadata
		topics[o.Topic], unanswered[o.TopicPartition] = append(topics[o.Topic], part), true
	}
	if len(topics) == 0 {
		return refusals.Err()
	}
	for topic, parts := range topics {
		req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: topic, Partitions: parts})
	}
	resp, err := request[*kmsg.OffsetCommitResponse](ctx, way, commitByName{req})
	if err != nil {
		return describe("commit", c.check(err))
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			name := listener.TopicPartition{Topic: t.Topic, Partition: p.Partition}
			delete(unanswered, name)
			switch err := c.check(kerr.ErrorForCode(p.ErrorCode)); {
			case err == nil:
			case aboutPartition(codeOf(err)):
				refusals.Add(name, describe("", err))
			default: // the protocol has no other place for an error about the group or its coordinator
				return describe("commit", err)
			}
		}
	}
	for name := range unanswered {
		refusals.Add(name, errLeftOut)
	}
	return refusals.Err()
}

// aboutPartition reports whether a commit's error is about one partition's offset.
func aboutPartition(code driver.Code) bool {
	switch code {
	case driver.UnknownTopicOrPartition, driver.UnknownTopicID, driver.TopicAuthorizationFailed, driver.OffsetMetadataTooLarge:
		return true
	}
	return false
}

var errLeftOut = &driver.Error{Class: driver.Retriable, Err: errors.New("the broker left the partition out of its answer")}

func (c *consumer) Committed(ctx context.Context, ps []listener.TopicPartition) ([]driver.Offset, error) {
	if err := checkTopics(ps); err != nil || len(ps) == 0 {
		return nil, err
	}
	group := c.member.coordinator
	return ask(ctx, c.client, fmt.Sprintf("read the offsets of group %q", group.group), func(ctx context.Context) ([]driver.Offset, error) {
		found, err := group.fetchOffsets(ctx, ps)
		if err != nil {
			return nil, groupError("", err)
		}
		offsets := make([]driver.Offset, len(ps))
		for i, p := range ps {
			var ok bool
			if offsets[i], ok = found[p]; !ok {
				return nil, errLeftOut
			}
		}
		return offsets, nil
	})
}

// offsetsByName is a request in the last version that names its topics.
type offsetsByName struct{ *kmsg.OffsetFetchRequest }

func (offsetsByName) MaxVersion() int16 { return 7 }

// fetchOffsets returns the offsets of ps, once no transaction holds them. If ps is
// nil it returns all that the group has, without waiting.
func (c *coordinator) fetchOffsets(ctx context.Context, ps []listener.TopicPartition) (map[listener.TopicPartition]driver.Offset, error) {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.RequireStable = c.group, ps != nil
	for topic, partitions := range byTopic(ps) {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: partitions})
	}
	resp, err := request[*kmsg.OffsetFetchResponse](ctx, c, offsetsByName{req})
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	found := map[listener.TopicPartition]driver.Offset{}
	if codeOf(err) == driver.GroupIDNotFound {
		for _, p := range ps {
			found[p] = driver.Offset{TopicPartition: p, Offset: driver.None, Epoch: driver.None}
		}
		return found, nil
	}
	if err != nil {
		return nil, c.check(err)
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			name := listener.TopicPartition{Topic: t.Topic, Partition: p.Partition}
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, partitionError(name, c.check(err))
			}
			found[name] = driver.Offset{TopicPartition: name, Offset: max(p.Offset, driver.None), Epoch: max(p.LeaderEpoch, driver.None), Metadata: deref(p.Metadata)}
		}
	}
	return found, nil
}

func partitionError(p listener.TopicPartition, err error) error {
	return about(p.Topic, describe(fmt.Sprintf("topic %q partition %d", p.Topic, p.Partition), err))
}

func checkTopics(ps []listener.TopicPartition) error {
	for _, p := range ps {
		if err := shared.CheckTopic(p.Topic); err != nil {
			return err
		}
	}
	return nil
}

func (c cluster) OffsetsAt(ctx context.Context, at int64, ps []listener.TopicPartition) ([]int64, error) {
	if at < 0 {
		return c.offsetsAt(ctx, max(at, driver.Earliest), c.isolation, ps)
	}
	// The end is read first: read second, it could pass a record that arrived in between.
	offsets, err := c.offsetsAt(ctx, driver.Latest, c.isolation, ps)
	if err != nil {
		return nil, err
	}
	found, err := c.offsetsAt(ctx, at, c.isolation, ps)
	if err != nil {
		return nil, err
	}
	for i, offset := range found {
		if offset >= 0 {
			offsets[i] = offset
		}
	}
	return offsets, nil
}

func (c cluster) HighWatermarks(ctx context.Context, ps []listener.TopicPartition) ([]int64, error) {
	return c.offsetsAt(ctx, driver.Latest, 0, ps)
}

// offsetsAt asks the leaders of ps. For a time after a partition's last record it returns None.
func (c cluster) offsetsAt(ctx context.Context, at int64, isolation int8, ps []listener.TopicPartition) ([]int64, error) {
	if err := checkTopics(ps); err != nil || len(ps) == 0 {
		return nil, err
	}
	return ask(ctx, c.client, "look up offsets", func(ctx context.Context) ([]int64, error) {
		topics, err := c.client.metadata(ctx, slices.Collect(maps.Keys(byTopic(ps))))
		if err != nil {
			return nil, err
		}
		epochs := map[int32]map[listener.TopicPartition]int32{} // by leader
		for _, p := range ps {
			leader, epoch, err := topics[p.Topic].leaderOf(p.Partition)
			if err != nil {
				return nil, partitionError(p, err)
			}
			if epochs[leader] == nil {
				epochs[leader] = map[listener.TopicPartition]int32{}
			}
			epochs[leader][p] = epoch
		}
		found := map[listener.TopicPartition]kmsg.ListOffsetsResponseTopicPartition{}
		for leader, partitions := range epochs {
			answers, err := c.client.listOffsets(ctx, leader, partitions, at, isolation)
			if err != nil {
				return nil, err
			}
			maps.Copy(found, answers)
		}
		offsets := make([]int64, len(ps))
		for i, p := range ps {
			switch a, ok := found[p]; {
			case driver.Code(a.ErrorCode) == driver.UnknownTopicOrPartition: // the leader has yet to hear of it
				return nil, partitionError(p, kerr.LeaderNotAvailable)
			case a.ErrorCode != 0:
				return nil, partitionError(p, kerr.ErrorForCode(a.ErrorCode))
			case !ok || a.Offset < 0 && at < 0:
				return nil, partitionError(p, kerr.OffsetNotAvailable)
			default:
				offsets[i] = a.Offset
			}
		}
		return offsets, nil
	})
}
