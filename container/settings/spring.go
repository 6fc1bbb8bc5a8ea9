package settings

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/harken/harken/container/settings/internal/source"
	"github.com/harken/harken/internal/driver/props"
)

const springPrefix = "spring.kafka"

// A translation turns the keys under spring.kafka into fields and properties.
type translation struct {
	*reader
	rest      map[string]source.Entry // not yet translated, by what follows "spring.kafka"
	classpath string                  // the directory in which to find classpath: files
}

// spring returns the layer of the keys under spring.kafka.
func (r *reader) spring(classpath string) layer {
	t := translation{r, r.collect(springPrefix, r.set.Under(springPrefix), springKeys), classpath}
	l := t.clients()
	if v, ok := t.take("listener.client-id"); ok {
		l.setProperty("client.id", v)
	}
	t.jaas(l)
	t.keepSendsSafe(l)
	for _, key := range sortedKeys(listenerKeys) {
		if v, ok := t.take(key); ok {
			t.setField(l, listenerKeys[key], v)
		}
	}
	t.moveToFields(l)
	t.retryTopics(l)
	if on, v, ok := takeAs(t, flag, "listener.auto-startup"); ok && !on {
		t.warn(v.from, "a container starts when Run is called, whatever auto-startup says", "leave the listener out in the code")
	}
	if e, ok := r.set.Lookup("spring.config.import"); ok {
		t.warn(e, "imports are not followed", "give Load each file that has settings for Kafka")
	}
	for _, e := range t.rest {
		t.passOver(e)
	}
	return l
}

// take returns the value of the first of keys that has one, and marks all as translated.
func (t translation) take(keys ...string) (v value, found bool) {
	for _, key := range keys {
		if e, ok := t.rest[key]; ok && !found {
			v, ok = t.expand(e)
			found = ok && strings.TrimSpace(v.text) != ""
		}
		delete(t.rest, key)
	}
	return v, found
}

func takeAs[T any](t translation, k kind[T], keys ...string) (parsed T, v value, ok bool) {
	if v, ok = t.take(keys...); ok {
		parsed, ok = parseAs(t.reader, v, k)
	}
	return parsed, v, ok
}

// takeMap calls each for every name below prefix, in the order of precedence.
func (t translation) takeMap(prefix string, each func(name string, v value)) {
	keys := slices.DeleteFunc(sortedKeys(t.rest), func(key string) bool { return !strings.HasPrefix(key, prefix) })
	slices.SortStableFunc(keys, func(a, b string) int { return t.rest[a].Compare(t.rest[b]) })
	for _, key := range keys {
		if v, ok := t.expand(t.rest[key]); ok {
			each(strings.TrimPrefix(key, prefix), v)
		}
		delete(t.rest, key)
	}
}

// clients returns the properties of Spring's consumer and producer as one set,
// since a container has one. Where the two differ, the consumer's count.
func (t translation) clients() layer {
	l, details := t.client("", nil)
	producer, producersDetails := t.client("producer.", producerKeys)
	consumer, consumersDetails := t.client("consumer.", consumerKeys)
	l.merge(consumer)
	t.override(l, details)
	t.override(l, consumersDetails)
	t.giveWay(producer, details)
	t.override(producer, producersDetails)
	for _, name := range sortedKeys(producer.properties) {
		v := producer.properties[name]
		_, kept, taken := l.property(name)
		_, _, isConsumers := consumer.property(name)
		switch {
		case !taken || kept.text == v.text:
			l.setProperty(name, v)
		case props.Spellings(name)[0] == "bootstrap.servers":
			if others := source.List(kept.text); !slices.ContainsFunc(source.List(v.text), func(b string) bool { return slices.Contains(others, b) }) {
				t.refuse(v.from, "it has no broker in common with %s, but a container sends to the cluster that it reads; "+
					"remove it, and reach another cluster with package producer", kept.from.Name())
			}
		case isLoginProperty(name):
			t.warn(v.from, "a container sends with its consumer's login, and not with the producer's", "let that login write to the topics")
		case isConsumers || name == "client.id":
			t.passOver(v.from)
		default:
			l.setProperty(name, v)
		}
	}
	return l
}

func isLoginProperty(name string) bool {
	return name == "security.protocol" || strings.HasPrefix(name, "ssl.") || strings.HasPrefix(name, "sasl.")
}

func isStoreProperty(name string) bool {
	return slices.ContainsFunc([]string{"ssl.key.", "ssl.keystore.", "ssl.truststore.", "ssl.ca.", "ssl.certificate."},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// override lets a client's details take the place of what l says.
func (t translation) override(l, details layer) {
	t.giveWay(l, details)
	l.merge(details)
}

// giveWay removes from l what details decide. A bundle decides all stores, even one that it lacks.
func (t translation) giveWay(l, details layer) {
	hasBundle := slices.ContainsFunc(sortedKeys(details.properties), isStoreProperty)
	for name, v := range l.properties {
		if _, _, decided := details.property(name); decided || hasBundle && isStoreProperty(name) {
			delete(l.properties, name)
			t.passOver(v.from)
		}
	}
}

// client returns the properties that stand under prefix. As in Spring Boot, properties.*
// wins over the keys with names of their own, but not over the details of the connection:
// the brokers, the security protocol and the SSL bundle.
func (t translation) client(prefix string, own map[string]springProperty) (l, details layer) {
	l, details = newLayer(), newLayer()
	keys := maps.Clone(connectionKeys)
	maps.Copy(keys, own)
	for _, key := range sortedKeys(keys) {
		v, ok := t.take(prefix + key)
		if !ok {
			continue
		}
		into := l
		switch p := keys[key]; {
		case key == "bootstrap-servers", key == "security.protocol":
			into = details
		case p.unit != nil:
			n, _ := parseAs(t.reader, v, *p.unit)
			v.text = strconv.Itoa(n)
		case key == "isolation-level":
			v.text, _ = parseAs(t.reader, v, isolationLevel)
		case strings.HasSuffix(key, "-location"):
			v.text = t.path(v.text)
		}
		into.setProperty(keys[key].name, v)
	}
	if v, ok := t.take(prefix + "ssl.bundle"); ok {
		t.bundle(details, v)
	}
	t.takeMap(prefix+"properties.", func(name string, v value) { t.setProperty(l, name, v) })
	return l, details
}

var isolationLevel = oneOf("read-committed or read-uncommitted", map[string]string{
	"readcommitted": "read_committed", "readuncommitted": "read_uncommitted",
})

// keepSendsSafe passes over the producer's settings that could lose a record.
// container.New would refuse them, and a sender gives up nothing but speed.
func (t translation) keepSendsSafe(l layer) {
	unsafe := map[string][]string{"acks": {"0", "1"}, "enable.idempotence": {"false"}, "retries": {"0"}}
	for _, name := range sortedKeys(unsafe) {
		if written, v, ok := l.property(name); ok && slices.Contains(unsafe[name], strings.ToLower(strings.TrimSpace(v.text))) {
			delete(l.properties, written)
			t.passOver(v.from)
		}
	}
}
