// Package errorhandler says what follows when a handler fails.
//
// A failed record is first delivered again in place, holding up only its
// partition or key. Then it goes through the retry topics, if there are any,
// and last to a [Recoverer]. Without a recoverer the container stops and the
// record stays uncommitted: nothing is dropped unless [Skip] asks for it. [Park]
// keeps the record for an operator while the container goes on.
//
// A handler can shorten that path with [Permanent] and [Stop], or stay off it
// with [listener.Nack].
//
// The structs here, errors included, are plain values: any number of goroutines
// may read one that none is changing.
package errorhandler

import (
	"time"

	"github.com/cenkalti/backoff/v4"
)

// Forever is the [Policy.Attempts] that retries in place until the handler
// succeeds or returns an error that is permanent or not retryable.
const Forever = -1

// A Policy says how a container treats a failed record. The zero Policy
// delivers it 10 times and then ends Run with an error.
//
// Its functions and its Recoverer may be called from several goroutines at once.
type Policy struct {
	// Attempts is the number of deliveries in place, the first included, or
	// [Forever]. Zero means 10, or 1 if there are RetryTopics. With those, it
	// applies on each topic that the record passes through.
	Attempts int

	// BackOff returns the delays between the deliveries of one failing record,
	// and must return a new value each time. [backoff.Stop] uses up the
	// attempts, except with Forever, where the last delay repeats. Nil means
	// doubling from 100 ms to 10 s, each delay varied by up to a fifth. It and
	// its result must be quick, and must not call the container or ack a record.
	BackOff func() backoff.BackOff

	// Retryable reports whether another delivery could help. If not, the record
	// goes straight to Recover, past any RetryTopics. It is never asked about a
	// permanent error or an outage. Nil means that all other errors are retried.
	Retryable func(error) bool

	// Outage reports whether an error is no fault of the record, such as a
	// database that is down. Such an error is treated as a [listener.Nack]: it
	// uses no attempt. It is never asked about a permanent error, so a decoder
	// must return the Nack itself. Nil means none is.
	Outage func(error) bool

	// Breaker is the number of outages in a row, by [listener.Nack] or Outage, that opens
	// the container's breaker. While it is open, the handler gets one call for each
	// BackOff as a probe, with different records in turn. A probe that meets no outage
	// closes it, and the number of calls at a time then doubles until all workers are
	// busy. It uses no attempt and fails no health probe. Zero means no breaker.
	Breaker int

	// RetryTopics are tried after the deliveries in place.
	RetryTopics RetryTopics

	// Recover takes a record that cannot be handled. If it is nil, Run returns
	// an error and the record stays uncommitted.
	Recover Recoverer
}

// RetryTopics move a failed record to other topics, where it waits without
// holding up the records behind it. That gives up its order. The zero value
// means no retry topics.
//
// Topics, groups and headers are those of Spring Kafka's defaults. With delays
// of 1 s and 5 s, group "billing" forwards from "orders" to "orders-retry-1000"
// and then to "orders-retry-5000", and reads them as "billing-retry-1000" and
// "billing-retry-5000". Equal delays share a topic, and if all are equal its
// suffix is just "-retry".
type RetryTopics struct {
	// Delays has one entry for each forward: the least time between the failure
	// and the next delivery.
	Delays []time.Duration

	// Timeout limits the whole journey. A record that uses up its attempts on any
	// topic later than this after its first timestamp goes to Recover, and is not
	// forwarded again. A record without a timestamp has no limit. Zero means none.
	Timeout time.Duration

	// Suffix takes the place of "-retry" in the names of topics and groups.
	Suffix string
	// ByIndex numbers the topics, as Spring Boot's properties do: "orders-retry-0",
	// "orders-retry-1". Equal delays at the end share the last topic, and a lone
	// topic has no number.
	ByIndex bool
	// Unshared gives every delay a topic of its own, as Spring's MULTIPLE_TOPICS
	// does. If all are equal, the topics are numbered as by ByIndex. If only some
	// are, those are "orders-retry-5000-0", "orders-retry-5000-1" and so on.
	Unshared bool
	// SameGroup reads the retry topics in the container's own group, as Spring does
	// for a listener without a groupId. Otherwise each has a group of its own, named
	// with its suffix, and their rebalances do not disturb each other.
	SameGroup bool
}
