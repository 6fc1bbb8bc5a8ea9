package franz

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/harken/harken/internal/driver"
)

// shareSessions are a member's sessions, one for each broker.
type shareSessions struct {
	client          *client
	group, memberID string
	checkCRCs       bool

	mu       sync.Mutex
	byBroker map[int32]*shareSession
}

func (ss *shareSessions) with(broker int32) *shareSession {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.byBroker == nil {
		ss.byBroker = map[int32]*shareSession{}
	}
	if ss.byBroker[broker] == nil {
		ss.byBroker[broker] = &shareSession{shareSessions: ss, broker: broker, decoder: decoder{checkCRCs: ss.checkCRCs}}
	}
	return ss.byBroker[broker]
}

func (ss *shareSessions) all() []*shareSession {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return slices.Collect(maps.Values(ss.byBroker))
}

// A shareSession is what a member and one broker remember of each other. The broker
// ends it when its connection closes. One goroutine at a time may use it.
type shareSession struct {
	*shareSessions
	broker     int32
	epoch      int32 // of the next request; 0 opens the session
	partitions map[partitionID]driver.SharePartition
	decoder    decoder
}

// A partitionID is a partition as the share protocol names it.
type partitionID struct {
	topic  driver.TopicID
	number int32
}

func idOf(p driver.SharePartition) partitionID { return partitionID{p.TopicID, p.Partition} }

const (
	closingEpoch = -1
	// recordLimit is the acquire mode in which the broker locks no more than MaxRecords.
	// In the other it locks whole batches, of any size.
	recordLimit = 1
)

func (s *shareSession) send(ctx context.Context, r *driver.ShareRequest) (resp driver.ShareResponse, err error) {
	resp.Refused, resp.Failed = map[driver.SharePartition]error{}, map[driver.SharePartition]error{}
	switch {
	case s.epoch == 0 && len(r.Acks) > 0:
		err = kerr.ShareSessionNotFound
	case len(r.Fetch) == 0:
		err = s.acknowledge(ctx, r.Acks, &resp)
	default:
		err = s.fetch(ctx, r, &resp)
	}
	if err == nil {
		s.epoch = s.epoch%math.MaxInt32 + 1
		return resp, nil
	}
	s.epoch, s.partitions = 0, nil
	doing := fmt.Sprintf("share session with broker %d", s.broker)
	if errors.Is(err, kerr.ShareSessionNotFound) || errors.Is(err, kerr.InvalidShareSessionEpoch) {
		return driver.ShareResponse{}, driver.WithClass(driver.Rebalancing, describe(doing, err))
	}
	return driver.ShareResponse{}, s.client.memberError(doing, err)
}

func (s *shareSession) acknowledge(ctx context.Context, acks []driver.PartitionAcks, into *driver.ShareResponse) error {
	req := kmsg.NewPtrShareAcknowledgeRequest()
	req.GroupID, req.MemberID, req.ShareSessionEpoch = &s.group, &s.memberID, s.epoch
	topicAt := map[driver.TopicID]int{}
	for _, p := range acks {
		if _, ok := topicAt[p.TopicID]; !ok {
			topicAt[p.TopicID], req.Topics = len(req.Topics), append(req.Topics, kmsg.ShareAcknowledgeRequestTopic{TopicID: p.TopicID})
		}
		t := &req.Topics[topicAt[p.TopicID]]
		t.Partitions = append(t.Partitions, kmsg.ShareAcknowledgeRequestTopicPartition{Partition: p.Partition, AcknowledgementBatches: ackBatches(p.Acks)})
		req.IsRenewAck = req.IsRenewAck || slices.ContainsFunc(p.Acks, func(a driver.Ack) bool { return a.Type == driver.AckRenew })
	}
	resp, err := request[*kmsg.ShareAcknowledgeResponse](ctx, s.client.Broker(int(s.broker)), req)
	if err != nil {
		return err
	}
	if err := brokerError(resp.ErrorCode, resp.ErrorMessage); err != nil {
		return err
	}
	into.LockDuration = time.Duration(resp.AcquisitionLockTimeoutMillis) * time.Millisecond
	results := map[partitionID]error{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			results[partitionID{t.TopicID, p.Partition}] = brokerError(p.ErrorCode, p.ErrorMessage)
		}
	}
	noteRefusals(acks, results, into)
	return nil
}

func (s *shareSession) fetch(ctx context.Context, r *driver.ShareRequest, into *driver.ShareResponse) error {
	resp, err := request[*kmsg.ShareFetchResponse](ctx, s.client.Broker(int(s.broker)), s.fetchRequest(r))
	if err != nil {
		return err
	}
	if err := brokerError(resp.ErrorCode, resp.ErrorMessage); err != nil {
		return err
	}
	into.LockDuration = time.Duration(resp.AcquisitionLockTimeoutMillis) * time.Millisecond
	results := map[partitionID]error{}
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			answer := &t.Partitions[i]
			id := partitionID{t.TopicID, answer.Partition}
			p, asked := s.partitions[id]
			if results[id] == nil { // a broker may name a partition twice
				results[id] = brokerError(answer.AcknowledgeErrorCode, answer.AcknowledgeErrorMessage)
			}
			switch {
			case !asked:
			case answer.ErrorCode != 0:
				into.Failed[p] = sharePartitionError("fetch", p, brokerError(answer.ErrorCode, answer.ErrorMessage))
			default:
				if into.Acquired, err = appendAcquired(into.Acquired, p, answer, &s.decoder); err != nil {
					into.Failed[p] = err
				}
			}
		}
	}
	noteRefusals(r.Acks, results, into)
	return nil
}

// fetchRequest names only the partitions that have acks or are new to the session, and
// has the broker forget those that are no longer fetched.
func (s *shareSession) fetchRequest(r *driver.ShareRequest) *kmsg.ShareFetchRequest {
	req := kmsg.NewPtrShareFetchRequest()
	req.GroupID, req.MemberID, req.ShareSessionEpoch = &s.group, &s.memberID, s.epoch
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = millis(r.MaxWait), 1, int32(min(r.MaxBytes, math.MaxInt32))
	req.MaxRecords, req.ShareAcquireMode = int32(min(r.MaxRecords, math.MaxInt32)), recordLimit
	req.BatchSize = req.MaxRecords

	batches := map[partitionID][]kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{}
	for _, p := range r.Acks {
		for _, b := range ackBatches(p.Acks) {
			batches[idOf(p.SharePartition)] = append(batches[idOf(p.SharePartition)], kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch(b))
		}
	}
	old := s.partitions
	s.partitions = make(map[partitionID]driver.SharePartition, len(r.Fetch))
	topicAt := map[driver.TopicID]int{}
	for _, p := range r.Fetch {
		id := idOf(p)
		_, known := old[id]
		delete(old, id)
		if s.partitions[id] = p; known && batches[id] == nil {
			continue
		}
		if _, ok := topicAt[p.TopicID]; !ok {
			topicAt[p.TopicID], req.Topics = len(req.Topics), append(req.Topics, kmsg.ShareFetchRequestTopic{TopicID: p.TopicID})
		}
		t := &req.Topics[topicAt[p.TopicID]]
		t.Partitions = append(t.Partitions, kmsg.ShareFetchRequestTopicPartition{Partition: p.Partition, AcknowledgementBatches: batches[id]})
	}
	forgotten := map[driver.TopicID][]int32{}
	for id := range old {
		forgotten[id.topic] = append(forgotten[id.topic], id.number)
	}
	for topic, numbers := range forgotten {
		req.ForgottenTopicsData = append(req.ForgottenTopicsData, kmsg.ShareFetchRequestForgottenTopicsData{TopicID: topic, Partitions: numbers})
	}
	return req
}

// close ends the session. If the broker does not answer, closing the connection does the same.
func (s *shareSession) close(ctx context.Context) {
	if s.epoch != 0 {
		s.epoch = closingEpoch
		_ = s.acknowledge(ctx, nil, &driver.ShareResponse{})
		s.epoch = 0
	}
}

// ackBatches joins acks of one type for offsets in a row.
func ackBatches(acks []driver.Ack) (batches []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch) {
	for i, a := range acks {
		if i > 0 && acks[i-1] == (driver.Ack{Offset: a.Offset - 1, Type: a.Type}) {
			batches[len(batches)-1].LastOffset = a.Offset
			continue
		}
		batches = append(batches, kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{
			FirstOffset: a.Offset, LastOffset: a.Offset, AcknowledgeTypes: []int8{int8(a.Type)},
		})
	}
	return batches
}

func noteRefusals(acks []driver.PartitionAcks, results map[partitionID]error, into *driver.ShareResponse) {
	for _, p := range acks {
		err, answered := results[idOf(p.SharePartition)]
		if !answered {
			err = fmt.Errorf("the broker's answer leaves it out: %w", kerr.InvalidRecordState)
		}
		if err != nil {
			into.Refused[p.SharePartition] = sharePartitionError("acknowledge records of", p.SharePartition, err)
		}
	}
}

// locksGone lists the errors by which a broker says that it no longer has a partition's
// locks, or not those that were named.
var locksGone = []error{
	kerr.NotLeaderForPartition, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch, kerr.FencedStateEpoch,
	kerr.UnknownTopicID, kerr.UnknownTopicOrPartition, kerr.InvalidRecordState, kerr.InvalidRequest,
}

func sharePartitionError(doing string, p driver.SharePartition, err error) error {
	described := about(p.Topic, describe(fmt.Sprintf("%s topic %q partition %d", doing, p.Topic, p.Partition), err))
	if slices.ContainsFunc(locksGone, func(gone error) bool { return errors.Is(err, gone) }) {
		return driver.WithClass(driver.Rebalancing, described)
	}
	return described
}
