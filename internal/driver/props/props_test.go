package props_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/internal/driver/props"
)

type settings = map[string]string

const (
	plain     = "org.apache.kafka.common.security.plain.PlainLoginModule required "
	scram     = "org.apache.kafka.common.security.scram.ScramLoginModule required "
	oauth     = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
	consumer  = "org.apache.kafka.clients.consumer."
	jaas      = "sasl.jaas.config"
	assignors = "partition.assignment.strategy"
)

func TestTranslate(t *testing.T) {
	untouched := settings{
		"max.poll.records": "7", "enable.auto.commit": "true", "auto.commit.interval.ms": "5", "group.id": "g",
		"bootstrap.servers": "a:1, b:2", "transactional.id": "t", "sasl.password": " p ", "no.such.name": "x",
		"ssl.keystore.location": "client", "ssl.keystore.password": "p",
	}
	for name, c := range map[string]struct {
		in, out settings
		ignored []string
	}{
		"nothing":   {},
		"untouched": {in: untouched, out: untouched},
		"Java's names": {
			in:  settings{"fetch.max.wait.ms": "9", "send.buffer.bytes": "-1", "buffer.memory": "33554432", "max.request.size": "2000"},
			out: settings{"fetch.wait.max.ms": "9", "socket.send.buffer.bytes": "0", "queue.buffering.max.kbytes": "32768", "message.max.bytes": "2000"},
		},
		"aliases that agree": {
			in:  settings{"metadata.broker.list": "a:1", "acks": "all", "request.required.acks": "-1", "sasl.mechanisms": "plain"},
			out: settings{"bootstrap.servers": "a:1", "acks": "all", "sasl.mechanism": "PLAIN"},
		},
		"none":     {in: settings{"auto.offset.reset": "none"}, out: settings{"auto.offset.reset": "error"}},
		"smallest": {in: settings{"auto.offset.reset": "smallest"}, out: settings{"auto.offset.reset": "earliest"}},
		"end":      {in: settings{"auto.offset.reset": " END "}, out: settings{"auto.offset.reset": "latest"}},
		"Java's default assignors": {
			in:  settings{assignors: consumer + "RangeAssignor, " + consumer + "CooperativeStickyAssignor"},
			out: settings{assignors: "range"},
		},
		"cooperative": {in: settings{assignors: consumer + "CooperativeStickyAssignor"}, out: settings{assignors: "cooperative-sticky"}},
		"no host check": {
			in:  settings{"ssl.endpoint.identification.algorithm": ""},
			out: settings{"ssl.endpoint.identification.algorithm": "none"},
		},
		"Java only": {
			in:      settings{"value.deserializer": "X", "schema.registry.url": "u", "interceptor.classes": "I", "partitioner.class": ""},
			ignored: []string{"interceptor.classes", "partitioner.class", "schema.registry.url", "value.deserializer"},
		},
		"PLAIN": {
			in:  settings{jaas: plain + `/* ours */ username = 'a"b' password="x;\"y\\ \101\t//=";`},
			out: settings{"sasl.mechanism": "PLAIN", "sasl.username": `a"b`, "sasl.password": "x;\"y\\ A\t//="},
		},
		"SCRAM, unquoted": {
			in:  settings{jaas: scram + `username=a password=b`, "sasl.mechanism": "SCRAM-SHA-256"},
			out: settings{"sasl.mechanism": "SCRAM-SHA-256", "sasl.username": "a", "sasl.password": "b"},
		},
		"OIDC": {
			in: settings{
				jaas:                                oauth + `clientId="i" clientSecret="s" extension_pool="p" extension_cluster="c";`,
				"sasl.login.callback.handler.class": "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
			},
			out: settings{
				"sasl.mechanism": "OAUTHBEARER", "sasl.oauthbearer.method": "oidc", "sasl.oauthbearer.client.id": "i",
				"sasl.oauthbearer.client.secret": "s", "sasl.oauthbearer.extensions": "cluster=c,pool=p",
			},
		},
		"PEM files": {
			in:      settings{"ssl.truststore.location": "ca.pem", "ssl.truststore.password": "p", "ssl.keystore.type": "pem", "ssl.keystore.location": "me"},
			out:     settings{"ssl.ca.location": "ca.pem", "ssl.certificate.location": "me", "ssl.key.location": "me"},
			ignored: []string{"ssl.truststore.password"},
		},
		"PEM on one line": {
			in:  settings{"ssl.truststore.certificates": "-----BEGIN CERTIFICATE----- " + strings.Repeat("A", 60) + " BBBBCC== -----END CERTIFICATE-----"},
			out: settings{"ssl.ca.pem": "-----BEGIN CERTIFICATE-----\n" + strings.Repeat("A", 60) + "BBBB\nCC==\n-----END CERTIFICATE-----\n"},
		},
		"the JAAS entry's own trust store": {
			in:      settings{jaas: oauth + `ssl.truststore.location="idp.jks" ssl.truststore.password="p" ssl.protocol="TLS" ssl.typo="x";`},
			out:     settings{"sasl.mechanism": "OAUTHBEARER", "https.truststore.location": "idp.jks", "https.truststore.password": "p"},
			ignored: []string{"ssl.protocol in sasl.jaas.config", "ssl.typo in sasl.jaas.config"},
		},
		"numbers that only Java takes": {
			in:  settings{"batch.size": "0", "connections.max.idle.ms": "-1", "max.poll.interval.ms": "2147483647", "reconnect.backoff.max.ms": "0"},
			out: settings{"batch.size": "1", "connections.max.idle.ms": "0", "max.poll.interval.ms": "86400000", "reconnect.backoff.max.ms": "0", "reconnect.backoff.ms": "0"},
		},
		"numbers as librdkafka reads them": {
			in:  settings{"batch.size": "0x400", "linger.ms": "0.5", "session.timeout.ms": " 6000 # six seconds"},
			out: settings{"batch.size": "1024", "linger.ms": "0.5", "session.timeout.ms": "6000"},
		},
		"PKCS12 named as JKS": {
			in:  settings{"ssl.keystore.type": "PKCS12", "ssl.keystore.location": "/etc/me.jks", "ssl.keystore.password": "p"},
			out: settings{"ssl.keystore.location": "/etc/me.jks", "ssl.keystore.password": "p"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			before := maps.Clone(c.in)
			out, ignored, errs := props.Translate(c.in)
			if !maps.Equal(out, c.out) || !slices.Equal(ignored, c.ignored) || errs != nil {
				t.Errorf("got %q, ignoring %q, %v", out, ignored, errs)
			}
			if !maps.Equal(c.in, before) {
				t.Error("the input was changed")
			}
			checkSettled(t, out)
		})
	}
}

func checkSettled(t *testing.T, out settings) {
	t.Helper()
	if again, ignored, errs := props.Translate(out); !maps.Equal(again, out) || ignored != nil || errs != nil {
		t.Errorf("translating %q again gave %q, ignoring %q, %v", out, again, ignored, errs)
	}
}

func TestRefusalsGiveTheCureAndNoSecret(t *testing.T) {
	for _, c := range []struct {
		in   settings
		want string
	}{
		{settings{"ssl.keystore.location": "my keys", "ssl.keystore.type": "JCEKS", "ssl.keystore.password": "hunter2"}, "keytool -importkeystore -srckeystore 'my keys'"},
		{settings{"ssl.truststore.location": "trust", "ssl.truststore.type": "BCFKS"}, "-deststoretype PKCS12"},
		{settings{"ssl.truststore.location": "ca.pem", "ssl.truststore.type": "JKS"}, "correct the type"},
		{settings{"partitioner.ignore.keys": "true"}, "set Partition"},
		{settings{"transaction.two.phase.commit.enable": "true"}, "OffsetStore"},
		{settings{"sasl.oauthbearer.jwt.retriever.class": "com.example.Mine"}, "OAuthToken"},
		{settings{"ssl.keystore.key": "hunter2"}, "no PEM block"},
		{settings{"fetch.max.wait.ms": "1", "fetch.wait.max.ms": "2"}, "fetch.wait.max.ms: it and fetch.max.wait.ms"},
		{settings{jaas: plain + `username="a" password="hunter2";`, "sasl.password": "hunter22"}, "sasl.password: it and sasl.jaas.config"},
		{settings{jaas: plain + `username="a" password="hunter2;`}, "not closed"},
		{settings{jaas: plain + `username="a" password=“hunter2”;`}, "typographic"},
		{settings{jaas: plain + `username="a" "hunter2";`}, `name="value"`},
		{settings{jaas: plain + `username="a" password=x;hunter2;`}, "one login module"},
		{settings{jaas: plain + `password="hunter2";`}, "no username"},
		{settings{jaas: `hunter2 required;`}, "its login module"},
		{settings{jaas: `hunter2`}, "does not begin"},
		{settings{jaas: scram + `username="a" password="hunter2";`}, "SCRAM-SHA-256 or SCRAM-SHA-512"},
		{settings{"sasl.mechanism": "AWS_MSK_IAM"}, "OAuthToken"},
		{settings{"sasl.login.callback.handler.class": "com.example.Login"}, "OAuthToken"},
		{settings{assignors: consumer + "StickyAssignor"}, "CooperativeStickyAssignor"},
		{settings{"auto.offset.reset": "by_duration:1h"}, "want earliest"},
		{settings{"partitioner.class": "com.example.Mine"}, "set Partition"},
	} {
		_, _, errs := props.Translate(c.in)
		err := errors.Join(errs...)
		if len(errs) != 1 || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", c.in, err, c.want)
		}
	}
}

func TestErrorsComeInOneOrder(t *testing.T) {
	in := settings{"auto.offset.reset": "x", "buffer.memory": "x", assignors: "x", "config.providers": "x", jaas: "x"}
	_, _, first := props.Translate(in)
	for range 20 {
		if _, _, errs := props.Translate(in); len(errs) != len(in) || errors.Join(errs...).Error() != errors.Join(first...).Error() {
			t.Fatalf("got %v, then %v", first, errs)
		}
	}
}

func FuzzJAAS(f *testing.F) {
	f.Add(plain + `username="a" password='b\7\"'; // c`)
	f.Add(oauth + `/* */ extension_a=b;`)
	f.Fuzz(func(t *testing.T, text string) {
		// As a whole entry, the text is refused or translated for good.
		if out, _, errs := props.Translate(settings{jaas: text}); errs == nil {
			checkSettled(t, out)
		}
		// As a quoted password, it comes back unchanged.
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace("p" + text)
		out, _, errs := props.Translate(settings{jaas: plain + `username="a" password="` + quoted + `";`})
		if out["sasl.password"] != "p"+text || errs != nil {
			t.Errorf("got %q, %v", out, errs)
		}
	})
}

func FuzzByDuration(f *testing.F) {
	f.Add("P1DT2H3M4.5S", uint32(90))
	f.Fuzz(func(t *testing.T, text string, minutes uint32) {
		if d, _ := props.ByDuration("by_duration:" + text); d < 0 {
			t.Errorf("%q is %v", text, d)
		}
		minutes %= 1_000_000
		written := fmt.Sprintf("by_duration:P%dDT%dH%dM", minutes/1440, minutes%1440/60, minutes%60)
		if d, ok := props.ByDuration(written); !ok || d != time.Duration(minutes)*time.Minute {
			t.Errorf("%q is %v, %t", written, d, ok)
		}
	})
}

func FuzzTranslate(f *testing.F) {
	f.Add("batch.size", "0x10 k")
	f.Add("ssl.truststore.location", "a.jks")
	f.Add("ssl.keystore.key", "-----BEGIN KEY----- AAAA -----END KEY-----")
	f.Fuzz(func(t *testing.T, name, value string) {
		if out, _, errs := props.Translate(settings{name: value}); errs == nil {
			checkSettled(t, out)
		}
	})
}

func TestAnExtensionKeepsItsCommasAndBackslashes(t *testing.T) {
	p, _, _ := props.Translate(map[string]string{jaas: oauth + `extension_pools="a,b" extension_path="c\\";`})
	got := props.Extensions(p)
	if len(got) != 2 || got["pools"] != "a,b" || got["path"] != `c\` {
		t.Errorf("got %q from %q", got, p["sasl.oauthbearer.extensions"])
	}
}
