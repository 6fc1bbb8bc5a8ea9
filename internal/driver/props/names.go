package props

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// renamed maps other spellings to the one name that Translate gives a setting.
// Where librdkafka knows Java's name too, Java's is the one.
var renamed = map[string]string{
	// Java's names.
	"buffer.memory":        "queue.buffering.max.kbytes",
	"fetch.max.wait.ms":    "fetch.wait.max.ms",
	"max.request.size":     "message.max.bytes",
	"receive.buffer.bytes": "socket.receive.buffer.bytes",
	"send.buffer.bytes":    "socket.send.buffer.bytes",

	"sasl.oauthbearer.assertion.template.file":          "sasl.oauthbearer.assertion.jwt.template.file",
	"sasl.oauthbearer.client.credentials.client.id":     "sasl.oauthbearer.client.id",
	"sasl.oauthbearer.client.credentials.client.secret": "sasl.oauthbearer.client.secret",

	// librdkafka's aliases.
	"compression.codec":        "compression.type",
	"fetch.message.max.bytes":  "max.partition.fetch.bytes",
	"max.in.flight":            "max.in.flight.requests.per.connection",
	"message.send.max.retries": "retries",
	"message.timeout.ms":       "delivery.timeout.ms",
	"metadata.broker.list":     "bootstrap.servers",
	"queue.buffering.max.ms":   "linger.ms",
	"request.required.acks":    "acks",
	"sasl.mechanisms":          "sasl.mechanism",
}

func usualName(name string) string { return cmp.Or(renamed[name], name) }

// Spellings returns all the names of the property called name, the usual one first.
func Spellings(name string) []string {
	all := []string{usualName(name)}
	for other, usual := range renamed {
		if usual == all[0] {
			all = append(all, other)
		}
	}
	return all
}

// A refusal is for a setting whose passing over would change who the client is
// or where its records go.
type refusal struct {
	why    string
	except []string // values that ask for what Harken does anyway
}

func (r refusal) harmless(value string) bool {
	return value == "" || containsFold(r.except, value)
}

var unsupported = map[string]refusal{
	"config.providers": {why: "Java's config providers cannot run here; remove it and write the values in place of the ${...} references"},
	"partitioner.class": {
		why:    "a Java partitioner cannot run here; remove it to place keys as Java does by default, or set Partition on each message",
		except: []string{"org.apache.kafka.clients.producer.internals.DefaultPartitioner"},
	},
	"partitioner.ignore.keys": {
		why:    "a key decides its record's partition here; remove it, and set Partition on each message that should go elsewhere",
		except: []string{"false"},
	},
	"sasl.client.callback.handler.class": {why: "a Java class cannot run here; " + useTokenFunction},
	"sasl.login.class":                   {why: "a Java class cannot run here; " + useTokenFunction},
	"ssl.engine.factory.class": {
		why:    "a Java class cannot run here; remove it and give the stores in ssl.truststore.location and ssl.keystore.location",
		except: []string{"org.apache.kafka.common.security.ssl.DefaultSslEngineFactory"},
	},
	"transaction.two.phase.commit.enable": {
		why:    "Harken commits its transactions itself, with no outside coordinator; remove it, and use Config.OffsetStore to commit with a database",
		except: []string{"false"},
	},
}

// ForTool returns a service's settings without those that [Translate] may refuse
// but that mean nothing to a tool, which joins no group, opens no transaction
// and sends a record back to the partition that it came from.
func ForTool(in map[string]string) map[string]string {
	out := maps.Clone(in)
	for _, name := range []string{
		"auto.offset.reset", "partition.assignment.strategy", "partitioner.class", "partitioner.ignore.keys",
		"transaction.two.phase.commit.enable",
	} {
		delete(out, name)
	}
	return out
}

const useTokenFunction = "remove it, and either give the credentials in sasl.jaas.config or set sasl.mechanism=OAUTHBEARER and supply tokens with Config.OAuthToken"

// Settings for parts of the Java client, or of its plug-ins, that we do not have.
var (
	javaOnly = []string{
		// Kafka's clients.
		"auto.include.jmx.reporter", "bootstrap.controllers", "bootstrap.resolve.timeout.ms",
		"buffer.memory.allocation.strategy", "compression.gzip.level", "compression.lz4.level",
		"compression.zstd.level", "default.api.timeout.ms", "exclude.internal.topics", "interceptor.classes",
		"internal.leave.group.on.close", "internal.throw.on.fetch.stable.offset.unsupported", "max.block.ms",
		"metadata.cluster.check.enable", "metadata.max.idle.ms", "metric.reporters",
		"partitioner.adaptive.partitioning.enable", "partitioner.availability.timeout.ms", "partitioner.rack.aware",
		"sasl.kerberos.ticket.renew.jitter", "sasl.kerberos.ticket.renew.window.factor",
		"sasl.oauthbearer.allow.unverified.audience", "sasl.oauthbearer.allow.unverified.issuer",
		"sasl.oauthbearer.clock.skew.seconds", "sasl.oauthbearer.expected.audience", "sasl.oauthbearer.expected.issuer",
		"sasl.oauthbearer.jwt.validator.class", "sasl.oauthbearer.scope.claim.name", "security.providers",
		"share.acquire.mode", "socket.connection.setup.timeout.max.ms", "ssl.keymanager.algorithm", "ssl.protocol",
		"ssl.provider", "ssl.secure.random.implementation", "ssl.trustmanager.algorithm",
		// Confluent's serializers.
		"auto.register.schemas", "context.name.strategy", "derive.type", "http.connect.timeout.ms",
		"http.read.timeout.ms", "id.compatibility.strict", "latest.cache.size", "latest.cache.ttl.sec",
		"latest.compatibility.strict", "max.retries", "max.schemas.per.subject", "normalize.schemas",
		"propagate.schema.tags", "proxy.host", "proxy.port", "reference.lookup.only", "reference.subject.name.strategy",
		"retries.max.wait.ms", "retries.wait.ms", "skip.known.types", "type.property",
	}
	javaOnlyPrefixes = []string{
		"apicurio.", "avro.", "basic.auth.", "bearer.auth.", "config.providers.", "confluent.monitoring.",
		"default.list.", "deserializer.", "json.", "key.deserializer", "key.schema.", "key.serializer", "key.subject.",
		"list.key.", "list.value.", "metrics.", "missing.", "request.header.", "rule.", "sasl.login.connect.",
		"sasl.login.read.", "sasl.login.refresh.", "sasl.login.retry.", "sasl.oauthbearer.jwks.", "schema.",
		"serializer.", "specific.", "spring.deserializer.", "spring.json.", "spring.kafka.key.serialization.",
		"spring.kafka.serialization.", "spring.kafka.value.serialization.", "spring.message.", "use.latest.",
		"use.schema.", "value.deserializer", "value.schema.", "value.serializer", "value.subject.",
	}
)

func meaningless(name string) bool {
	return slices.Contains(javaOnly, name) ||
		slices.ContainsFunc(javaOnlyPrefixes, func(p string) bool { return strings.HasPrefix(name, p) })
}
