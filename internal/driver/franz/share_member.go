package franz

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// A shareConsumer implements [driver.ShareConsumer]. It speaks the protocol itself,
// because franz-go's own share consumer accepts, at each poll, every record of the last.
type shareConsumer struct {
	cluster
	group, memberID string
	rack            *string
	coordinator     *coordinator
	sessions        shareSessions

	// Only Heartbeat and Close use these.
	sent     bool // the coordinator may know the member
	epoch    int32
	assigned []kmsg.ShareGroupHeartbeatResponseAssignmentTopicPartition
}

// NewShareConsumer implements [driver.Sharing].
func (Driver) NewShareConsumer(s driver.Settings, group string) (driver.ShareConsumer, error) {
	cluster, err := newCluster(s)
	if err != nil {
		return nil, err
	}
	p := properties(s.Properties)
	c := &shareConsumer{cluster: cluster, group: group, coordinator: &coordinator{client: cluster.client, group: group}}
	var id driver.TopicID   // Kafka reads a member's id as it reads a topic's
	_, _ = rand.Read(id[:]) // it never fails
	c.memberID = id.String()
	if rack := p.text("client.rack"); rack != "" {
		c.rack = &rack
	}
	c.sessions = shareSessions{client: cluster.client, group: group, memberID: c.memberID, checkCRCs: p.flag(true, "check.crcs")}
	return c, nil
}

func (c *shareConsumer) Heartbeat(ctx context.Context, topics []string) (driver.ShareAssignment, error) {
	described, err := c.client.metadata(ctx, append([]string{}, topics...))
	if err != nil {
		return driver.ShareAssignment{}, c.heartbeatError(err)
	}
	// The coordinator refuses the whole heartbeat if one of its topics is forbidden.
	topics = slices.DeleteFunc(slices.Clone(topics), func(name string) bool { return codeOf(described[name].err) == driver.TopicAuthorizationFailed })
	resp := &kmsg.ShareGroupHeartbeatResponse{HeartbeatIntervalMillis: 1000}
	if len(topics) > 0 {
		resp, err = c.heartbeat(ctx, topics)
	}
	if code := codeOf(err); c.epoch > 0 && (code == driver.UnknownMemberID || code == driver.FencedMemberEpoch || code == driver.GroupIDNotFound) {
		c.epoch = 0
		resp, err = c.heartbeat(ctx, topics)
	}
	a := c.assignment(described)
	if err != nil {
		return a, c.heartbeatError(err)
	}
	a.Interval = max(time.Duration(resp.HeartbeatIntervalMillis)*time.Millisecond, 10*time.Millisecond)
	return a, nil
}

// heartbeat sends the subscription each time, so that a lost answer needs no repair.
func (c *shareConsumer) heartbeat(ctx context.Context, topics []string) (*kmsg.ShareGroupHeartbeatResponse, error) {
	req := kmsg.NewPtrShareGroupHeartbeatRequest()
	req.GroupID, req.MemberID, req.MemberEpoch, req.RackID, req.SubscribedTopicNames = c.group, c.memberID, c.epoch, c.rack, topics
	c.sent = true
	resp, err := req.RequestWith(ctx, c.coordinator)
	if err == nil {
		err = brokerError(resp.ErrorCode, resp.ErrorMessage)
	}
	if c.coordinator.check(err) != nil {
		return nil, err
	}
	if c.epoch = resp.MemberEpoch; resp.Assignment != nil {
		c.assigned = resp.Assignment.TopicPartitions
	}
	return resp, nil
}

func (c *shareConsumer) heartbeatError(err error) error {
	doing := fmt.Sprintf("take part in share group %q", c.group)
	switch {
	case codeOf(err) == driver.GroupIDNotFound:
		c.sent = false
		return &driver.Error{Class: driver.Misconfigured, Code: driver.GroupIDNotFound, Err: fmt.Errorf(
			"group %q exists and is not a share group; give the share group another name, or delete that group", c.group)}
	case errors.Is(err, kerr.UnsupportedVersion), brokerTooOld(err):
		c.sent = false
		return errNoShareGroups
	case coordinatorMoving(err):
		return driver.WithClass(driver.Rebalancing, describe(doing, err))
	}
	return c.client.memberError(doing, err)
}

// memberError is groupError, but a login that is refused for good is Misconfigured too.
func (c *client) memberError(doing string, err error) error {
	described := groupError(doing, err)
	if c.connections.Failed(failureOf(err), described) {
		return driver.WithClass(driver.Misconfigured, described)
	}
	return described
}

// assignment names the assigned partitions, and gives each its leader.
func (c *shareConsumer) assignment(topics map[string]topicMetadata) driver.ShareAssignment {
	a := driver.ShareAssignment{Unreadable: map[string]error{}}
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		topic := topics[name]
		if codeOf(topic.err).Class() == driver.Rejected {
			a.Unreadable[name] = about(name, describe(fmt.Sprintf("topic %q", name), topic.err))
		}
		for _, t := range c.assigned {
			if t.TopicID != topic.id {
				continue
			}
			for _, n := range slices.Sorted(slices.Values(t.Partitions)) {
				p := driver.AssignedPartition{SharePartition: driver.SharePartition{TopicPartition: listener.TopicPartition{Topic: name, Partition: n}, TopicID: topic.id}}
				var err error
				if p.Leader, _, err = topic.leaderOf(n); err != nil {
					p.Leader = driver.None
				}
				a.Partitions = append(a.Partitions, p)
			}
		}
	}
	return a
}

func (c *shareConsumer) Send(ctx context.Context, r *driver.ShareRequest) (driver.ShareResponse, error) {
	return c.sessions.with(r.Broker).send(ctx, r)
}

func (c *shareConsumer) Close(ctx context.Context) error {
	defer c.client.Close()
	var wg sync.WaitGroup
	for _, s := range c.sessions.all() {
		wg.Go(func() { s.close(ctx) })
	}
	wg.Wait()
	if !c.sent {
		return nil
	}
	c.sent, c.epoch = false, leaveForGood
	_, err := c.heartbeat(ctx, nil)
	if code := codeOf(err); code == driver.UnknownMemberID || code == driver.GroupIDNotFound {
		return nil
	}
	return describe("leave the group", err)
}
