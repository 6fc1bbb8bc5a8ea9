package cli_test

import (
	"strings"
	"testing"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/kafkatest"
)

func TestMistakesAreFoundBeforeConnecting(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"lag":                                          "no brokers",
		"lga":                                          `unknown command "lga"`,
		"dlt lsit":                                     `unknown command "lsit"`,
		"tial --topic t":                               `unknown command "tial"`,
		"dlt lsit --topic t":                           `unknown command "lsit" for "harken dlt"; did you mean "list"?`,
		"dlt --topc t":                                 "unknown flag: --topc",
		"lag billing":                                  `unknown command "billing"`,
		"lag --interval 0s":                            "--interval must be positive",
		"lag --timeout 0s":                             "--timeout must be positive",
		"lag --config app.yml":                         "--config takes a .properties file, and app.yml is YAML; give --brokers",
		"ui --config APP.YAML":                         "lines such as bootstrap.servers=",
		"dlt list":                                     "--topic is required",
		"dlt replay --topic t --key=":                  "--key is empty",
		"dlt replay --topic t --group=":                "--group is empty",
		"dlt show --topic t --offset 3":                "--offset needs --partition",
		"dlt list --partition 4294967296":              "whole number",
		"dlt list --since 1h --until 2h":               "earlier than --until",
		"dlt list --since 01/02/2026":                  "a date in UTC",
		"offsets reset --group g --topic t":            "--to is required",
		"offsets reset --to -5m":                       "want earliest, latest",
		"offsets reset --to 2026-03-01T14:30:00":       "with its zone",
		"status":                                       "--group is required",
		"status --group g --control-topic=":            "--control-topic is empty",
		"pause --group g --topic=":                     "--topic is empty",
		"pause --group g --partition 1":                "--partition needs --topic",
		"resume --group g --wait -1s":                  "want a duration",
		"skip --group g --topic t --offset 1":          "--partition is required",
		"skip --offset -1":                             "whole number",
		"set --group g":                                "or else --reset",
		"set --group g --workers 2 --reset":            "or else --reset",
		"set --group g --workers 0":                    "pause to stop all calls",
		"set --group g --rate-limit NaN":               "out of range",
		"tail --topic t --offset 3":                    "--offset needs --partition",
		"tail --topic t --schema-registry=":            "--schema-registry is empty",
		"tail --topic t -n -1":                         "-n takes 0 to",
		"dlt list --error " + strings.Repeat("x", 256): "up to 255 bytes",
	} {
		start(t, nil, line).exits(2, want, "--help")
	}
}

func TestHelpAndCompletion(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"", "lag", "offsets watch", "offsets reset", "dlt list", "dlt show", "dlt replay", "status", "pause", "resume", "skip", "set", "tail", "ui"} {
		expect.Text(t, start(t, nil, line, "--help").exits(0).table(), "Examples:\nharken "+line, "--brokers", "--config", "--json")
	}
	expect.Text(t, start(t, nil, "completion bash").exits(0).table(), "__start_harken")
	expect.Text(t, start(t, nil, "__complete offsets reset --to", "").exits(0).table(), "earliest\nlatest\n")
}

func TestAServicesOwnFileServesAsConfig(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	b.CreateTopic("orders", 1)
	b.SetCommitted("billing", "orders", 0, 0, "")
	file := configFile(t, "\uFEFFbootstrap.servers : "+b.Addrs()[0]+" \r\ngroup.id=billing\r\nmax.poll.records=5\r\nacks=1\r\n"+
		"partitioner.class=com.example.ByTenant\r\npartition.assignment.strategy=com.example.ByZone\r\nauto.offset.reset=by_duration:PT1H\r\n"+
		"enable.auto.commit=true\r\nkey.deserializer=K\r\nvalue.deserializer=V\r\n")
	c := start(t, nil, "lag --timeout 1m --config", file).exits(0, "key.deserializer, value.deserializer")
	expect.Text(t, c.table(), "billing orders 0 0 0 0")
	if n := strings.Count(c.stderr.String(), "\n"); n != 1 {
		t.Errorf("want one line of notes, got:\n%s", &c.stderr)
	}
}

func TestABadConfigIsExplainedWithoutItsSecrets(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	for text, want := range map[string]string{
		"ssl.keystore.location=me.jks\nssl.keystore.password=hunter2\nsecurity.protocol=SSL": `ssl.keystore.location "me.jks"`,
		"sasl.pasword=hunter2": `did you mean "sasl.password"`,
		"sasl.jaas.config=x.PlainLoginModule required username=a password=\"hunter2": "not closed",
		"acks=all\nhunter2": "line 2",
	} {
		if c := start(t, b, "lag --config", configFile(t, text)).exits(1, want); strings.Contains(c.stderr.String(), "hunter2") {
			t.Errorf("a secret was printed: %s", &c.stderr)
		}
	}
	start(t, nil, "lag --config", configFile(t, "client.id=x")).exits(1, "no brokers")
}

func TestAnUnreachableBrokerIsAnError(t *testing.T) {
	t.Parallel()
	b := kafkatest.New(t)
	b.Outage()
	var all []*command
	for _, line := range []string{"lag", "lag --watch", "offsets watch", "offsets reset --group g --topic t --to 0", "dlt list --topic t", "dlt replay --topic t --execute", "status --group g", "pause --group g --execute", "tail --topic t --follow"} {
		all = append(all, start(t, b, line, "--timeout", "1s"))
	}
	for _, c := range all {
		if c.exits(1, b.Addrs()[0]); c.stdout.String() != "" {
			t.Errorf("it printed results: %s", &c.stdout)
		}
	}
}
