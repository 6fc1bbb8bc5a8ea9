// Package headers reads and writes the headers of dead letters, retry records
// and replayed records. Names, order and bytes are Spring Kafka's, apart from
// those that begin with "harken_".
//
// Anyone may have written what is read here, so a malformed header counts as
// absent. Where a name occurs more than once, the last value counts.
package headers

import "github.com/harken/harken/internal/delivery"

// A Header is the package's own view of a header.
type Header = delivery.Header

// Like admits both [Header] and listener.Header, so that neither has to be
// copied to be read.
type Like interface {
	~struct {
		Key   string
		Value []byte
	}
}

// A family is one of Spring's two sets of names for the same facts.
type family struct {
	class, cause, message, stack                       string
	keyClass, keyMessage, keyStack                     string // read, never written
	topic, partition, offset, timestamp, timestampType string
}

func newFamily(prefix string) *family {
	return &family{
		class:         prefix + "exception-fqcn",
		cause:         prefix + "exception-cause-fqcn",
		message:       prefix + "exception-message",
		stack:         prefix + "exception-stacktrace",
		keyClass:      prefix + "key-exception-fqcn",
		keyMessage:    prefix + "key-exception-message",
		keyStack:      prefix + "key-exception-stacktrace",
		topic:         prefix + "original-topic",
		partition:     prefix + "original-partition",
		offset:        prefix + "original-offset",
		timestamp:     prefix + "original-timestamp",
		timestampType: prefix + "original-timestamp-type",
	}
}

var (
	// standalone is for the dead letters of a container without retry topics.
	standalone = newFamily("kafka_dlt-")
	// retrying is for retry records, and for the dead letters that end them.
	retrying = newFamily("kafka_")
)

const (
	groupKey = "kafka_dlt-original-consumer-group" // in both families

	firstTimestampKey = "retry_topic-original-timestamp"
	attemptsKey       = "retry_topic-attempts"
	dueKey            = "retry_topic-backoff-timestamp"

	deliveriesKey  = "harken_deliveries"
	replayGroupKey = "harken_replay-group"
	replayTopicKey = "harken_replay-topic"
)

// familyOf maps each name that belongs to one family alone to that family.
var familyOf = func() map[string]*family {
	m := make(map[string]*family)
	for _, f := range []*family{standalone, retrying} {
		for _, key := range []string{
			f.class, f.cause, f.message, f.stack, f.keyClass, f.keyMessage, f.keyStack,
			f.topic, f.partition, f.offset, f.timestamp, f.timestampType,
		} {
			m[key] = f
		}
	}
	return m
}()

// ours reports whether key is one of the names above. All others are the
// user's and travel with a record untouched.
func ours(key string) bool {
	switch key {
	case groupKey, firstTimestampKey, attemptsKey, dueKey, deliveriesKey, replayGroupKey, replayTopicKey:
		return true
	}
	return familyOf[key] != nil
}

// last returns the last value of key, or nil.
func last[H Like](hs []H, key string) []byte {
	for i := len(hs) - 1; i >= 0; i-- {
		if h := Header(hs[i]); h.Key == key {
			return h.Value
		}
	}
	return nil
}
