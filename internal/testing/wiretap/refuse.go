package wiretap

import (
	"slices"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A judge gives the error for one partition of a request, or 0 to let it pass.
type judge func(topic string, metadata *string) int16

// refuse takes out of msg what the proxy answers itself. It returns that
// answer, or nil, and whether anything is left for the broker.
func refuse(msg kmsg.Request, rule Rule, maxMetadata int) (refused kmsg.Response, rest bool) {
	verdict := func(topic string, metadata *string) int16 {
		switch {
		case rule.Code != 0 && (rule.Topic == "" || rule.Topic == topic):
			return rule.Code
		// Despite the name of its setting, Kafka counts the chars of a Java string.
		case maxMetadata > 0 && metadata != nil && len(utf16.Encode([]rune(*metadata))) > maxMetadata:
			return kerr.OffsetMetadataTooLarge.Code
		}
		return 0
	}
	switch m := msg.(type) {
	case *kmsg.OffsetCommitRequest:
		return refuseCommit(m, verdict)
	case *kmsg.TxnOffsetCommitRequest:
		return refuseTxnCommit(m, verdict)
	case *kmsg.ProduceRequest:
		return refuseProduce(m, verdict)
	}
	if rule.Code == 0 {
		return nil, true
	}
	refused = msg.ResponseKind()
	switch r := refused.(type) {
	case *kmsg.EndTxnResponse:
		r.ErrorCode = rule.Code
	case *kmsg.HeartbeatResponse:
		r.ErrorCode = rule.Code
	case *kmsg.ConsumerGroupHeartbeatResponse:
		r.ErrorCode = rule.Code
	case *kmsg.ShareGroupHeartbeatResponse:
		r.ErrorCode = rule.Code
	case *kmsg.ShareFetchResponse:
		r.ErrorCode = rule.Code
	case *kmsg.ShareAcknowledgeResponse:
		r.ErrorCode = rule.Code
	}
	return refused, false
}

func refuseCommit(m *kmsg.OffsetCommitRequest, verdict judge) (kmsg.Response, bool) {
	resp := m.ResponseKind().(*kmsg.OffsetCommitResponse)
	kept := m.Topics[:0]
	for _, t := range m.Topics {
		out := kmsg.OffsetCommitResponseTopic{Topic: t.Topic}
		t.Partitions = slices.DeleteFunc(t.Partitions, func(p kmsg.OffsetCommitRequestTopicPartition) bool {
			code := verdict(t.Topic, p.Metadata)
			if code != 0 {
				out.Partitions = append(out.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code})
			}
			return code != 0
		})
		if len(out.Partitions) > 0 {
			resp.Topics = append(resp.Topics, out)
		}
		if len(t.Partitions) > 0 {
			kept = append(kept, t)
		}
	}
	m.Topics = kept
	if len(resp.Topics) == 0 {
		return nil, true
	}
	return resp, len(kept) > 0
}

func refuseTxnCommit(m *kmsg.TxnOffsetCommitRequest, verdict judge) (kmsg.Response, bool) {
	resp := m.ResponseKind().(*kmsg.TxnOffsetCommitResponse)
	kept := m.Topics[:0]
	for _, t := range m.Topics {
		out := kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic}
		t.Partitions = slices.DeleteFunc(t.Partitions, func(p kmsg.TxnOffsetCommitRequestTopicPartition) bool {
			code := verdict(t.Topic, p.Metadata)
			if code != 0 {
				out.Partitions = append(out.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code})
			}
			return code != 0
		})
		if len(out.Partitions) > 0 {
			resp.Topics = append(resp.Topics, out)
		}
		if len(t.Partitions) > 0 {
			kept = append(kept, t)
		}
	}
	m.Topics = kept
	if len(resp.Topics) == 0 {
		return nil, true
	}
	return resp, len(kept) > 0
}

func refuseProduce(m *kmsg.ProduceRequest, verdict judge) (kmsg.Response, bool) {
	resp := m.ResponseKind().(*kmsg.ProduceResponse)
	m.Topics = slices.DeleteFunc(m.Topics, func(t kmsg.ProduceRequestTopic) bool {
		code := verdict(t.Topic, nil)
		if code == 0 {
			return false
		}
		out := kmsg.ProduceResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			part := kmsg.NewProduceResponseTopicPartition()
			part.Partition, part.ErrorCode, part.BaseOffset = p.Partition, code, -1
			out.Partitions = append(out.Partitions, part)
		}
		resp.Topics = append(resp.Topics, out)
		return true
	})
	if len(resp.Topics) == 0 {
		return nil, true
	}
	return resp, len(m.Topics) > 0
}

// merge adds the proxy's refusals, if any, to the broker's answer.
func merge(resp, refused kmsg.Response) {
	switch r := refused.(type) {
	case *kmsg.OffsetCommitResponse:
		to := resp.(*kmsg.OffsetCommitResponse)
		to.Topics = append(to.Topics, r.Topics...)
	case *kmsg.TxnOffsetCommitResponse:
		to := resp.(*kmsg.TxnOffsetCommitResponse)
		to.Topics = append(to.Topics, r.Topics...)
	case *kmsg.ProduceResponse:
		to := resp.(*kmsg.ProduceResponse)
		to.Topics = append(to.Topics, r.Topics...)
	}
}
