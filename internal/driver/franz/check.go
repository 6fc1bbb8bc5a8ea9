package franz

import (
	"errors"
	"slices"
	"strings"

	"github.com/harken/harken/internal/driver/credentials"
	"github.com/harken/harken/internal/driver/props"
)

// Every property is honoured, refused unless its value is harmless, or else only
// tunes librdkafka and is passed over.

// honoured are the properties that this driver reads.
var honoured = []string{
	"auto.offset.reset", "bootstrap.servers", "check.crcs", "client.id", "client.rack", "debug",
	"fetch.error.backoff.ms", "fetch.max.bytes", "fetch.min.bytes", "fetch.wait.max.ms", "group.instance.id",
	"group.protocol", "group.remote.assignor", "heartbeat.interval.ms", "isolation.level",
	"max.partition.fetch.bytes", "max.poll.interval.ms", "metadata.max.age.ms", "partition.assignment.strategy",
	"queued.max.messages.kbytes", "receive.message.max.bytes", "retry.backoff.max.ms", "retry.backoff.ms",
	"sasl.password", "sasl.username", "session.timeout.ms", "socket.connection.setup.timeout.ms",
	"socket.timeout.ms", "topic.metadata.refresh.interval.ms",
	// Only a producer reads these.
	"allow.auto.create.topics", "batch.size", "compression.level", "compression.type", "delivery.timeout.ms",
	"linger.ms", "message.max.bytes", "partitioner", "queue.buffering.max.kbytes", "request.timeout.ms",
	"topic.metadata.propagation.max.ms", "transaction.timeout.ms",
}

// honouredOutside are read by package credentials or by Harken itself, or have
// only one value that Check accepts.
var honouredOutside = []string{
	"acks", "auto.commit.interval.ms", "enable.auto.commit", "enable.idempotence",
	"enable.sasl.oauthbearer.unsecure.jwt", "enable.ssl.certificate.verification", "group.id", "max.poll.records",
	"sasl.mechanism", "security.protocol", "transactional.id",
}

// honouredPrefixes are honoured too, apart from what is refused.
var honouredPrefixes = []string{"https.", "sasl.oauthbearer.", "ssl."}

// refused are the properties that bear on safety or security, each with the
// value, if any, that asks for what franz-go does anyway.
var refused = map[string]string{
	"enable.gapless.guarantee":                      "false",
	"group.protocol.type":                           "consumer",
	"plugin.library.paths":                          "",
	"queuing.strategy":                              "fifo",
	"sasl.oauthbearer.metadata.authentication.type": "none",
	"ssl.ca.certificate.stores":                     "root",
	"ssl.engine.id":                                 "dynamic",
	"ssl.engine.location":                           "",
	"ssl.providers":                                 "default",
	"ssl.sigalgs.list":                              "",
	"topic.blacklist":                               "",
}

const useLibrdkafka = "use librdkafka, the default driver of a build with cgo"

// Check implements [driver.Driver].
func (Driver) Check(p map[string]string) []error {
	errs := props.Check(p, checkOne)
	errs = append(errs, props.RefuseKerberos(p, "build with cgo and -tags dynamic against a librdkafka that has it")...)
	for _, tls := range []credentials.TLS{credentials.ForBrokers(p), credentials.ForTokenEndpoint(p)} {
		if _, err := tls.Algorithms(); err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

func checkOne(name, value string) error {
	harmless, ok := refused[name]
	switch {
	case !props.Known(name):
		return errors.ErrUnsupported
	case !ok || value == "" || strings.EqualFold(value, harmless):
		return nil
	case strings.HasPrefix(name, "sasl.oauthbearer."):
		return errors.New("franz-go cannot ask a cloud for its tokens; remove it and supply them with Config.OAuthToken, or " + useLibrdkafka)
	}
	return errors.New("franz-go cannot honour it, and it is not safe to pass over; remove it, or " + useLibrdkafka)
}

// PassesOver implements [driver.Selective].
func (Driver) PassesOver(name string) bool {
	_, isRefused := refused[name]
	return !isRefused && !slices.Contains(honoured, name) && !slices.Contains(honouredOutside, name) &&
		!slices.ContainsFunc(honouredPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
