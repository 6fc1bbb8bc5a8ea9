package rdkafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/driver/shared"
)

// choices are the values of those properties for which librdkafka's own
// complaint does not list them.
var choices = map[string]string{
	"auto.offset.reset":                     "earliest, latest or error",
	"broker.address.family":                 "any, v4 or v6",
	"compression.type":                      "none, gzip, snappy, lz4 or zstd",
	"group.protocol":                        "classic or consumer",
	"isolation.level":                       "read_committed or read_uncommitted",
	"partitioner":                           "murmur2_random, murmur2, consistent_random, consistent, fnv1a_random, fnv1a or random",
	"sasl.oauthbearer.method":               "default or oidc",
	"security.protocol":                     "plaintext, ssl, sasl_plaintext or sasl_ssl",
	"ssl.endpoint.identification.algorithm": "https or none",
}

// Check returns every mistake in properties that can be found without I/O.
// No error holds the value of a secret.
func Check(properties map[string]string) []error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if err := checkOne(name, properties[name]); err != nil {
			errs = append(errs, fmt.Errorf("property %q: %w", showName(name), err))
		}
		if other, ok := properties[aliases[name]]; ok && aliases[name] != "" && other != properties[name] {
			errs = append(errs, fmt.Errorf("property %q: it is another name for %q, which has a different value; keep one", name, aliases[name]))
		}
	}
	return append(errs, conflicts(canonical(properties))...)
}

// showName cuts a name where it stops looking like one, because what follows
// may be a value that was not split off.
func showName(name string) string {
	bare := strings.TrimSpace(name)
	if i := strings.IndexAny(bare, "=: \t"); i >= 0 {
		return bare[:i] + "…"
	}
	return name
}

func checkOne(name, value string) error {
	usual := name
	if alias, ok := aliases[name]; ok {
		usual = alias
	}
	switch {
	case strings.HasPrefix(name, "go."):
		return errors.New("the Go binding's own properties cannot be changed; remove it")
	case strings.HasPrefix(name, "topic.") && !strings.HasPrefix(name, "topic.metadata.") && name != "topic.blacklist":
		// librdkafka drops the prefix, so this would get around every check and default.
		return errors.New(`only topic.metadata.* and topic.blacklist begin with "topic."; write a topic's property without that prefix`)
	case strings.ContainsRune(name+value, 0):
		return errors.New("it holds a NUL byte, at which librdkafka would cut it; remove the byte")
	case name == "plugin.library.paths":
		return nil // trying it would load the libraries
	}
	if err := try(name, value); err != nil {
		text := err.Error()
		switch {
		case strings.HasPrefix(text, "No such configuration property"):
			if near := nearest(name); near != "" {
				return shared.WithText(fmt.Sprintf("librdkafka has no such property; did you mean %q?", near), err)
			}
			return shared.WithText("librdkafka has no such property; remove it, or look up its name in librdkafka's CONFIGURATION.md", err)
		case choices[usual] != "":
			return shared.WithText(fmt.Sprintf("%q is not one of its values; use %s", value, choices[usual]), err)
		case isSecret(name) && value != "" && strings.Contains(text, value[:min(len(value), 8)]):
			return errors.New("librdkafka refuses its value; see librdkafka's CONFIGURATION.md")
		}
		return shared.WithText(shared.Printable(text)+"; see librdkafka's CONFIGURATION.md", err)
	}
	return checkMeaning(usual, strings.TrimSpace(value))
}

// checkMeaning finds values that librdkafka takes at first, but that would
// keep a client from starting or from keeping its promises.
func checkMeaning(name, value string) error {
	is := func(values ...string) bool { return slices.Contains(values, strings.ToLower(value)) }
	switch name {
	case "acks":
		if !is("all", "-1") {
			return errors.New("records are always written with acks=all, so that none is lost; remove it")
		}
	case "enable.idempotence":
		if !is("true", "t", "1") {
			return errors.New("records are always written idempotently, so that they stay in order; remove it")
		}
	case "retries":
		if is("0") {
			return errors.New("an idempotent producer must retry; remove it, and bound a send with delivery.timeout.ms")
		}
	case "delivery.report.only.error":
		if is("true", "t", "1") {
			return errors.New("every send waits for its delivery report; remove it")
		}
	case "sasl.mechanism":
		if !slices.Contains([]string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI"}, value) {
			return fmt.Errorf("%q is not one of its values; use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or GSSAPI", value)
		}
	case "partition.assignment.strategy":
		names := strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
		eager := !slices.ContainsFunc(names, func(s string) bool { return s != "range" && s != "roundrobin" })
		if len(names) == 0 || !eager && value != "cooperative-sticky" {
			return fmt.Errorf("%q is not one of its values; use range, roundrobin or both, or cooperative-sticky alone", value)
		}
	}
	return nil
}

// conflicts finds properties that cannot go together.
func conflicts(p properties) []error {
	var errs []error
	if strings.EqualFold(p["group.protocol"], "consumer") {
		for _, name := range []string{"group.protocol.type", "heartbeat.interval.ms", "partition.assignment.strategy", "session.timeout.ms"} {
			if _, ok := p[name]; ok {
				errs = append(errs, fmt.Errorf("property %q: with group.protocol=consumer the broker decides it; remove it", name))
			}
		}
	} else if poll, session := p.number("max.poll.interval.ms", 300_000), p.number("session.timeout.ms", 45_000); poll < session {
		errs = append(errs, fmt.Errorf("property %q: %d is below session.timeout.ms, which is %d; raise the one or lower the other", "max.poll.interval.ms", poll, session))
	}
	if p["ssl.keystore.location"] != "" && p["ssl.keystore.password"] == "" {
		errs = append(errs, fmt.Errorf("property %q: it needs ssl.keystore.password; set that too", "ssl.keystore.location"))
	}
	return errs
}

func isSecret(name string) bool {
	return slices.ContainsFunc([]string{"password", "secret", "passphrase", "key", "jaas", "oauthbearer.config", "username"},
		func(word string) bool { return strings.Contains(name, word) })
}

// A witness is a property's value that notices being read.
type witness struct {
	value string
	read  bool
}

func (w *witness) String() string {
	w.read = true
	return w.value
}

// try asks librdkafka whether it takes one property. The binding checks
// properties only on the way to starting a client, so a second property that
// does not exist stops it short. It visits the two in random order, hence the
// loop.
func try(name, value string) error {
	const stop = "harken.check.only"
	if name == "delivery.report.only.error" {
		return nil // the binding takes this one out unread
	}
	w := &witness{value: value}
	var err error
	for !w.read {
		_, err = kafka.NewProducer(&kafka.ConfigMap{name: w, stop + name: ""})
	}
	if err != nil && strings.Contains(err.Error(), `"`+stop) && !strings.HasPrefix(name, stop) {
		return nil
	}
	return err
}

// nearest returns the property that name is a slip for, or "".
func nearest(name string) string {
	if len(name) > 64 {
		return ""
	}
	name = strings.NewReplacer("_", ".", "-", ".").Replace(strings.ToLower(strings.TrimSpace(name)))
	best, least := "", min(3, len(name)/3)+1
	for _, known := range slices.Concat(commonNames, consumerOnly, producerOnly, slices.Sorted(maps.Keys(aliases))) {
		if d := distance(name, known); d < least {
			best, least = known, d
		}
	}
	return best
}

// distance counts the insertions, deletions and changes that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
