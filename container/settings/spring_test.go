package settings_test

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/container/settings"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

var quiet = slog.New(slog.DiscardHandler)

// checkSample checks what the files in testdata make of two listeners.
func checkSample(t *testing.T, in input) {
	t.Helper()
	prices, orders := config{Name: "prices", GroupType: container.NoGroup}, config{Name: "orders"}
	log, err := in.apply(t, &prices, &orders)
	if err != nil {
		t.Fatal(err)
	}
	want := config{
		Name: "prices", GroupType: container.NoGroup, Brokers: []string{"one:9092", "two:9092"}, MaxPollRecords: 50, Concurrency: 3, HandlerTimeout: 30 * time.Second,
		Properties: map[string]string{
			"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "SCRAM-SHA-512",
			"sasl.jaas.config": `org.apache.kafka.common.security.scram.ScramLoginModule required username="billing" password="grün";`,
			"isolation.level":  "read_committed", "fetch.min.bytes": "1024", "compression.type": "lz4", "spring.json.trusted.packages": "*",
		},
	}
	checkConfig(t, prices, want)

	want.Name, want.GroupType, want.Group, want.Properties["auto.offset.reset"] = "orders", container.ConsumerGroup, "billing", "latest"
	want.AckMode, want.AckCount, want.AckTime = ackmode.CountTime, 10, 2*time.Second
	want.Workers, want.Ordering = 32, container.ByKey
	want.ErrorHandler = bootRetries(500, 1000, 2000)
	want.ErrorHandler.RetryTopics.SameGroup = true
	checkConfig(t, orders, want)
	for _, part := range []string{"spring.kafka.producer.acks", "listener=prices", "spring.kafka.consumer.auto-offset-reset"} {
		if !strings.Contains(log, part) {
			t.Errorf("the log lacks %s:\n%s", part, log)
		}
	}
}

func bootRetries(milliseconds ...time.Duration) errorhandler.Policy {
	for i := range milliseconds {
		milliseconds[i] *= time.Millisecond
	}
	return errorhandler.Policy{RetryTopics: errorhandler.RetryTopics{Delays: milliseconds, ByIndex: true}, Recover: errorhandler.DeadLetter{}}
}

// The list has the names in Spring Boot's spring-configuration-metadata.json.
func TestEveryKeyOfSpringBootIsKnown(t *testing.T) {
	t.Parallel()
	var lines []string
	for key := range strings.FieldsSeq(read(t, "testdata/boot-4.2.1-keys.txt")) {
		if strings.HasSuffix(key, "properties") || key == "jaas.options" {
			key += ".client.id"
		}
		lines = append(lines, "spring.kafka."+key+"=")
	}
	if _, err := properties(lines...).apply(t); err != nil || len(lines) < 200 {
		t.Errorf("of %d keys: %v", len(lines), err)
	}
}

// spring returns a .properties file whose lines all begin with spring.kafka.
func spring(lines ...string) input {
	return input{properties: "spring.kafka." + strings.Join(lines, "\nspring.kafka.")}
}

func with(pairs ...string) config {
	c := config{Properties: map[string]string{}}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		c.Properties[name] = value
	}
	return c
}

func TestSpringsClients(t *testing.T) {
	t.Parallel()
	checkChanges(t, []change{
		{
			name: "units", in: spring("consumer.fetch-max-wait=1s", "consumer.heartbeat-interval=PT2S", "consumer.max-poll-interval=10m", "producer.batch-size=16KB", "producer.buffer-memory=1MB"),
			want: with("fetch.max.wait.ms=1000", "heartbeat.interval.ms=2000", "max.poll.interval.ms=600000", "batch.size=16384", "buffer.memory=1048576"),
		},
		{name: "properties over names", in: spring("properties.client.id=b", "client-id=a"), want: with("client.id=b")},
		{
			name: "but not over the brokers", in: spring("bootstrap-servers=a:1", "properties.bootstrap.servers=b:1", "producer.properties.bootstrap.servers=c:1"),
			want: config{Brokers: []string{"a:1"}}, logs: "spring.kafka.properties.bootstrap.servers",
		},
		{name: "nor over the protocol", in: spring("security.protocol=SSL", "consumer.properties.security.protocol=PLAINTEXT"), want: with("security.protocol=SSL")},
		{name: "the consumer's protocol", in: spring("security.protocol=SSL", "consumer.security.protocol=SASL_SSL"), want: with("security.protocol=SASL_SSL")},
		{name: "the consumer's over the common", in: spring("consumer.client-id=b", "producer.client-id=c").with("SPRING_KAFKA_PROPERTIES_CLIENT_ID=a"), want: with("client.id=b")},
		{name: "the producer's over the common", in: spring("producer.properties.linger.ms=2", "properties.linger.ms=1"), want: with("linger.ms=2")},
		{name: "the listener's id", in: spring("listener.client-id=b", "consumer.client-id=a"), want: with("client.id=b")},
		{name: "two logins", in: spring("properties.sasl.username=a", "producer.properties.sasl.username=b"), want: with("sasl.username=a"), logs: "consumer's login"},
		{name: "one cluster", in: spring("consumer.bootstrap-servers=a:1,b:1", "producer.bootstrap-servers=b:1"), want: config{Brokers: []string{"a:1", "b:1"}}},
		{name: "an empty property", in: yaml("spring.kafka.properties.ssl.endpoint.identification.algorithm:"), want: with("ssl.endpoint.identification.algorithm=")},
		{name: "unsafe sends", in: spring("producer.retries=0", "producer.properties.enable.idempotence=false"), logs: "spring.kafka.producer.retries"},
		{name: "auto commit", in: spring("consumer.enable-auto-commit=true", "consumer.auto-commit-interval=1s"), want: config{AckMode: ackmode.Auto, AckTime: time.Second}},
		{name: "auto commit yields to a mode", in: spring("consumer.enable-auto-commit=true", "consumer.auto-commit-interval=1s", "listener.ack-mode=time"), want: config{AckMode: ackmode.Time}},
		{name: "transactions", in: spring("producer.transaction-id-prefix=tx-"), want: config{TransactionalID: "tx-"}},
		{name: "other clients", in: spring("streams.properties.num.stream.threads=${UNSET}", "admin.fail-fast=true"), logs: "spring.kafka.admin.fail-fast"},
		{name: "no start", in: spring("listener.auto-startup=false"), logs: "WARN"},
		{name: "an import", in: properties("spring.config.import=kafka.yml"), logs: "imports are not followed"},
		{
			name: "JAAS", in: spring("jaas.enabled=true", "jaas.login-module=PlainLoginModule", "jaas.options.username=u", `jaas.options.password=a"b\\c`),
			want: with(`sasl.jaas.config=PlainLoginModule required username="u" password="a\"b\\c";`),
		},
		{name: "JAAS that is off", in: spring("jaas.options.username=u")},
		{
			name: "stores", in: spring("ssl.trust-store-location=file:///etc/my%20ca.p12", `ssl.key-store-location=C:\new\key.jks`, `ssl.keyStorePassword="p"`),
			want: with("ssl.truststore.location=/etc/my ca.p12", `ssl.keystore.location=C:\new\key.jks`, `ssl.keystore.password="p"`),
		},
		{
			name: "a JKS bundle", in: yaml("spring:", "  kafka.ssl.bundle: b", "  ssl.bundle.jks.b.truststore: {location: 'file:ca.jks', password: p}"),
			want: with("ssl.truststore.location=ca.jks", "ssl.truststore.password=p"),
		},
		{
			name: "a bundle over all other stores", in: yaml("spring:", "  ssl.bundle.pem: {a.keystore.certificate: a.pem, b.truststore.certificate: b.pem}",
				"  kafka: {ssl.bundle: a, consumer: {ssl: {bundle: b, key-store-location: k.jks}, properties.ssl.truststore.location: t.jks}}"),
			want: with("ssl.ca.location=b.pem"), logs: "key-store-location",
		},
		{
			name: "a PEM bundle", in: yaml("spring:", "  kafka.consumer.ssl.bundle: b", "  ssl.bundle.pem.b.keystore: {certificate: c.pem, privateKey: -----BEGIN}"),
			want: with("ssl.certificate.location=c.pem", "ssl.keystore.key=-----BEGIN"),
		},
	})
}

func TestTheClasspathIsTheFirstFilesDirectory(t *testing.T) {
	t.Parallel()
	dir, c := t.TempDir(), config{}
	if _, err := apply([]string{write(t, dir, "a.yml", "spring.kafka.ssl.trust-store-location: classpath:/certs/ca.jks")}, nil, &c); err != nil {
		t.Fatal(err)
	}
	checkConfig(t, c, with("ssl.truststore.location="+filepath.Join(dir, "certs", "ca.jks")))
}

func TestSpringsRetryTopics(t *testing.T) {
	t.Parallel()
	retry := func(lines ...string) input {
		return input{properties: strings.Join(append([]string{"spring.kafka.retry.topic.enabled=true"}, lines...), "\nspring.kafka.retry.topic.")}
	}
	unshared := bootRetries(1000, 1000)
	unshared.RetryTopics.Unshared = true
	sameGroup, withGroup := bootRetries(1000, 1000), retry()
	sameGroup.RetryTopics.SameGroup = true
	withGroup.properties += "\nspring.kafka.consumer.group-id=billing"
	own := errorhandler.Policy{RetryTopics: errorhandler.RetryTopics{Delays: []time.Duration{time.Second, time.Minute}}, Recover: errorhandler.Skip()}
	checkChanges(t, []change{
		{name: "defaults", in: retry(), want: config{ErrorHandler: bootRetries(1000, 1000)}},
		{name: "up to 30 s", in: retry("attempts=5", "backoff.multiplier=10"), want: config{ErrorHandler: bootRetries(1000, 10_000, 30_000, 30_000)}},
		{name: "older keys", in: retry("attempts=4", "delay=101", "multiplier=1.5", "max-delay=200ms"), want: config{ErrorHandler: bootRetries(101, 151, 200)}},
		{name: "a long delay", in: retry("backoff.delay=1m", "backoff.multiplier=0"), want: config{ErrorHandler: bootRetries(60_000, 60_000)}},
		{name: "no delay", in: retry("backoff.delay=0"), want: config{ErrorHandler: bootRetries(1, 1)}},
		{name: "jitter", in: retry("backoff.jitter=100ms"), want: config{ErrorHandler: unshared}},
		{name: "jitter with one topic", in: retry("attempts=2", "backoff.jitter=100ms"), want: config{ErrorHandler: bootRetries(1000)}},
		{name: "one attempt", in: retry("attempts=1"), want: config{ErrorHandler: errorhandler.Policy{Attempts: 1, Recover: errorhandler.DeadLetter{}}}},
		{name: "Spring's group reads them too", in: withGroup, want: config{Group: "billing", ErrorHandler: sameGroup}},
		{name: "the code's group does not", in: withGroup, code: config{Group: "g"}, want: config{Group: "g", ErrorHandler: bootRetries(1000, 1000)}},
		{name: "not enabled", in: spring("retry.topic.attempts=5")},
		{name: "the code's topics keep their names", in: retry(), code: config{ErrorHandler: own}, want: config{ErrorHandler: own}},
	})
}

func TestAServiceRunsOnSpringsFile(t *testing.T) {
	broker := kafkatest.New(t)
	broker.CreateTopic("orders", 1)
	broker.Produce("orders", kafkatest.Values(0, "bad")...)
	t.Setenv("SPRING_KAFKA_BOOTSTRAP_SERVERS", strings.Join(broker.Addrs(), ","))
	t.Setenv("SPRING_KAFKA_SECURITY_PROTOCOL", "PLAINTEXT")
	t.Setenv("SPRING_KAFKA_CONSUMER_AUTO_OFFSET_RESET", "earliest")
	t.Setenv("SPRING_KAFKA_CONSUMER_FETCH_MIN_SIZE", "1")
	t.Setenv("SPRING_KAFKA_LISTENER_CONCURRENCY", "1")
	t.Setenv("SPRING_KAFKA_RETRY_TOPIC_BACKOFF_DELAY", "10ms")
	t.Setenv("HARKEN_CREATE_TOPICS", "true")
	s, err := settings.Load("testdata/application.yml")
	if err != nil {
		t.Fatal(err)
	}
	orders := config{
		Name: "orders", Topics: []string{"orders"}, Logger: quiet, Properties: kafkatest.Properties(kafkatest.Eager),
		Handler: listener.HandlerFunc(func(context.Context, *listener.Record) error { return errors.New("declined") }),
	}
	if err := s.Apply(&orders); err != nil {
		t.Fatal(err)
	}
	c, err := container.New(orders)
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Run(c.Run)()
	for _, topic := range []string{"orders-retry-0", "orders-retry-1", "orders-retry-2", "orders-dlt"} {
		broker.WaitRecords(topic, 1)
	}
	broker.WaitCommit("billing", "orders", 0, 1)
	broker.WaitCommit("billing", "orders-retry-2", 0, 1)
}
