package settings_test

import (
	"context"
	"encoding"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/container/settings"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/listener"
)

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// plainFields calls visit with the key and the place of each field that is plain data.
func plainFields(t reflect.Type, prefix string, index []int, visit func(key string, index []int, t reflect.Type)) {
	for f := range t.Fields() {
		key := prefix + strings.ToLower(wordStart.ReplaceAllString(f.Name, "$1-$2"))
		at := append(append([]int{}, index...), f.Index...)
		switch kind := f.Type.Kind(); {
		case !f.IsExported(), kind == reflect.Func, kind == reflect.Interface, kind == reflect.Pointer:
		case kind == reflect.Struct && !f.Type.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
			plainFields(f.Type, key+".", at, visit)
		default:
			visit(key, at, f.Type)
		}
	}
}

// sample returns the text of a value of type t that is not zero.
func sample(t reflect.Type) string {
	switch v := reflect.New(t).Elem(); {
	case t.Kind() == reflect.Slice:
		return sample(t.Elem())
	case t == reflect.TypeFor[container.TopicPartition]():
		return "orders-1"
	case v.CanInt() && t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		v.SetInt(1)
		text, _ := v.Interface().(encoding.TextMarshaler).MarshalText()
		return string(text)
	}
	return "1"
}

func TestEveryFieldThatIsPlainDataHasAKey(t *testing.T) {
	t.Parallel()
	fields := 0
	check := func(key, text string, field func(config) reflect.Value) {
		fields++
		variable := strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(key))
		for _, in := range []input{
			properties("harken.listeners.l." + key + "=" + text),
			env("HARKEN_LISTENERS_L_" + variable + "=" + text),
		} {
			c := config{Group: "l", ErrorHandler: errorhandler.Policy{Recover: errorhandler.DeadLetter{}}}
			before := field(c).Interface()
			if _, err := in.apply(t, &c); err != nil || reflect.DeepEqual(field(c).Interface(), before) {
				t.Errorf("%v does not set its field; add a row to fields.go: %v", in, err)
			}
		}
	}
	plainFields(reflect.TypeFor[config](), "", nil, func(key string, index []int, t reflect.Type) {
		if key == "properties" {
			key += ".client.id"
		}
		check(key, sample(t), func(c config) reflect.Value { return reflect.ValueOf(c).FieldByIndex(index) })
	})
	plainFields(reflect.TypeFor[errorhandler.DeadLetter](), "dead-letter.", nil, func(key string, index []int, t reflect.Type) {
		check(key, sample(t), func(c config) reflect.Value { return reflect.ValueOf(c.ErrorHandler.Recover).FieldByIndex(index) })
	})
	if want := len(settings.Keys()); fields != want { // "properties" is no row, and Recover is not plain data
		t.Errorf("found %d fields for %d keys", fields, want)
	}
}

func TestEveryKeyIsInTheManual(t *testing.T) {
	t.Parallel()
	page := read(t, "../../docs/configuration.md")
	for _, key := range settings.Keys() {
		if !strings.Contains(page, "`"+key+"`") {
			t.Errorf("docs/configuration.md lacks %s", key)
		}
	}
}

func TestValues(t *testing.T) {
	t.Parallel()
	var changes []change
	add := func(key string, want config, texts ...string) {
		for _, text := range texts {
			changes = append(changes, change{name: key + "=" + text, in: yaml("harken:", "  "+key+": "+text), want: want})
		}
	}
	add("idle-after", config{IdleAfter: 90 * time.Second}, "90s", "90S", "90 s", "1m30s", "1.5m", "PT90S", "pt1m30s", "90000", "90_000", `"90000ms"`)
	add("idle-after", config{IdleAfter: 48 * time.Hour}, "2d", "P2D")
	add("max-in-flight-bytes", config{MaxInFlightBytes: 1 << 20}, "1MB", "1024kb", "1 MiB", "1048576")
	add("create-topics", config{CreateTopics: true}, "true", "True", "yes", "on", "'1'")
	add("topics", config{Topics: []string{"a", "b"}}, "[a, b]", "a,b", `" a , b ,"`, `'["a", "b"]'`, "\n  - a\n  - b")
	add("brokers", config{Brokers: []string{"[::1]:9092", "[::2]:9092"}}, `"[::1]:9092,[::2]:9092"`)
	add("partitions", config{Partitions: []container.TopicPartition{{Topic: "a-b", Partition: 3}}}, "a-b-3")
	add("start-at", config{StartAt: container.AtTime(time.UnixMilli(1000))}, "1970-01-01T00:00:01Z")
	add("group", config{Group: "007"}, "007")
	add("attempts", config{ErrorHandler: errorhandler.Policy{Attempts: errorhandler.Forever}}, "forever", "-1")
	add("recover", config{ErrorHandler: errorhandler.Policy{Recover: errorhandler.DeadLetter{}}}, "dead-letter", "DEAD_LETTER", "deadLetter")
	add("recover", config{ErrorHandler: errorhandler.Policy{Recover: errorhandler.Skip()}}, "skip")
	add("workers", config{}, "", "~", "${NONE:}")
	for _, key := range []string{"ack-mode", "ackMode", "ack_mode", "ACK-MODE"} {
		add(key, config{AckMode: ackmode.ManualImmediate}, "manual_immediate")
	}
	checkChanges(t, changes)
}

func TestWhoWins(t *testing.T) {
	t.Parallel()
	type policy = errorhandler.Policy
	checkChanges(t, []change{
		{
			name: "the code over shared settings", in: properties("harken.workers=2", "spring.kafka.listener.concurrency=2", "harken.properties.linger.ms=2"),
			code: config{Workers: 9, Concurrency: 9, Properties: map[string]string{"queue.buffering.max.ms": "9"}},
			want: config{Workers: 9, Concurrency: 9, Properties: map[string]string{"queue.buffering.max.ms": "9"}},
		},
		{
			name: "the code's properties over shared fields", in: properties("harken.group=b", "harken.ack-mode=manual"),
			code: config{Properties: map[string]string{"group.id": "a", "enable.auto.commit": "true"}},
			want: config{Properties: map[string]string{"group.id": "a", "enable.auto.commit": "true"}},
		},
		{
			name: "Harken's over Spring's, even with zero", in: properties("harken.ack-mode=batch").with("SPRING_KAFKA_LISTENER_ACK_MODE=manual"),
		},
		{
			name: "a listener's over the code", in: properties("harken.listeners.o.workers=2", "harken.listeners.o.async-commits=false",
				"harken.listeners.o.recover=stop", "harken.listeners.o.properties.linger.ms=2", "harken.listeners.o.max-poll-records=2"),
			code: config{Name: "o", Workers: 9, AsyncCommits: true, ErrorHandler: policy{Recover: errorhandler.Skip()},
				Properties: map[string]string{"queue.buffering.max.ms": "9", "max.poll.records": "9"}},
			want: config{Name: "o", Workers: 2, MaxPollRecords: 2, Properties: map[string]string{"linger.ms": "2"}},
		},
		{
			name: "a later file, and then the environment",
			in:   input{"harken: {workers: 1, concurrency: 1, topics: [a, b]}", "harken.workers=2\nharken.concurrency=2\nharken.topics[0]=c", []string{"HARKEN_WORKERS=3"}},
			want: config{Workers: 3, Concurrency: 2, Topics: []string{"c"}},
		},
		{
			name: "the later of a key's two forms", in: properties("harken.error-handler.attempts=2").with("HARKEN_ATTEMPTS=3"),
			want: config{ErrorHandler: policy{Attempts: 3}},
		},
		{name: "a value that is overridden needs none", in: yaml("harken.workers: ${MUST}").with("HARKEN_WORKERS=3"), want: config{Workers: 3}},
		{
			name: "a pattern in place of the code's topics", in: properties("harken.topics=x", "harken.listeners.o.topic-pattern=a.*"),
			code: config{Name: "o", Topics: []string{"a"}}, want: config{Name: "o", TopicPattern: "a.*"},
		},
		{name: "shared topics yield to a pattern", in: properties("harken.topics=x"), code: config{TopicPattern: "a.*"}, want: config{TopicPattern: "a.*"}},
		{
			name: "an empty list", in: yaml("harken.listeners.o.retry-topics.delays: []"),
			code: config{Name: "o", ErrorHandler: policy{RetryTopics: errorhandler.RetryTopics{Delays: []time.Duration{time.Second}}}}, want: config{Name: "o"},
		},
		{
			name: "recover keeps the code's topic", in: properties("harken.listeners.o.recover=dead-letter", "harken.dead-letter.suffix=.DLT"),
			code: config{Name: "o", ErrorHandler: policy{Recover: &errorhandler.DeadLetter{Topic: "t"}}},
			want: config{Name: "o", ErrorHandler: policy{Recover: errorhandler.DeadLetter{Topic: "t"}}},
		},
		{
			name: "a new group keeps the listener's name", in: properties("spring.kafka.consumer.group-id=a", "harken.listeners.a.group=b"),
			want: config{Name: "a", Group: "b"},
		},
		{name: "a name with dots", in: yaml("harken.listeners:", "  [com.acme]: {workers: 2}"), code: config{Group: "com.acme"}, want: config{Group: "com.acme", Workers: 2}},
		{name: "headings with nothing below", in: yaml("spring.kafka.consumer:", "harken:", "  listeners:", "    o:"), code: config{Name: "o"}, want: config{Name: "o"}},
	})
}

func TestTheEnvironment(t *testing.T) {
	t.Parallel()
	checkChanges(t, []change{
		{name: "words apart", in: env("SPRING_KAFKA_BOOTSTRAP_SERVERS=a:1,b:2"), want: config{Brokers: []string{"a:1", "b:2"}}},
		{name: "words joined", in: env("SPRING_KAFKA_CONSUMER_GROUPID=g"), want: config{Group: "g"}},
		{name: "a list", in: env("HARKEN_TOPICS_10=c", "HARKEN_TOPICS_0=a", "HARKEN_TOPICS_2_=b"), want: config{Topics: []string{"a", "b", "c"}}},
		{name: "JSON", in: env(`SPRING_APPLICATION_JSON={"harken":{"workers":2,"group":"a"}}`, "HARKEN_GROUP=b"), want: config{Workers: 2, Group: "b"}},
		{
			name: "a password stays as it is", in: env(`SPRING_KAFKA_PROPERTIES_SASL_PASSWORD=a${b}\${c `),
			want: config{Properties: map[string]string{"sasl.password": `a${b}\${c `}},
		},
		{name: "a slip", in: env("HARKEN_WORKER=2"), logs: "did you mean HARKEN_WORKERS?"},
		{name: "an unknown listener", in: env("HARKEN_LISTENERS_ORDER_WORKERS=2"), code: config{Name: "orders"}, want: config{Name: "orders"}, logs: `did you mean \"orders\"?`},
		{name: "an unknown property", in: env("HARKEN_PROPERTIES_SASL_PASWORD=x"), logs: "did you mean sasl.password?"},
		{name: "a placeholder's variable", in: yaml("harken.group: ${HARKEN_TEAM}").with("HARKEN_TEAM=a"), want: config{Group: "a"}},
	})
}

func TestAVariableReachesOneListener(t *testing.T) {
	t.Parallel()
	a, b := config{Name: "orders"}, config{Name: "orders-retry"}
	_, err := env("HARKEN_LISTENERS_ORDERS_RETRY_WORKERS=2", "HARKEN_LISTENERS_ORDERS_RETRY_TOPICS_SUFFIX=-x").apply(t, &a, &b)
	if err != nil {
		t.Fatal(err)
	}
	checkConfig(t, a, config{Name: "orders", ErrorHandler: errorhandler.Policy{RetryTopics: errorhandler.RetryTopics{Suffix: "-x"}}})
	checkConfig(t, b, config{Name: "orders-retry", Workers: 2})
}

type handler struct{}

func (handler) Handle(context.Context, *listener.Record) error        { return nil }
func (handler) HandleBatch(context.Context, []*listener.Record) error { return nil }

type store struct{ container.OffsetStore }

// Whatever is shared, each kind of listener gets a Config that New takes.
func TestSharedSettingsFitEveryKindOfListener(t *testing.T) {
	t.Parallel()
	topics, partitions := []string{"t"}, []container.TopicPartition{{Topic: "t"}}
	kinds := map[string]config{
		"records":    {Topics: topics, Handler: handler{}},
		"batches":    {Topics: topics, BatchHandler: handler{}},
		"no group":   {Topics: topics, Handler: handler{}, GroupType: container.NoGroup},
		"partitions": {Partitions: partitions, Handler: handler{}},
		"a start":    {Topics: topics, Handler: handler{}, StartAt: container.Beginning()},
		"a store":    {Topics: topics, Handler: handler{}, OffsetStore: store{}},
		"forever":    {Topics: topics, Handler: handler{}, ErrorHandler: errorhandler.Policy{Attempts: errorhandler.Forever}},
		"a mode":     {Topics: topics, Handler: handler{}, AckMode: ackmode.Time},
	}
	for _, shared := range []string{
		"ack-mode=record", "ack-mode=manual", "ack-mode=count_time", "batch-wait=1s", "ordering=by-key", "transactional-id=tx",
		"async-commits=true", "commit-timeout=1s", "retry-topics.timeout=1h", "dead-letter.suffix=.DLT", "create-topics=true", "attempts=forever",
		"properties.group.instance.id=i", "properties.group.protocol=consumer", "properties.session.timeout.ms=9000", "start-at=end",
	} {
		for name, c := range kinds {
			in := input{yaml: read(t, "testdata/application.yml"), properties: "harken.listeners.orders.ordering=\nharken." + shared}
			c.Name = "orders"
			if _, err := in.apply(t, &c); err != nil {
				t.Fatal(err)
			}
			c.Logger = quiet
			if _, err := container.New(c); err != nil {
				t.Errorf("%s with %s: %v", name, shared, err)
			}
		}
	}
}

func TestApplyChangesOnlyWhatItIsGiven(t *testing.T) {
	t.Parallel()
	common := map[string]string{"client.id": "c"}
	a, b := config{Name: "a", Properties: common}, config{Name: "b", Properties: common}
	if _, err := properties("harken.workers=2", "harken.listeners.b.workers=many").apply(t, &a, &b); err == nil || a.Workers != 0 {
		t.Errorf("after the error %v, Workers is %d", err, a.Workers)
	}
	if _, err := properties("harken.listeners.a.properties.linger.ms=2").apply(t, &a, &b); err != nil || len(common) != 1 || len(b.Properties) != 1 {
		t.Errorf("one listener's property reached %v and %v: %v", common, b.Properties, err)
	}
	if err := new(settings.Settings).Apply(&a); err != nil {
		t.Errorf("the zero value: %v", err)
	}
	if err := new(settings.Settings).Apply(&a, nil); err == nil {
		t.Error("a nil Config is no error")
	}
}
