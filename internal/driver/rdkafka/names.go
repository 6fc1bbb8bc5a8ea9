//go:build cgo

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
