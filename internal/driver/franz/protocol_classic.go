package franz

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/listener"
)

// classicProtocol is the one in which members join in rounds, and one of them
// works out the assignment. It is eager or cooperative, as its assignors are.
type classicProtocol struct {
	m           *member
	assignors   []kgo.GroupBalancer
	cooperative bool

	rejoin     bool             // the group is rebalancing
	owesJoin   bool             // partitions were given up that only another round can hand on
	subscribed []string         // in the last join
	balanced   map[string]int32 // as leader, the partition counts that the assignment rests on
}

func newClassicProtocol(m *member, p properties) (protocol, error) {
	c := &classicProtocol{m: m, cooperative: true}
	names := p.list("partition.assignment.strategy")
	if len(names) == 0 {
		names = []string{"range", "roundrobin"}
	}
	known := []kgo.GroupBalancer{kgo.RangeBalancer(), kgo.RoundRobinBalancer(), kgo.CooperativeStickyBalancer()}
	for _, name := range names {
		assignor := assignorNamed(name, known)
		if assignor == nil {
			return nil, fmt.Errorf("partition.assignment.strategy: %.40q is not range, roundrobin or cooperative-sticky", name)
		}
		c.assignors, c.cooperative = append(c.assignors, assignor), c.cooperative && assignor.IsCooperative()
	}
	return c, nil
}

func assignorNamed(name string, among []kgo.GroupBalancer) kgo.GroupBalancer {
	for _, a := range among {
		if a.ProtocolName() == name {
			return a
		}
	}
	return nil
}

func (c *classicProtocol) advance(ctx context.Context) error {
	m := c.m
	_, joined, _ := m.standing()
	if joined && !c.rejoin && slices.Equal(c.subscribed, m.subscription) && maps.Equal(c.balanced, partitionCounts(m.watched, m.topics)) {
		return nil
	}
	c.rejoin = true
	if !c.cooperative && len(m.owned) > 0 {
		m.revoke(ctx, m.ownedPartitions())
	}
	if _, _, lost := m.standing(); lost {
		return nil
	}
	assignment, err := c.joinAndSync(ctx)
	if err != nil {
		return err
	}
	m.heard()
	m.update(func() { m.joined = true })
	m.heartbeatAt, c.rejoin, c.owesJoin = time.Now().Add(m.heartbeatEvery), false, false

	// A static member that restarts is given its old assignment, whatever it now wants.
	for topic, partitions := range assignment {
		if len(partitions) > 0 && !slices.Contains(c.subscribed, topic) {
			delete(assignment, topic)
			c.rejoin, c.owesJoin = true, true
		}
	}
	added, taken := difference(partitionSet(assignment), m.owned), difference(m.owned, partitionSet(assignment))
	if len(taken) > 0 {
		c.rejoin, c.owesJoin = true, true
		m.revoke(ctx, taken)
	}
	if _, joined, _ := m.standing(); joined {
		m.assign(ctx, added)
	}
	return nil
}

// joinAndSync takes part in one round, and returns this member's partitions.
func (c *classicProtocol) joinAndSync(ctx context.Context) (map[string][]int32, error) {
	m := c.m
	joined, err := c.join(ctx)
	if errors.Is(err, kerr.MemberIDRequired) {
		m.update(func() { m.identity.memberID = joined.MemberID })
		joined, err = c.join(ctx)
	}
	if err != nil {
		return nil, err
	}
	m.heard()
	m.update(func() { m.identity.memberID, m.identity.generation = joined.MemberID, joined.Generation })
	assignor := assignorNamed(deref(joined.Protocol), c.assignors)
	if assignor == nil {
		return nil, kerr.InconsistentGroupProtocol
	}
	id, _, _ := m.standing()
	req := kmsg.NewPtrSyncGroupRequest()
	req.Group, req.MemberID, req.Generation, req.InstanceID = id.group, id.memberID, id.generation, id.instanceID
	req.ProtocolType, req.Protocol = new("consumer"), joined.Protocol
	m.watched, c.balanced = nil, nil
	if joined.LeaderID == joined.MemberID {
		if req.GroupAssignment, err = c.balance(ctx, assignor, joined); err != nil {
			return nil, err
		}
	}
	synced, err := req.RequestWith(ctx, m.coordinator)
	if err == nil {
		err = kerr.ErrorForCode(synced.ErrorCode)
	}
	if err != nil || len(synced.MemberAssignment) == 0 {
		return nil, err
	}
	return assignor.ParseSyncAssignment(synced.MemberAssignment)
}

func (c *classicProtocol) join(ctx context.Context) (*kmsg.JoinGroupResponse, error) {
	m := c.m
	id, _, _ := m.standing()
	c.subscribed = m.subscription
	req := kmsg.NewPtrJoinGroupRequest()
	req.Group, req.MemberID, req.InstanceID, req.ProtocolType = id.group, id.memberID, id.instanceID, "consumer"
	req.SessionTimeoutMillis, req.RebalanceTimeoutMillis = millis(m.session), millis(m.maxPollInterval)
	for _, a := range c.assignors {
		metadata := a.JoinGroupMetadata(c.subscribed, byTopic(m.ownedPartitions()), id.generation)
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: a.ProtocolName(), Metadata: metadata})
	}
	resp, err := req.RequestWith(ctx, m.coordinator)
	if err != nil {
		return nil, err
	}
	return resp, kerr.ErrorForCode(resp.ErrorCode)
}

// balance works out the whole group's assignment.
func (c *classicProtocol) balance(ctx context.Context, assignor kgo.GroupBalancer, joined *kmsg.JoinGroupResponse) ([]kmsg.SyncGroupRequestGroupAssignment, error) {
	m := c.m
	// The assignors need static members first, and each kind in order of its id.
	slices.SortFunc(joined.Members, func(a, b kmsg.JoinGroupResponseMember) int {
		return cmp.Or(cmp.Compare(deref(cmp.Or(a.InstanceID, new("\xff"))), deref(cmp.Or(b.InstanceID, new("\xff")))), cmp.Compare(a.MemberID, b.MemberID))
	})
	balancer, topics, err := assignor.MemberBalancer(joined.Members)
	if err != nil {
		return nil, err
	}
	m.watched = slices.AppendSeq([]string{}, maps.Keys(topics))
	lookup, cancel := context.WithTimeout(ctx, m.requestTimeout())
	defer cancel()
	if m.topics, err = m.coordinator.client.metadata(lookup, m.watched); err != nil {
		return nil, err
	}
	if c.balanced = partitionCounts(m.watched, m.topics); len(c.balanced) < len(m.watched) {
		m.lookWithin(time.Second) // another member's broker knows a topic that ours does not, yet
	}
	if joined.SkipAssignment {
		return nil, nil
	}
	plan, err := balancer.(kgo.GroupMemberBalancerOrError).BalanceOrError(maps.Clone(c.balanced))
	if err != nil {
		return nil, err
	}
	return plan.IntoSyncAssignment(), nil
}

// partitionCounts returns the number of partitions of those named topics that have any.
func partitionCounts(names []string, topics map[string]topicMetadata) map[string]int32 {
	counts := map[string]int32{}
	for _, name := range names {
		if n := len(topics[name].partitions); n > 0 {
			counts[name] = int32(n)
		}
	}
	return counts
}

func (c *classicProtocol) heartbeat(ctx context.Context) (time.Duration, error) {
	id, _, _ := c.m.standing()
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.MemberID, req.Generation, req.InstanceID = id.group, id.memberID, id.generation, id.instanceID
	resp, err := req.RequestWith(ctx, c.m.coordinator)
	switch {
	case err != nil:
	case driver.Code(resp.ErrorCode) == driver.RebalanceInProgress:
		c.rejoin = true
	default:
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	return c.m.heartbeatEvery, err
}

// lose keeps the member's id unless the broker has forgotten it. With a new id,
// the next round would wait until the old one's session had ended.
func (c *classicProtocol) lose(code driver.Code) {
	c.m.update(func() {
		c.m.identity.generation = driver.None
		if code == driver.UnknownMemberID {
			c.m.identity.memberID = ""
		}
	})
}

// leave keeps a static member's place, unless that would strand partitions.
func (c *classicProtocol) leave(ctx context.Context) error {
	id, _, _ := c.m.standing()
	if id.memberID == "" || id.instanceID != nil && !c.owesJoin {
		return nil
	}
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.MemberID = id.group, id.memberID
	req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: id.memberID, InstanceID: id.instanceID}}
	resp, err := req.RequestWith(ctx, c.m.coordinator)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

func partitionSet(topics map[string][]int32) map[listener.TopicPartition]bool {
	set := map[listener.TopicPartition]bool{}
	for topic, partitions := range topics {
		for _, p := range partitions {
			set[listener.TopicPartition{Topic: topic, Partition: p}] = true
		}
	}
	return set
}

// byTopic returns the numbers of ps, in order, under their topics.
func byTopic(ps []listener.TopicPartition) map[string][]int32 {
	topics := map[string][]int32{}
	for _, p := range slices.Compact(slices.SortedFunc(slices.Values(ps), comparePartitions)) {
		topics[p.Topic] = append(topics[p.Topic], p.Partition)
	}
	return topics
}

func comparePartitions(a, b listener.TopicPartition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// difference returns the keys of a that b lacks, or has with another value.
func difference[V comparable](a, b map[listener.TopicPartition]V) (ps []listener.TopicPartition) {
	for p, value := range a {
		if other, ok := b[p]; !ok || other != value {
			ps = append(ps, p)
		}
	}
	return ps
}

func deref(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
