package franz

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// consumerProtocol is group.protocol=consumer, in which the broker works out the
// assignment and sends it in its answers to heartbeats.
type consumerProtocol struct {
	m              *member
	assignor, rack *string

	sent       bool     // the broker may know the member
	subscribed []string // in the last heartbeat
	target     []kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic
	owned      map[listener.TopicPartition]driver.TopicID // as the broker is told
	announceAt time.Time                                  // when to report an empty first assignment, or zero
}

// emptyJoin is how long a member waits for its first partitions before it
// reports that it has none. The broker's first answer seldom has any.
const emptyJoin = 2 * time.Second

// noLocalSession stands for the session's length, which only the broker knows.
const noLocalSession = 1<<63 - 1

func newConsumerProtocol(m *member, p properties) protocol {
	c := &consumerProtocol{m: m, owned: map[listener.TopicPartition]driver.TopicID{}}
	if name := p.text("group.remote.assignor"); name != "" {
		c.assignor = &name
	}
	if rack := p.text("client.rack"); rack != "" {
		c.rack = &rack
	}
	m.identity.memberID, m.identity.generation, m.session = rand.Text(), 0, noLocalSession
	return c
}

func (c *consumerProtocol) advance(ctx context.Context) error {
	m := c.m
	if _, joined, lost := m.standing(); lost {
		return nil
	} else if !joined {
		request, cancel := context.WithTimeout(ctx, m.requestTimeout())
		wait, err := c.heartbeat(request)
		cancel()
		if err != nil {
			return err
		}
		m.heard()
		m.update(func() { m.joined = true })
		m.heartbeatAt, c.announceAt = time.Now().Add(min(wait, emptyJoin/2)), time.Now().Add(emptyJoin)
	}
	if !slices.Equal(c.subscribed, m.subscription) && m.heartbeatAt.After(time.Now().Add(minMetadataAge)) {
		m.heartbeatAt = time.Now()
	}
	// One change at a time: heartbeats go on during it, and may bring another target.
	target := c.named()
	taken, added := difference(c.owned, target), difference(target, c.owned)
	switch {
	case len(taken) > 0:
		m.revoke(ctx, taken)
		for _, p := range taken {
			delete(c.owned, p)
		}
		m.heartbeatAt = time.Now()
	case len(added) > 0, !c.announceAt.IsZero() && !time.Now().Before(c.announceAt):
		for _, p := range added {
			c.owned[p] = target[p]
		}
		m.heartbeatAt, c.announceAt = time.Now(), time.Time{}
		m.assign(ctx, added)
	case !c.announceAt.IsZero() && c.announceAt.Before(m.heartbeatAt):
		m.heartbeatAt = c.announceAt
	}
	return nil
}

// named returns the target's partitions. Those of a topic whose name is not
// known yet are left out, and it is looked up.
func (c *consumerProtocol) named() map[listener.TopicPartition]driver.TopicID {
	names := map[driver.TopicID]string{}
	for p, id := range c.owned {
		names[id] = p.Topic
	}
	for name, t := range c.m.topics {
		names[t.id] = name
	}
	target := map[listener.TopicPartition]driver.TopicID{}
	for _, t := range c.target {
		name, ok := names[t.TopicID]
		if !ok {
			c.m.lookWithin(minMetadataAge)
			continue
		}
		for _, p := range t.Partitions {
			target[listener.TopicPartition{Topic: name, Partition: p}] = t.TopicID
		}
	}
	return target
}

// heartbeat sends every field each time, so that a lost answer needs no repair.
func (c *consumerProtocol) heartbeat(ctx context.Context) (time.Duration, error) {
	m := c.m
	req := c.request()
	req.RebalanceTimeoutMillis, req.ServerAssignor, req.RackID = millis(m.maxPollInterval), c.assignor, c.rack
	req.SubscribedTopicNames = append([]string{}, m.subscription...)
	owned := map[driver.TopicID][]int32{}
	for p, id := range c.owned {
		owned[id] = append(owned[id], p.Partition)
	}
	req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	for id, partitions := range owned {
		slices.Sort(partitions)
		req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: id, Partitions: partitions})
	}
	c.sent, c.subscribed = true, m.subscription
	resp, err := c.send(ctx, req)
	if err != nil {
		return 0, err
	}
	m.update(func() {
		if m.identity.generation = resp.MemberEpoch; deref(resp.MemberID) != "" {
			m.identity.memberID = *resp.MemberID
		}
	})
	if resp.Assignment != nil {
		c.target = resp.Assignment.Topics
	}
	return max(time.Duration(resp.HeartbeatIntervalMillis)*time.Millisecond, 10*time.Millisecond), nil
}

func (c *consumerProtocol) request() *kmsg.ConsumerGroupHeartbeatRequest {
	id, _, _ := c.m.standing()
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Group, req.MemberID, req.MemberEpoch, req.InstanceID = id.group, id.memberID, id.generation, id.instanceID
	return req
}

func (c *consumerProtocol) send(ctx context.Context, req *kmsg.ConsumerGroupHeartbeatRequest) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	resp, err := req.RequestWith(ctx, c.m.coordinator)
	if err == nil {
		err = brokerError(resp.ErrorCode, resp.ErrorMessage)
	}
	if codeOf(err).Class() == driver.Fenced {
		c.sent = false // the instance id is another's, which a leave must not touch
	}
	if errors.Is(err, kerr.UnsupportedVersion) || brokerTooOld(err) {
		c.sent = false
		err = &driver.Error{Class: driver.Misconfigured, Code: codeOf(err), Err: fmt.Errorf(
			"the broker does not offer group.protocol=consumer (%w): use Kafka 4.0 or later with it enabled, or set group.protocol to classic", err)}
	}
	return resp, err
}

// brokerTooOld reports whether franz-go refused to send a request that the broker
// does not know. Version 1.22.4 does not export that error, errBrokerTooOld.
func brokerTooOld(err error) bool {
	return err != nil && strings.Contains(err.Error(), "broker is too old")
}

func (c *consumerProtocol) lose(driver.Code) {
	c.m.update(func() { c.m.identity.generation = 0 })
	c.target = nil
	clear(c.owned)
}

// The member epochs with which a member leaves.
const (
	leaveForGood   = -1
	leaveForAWhile = -2 // a static member, whose partitions wait for it
)

func (c *consumerProtocol) leave(ctx context.Context) error {
	if !c.sent {
		return nil
	}
	req := c.request()
	if req.MemberEpoch = leaveForGood; req.InstanceID != nil {
		req.MemberEpoch = leaveForAWhile
	}
	_, err := c.send(ctx, req)
	c.sent = err != nil && codeOf(err).Class() == driver.Retriable
	return err
}
