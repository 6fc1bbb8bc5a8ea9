package kafkatest

import (
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// heedResubscriptions makes kfake notice a new subscription under the Consumer
// protocol. librdkafka sends only the fields that changed, as Kafka allows, but
// kfake reads a subscription only from a heartbeat that has them all.
func heedResubscriptions(fake *kfake.Cluster) {
	owned := map[string][]kmsg.ConsumerGroupHeartbeatRequestTopic{} // by member; kfake runs one control at a time
	fake.ControlKey(kmsg.ConsumerGroupHeartbeat.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		req := r.(*kmsg.ConsumerGroupHeartbeatRequest)
		switch {
		case req.MemberEpoch <= 0: // it joins or leaves
			delete(owned, req.MemberID)
			return nil, nil, false
		case req.Topics != nil:
			owned[req.MemberID] = req.Topics
		}
		if req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil {
			req.Topics = append([]kmsg.ConsumerGroupHeartbeatRequestTopic{}, owned[req.MemberID]...)
			req.RebalanceTimeoutMillis = max(req.RebalanceTimeoutMillis, 0) // present; kfake reads its value only on a join
		}
		return nil, nil, false
	})
}
