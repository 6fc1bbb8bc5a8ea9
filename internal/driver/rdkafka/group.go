//go:build cgo

package rdkafka

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
	"github.com/harken/harken/listener"
)

// A session is what the driver keeps about its membership of the group. It
// belongs to the goroutine that polls, but for coordinatorLost.
type session struct {
	consumerProtocol bool // group.protocol=consumer
	cooperative      bool // partition.assignment.strategy=cooperative-sticky
	static           bool
	rejoinAfter      time.Duration // without a coordinator; a little less than the session timeout

	topics          []string
	waitingSince    time.Time                    // for an assignment; zero if one has come
	beforeJoin      *kafka.ConsumerGroupMetadata // the member's generation when it first subscribed
	coordinatorLost atomic.Pointer[time.Time]    // since when it has not answered, or nil
	rejoinedFor     *time.Time                   // the value of coordinatorLost at the last early rejoin
	givingUp        bool                         // the next revoke comes from that rejoin
	wasAssigned     bool                         // at least once
	outdated        bool                         // the first assignment was for another subscription
}

func (s *session) configure(p properties) {
	s.consumerProtocol = strings.EqualFold(p["group.protocol"], "consumer")
	s.cooperative = p["partition.assignment.strategy"] == "cooperative-sticky"
	s.static = p["group.instance.id"] != ""
	// The session runs from the last heartbeat before the connection was lost.
	timeout := time.Duration(p.number("session.timeout.ms", 45_000)) * time.Millisecond
	heartbeat := time.Duration(p.number("heartbeat.interval.ms", 3000)) * time.Millisecond
	s.rejoinAfter = max(timeout-heartbeat-1500*time.Millisecond, timeout/2)
}

func (c *consumer) Subscribe(topics []string, r driver.Rebalancer) error {
	if c.closed {
		return errClosed
	}
	s := &c.session
	if s.consumerProtocol && s.beforeJoin == nil {
		s.beforeJoin, _ = c.raw.GetConsumerGroupMetadata() // without it, reportEmptyJoin goes by the time alone
	}
	c.rebalancer, s.topics, s.waitingSince = r, slices.Clone(topics), time.Now()
	if len(topics) == 0 {
		return describe("unsubscribe", c.raw.Unsubscribe())
	}
	return describe("subscribe", c.raw.SubscribeTopics(topics, c.rebalance))
}

// rebalance runs inside Poll and Close. It always changes the assignment itself:
// if the binding has to, and fails, it blocks for ever (handleRebalanceEvent in
// confluent-kafka-go 2.15.1; we know of no report).
func (c *consumer) rebalance(_ *kafka.Consumer, event kafka.Event) error {
	if c.closed {
		c.unassignInClose()
		return nil
	}
	lost := c.session.givingUp || c.raw.AssignmentLost()
	c.rebalanced, c.lastChange, c.session.waitingSince, c.session.givingUp = true, time.Now(), time.Time{}, false
	assign, unassign := c.raw.Assign, func([]kafka.TopicPartition) error { return c.raw.Unassign() }
	if c.raw.GetRebalanceProtocol() == "COOPERATIVE" {
		assign, unassign = c.raw.IncrementalAssign, c.raw.IncrementalUnassign
		c.repeatPauses()
	}
	var err error
	switch e := event.(type) {
	case kafka.AssignedPartitions:
		if ps := partitionsIn(e.Partitions); c.session.noteAssignment(ps) {
			c.rebalancer.Assigned(nil)
			// librdkafka has to hold them, or it could not give them up. Poll drops their records.
			err = assign(partitionsOut(ps, kafka.OffsetEnd))
		} else {
			err = c.assign(shared.Assigned(c.rebalancer, ps), assign)
		}
	case kafka.RevokedPartitions:
		c.revoke(partitionsIn(e.Partitions), lost)
		err = unassign(e.Partitions)
	}
	if err != nil {
		_ = c.end(driver.WithClass(driver.ClientFailed, describe("change the assignment", err))) // Poll returns it
	}
	return nil
}

// noteAssignment reports whether ps is what a static member had before it restarted
// with other topics. The broker hands that back without a rebalance (KAFKA-12759), and
// librdkafka 2.15.1 would read it.
func (s *session) noteAssignment(ps []listener.TopicPartition) bool {
	unwanted := func(p listener.TopicPartition) bool { return !slices.Contains(s.topics, p.Topic) }
	s.outdated = s.static && !s.consumerProtocol && !s.wasAssigned && slices.ContainsFunc(ps, unwanted)
	s.wasAssigned = true
	return s.outdated
}

// rejoinIfOutdated leaves the group and joins it again, which makes it rebalance.
func (c *consumer) rejoinIfOutdated() error {
	if !c.session.outdated || c.closed || c.fatal != nil {
		return nil
	}
	c.session.outdated = false
	err := describe("unsubscribe", c.raw.Unsubscribe())
	if err == nil {
		err = c.Subscribe(c.session.topics, c.rebalancer)
	}
	if err != nil {
		return c.end(driver.WithClass(driver.ClientFailed, err))
	}
	return nil
}

func (c *consumer) revoke(ps []listener.TopicPartition, lost bool) {
	c.batch.Remove(ps)
	switch ps = c.assigned.remove(ps); {
	case len(ps) == 0:
	case lost:
		c.rebalancer.Lost(ps)
		c.session.waitingSince = time.Now()
	default:
		c.rebalancer.Revoked(ps)
	}
}

// repeatPauses repairs two races with the pause that librdkafka 2.15.1 puts on
// every partition before a rebalance. That pause notes where to resume while a
// poll may be handing out one more record, which would come again. It also cancels
// a pause or resume of ours that it overtakes, much as in
// https://github.com/confluentinc/librdkafka/issues/5591. Pausing once more notes
// the place afresh, and costs nothing since nothing is being fetched.
func (c *consumer) repeatPauses() {
	all := slices.Collect(maps.Keys(c.assigned.all))
	// Neither call can fail on an open consumer.
	_ = c.stopFetching(all...)
	_ = c.startFetching(slices.DeleteFunc(all, func(p listener.TopicPartition) bool { return c.assigned.get(p).stopped() })...)
}

// unassignInClose answers a rebalance inside Close, where librdkafka takes any
// answer as giving up everything.
//
// It may no longer want one, if the event is from before Close. It then shuts the
// group down as soon as it holds no partition. A call that it has queued at that
// very moment never returns, while one just after fails at once (2.15.1,
// rd_kafka_cgrp_op_serve; we know of no report). The binding answers if we do not,
// so a member without partitions first gives the shutdown time to finish.
func (c *consumer) unassignInClose() {
	if len(c.assigned.all) == 0 {
		time.Sleep(200 * time.Millisecond)
	}
	c.assigned = assignment{}
	_ = c.raw.Unassign() // it fails only if the group is gone already
}

// leaveIfEmpty comes before Close, in which a cooperative member without
// partitions does not leave its group, so that the next rebalance waits out its
// session (librdkafka 2.15.1, rd_kafka_cgrp_terminate0; we know of no report).
func (c *consumer) leaveIfEmpty() {
	if c.session.cooperative && !c.session.static && len(c.assigned.all) == 0 {
		_ = c.raw.Unsubscribe() // it fails only if the member is out of the group already
	}
}

// emptyJoinWait is how long a member waits for partitions under
// group.protocol=consumer before it takes its assignment for empty.
const emptyJoinWait = 2 * time.Second

// reportEmptyJoin tells the Rebalancer of an empty assignment, and reports whether
// it did. Under group.protocol=consumer librdkafka 2.15.1 reports only changes
// (rd_kafka_cgrp_handle_ConsumerGroupHeartbeat; we know of no report). The sign
// that the coordinator has let the member in is that its generation has changed.
func (c *consumer) reportEmptyJoin() bool {
	s := &c.session
	if !s.consumerProtocol || s.waitingSince.IsZero() || time.Since(s.waitingSince) < emptyJoinWait || s.coordinatorLost.Load() != nil {
		return false
	}
	if now, err := c.raw.GetConsumerGroupMetadata(); len(s.topics) > 0 && (err != nil || reflect.DeepEqual(now, s.beforeJoin)) {
		return false
	}
	s.waitingSince = time.Time{}
	c.rebalancer.Assigned(nil)
	return true
}

// checkCoordinator is called when a connection fails. It sets coordinatorLost
// until the coordinator answers a query, since heartbeats cannot be seen from here.
func (c *consumer) checkCoordinator() {
	s := &c.session
	if len(s.topics) == 0 || !s.coordinatorLost.CompareAndSwap(nil, new(time.Now())) {
		return
	}
	// No transaction holds the offset of a partition that does not exist.
	question := partitionsOut([]listener.TopicPartition{{Topic: s.topics[0], Partition: math.MaxInt32}}, kafka.OffsetInvalid)
	c.goroutines.Go(func() {
		// A refusal is an answer too. Each try is short, since Close waits for it.
		_, _ = ask(c.ctx, c.client, "reach the coordinator", func(int) ([]kafka.TopicPartition, error) { return c.raw.Committed(question, 1000) })
		s.coordinatorLost.Store(nil)
	})
}

// rejoinBeforeSessionEnds gives up the partitions, as lost, when the coordinator
// has been out of reach for nearly a session.
//
// Once the session has timed out, librdkafka 2.15.1 forgets its member id
// (rd_kafka_cgrp_session_timeout_check). A broker that restarts remembers it and
// gives it a new session, which the whole group then has to wait out; a static
// member may fence itself (https://github.com/confluentinc/librdkafka/issues/3437).
// Subscribing again starts a join that keeps the id. It does so only under the
// eager protocol; under group.protocol=consumer the id is never forgotten.
func (c *consumer) rejoinBeforeSessionEnds() {
	s := &c.session
	since := s.coordinatorLost.Load()
	if since == nil || since == s.rejoinedFor || time.Since(*since) < s.rejoinAfter || c.raw.GetRebalanceProtocol() != "EAGER" {
		return
	}
	s.rejoinedFor = since
	s.givingUp = c.raw.SubscribeTopics(s.topics, c.rebalance) == nil
}
