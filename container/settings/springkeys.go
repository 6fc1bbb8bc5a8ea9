package settings

import (
	"maps"
	"slices"
	"strings"
)

// The tables in this file hold every key under spring.kafka in Spring Boot 4.2,
// and those that it has dropped since 2.7.

// A springProperty is a key that stands for a property of the client.
type springProperty struct {
	name string
	unit *kind[int] // what the property counts, if the key's value has a unit
}

var milliseconds = kind[int]{duration.want, func(s string) (int, bool) {
	d, ok := duration.parse(s)
	return int(d.Milliseconds()), ok
}}

// connectionKeys stand at the top, and again under each kind of client.
var connectionKeys = map[string]springProperty{
	"bootstrap-servers":               {name: "bootstrap.servers"},
	"client-id":                       {name: "client.id"},
	"security.protocol":               {name: "security.protocol"},
	"ssl.key-password":                {name: "ssl.key.password"},
	"ssl.key-store-certificate-chain": {name: "ssl.keystore.certificate.chain"},
	"ssl.key-store-key":               {name: "ssl.keystore.key"},
	"ssl.key-store-location":          {name: "ssl.keystore.location"},
	"ssl.key-store-password":          {name: "ssl.keystore.password"},
	"ssl.key-store-type":              {name: "ssl.keystore.type"},
	"ssl.protocol":                    {name: "ssl.protocol"},
	"ssl.trust-store-certificates":    {name: "ssl.truststore.certificates"},
	"ssl.trust-store-location":        {name: "ssl.truststore.location"},
	"ssl.trust-store-password":        {name: "ssl.truststore.password"},
	"ssl.trust-store-type":            {name: "ssl.truststore.type"},
}

var consumerKeys = map[string]springProperty{
	"auto-commit-interval": {"auto.commit.interval.ms", &milliseconds},
	"auto-offset-reset":    {name: "auto.offset.reset"},
	"enable-auto-commit":   {name: "enable.auto.commit"},
	"fetch-max-wait":       {"fetch.max.wait.ms", &milliseconds},
	"fetch-min-size":       {"fetch.min.bytes", &size},
	"group-id":             {name: "group.id"},
	"heartbeat-interval":   {"heartbeat.interval.ms", &milliseconds},
	"isolation-level":      {name: "isolation.level"},
	"max-poll-interval":    {"max.poll.interval.ms", &milliseconds},
	"max-poll-records":     {name: "max.poll.records"},
}

var producerKeys = map[string]springProperty{
	"acks":                  {name: "acks"},
	"batch-size":            {"batch.size", &size},
	"buffer-memory":         {"buffer.memory", &size},
	"compression-type":      {name: "compression.type"},
	"retries":               {name: "retries"},
	"transaction-id-prefix": {name: "transactional.id"},
}

// listenerKeys stand for fields.
var listenerKeys = map[string]string{
	"listener.ack-count":           "ack-count",
	"listener.ack-mode":            "ack-mode",
	"listener.ack-time":            "ack-time",
	"listener.concurrency":         "concurrency",
	"listener.idle-event-interval": "idle-after",
}

// springKeys may follow "spring.kafka". Those that nothing reads are passed over.
var springKeys = func() vocabulary {
	var v vocabulary
	add := func(prefix string, keys ...string) {
		for _, key := range keys {
			v = append(v, prefix+key)
		}
	}
	connection := append(sortedKeys(connectionKeys), "ssl.bundle", "properties.")
	add("", connection...)
	add("consumer.", slices.Concat(connection, sortedKeys(consumerKeys), []string{"key-deserializer", "value-deserializer"})...)
	add("producer.", slices.Concat(connection, sortedKeys(producerKeys), []string{"key-serializer", "value-serializer"})...)
	add("", sortedKeys(listenerKeys)...)
	add("listener.", strings.Fields(`async-acks auth-exception-retry-interval auto-startup await-async-results-on-stop
		change-consumer-thread-name client-id idle-between-polls idle-partition-event-interval immediate-stop
		log-container-config missing-topics-fatal monitor-interval no-poll-threshold observation-enabled
		only-log-record-metadata poll-timeout type`)...)
	add("retry.topic.", strings.Fields(`enabled attempts backoff.delay backoff.jitter backoff.max-delay backoff.multiplier
		backoff.random delay max-delay multiplier random-back-off`)...)
	add("jaas.", "enabled", "control-flag", "login-module", "options.")
	add("template.", "allow-non-transactional", "close-timeout", "default-topic", "observation-enabled", "transaction-id-prefix")
	for _, prefix := range []string{"admin.", "listener.admin.", "template.admin."} {
		add(prefix, slices.Concat(connection, []string{"close-timeout", "fail-fast", "operation-timeout"})...)
	}
	add("admin.", "auto-create", "modify-topic-configs")
	add("streams.", slices.Concat(connection, strings.Fields(`application-id auto-startup cache-max-bytes-buffering
		cache-max-size-buffering cleanup.on-shutdown cleanup.on-startup leave-group-on-close replication-factor
		state-dir state-store-cache-max-size`))...)
	return v
}()

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
