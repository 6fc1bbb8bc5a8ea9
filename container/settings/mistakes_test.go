package settings_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/harken/harken/container/settings"
)

func TestAMistakeHasItsPlaceAndItsCure(t *testing.T) {
	t.Parallel()
	for _, m := range []struct {
		in   input
		want string
	}{
		{yaml("harken:", "  workres: 2"), "app.yml:2: harken.workres: there is no such key; did you mean harken.workers?"},
		{properties("#", "spring.kafka.listener.ackMod=manual"), "app.properties:2: spring.kafka.listener.ackMod: there is no such key; did you mean spring.kafka.listener.ack-mode?"},
		{spring("group-id=g"), "did you mean spring.kafka.consumer.group-id?"},
		{spring("consumer.ack-mode=manual"), "did you mean spring.kafka.listener.ack-mode?"},
		{spring("bootstrap.servers=a"), "did you mean spring.kafka.bootstrap-servers?"},
		{spring("topic.name=orders"), "if the key is your own, move it out of spring.kafka"},
		{spring("orders.group-id=g"), "did you mean spring.kafka.consumer.group-id? (if the key is your own, move it out of spring.kafka)"},
		{spring("retry.topic=orders-again"), "if the key is your own, move it out of spring.kafka"},
		{spring("admin.fail-fats=true"), "did you mean spring.kafka.admin.fail-fast?"},
		{spring("properties.sasl.mechansim=PLAIN"), "app.properties:1: spring.kafka.properties.sasl.mechansim: there is no such property; did you mean sasl.mechanism?"},
		{yaml("harken.listener.orders.workers: 2"), "did you mean harken.listeners.orders.workers?"},
		{yaml("harken.listeners.oders.workers: 2"), `app.yml:1: harken.listeners.oders.workers: there is no such listener; did you mean "orders"?`},
		{yaml("harken.listeners.refunds.workers: 2"), `the Configs given to Apply are "orders"`},
		{yaml("harken.listeners.orders.worker: 2"), "did you mean harken.listeners.orders.workers?"},
		{yaml("harken.listeners.orders.dead-letter.topic: t"), "set its recover to dead-letter"},
		{yaml("harken.retry-topics: [1s]"), "keys below it, such as harken.retry-topics.delays"},
		{yaml("harken.workers: -1"), "harken.workers: want a whole number"},
		{env("HARKEN_WORKERS=many"), "environment variable HARKEN_WORKERS: want a whole number"},
		{yaml("harken.idle-after: 1.5"), "want a duration"},
		{yaml("harken.idle-after: 9999999999999999"), "want a duration"},
		{yaml("harken.create-topics: -1"), "want true or false"},
		{yaml("harken.partitions: [orders]"), "such as orders-3"},
		{yaml("harken.recover: drop"), "want dead-letter, park, skip or stop"},
		{yaml("harken.group: “billing”"), "typographic quotation marks"},
		{yaml("harken.group: ${TEAM}"), "${TEAM} has no value"},
		{yaml("name: @project.name@", "harken.group: ${name}"), "app.yml:2: harken.group: its value has the form @name@"},
		{properties("spring.profiles.active=@stage@"), "only Maven fills in"},
		{spring("consumer.enable-auto-commit=perhaps"), "want true or false"},
		{spring("bootstrap-servers=a:1", "producer.bootstrap-servers=b:1"), "app.properties:2: spring.kafka.producer.bootstrap-servers: it has no broker in common"},
		{spring("ssl.bundle=b"), "no bundle of this name"},
		{spring("retry.topic.enabled=true", "retry.topic.attempts=999999999"), "from 1 to 1001"},
		{yaml("harken:", "  workers: 1", " group: g"), "app.yml:3: it is not valid YAML"},
		{yaml("harken:", "  workers: 1", "  workers: 2"), "app.yml:3: this key is also on line 2"},
		{yaml("harken:", "\tworkers: 1", "a:", "  b: c"), "not with both"},
		{yaml("harken.workers=2"), "needs a name that ends in .properties"},
		{properties("harken:", "  workers: 2"), "this looks like YAML"},
		{yaml("spring.config.activate.on-profile: !prod"), "put it in quotation marks"},
		{yaml("spring.config.activate.on-profile: a & b | c"), "need parentheses"},
		{yaml("a: b").with("SPRING_PROFILES_ACTIVE=../other"), "want names of profiles"},
		{yaml("a\x00: b"), "save it as UTF-8"},
	} {
		if _, err := m.in.apply(t, &config{Name: "orders"}); err == nil || !strings.Contains(err.Error(), m.want) {
			t.Errorf("%q gives %v; want %s", m.in, err, m.want)
		}
	}
}

func TestAFileMustExistAndBeOfAKnownKind(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if _, err := settings.Load(dir + "/none.yml"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
	if _, err := settings.Load(write(t, dir, "app.toml", "")); err == nil || !strings.Contains(err.Error(), ".yaml") {
		t.Errorf("another kind gives %v", err)
	}
}

// doubling returns 40 lines, each of which has the one before it twice.
func doubling(first, format string) string {
	for i := range 40 {
		first += "\n" + fmt.Sprintf(format, i+1, i)
	}
	return first
}

// Without its limit, each of these would run for days or take all memory.
func TestWhatHasNoBoundIsRefused(t *testing.T) {
	t.Parallel()
	var slips []string
	for i := range 10_000 {
		slips = append(slips, fmt.Sprintf("harken.properties.x%dy=1", i))
	}
	for name, c := range map[string]struct {
		in   input
		want string
	}{
		"a large file":          {yaml(strings.Repeat("#", 1<<20+1)), "limit of 1 MiB"},
		"a long key":            {properties("harken." + strings.Repeat("-", 2000)), "limit of 1024 bytes"},
		"aliases":               {yaml(doubling("a0: &a0 x", "a%[1]d: &a%[1]d [*a%[2]d, *a%[2]d]")), "aliases expanded"},
		"merges":                {yaml(doubling("a0: &a0 {}", "a%[1]d: &a%[1]d {<<: [*a%[2]d, *a%[2]d]}")), "aliases expanded"},
		"a large anchor":        {yaml("a: &a "+strings.Repeat("x", 100_000), "b: ["+strings.Repeat("*a,", 50_000)+"]"), "aliases expanded"},
		"an alias of itself":    {yaml("a: &a {b: *a}"), "aliases expanded"},
		"a merge of itself":     {yaml("a: &a {<<: *a}"), "aliases expanded"},
		"nesting":               {yaml("a: " + strings.Repeat("[", 100_000)), "depth"},
		"placeholders":          {properties(doubling("a0=x", "a%[1]d=${a%[2]d}${a%[2]d}"), "harken.group=${a40}"), "placeholders expand"},
		"empty placeholders":    {properties(doubling("a0=", "a%[1]d=${a%[2]d}${a%[2]d}"), "harken.group=${a40}"), "placeholders expand"},
		"a circle":              {properties("a=${harken.group}", "harken.group=${a}"), "refers to itself"},
		"a circle of variables": {env("HARKEN_GROUP=${HARKEN_GROUP}"), "refers to itself"},
		"nested placeholders":   {properties("harken.group=" + strings.Repeat("${", 100_000) + strings.Repeat("}", 100_000)), "placeholders expand"},
		"a condition":           {yaml("spring.profiles: " + strings.Repeat("(", 100_000)), "want a profile"},
		"mistakes":              {properties(slips...), "gave up after 25"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if _, err := c.in.apply(t); err == nil || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 10_000 {
				t.Errorf("got %.500v; want %s", err, c.want)
			}
		})
	}
}

func TestNoErrorOrLogShowsASecret(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	var inputs []input
	for _, line := range []string{
		"sasl.pasword: %s", "sasl.password:%s", "{sasl.password:%s}", "sasl.password=%s: x", "sasl.password: *%s", "sasl.password: !%s",
		"sasl.password: !!int %s", "sasl.password: &%s: [", "sasl.password: '%s", "sasl.password: a${%s}", "sasl.password: {%s: {a: 1, a: 2}}",
		"sasl.password: @%s", "max.poll.records: %s", "enable.auto.commit: %s", `sasl.password: "\%s"`,
	} {
		inputs = append(inputs, yaml("spring.kafka.properties:", "  "+fmt.Sprintf(line, secret)))
	}
	for _, key := range settings.Keys() {
		inputs = append(inputs, env("HARKEN_"+key+"="+secret))
	}
	inputs = append(inputs,
		env("HARKEN_PASSWORD="+secret), env("SPRING_APPLICATION_JSON={"+secret), env("SPRING_PROFILES_ACTIVE=/"+secret),
		spring("jaas.options.password="+secret), spring("admin.ssl.key-password="+secret), spring(`ssl.key-password=\u`+secret),
		spring("ssl.key-password=a", "producer.ssl.key-password="+secret),
	)
	for _, in := range inputs {
		if log, err := in.apply(t, &config{}); strings.Contains(fmt.Sprint(log, err), secret) {
			t.Errorf("%q shows its secret: %s%v", in, log, err)
		}
	}
	s, err := settings.LoadWith(nil, []string{"HARKEN_PROPERTIES_SASL_PASSWORD=" + secret})
	if printed := fmt.Sprintf("%v %+v %#v", s, *s, *s); err != nil || strings.Contains(printed, secret) {
		t.Errorf("Settings print as %s: %v", printed, err)
	}
}
