package rdkafka

// aliases maps the second name of a property to the one used here.
var aliases = map[string]string{
	"auto.commit.enable":                    "enable.auto.commit",
	"compression.codec":                     "compression.type",
	"fetch.message.max.bytes":               "max.partition.fetch.bytes",
	"max.in.flight.requests.per.connection": "max.in.flight",
	"message.send.max.retries":              "retries",
	"message.timeout.ms":                    "delivery.timeout.ms",
	"metadata.broker.list":                  "bootstrap.servers",
	"queue.buffering.max.ms":                "linger.ms",
	"request.required.acks":                 "acks",
	"sasl.mechanisms":                       "sasl.mechanism",
}

// consumerOnly are kept from producers.
var consumerOnly = []string{
	"auto.commit.interval.ms", "auto.offset.reset", "check.crcs", "consume.callback.max.messages",
	"coordinator.query.interval.ms", "enable.auto.commit", "enable.auto.offset.store", "enable.partition.eof",
	"fetch.error.backoff.ms", "fetch.max.bytes", "fetch.min.bytes", "fetch.queue.backoff.ms",
	"fetch.wait.max.ms", "group.id", "group.instance.id", "group.protocol", "group.protocol.type",
	"group.remote.assignor", "heartbeat.interval.ms", "isolation.level", "max.partition.fetch.bytes",
	"max.poll.interval.ms", "max.poll.records", "offset.store.method", "offset.store.path",
	"offset.store.sync.interval.ms", "partition.assignment.strategy", "queued.max.messages.kbytes",
	"queued.min.messages", "session.timeout.ms", "share.acknowledgement.mode",
}

// producerOnly are kept from consumers.
var producerOnly = []string{
	"acks", "batch.num.messages", "batch.size", "compression.level", "compression.type",
	"delivery.report.only.error", "delivery.timeout.ms", "enable.gapless.guarantee", "enable.idempotence",
	"linger.ms", "message.max.bytes", "partitioner", "produce.offset.report",
	"queue.buffering.backpressure.threshold", "queue.buffering.max.kbytes", "queue.buffering.max.messages",
	"queuing.strategy", "request.timeout.ms", "retries", "sticky.partitioning.linger.ms",
	"transaction.timeout.ms", "transactional.id",
}

// commonNames are the other properties. The list serves only to suggest a spelling:
// librdkafka itself says which names exist.
var commonNames = []string{
	"allow.auto.create.topics", "api.version.fallback.ms", "api.version.request",
	"api.version.request.timeout.ms", "bootstrap.servers", "broker.address.family", "broker.address.ttl",
	"broker.version.fallback", "builtin.features", "client.dns.lookup", "client.id", "client.rack",
	"connections.max.idle.ms", "debug", "enable.metrics.push", "enable.random.seed",
	"enable.sasl.oauthbearer.unsecure.jwt", "enable.ssl.certificate.verification", "enabled_events",
	"https.ca.location", "https.ca.pem", "internal.termination.signal", "log.connection.close", "log.queue",
	"log.thread.name", "log_level", "max.in.flight", "message.copy.max.bytes", "metadata.max.age.ms",
	"metadata.recovery.rebootstrap.trigger.ms", "metadata.recovery.strategy", "plugin.library.paths",
	"receive.message.max.bytes", "reconnect.backoff.jitter.ms", "reconnect.backoff.max.ms",
	"reconnect.backoff.ms", "retry.backoff.max.ms", "retry.backoff.ms", "sasl.kerberos.keytab",
	"sasl.kerberos.kinit.cmd", "sasl.kerberos.min.time.before.relogin", "sasl.kerberos.principal",
	"sasl.kerberos.service.name", "sasl.mechanism", "sasl.oauthbearer.assertion.algorithm",
	"sasl.oauthbearer.assertion.claim.aud", "sasl.oauthbearer.assertion.claim.exp.seconds",
	"sasl.oauthbearer.assertion.claim.iss", "sasl.oauthbearer.assertion.claim.jti.include",
	"sasl.oauthbearer.assertion.claim.nbf.seconds", "sasl.oauthbearer.assertion.claim.sub",
	"sasl.oauthbearer.assertion.file", "sasl.oauthbearer.assertion.jwt.template.file",
	"sasl.oauthbearer.assertion.private.key.file", "sasl.oauthbearer.assertion.private.key.passphrase",
	"sasl.oauthbearer.assertion.private.key.pem", "sasl.oauthbearer.client.credentials.client.id",
	"sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.id",
	"sasl.oauthbearer.client.secret", "sasl.oauthbearer.config", "sasl.oauthbearer.extensions",
	"sasl.oauthbearer.grant.type", "sasl.oauthbearer.metadata.authentication.type", "sasl.oauthbearer.method",
	"sasl.oauthbearer.scope", "sasl.oauthbearer.sub.claim.name", "sasl.oauthbearer.token.endpoint.url",
	"sasl.password", "sasl.username", "security.protocol", "socket.blocking.max.ms",
	"socket.connection.setup.timeout.ms", "socket.keepalive.enable", "socket.max.fails", "socket.nagle.disable",
	"socket.receive.buffer.bytes", "socket.send.buffer.bytes", "socket.timeout.ms", "ssl.ca.certificate.stores",
	"ssl.ca.location", "ssl.ca.pem", "ssl.certificate.location", "ssl.certificate.pem", "ssl.cipher.suites",
	"ssl.crl.location", "ssl.curves.list", "ssl.endpoint.identification.algorithm", "ssl.engine.id",
	"ssl.engine.location", "ssl.key.location", "ssl.key.password", "ssl.key.pem", "ssl.keystore.location",
	"ssl.keystore.password", "ssl.providers", "ssl.sigalgs.list", "statistics.interval.ms", "topic.blacklist",
	"topic.metadata.propagation.max.ms", "topic.metadata.refresh.fast.cnt",
	"topic.metadata.refresh.fast.interval.ms", "topic.metadata.refresh.interval.ms",
	"topic.metadata.refresh.sparse",
}
