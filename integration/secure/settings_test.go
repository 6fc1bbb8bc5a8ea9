package secure_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/producer"
)

type settings = map[string]string

var idle = listener.HandlerFunc(func(context.Context, *listener.Record) error { return nil })

// check returns what a container and a producer say to p, before any I/O.
func check(p settings) (ofContainer, ofProducer error) {
	brokers, quiet := []string{"127.0.0.1:9092"}, slog.New(slog.DiscardHandler)
	_, ofContainer = container.New(container.Config{
		Brokers: brokers, Group: "billing", Topics: []string{"orders"}, Properties: p, Logger: quiet, Handler: idle,
	})
	sender, ofProducer := producer.New(producer.Config{Brokers: brokers, Properties: p, Logger: quiet})
	if ofProducer == nil {
		sender.Close()
	}
	return ofContainer, ofProducer
}

func javaSettings(t *testing.T) []string {
	text, err := os.ReadFile("testdata/java-settings.txt")
	expect.NoError(t, err)
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return line == "" || line[0] == '#' })
}

func TestEverySettingOfJavaIsTaken(t *testing.T) {
	for _, line := range javaSettings(t) {
		name, value, _ := strings.Cut(line, "=")
		ofContainer, ofProducer := check(settings{name: value})
		if name == "transactional.id" {
			ofProducer = nil // a Producer has no transactions, and says so
		}
		if err := errors.Join(ofContainer, ofProducer); err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestJavasLeastAndGreatestValuesWork(t *testing.T) {
	brokers := fakes{}
	k, address := cluster{topic: brokers.topic}, brokers.start(t)
	all := func(value, names string) string {
		return strings.Join(strings.Fields(names), "="+value+"\n") + "=" + value + "\n"
	}
	const both = "batch.size fetch.max.bytes max.partition.fetch.bytes metadata.recovery.rebootstrap.trigger.ms reconnect.backoff.max.ms "
	k.accepts(t, "least", client{address: address, properties: all("0", both+
		"fetch.max.wait.ms fetch.min.bytes linger.ms reconnect.backoff.ms retry.backoff.ms retry.backoff.max.ms metadata.max.age.ms") +
		all("-1", "connections.max.idle.ms send.buffer.bytes receive.buffer.bytes")})
	k.accepts(t, "greatest", client{address: address, properties: all("2147483647", both+
		"max.poll.interval.ms max.poll.records max.request.size max.in.flight.requests.per.connection request.timeout.ms delivery.timeout.ms "+
		"retries send.buffer.bytes receive.buffer.bytes transaction.timeout.ms") +
		all("9223372036854775807", "buffer.memory connections.max.idle.ms metadata.max.age.ms socket.connection.setup.timeout.ms")})
}

func TestACommaMayFollowTheLastBroker(t *testing.T) {
	p := settings{"bootstrap.servers": "127.0.0.1:9092,127.0.0.1:9093,"}
	_, err := container.New(container.Config{Group: "billing", Topics: []string{"orders"}, Properties: p, Handler: idle})
	expect.NoError(t, err)
	sender, err := producer.New(producer.Config{Properties: p})
	expect.NoError(t, err)
	sender.Close()
}

func TestNewRefusesALoginThatCannotWork(t *testing.T) {
	const method, endpoint = "sasl.oauthbearer.method", "sasl.oauthbearer.token.endpoint.url"
	for _, c := range []struct {
		in   settings
		want string
	}{
		{settings{"sasl.mechanism": "PLAIN", "sasl.password": secret}, "it needs sasl.username"},
		{settings{"sasl.mechanism": "OAUTHBEARER", method: "oidc"}, "it needs " + endpoint},
		{settings{"sasl.mechanism": "OAUTHBEARER", method: "oidc", endpoint: "billing:" + secret + "@host/token"}, "not a URL"},
		{settings{"sasl.mechanism": "OAUTHBEARER", method: "oidc", endpoint: "https://127.0.0.1/token"}, "it needs sasl.oauthbearer.client.secret"},
	} {
		c.in["security.protocol"] = "SASL_SSL"
		ofContainer, ofProducer := check(c.in)
		for _, err := range []error{ofContainer, ofProducer} {
			if expect.Error(t, err, c.want); err != nil && strings.Contains(err.Error(), secret) {
				t.Errorf("%v holds a secret", err)
			}
		}
	}
}

func TestAHugeMapOfUnknownPropertiesGetsAShortRefusal(t *testing.T) {
	p := settings{strings.Repeat("a", 1<<20): "x"}
	for i := range 100_000 {
		p["unknown."+strconv.Itoa(i)] = "x"
	}
	ofContainer, ofProducer := check(p)
	for _, err := range []error{ofContainer, ofProducer} {
		if err == nil || len(err.Error()) > 5000 || !strings.Contains(err.Error(), "100001 properties") {
			t.Errorf("got %.6000v", err)
		}
	}
}
