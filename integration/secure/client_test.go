package secure_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/producer"
	"github.com/harken/harken/properties"
)

// secret is in every password and token, right or wrong, and must be in no
// error or log.
const secret = "hunter2"

// A client is what a service knows of its cluster.
type client struct {
	address    string
	properties string // the text of its client.properties
	token      func(context.Context) (container.OAuthToken, error)
}

func (c client) settings(t *testing.T) map[string]string {
	t.Helper()
	settings, err := properties.Load(file(t, "client.properties", c.properties+
		"\nvalue.deserializer=org.apache.kafka.common.serialization.StringDeserializer\n"))
	expect.NoError(t, err)
	return settings
}

// discreetLogger fails the test if the secret is logged, at any level.
func discreetLogger(t *testing.T) *slog.Logger {
	path := file(t, "log", "")
	f, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY, 0)
	expect.NoError(t, err)
	t.Cleanup(func() {
		expect.NoError(t, f.Close())
		log, err := os.ReadFile(path)
		expect.NoError(t, err)
		if strings.Contains(string(log), secret) || strings.Contains(string(log), "PRIVATE KEY") {
			t.Error("a credential was logged")
		}
		if t.Failed() {
			t.Logf("log:\n%s", log)
		}
	})
	return slog.New(slog.NewTextHandler(f, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

// run runs a container until it fails or a minute has passed, which is no error.
func (c client) run(ctx context.Context, t *testing.T, topic string, h listener.HandlerFunc, stopAfterCommit bool) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	config := container.Config{
		Brokers: []string{c.address}, Group: rand.Text(), Topics: []string{topic}, Handler: h,
		ErrorHandler: errorhandler.Policy{Attempts: 1, Recover: errorhandler.DeadLetter{Topic: topic + "-dlt"}}, CreateTopics: true,
		Properties: c.settings(t), OAuthToken: c.token, Logger: discreetLogger(t),
	}
	config.Hooks.OnCommit = func(_ []container.Offset, err error) {
		if err == nil && stopAfterCommit {
			cancel()
		}
	}
	lc, err := container.New(config)
	expect.NoError(t, err)
	return lc.Run(ctx)
}

func (c client) send(t *testing.T, topic, value string) error {
	t.Helper()
	p, err := producer.New(producer.Config{Brokers: []string{c.address}, Properties: c.settings(t), OAuthToken: c.token, Logger: discreetLogger(t)})
	expect.NoError(t, err)
	defer p.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return p.Send(ctx, listener.Message{Topic: topic, Value: []byte(value)})
}

// works sends a record to an empty topic, dead-letters it and reads the letter.
func (c client) works(t *testing.T, topic string) {
	t.Helper()
	expect.NoError(t, c.send(t, topic, "order"))
	expect.NoError(t, c.run(t.Context(), t, topic, func(context.Context, *listener.Record) error { return errors.New("declined") }, true))
	var letter string
	expect.NoError(t, c.run(t.Context(), t, topic+"-dlt", func(_ context.Context, r *listener.Record) error {
		letter = string(r.Value)
		return nil
	}, true))
	if letter != "order" {
		t.Errorf("the dead letter is %q", letter)
	}
}

// isRefused checks that a container and a producer both end by themselves, with
// an error that says why.
func (c client) isRefused(t *testing.T, why string) {
	t.Helper()
	for call, err := range map[string]error{
		"Run":  c.run(t.Context(), t, "orders", func(context.Context, *listener.Record) error { return nil }, false),
		"Send": c.send(t, "orders", "order"),
	} {
		if err == nil || errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), why) || strings.Contains(err.Error(), secret) {
			t.Errorf("%s returned %v; want %q, without waiting for a deadline and without the credential", call, err, why)
		}
	}
}

// The rest write parts of a client.properties, as for a Java client.

func trusting(t *testing.T, protocol string, authority *identity) string {
	return fmt.Sprintf("security.protocol=%s\nssl.truststore.type=PEM\nssl.truststore.location=%s\n", protocol, file(t, "ca.pem", authority.certPEM))
}

func presenting(t *testing.T, id *identity) string {
	return fmt.Sprintf("ssl.keystore.type=PEM\nssl.keystore.location=%s\n", file(t, "client.pem", id.keyPEM+id.certPEM))
}

func inline(name, pem string) string {
	return name + "=" + strings.ReplaceAll(strings.TrimSpace(pem), "\n", " \\\n  ") + "\n"
}

// password needs quoting both in the JAAS entry and in the file around it.
const (
	password       = secret + ` ;"\=#`
	quotedPassword = secret + ` ;\\"\\\\=#`
)

func login(mechanism, quotedPassword string) string {
	module := "scram.ScramLoginModule"
	if mechanism == "PLAIN" {
		module = "plain.PlainLoginModule"
	}
	return fmt.Sprintf("sasl.mechanism=%s\nsasl.jaas.config=org.apache.kafka.common.security.%s required \\\n  username=\"billing\" \\\n  password=\"%s\";\n",
		mechanism, module, quotedPassword)
}
