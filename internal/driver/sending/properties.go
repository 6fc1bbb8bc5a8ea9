package sending

import (
	"maps"
	"strconv"
	"strings"
)

var defaults = map[string]string{
	// A key lands where a Java producer puts it.
	"partitioner": "murmur2_random",
	// Every send is awaited; this is just enough to gather one call's records.
	"linger.ms": "1",
	// Leaves the limit to the broker. It is just under the size of request at
	// which a broker hangs up instead of answering.
	"message.max.bytes": "100000000",
	// The broker's limit applies to a batch. Under nearly any topic's limit,
	// this keeps records that fit from being refused together.
	"batch.size": "65536",
	// How long a missing topic is given to appear.
	"topic.metadata.propagation.max.ms": "2000",
	// Java's value.
	"delivery.timeout.ms": "120000",
	// Also how long a killed producer's transaction holds up readers.
	"transaction.timeout.ms": "10000",
}

// propertiesFor returns the user's properties over the defaults, adjusted to a role.
func propertiesFor(r role, given map[string]string, transactional bool) map[string]string {
	p := maps.Clone(defaults)
	if transactional {
		// The coordinator turns a transaction away until it has written the last
		// one's markers, which takes a few milliseconds rather than 100.
		p["retry.backoff.ms"] = "5"
	}
	maps.Copy(p, given)
	if r == compressing {
		// Whatever the record's first producer used, this is likely to match it.
		// A higher level could take longer than a transaction may.
		p["compression.type"], p["compression.level"] = "zstd", "9"
		// These two limits count bytes before compression.
		p["message.max.bytes"] = defaults["message.max.bytes"]
		delete(p, "queue.buffering.max.kbytes")
	}
	return p
}

// number returns the value of a setting, or 0 if it is no number.
func number(settings map[string]string, name string) int {
	n, _ := strconv.Atoi(strings.TrimSpace(settings[name]))
	return n
}
