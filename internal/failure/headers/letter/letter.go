// Package letter turns a failed record into the one that is sent on, to a
// retry topic or a dead-letter topic. It stands apart from package headers
// because it needs package listener, which itself reads headers.
package letter

import (
	"cmp"
	"time"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/failure/headers"
	"github.com/harken/harken/listener"
)

// DeadSuffix turns the name of a topic into that of its dead-letter topic.
const DeadSuffix = "-dlt"

// Dead returns the dead letter to topic for r, which failed in group with err.
func Dead(r *listener.Record, err error, group, topic string, now time.Time) delivery.Outgoing {
	f := failure(r, err, group)
	if chainOf(r).Retries {
		f.Retry = retry(r, now)
	}
	return outgoing(r, topic, f, headers.Bare)
}

// Retry returns the record that takes r to the retry topic with the given
// suffix. However large it is, it keeps the headers that say whose it is and
// when it is due.
func Retry(r *listener.Record, err error, group, suffix string, due time.Time) delivery.Outgoing {
	f := failure(r, err, group)
	f.Retry = retry(r, due)
	return outgoing(r, SourceTopic(r)+suffix, f, headers.Minimal)
}

// Forwards returns how often r has been forwarded. Headers count only on a
// retry topic, and cannot claim fewer forwards than it takes to get there.
func Forwards(r *listener.Record) int {
	c := chainOf(r)
	if c.SourceTopic == "" {
		return 0
	}
	return max(headers.Forwards(r.Headers), c.Hops)
}

// FirstTimestamp returns the timestamp that r had on its source topic, or the zero
// time. Headers count only on a retry topic.
func FirstTimestamp(r *listener.Record) time.Time {
	if first, ok := headers.FirstTimestamp(r.Headers); ok && chainOf(r).SourceTopic != "" {
		return first
	}
	return r.Timestamp
}

func chainOf(r *listener.Record) delivery.Chain {
	if s := delivery.TicketOf(r).Source; s != nil {
		return s.Chain()
	}
	return delivery.Chain{}
}

// SourceTopic returns the topic that r was first read from: its own, unless that
// is a retry topic.
func SourceTopic(r *listener.Record) string { return cmp.Or(chainOf(r).SourceTopic, r.Topic) }

func retry(r *listener.Record, due time.Time) *headers.Retry {
	return &headers.Retry{Forwards: Forwards(r) + 1, Deliveries: r.Attempt, Due: due}
}

func failure(r *listener.Record, err error, group string) headers.Failure {
	return headers.Failure{
		At:            headers.Origin{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp},
		LogAppendTime: delivery.TicketOf(r).LogAppendTime,
		SourceTopic:   chainOf(r).SourceTopic,
		Group:         group,
		Exception:     describe(err),
	}
}

func outgoing(r *listener.Record, topic string, f headers.Failure, leanest headers.Detail) delivery.Outgoing {
	out := delivery.Outgoing{
		Topic:           topic,
		Partition:       r.Partition,
		PartitionIsHint: true,
		MayCompress:     true,
		Key:             r.Key,
		Value:           r.Value,
		Headers:         headers.Encode(r.Headers, f, headers.Full),
	}
	for d := headers.Short; d <= leanest; d++ {
		out.Leaner = append(out.Leaner, headers.Encode(r.Headers, f, d))
	}
	return out
}
