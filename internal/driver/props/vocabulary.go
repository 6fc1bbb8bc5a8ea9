package props

import (
	"maps"
	"math"
	"slices"
)

// The tables in this file hold every property under its one name. Apart from
// readInGo they follow librdkafka's CONFIGURATION.md, and a test of that driver
// compares them with the library.

const maxInt = math.MaxInt32

// A Range is the least and the greatest value of a number.
type Range struct{ Min, Max int64 }

// Numbers are the properties whose value is a number.
var Numbers = map[string]Range{
	"api.version.fallback.ms":                      {0, 604_800_000},
	"api.version.request.timeout.ms":               {1, 300_000},
	"auto.commit.interval.ms":                      {0, 86_400_000},
	"batch.num.messages":                           {1, 1_000_000},
	"batch.size":                                   {1, maxInt},
	"broker.address.ttl":                           {0, 86_400_000},
	"compression.level":                            {-1, 12},
	"connections.max.idle.ms":                      {0, maxInt},
	"consume.callback.max.messages":                {0, 1_000_000},
	"coordinator.query.interval.ms":                {1, 3_600_000},
	"delivery.timeout.ms":                          {0, maxInt},
	"enabled_events":                               {0, maxInt},
	"fetch.error.backoff.ms":                       {0, 300_000},
	"fetch.max.bytes":                              {0, 2_147_483_135},
	"fetch.min.bytes":                              {1, 100_000_000},
	"fetch.queue.backoff.ms":                       {0, 300_000},
	"fetch.wait.max.ms":                            {0, 300_000},
	"heartbeat.interval.ms":                        {1, 3_600_000},
	"internal.termination.signal":                  {0, 128},
	"linger.ms":                                    {0, 900_000},
	"log_level":                                    {0, 7},
	"max.in.flight.requests.per.connection":        {1, 1_000_000},
	"max.partition.fetch.bytes":                    {1, 1_000_000_000},
	"max.poll.interval.ms":                         {1, 86_400_000},
	"max.poll.records":                             {1, maxInt},
	"message.copy.max.bytes":                       {0, 1_000_000_000},
	"message.max.bytes":                            {1000, 1_000_000_000},
	"metadata.max.age.ms":                          {1, 86_400_000},
	"metadata.recovery.rebootstrap.trigger.ms":     {0, maxInt},
	"offset.store.sync.interval.ms":                {-1, 86_400_000},
	"queue.buffering.backpressure.threshold":       {1, 1_000_000},
	"queue.buffering.max.kbytes":                   {1, maxInt},
	"queue.buffering.max.messages":                 {0, maxInt},
	"queued.max.messages.kbytes":                   {1, 2_097_151},
	"queued.min.messages":                          {1, 10_000_000},
	"receive.message.max.bytes":                    {1000, maxInt},
	"reconnect.backoff.jitter.ms":                  {0, 3_600_000},
	"reconnect.backoff.max.ms":                     {0, 3_600_000},
	"reconnect.backoff.ms":                         {0, 3_600_000},
	"request.timeout.ms":                           {1, 900_000},
	"retries":                                      {0, maxInt},
	"retry.backoff.max.ms":                         {1, 300_000},
	"retry.backoff.ms":                             {1, 300_000},
	"sasl.kerberos.min.time.before.relogin":        {0, 86_400_000},
	"sasl.oauthbearer.assertion.claim.exp.seconds": {1, maxInt},
	"sasl.oauthbearer.assertion.claim.nbf.seconds": {0, maxInt},
	"session.timeout.ms":                           {1, 3_600_000},
	"socket.blocking.max.ms":                       {1, 60_000},
	"socket.connection.setup.timeout.ms":           {1000, maxInt},
	"socket.max.fails":                             {0, 1_000_000},
	"socket.receive.buffer.bytes":                  {0, 100_000_000},
	"socket.send.buffer.bytes":                     {0, 100_000_000},
	"socket.timeout.ms":                            {10, 300_000},
	"statistics.interval.ms":                       {0, 86_400_000},
	"sticky.partitioning.linger.ms":                {0, 900_000},
	"topic.metadata.propagation.max.ms":            {0, 3_600_000},
	"topic.metadata.refresh.fast.cnt":              {0, 1000},
	"topic.metadata.refresh.fast.interval.ms":      {1, 60_000},
	"topic.metadata.refresh.interval.ms":           {-1, 3_600_000},
	"transaction.timeout.ms":                       {1000, maxInt},
}

// Choices are the properties whose value is one of a few words, in any case.
var Choices = map[string][]string{
	"broker.address.family":                         {"any", "v4", "v6"},
	"client.dns.lookup":                             {"use_all_dns_ips", "resolve_canonical_bootstrap_servers_only"},
	"compression.type":                              {"none", "gzip", "snappy", "lz4", "zstd"},
	"group.protocol":                                {"classic", "consumer"},
	"isolation.level":                               {"read_committed", "read_uncommitted"},
	"metadata.recovery.strategy":                    {"none", "rebootstrap"},
	"offset.store.method":                           {"none", "file", "broker"},
	"partitioner":                                   {"murmur2_random", "murmur2", "consistent_random", "consistent", "fnv1a_random", "fnv1a", "random"},
	"queuing.strategy":                              {"fifo", "lifo"},
	"sasl.oauthbearer.assertion.algorithm":          {"RS256", "ES256"},
	"sasl.oauthbearer.grant.type":                   {"client_credentials", "urn:ietf:params:oauth:grant-type:jwt-bearer"},
	"sasl.oauthbearer.metadata.authentication.type": {"none", "azure_imds", "aws_iam"},
	"sasl.oauthbearer.method":                       {"default", "oidc"},
	"security.protocol":                             {"plaintext", "ssl", "sasl_plaintext", "sasl_ssl"},
	"ssl.endpoint.identification.algorithm":         {"https", "none"},
}

// flags are true or false.
var flags = []string{
	"allow.auto.create.topics", "api.version.request", "auto.commit.enable", "check.crcs",
	"delivery.report.only.error", "enable.auto.commit", "enable.auto.offset.store", "enable.gapless.guarantee",
	"enable.idempotence", "enable.metrics.push", "enable.partition.eof", "enable.random.seed",
	"enable.sasl.oauthbearer.unsecure.jwt", "enable.ssl.certificate.verification", "log.connection.close",
	"log.queue", "log.thread.name", "produce.offset.report", "sasl.oauthbearer.assertion.claim.jti.include",
	"socket.keepalive.enable", "socket.nagle.disable", "topic.metadata.refresh.sparse",
}

// texts take any value, unless checkMeaning says otherwise.
var texts = []string{
	"acks", "auto.offset.reset", "bootstrap.servers", "broker.version.fallback", "builtin.features", "client.id",
	"client.rack", "debug", "group.id", "group.instance.id", "group.protocol.type", "group.remote.assignor",
	"https.ca.location", "https.ca.pem", "offset.store.path", "partition.assignment.strategy",
	"plugin.library.paths", "sasl.kerberos.keytab", "sasl.kerberos.kinit.cmd", "sasl.kerberos.principal",
	"sasl.kerberos.service.name", "sasl.mechanism", "sasl.oauthbearer.assertion.claim.aud",
	"sasl.oauthbearer.assertion.claim.iss", "sasl.oauthbearer.assertion.claim.sub",
	"sasl.oauthbearer.assertion.file", "sasl.oauthbearer.assertion.jwt.template.file",
	"sasl.oauthbearer.assertion.private.key.file", "sasl.oauthbearer.assertion.private.key.passphrase",
	"sasl.oauthbearer.assertion.private.key.pem", "sasl.oauthbearer.client.id", "sasl.oauthbearer.client.secret",
	"sasl.oauthbearer.config", "sasl.oauthbearer.extensions", "sasl.oauthbearer.scope",
	"sasl.oauthbearer.sub.claim.name", "sasl.oauthbearer.token.endpoint.url", "sasl.password", "sasl.username",
	"share.acknowledgement.mode", "ssl.ca.certificate.stores", "ssl.ca.location", "ssl.ca.pem",
	"ssl.certificate.location", "ssl.certificate.pem", "ssl.cipher.suites", "ssl.crl.location", "ssl.curves.list",
	"ssl.engine.id", "ssl.engine.location", "ssl.key.location", "ssl.key.password", "ssl.key.pem",
	"ssl.keystore.location", "ssl.keystore.password", "ssl.providers", "ssl.sigalgs.list", "topic.blacklist",
	"transactional.id",
}

// readInGo are texts that librdkafka does not know. Those that begin with
// "https." do for the token endpoint what their "ssl." twins do for brokers.
var readInGo = []string{
	"https.certificate.location", "https.certificate.pem", "https.cipher.suites", "https.enabled.protocols",
	"https.endpoint.identification.algorithm", "https.key.location", "https.key.password", "https.key.pem",
	"https.keystore.location", "https.keystore.password", "https.truststore.location", "https.truststore.password",
	"sasl.oauthbearer.header.urlencode", "ssl.enabled.protocols", "ssl.truststore.location",
	"ssl.truststore.password",
}

var names = slices.Sorted(slices.Values(slices.Concat(
	slices.Collect(maps.Keys(Numbers)), slices.Collect(maps.Keys(Choices)), flags, texts, readInGo)))

// Names returns the name of every property, sorted.
func Names() []string { return slices.Clone(names) }

// Known reports whether name is one of [Names].
func Known(name string) bool {
	_, ok := slices.BinarySearch(names, name)
	return ok
}

// ReadInGo reports whether a property must be kept from librdkafka, because
// only package credentials knows it.
func ReadInGo(name string) bool { return slices.Contains(readInGo, name) }
