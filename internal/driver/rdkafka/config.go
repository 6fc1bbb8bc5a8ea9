//go:build cgo

// Package rdkafka implements package driver on librdkafka, through
// confluent-kafka-go.
package rdkafka

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/shared"
)

// properties are librdkafka settings, each under one of its names.
type properties map[string]string

var commonDefaults = properties{
	"client.id": shared.DefaultClientID(),
	// Commits and dead letters are small requests that somebody waits for.
	"socket.nagle.disable": "true",
	// Finds connections that a firewall or load balancer has dropped.
	"socket.keepalive.enable": "true",
	// Java's value. With librdkafka's 10 s an outage outlasts its cause.
	"reconnect.backoff.max.ms": "1000",
	// A misspelt topic should be an error, not a new topic.
	"allow.auto.create.topics": "false",
}

var consumerDefaults = properties{
	// As in Java. Without it, a record that was changed on the way is delivered.
	"check.crcs": "true",
	// The fetcher rests this long whenever the local queue is full. The queue
	// empties in far less than librdkafka's second.
	"fetch.queue.backoff.ms": "10",
	// A partition that is resumed or sought waits for the fetch under way.
	"fetch.wait.max.ms": "100",
	// librdkafka resends a commit whose connection was cut. Sent before the
	// coordinator is found again, it marks that coordinator dead once more, and
	// no heartbeat gets out. A new leader is still looked for at the usual pace.
	"retry.backoff.ms":                        "1000",
	"topic.metadata.refresh.fast.interval.ms": "100",
	// These bound what is fetched ahead, which Go's memory limit cannot see
	// and a pause throws away. They count inflated bytes, but are looked at only
	// between fetches, so see defaultFetchBytes too.
	"queued.max.messages.kbytes": "4096",
	"queued.min.messages":        "10000",
	// All partitions share that queue, so one that runs out of records waits for
	// so much of each of the others to be polled.
	"max.partition.fetch.bytes": "524288",
}

// defaultFetchBytes bounds one fetch from one broker. librdkafka counts it in
// compressed bytes, and inflates the whole fetch at once.
const defaultFetchBytes = 2 << 20

// merged returns the user's properties over the defaults, without those in skip.
func merged(s driver.Settings, defaults properties, skip []string) properties {
	p := maps.Clone(commonDefaults)
	maps.Copy(p, defaults)
	if s.Token != nil {
		p["security.protocol"] = "sasl_ssl"
		p["sasl.mechanism"] = "OAUTHBEARER"
	}
	given := canonical(s.Properties)
	// librdkafka refuses a greatest back-off that is below the first.
	p.raise("reconnect.backoff.max.ms", given.number("reconnect.backoff.ms", 0))
	for name, value := range given {
		if !slices.Contains(skip, name) && !strings.HasPrefix(name, "go.") {
			p[name] = value
		}
	}
	if len(s.Brokers) > 0 {
		p["bootstrap.servers"] = strings.Join(s.Brokers, ",")
	}
	return p
}

// canonical replaces aliases. The binding applies properties in random order,
// so one setting under two names would take either value.
func canonical(given map[string]string) properties {
	p := make(properties, len(given))
	for name, value := range given {
		if usual, ok := aliases[name]; ok {
			if _, both := given[usual]; both {
				continue
			}
			name = usual
		}
		p[name] = value
	}
	return p
}

// number returns a property's value, or fallback if it is not a number.
func (p properties) number(name string, fallback int) int {
	if n, err := strconv.Atoi(strings.TrimSpace(p[name])); err == nil {
		return n
	}
	return fallback
}

// lower brings a property down to limit if it is set higher.
func (p properties) lower(name string, limit int) {
	if p.number(name, 0) > limit {
		p[name] = strconv.Itoa(limit)
	}
}

// raise brings a property up to limit if it is set lower.
func (p properties) raise(name string, limit int) {
	if p.number(name, limit) < limit {
		p[name] = strconv.Itoa(limit)
	}
}

func (p properties) configMap() kafka.ConfigMap {
	m := make(kafka.ConfigMap, len(p))
	for name, value := range p {
		m[name] = value
	}
	return m
}

// ConsumerConfig returns the binding's configuration for a member of group.
func ConsumerConfig(s driver.Settings, group string) kafka.ConfigMap {
	p := merged(s, consumerDefaults, producerOnly)
	p["group.id"] = group
	// librdkafka would commit what was polled, not what was finished.
	p["enable.auto.commit"] = "false"
	p["enable.auto.offset.store"] = "false"
	p["enable.partition.eof"] = "true"
	p["allow.auto.create.topics"] = "false"
	// Assignments name their offsets, so this applies only to one that is out
	// of range, where anything but the earliest would skip records.
	if !strings.EqualFold(p["auto.offset.reset"], "error") {
		p["auto.offset.reset"] = "earliest"
	}
	if p["fetch.max.bytes"] == "" {
		// Whoever enlarges the queue or a partition's fetch wants larger fetches too.
		queue := min(p.number("queued.max.messages.kbytes", 0), 100<<10) << 10
		p["fetch.max.bytes"] = strconv.Itoa(max(min(queue, defaultFetchBytes), queue/2, 1000, p.number("max.partition.fetch.bytes", 0)))
	}
	// librdkafka refuses a fetch.max.bytes below message.max.bytes.
	p["message.max.bytes"] = strconv.Itoa(max(1000, min(1_000_000, p.number("fetch.max.bytes", 1_000_000))))
	return p.configMap()
}

// producerConfig expects the defaults that package sending fills in.
func producerConfig(s driver.Settings, transactionalID string) kafka.ConfigMap {
	p := merged(s, nil, consumerOnly)
	p["enable.idempotence"] = "true"
	p["acks"] = "all"
	p.lower("max.in.flight", 5) // the most that idempotence allows
	// A record that the empty queue has no room for must be refused, not kept waiting.
	if kib := p.number("queue.buffering.max.kbytes", 0); kib > 0 {
		p.lower("message.max.bytes", kib*1024)
	}
	delete(p, "transactional.id")
	if transactionalID != "" {
		timeout := p.number("transaction.timeout.ms", 0)
		p["transactional.id"] = transactionalID
		// librdkafka refuses waits that would outlast the transaction.
		p.lower("socket.timeout.ms", timeout)
		p.lower("delivery.timeout.ms", timeout)
		// A producer that is stuck in SendOffsets can be freed only once one of
		// its connections opens or closes. This makes one close.
		if p.number("connections.max.idle.ms", 0) == 0 {
			p["connections.max.idle.ms"] = strconv.Itoa(min(3*timeout, 540_000))
		}
	}
	m := p.configMap()
	m["go.delivery.report.fields"] = "none"
	// The binding's channels would hold a million entries each.
	m["go.events.channel.size"] = 16
	m["go.produce.channel.size"] = 0
	return m
}
