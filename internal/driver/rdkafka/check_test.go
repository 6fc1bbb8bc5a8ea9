//go:build cgo

package rdkafka

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/props"
	"github.com/harken/harken/internal/driver/shared"
)

func TestCheckReportsEveryMistake(t *testing.T) {
	all := map[string]string{"client.id": "fine", "topic.metadata.refresh.interval.ms": "1000", "sasl.password": "hunter2", "max.in.flight": "100", "enable.auto.commit": "true"}
	if errs := Check(all); errs != nil {
		t.Fatal(errs)
	}
	cases := []struct{ name, value, want string }{
		{"sesion.timeout.ms", "6000", `did you mean "session.timeout.ms"`},
		{"SASL_PASSWORD", "hunter2", `did you mean "sasl.password"`},
		{"sasl.password=hunter2", "", "no such property"},
		{"colour", "blue", "remove it"},
		{"", "x", "no such property"},
		{"fetch.wait.max.ms", "soon", "fetch.wait.max.ms"},
		{"linger.ms", "-5", "outside allowed range"},
		{"security.protocol", "tls", "sasl_ssl"},
		{"sasl.mechanism", "scram", "SCRAM-SHA-512"},
		{"ssl_key", "hunter2", "not settable"},
		{"ssl.key.password", "hunter2\x00", "NUL"},
		{"go.events.channel.enable", "true", "remove it"},
		{"request.required.acks", "1", "acks=all"},
		{"topic.acks", "1", "without that prefix"},
		{"topic.auto.offset.reset", "latest", "without that prefix"},
		{"default.topic.config", "auto.offset.reset=latest", "CONFIGURATION.md"},
		{"{topic}.auto.offset.reset", "latest", "no such property"},
		{"enable.idempotence", "false", "remove it"},
		{"delivery.report.only.error", "true", "remove it"},
		{"partition.assignment.strategy", "range,cooperative-sticky", "alone"},
		{"max.poll.interval.ms", "5000", "session.timeout.ms"},
	}
	for _, c := range cases {
		all[c.name] = c.value
		errs := Check(map[string]string{c.name: c.value})
		if len(errs) != 1 || !strings.Contains(errs[0].Error(), c.want) || strings.Contains(errs[0].Error(), "hunter2") {
			t.Errorf("%s: got %v; want one error that says %q and no secret", c.name, errs, c.want)
		}
	}
	if errs := Check(all); len(errs) != len(cases) {
		t.Errorf("got %d errors for %d mistakes: %v", len(errs), len(cases), errors.Join(errs...))
	}
	for _, conflict := range []map[string]string{
		{"group.protocol": "consumer", "session.timeout.ms": "6000"},
		{"linger.ms": "1", "queue.buffering.max.ms": "2"},
	} {
		if errs := Check(conflict); len(errs) != 1 {
			t.Errorf("%v: got %v; want one error", conflict, errs)
		}
	}
}

func FuzzCheck(f *testing.F) {
	f.Add("linger.ms", "5")
	f.Add("default.topic.config", "x")
	f.Add("{topic}.acks", "\x1b")
	f.Add("harken.check.only", "")
	f.Fuzz(func(t *testing.T, name, value string) {
		for _, err := range Check(map[string]string{name: value}) {
			if text := err.Error(); shared.Printable(text) != text || strings.Contains(text, "harken.check") && !strings.Contains(name+value, "harken.check") {
				t.Errorf("%q", text)
			}
		}
	})
}

func TestTheVocabularyIsLibrdkafkas(t *testing.T) {
	for _, name := range slices.Concat(props.Names(), consumerOnly, producerOnly, slices.Collect(maps.Keys(aliases))) {
		if name == "plugin.library.paths" {
			continue
		}
		if err := try(name, "1"); props.ReadInGo(name) && err == nil || !props.ReadInGo(name) && err != nil && strings.Contains(err.Error(), "No such") {
			t.Errorf("%s: %v", name, err)
		}
	}
	for name, limits := range props.Numbers {
		if name == "fetch.min.bytes" {
			continue // librdkafka checks its range only when it makes a consumer
		}
		for n, taken := range map[int64]bool{limits.Min - 1: false, limits.Min: true, limits.Max: true, limits.Max + 1: false} {
			if err := try(name, strconv.FormatInt(n, 10)); (err == nil) != taken {
				t.Errorf("%s=%d: %v", name, n, err)
			}
		}
	}
	for name, words := range props.Choices {
		for _, word := range words {
			if err := try(name, word); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestOneMapServesEveryClient(t *testing.T) {
	s := driver.Settings{Properties: map[string]string{
		"group.protocol": "consumer", "fetch.max.bytes": "5000", "message.max.bytes": "2000000", "queue.buffering.max.ms": "7",
		"max.in.flight.requests.per.connection": "100", "socket.timeout.ms": "60000", "message.timeout.ms": "120000",
		"reconnect.backoff.ms": "2000", "transaction.timeout.ms": "10000",
	}}
	c, err := NewConsumer(s, "g")
	if err != nil {
		t.Fatal(err)
	}
	_ = c.Close(context.Background())
	for _, id := range []string{"", "x"} {
		p, err := newProducer(s, id)
		if err != nil {
			t.Fatal(err)
		}
		p.Close()
		if m := producerConfig(s, id); m["linger.ms"] != "7" || m["group.protocol"] != nil {
			t.Errorf("producer's configuration: %v", m)
		}
	}
}
