package props

import (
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

// unsupported says why a setting is refused, when passing over it would change
// who the client is or where its records go.
var unsupported = map[string]string{
	"config.providers":                   "Java's config providers cannot run here; remove it and write the values in place of the ${...} references",
	"partitioner.class":                  "a Java partitioner cannot run here; remove it to place keys as Java does by default, or set Partition on each message",
	"sasl.client.callback.handler.class": "a Java class cannot run here; " + useTokenFunction,
	"sasl.login.class":                   "a Java class cannot run here; " + useTokenFunction,
	"ssl.engine.factory.class":           "a Java class cannot run here; remove it and give PEM files in ssl.ca.location, ssl.certificate.location and ssl.key.location",
}

const useTokenFunction = "remove it, and either give the credentials in sasl.jaas.config or set sasl.mechanism=OAUTHBEARER and supply tokens with Config.OAuthToken"

// Settings for parts of the Java client, or of its plug-ins, that we do not have.
var (
	javaOnly = []string{
		"auto.include.jmx.reporter", "auto.register.schemas", "default.api.timeout.ms",
		"exclude.internal.topics", "interceptor.classes", "internal.leave.group.on.close",
		"internal.throw.on.fetch.stable.offset.unsupported", "latest.compatibility.strict",
		"max.block.ms", "metadata.max.idle.ms", "metric.reporters", "normalize.schemas",
		"partitioner.adaptive.partitioning.enable", "partitioner.availability.timeout.ms",
		"sasl.kerberos.ticket.renew.jitter", "sasl.kerberos.ticket.renew.window.factor",
		"sasl.oauthbearer.clock.skew.seconds", "sasl.oauthbearer.expected.audience",
		"sasl.oauthbearer.expected.issuer", "sasl.oauthbearer.header.urlencode",
		"sasl.oauthbearer.scope.claim.name", "security.providers",
		"socket.connection.setup.timeout.max.ms", "ssl.enabled.protocols",
		"ssl.keymanager.algorithm", "ssl.protocol", "ssl.provider",
		"ssl.secure.random.implementation", "ssl.trustmanager.algorithm",
		"use.latest.version", "use.schema.id",
	}
	javaOnlyPrefixes = []string{
		"apicurio.", "avro.", "basic.auth.", "bearer.auth.", "confluent.monitoring.",
		"deserializer.", "json.", "key.deserializer", "key.serializer", "key.subject.",
		"metrics.", "sasl.login.connect.", "sasl.login.read.", "sasl.login.refresh.",
		"sasl.login.retry.", "sasl.oauthbearer.jwks.", "schema.", "serializer.",
		"specific.", "spring.deserializer.", "spring.json.", "value.deserializer",
		"value.serializer", "value.subject.",
	}
)

func meaningless(name string) bool {
	return slices.Contains(javaOnly, name) ||
		slices.ContainsFunc(javaOnlyPrefixes, func(p string) bool { return strings.HasPrefix(name, p) })
}
