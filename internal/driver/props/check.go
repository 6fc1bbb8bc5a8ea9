package props

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// maxMistakes is how many Check reports before it gives up.
const maxMistakes = 25

// Check returns the mistakes in translated properties that can be found without
// I/O, in the same words for every driver. No error holds the value of a secret.
//
// driver is asked about each property that has no other mistake, under its
// usual name. It may accept a name that is not [Known].
func Check(p map[string]string, driver func(name, value string) error) []error {
	var errs []error
	usual := make(map[string]string, len(p))
	for _, name := range slices.Sorted(maps.Keys(p)) {
		if len(errs) >= maxMistakes {
			return append(errs, fmt.Errorf("gave up after %d mistakes in %d properties; check that these are a Kafka client's settings", len(errs), len(p)))
		}
		to := usualName(name)
		usual[to] = p[name]
		if err := checkOne(to, p[name], driver); err != nil {
			errs = append(errs, mistake(name, "%w", err))
		}
		if other, ok := p[to]; ok && other != p[name] {
			errs = append(errs, mistake(name, "it is another name for %q, which has a different value; keep one", to))
		}
	}
	return slices.Concat(errs, groupConflicts(usual), missingCredentials(usual))
}

func mistake(name, format string, args ...any) error {
	return fmt.Errorf("property %q: %w", showName(name), fmt.Errorf(format, args...))
}

// showName cuts a name where it stops looking like one, because what follows
// may be a value that was not split off.
func showName(name string) string {
	bare := strings.TrimSpace(name)
	if i := strings.IndexAny(bare, "=: \t"); i >= 0 {
		name = bare[:i] + "…"
	}
	if len(name) > 100 {
		return name[:100] + "…"
	}
	return name
}

func checkOne(name, value string, driver func(name, value string) error) error {
	switch {
	case strings.HasPrefix(name, "go."):
		return errors.New("the Go binding's own properties cannot be changed; remove it")
	case strings.HasPrefix(name, "topic.") && !strings.HasPrefix(name, "topic.metadata.") && name != "topic.blacklist":
		// librdkafka drops the prefix, so this would get around every check and default.
		return errors.New(`only topic.metadata.* and topic.blacklist begin with "topic."; write a topic's property without that prefix`)
	case strings.ContainsRune(name+value, 0):
		return errors.New("it holds a NUL byte, at which librdkafka would cut it; remove the byte")
	}
	if err := checkMeaning(name, strings.TrimSpace(value)); err != nil {
		return err
	}
	if err := checkType(name, value); err != nil {
		return err
	}
	err := driver(name, value)
	if err == nil || Known(name) {
		return err
	}
	if near := nearest(name); near != "" {
		return fmt.Errorf("there is no such property; did you mean %q?", near)
	}
	return errors.New("there is no such property; remove it, or look up its name in librdkafka's CONFIGURATION.md")
}

// checkType may quote the value, since no number, flag or choice is a secret.
func checkType(name, value string) error {
	if limits, ok := Numbers[name]; ok {
		switch n, ok := parseNumber(value); {
		case !ok:
			return fmt.Errorf("%.100q is not a number; use one from %d to %d", value, limits.Min, limits.Max)
		case n < limits.Min || n > limits.Max:
			return fmt.Errorf("%d is outside allowed range; use a number from %d to %d", n, limits.Min, limits.Max)
		}
	}
	if words, ok := Choices[name]; ok && !containsFold(words, value) {
		return notOneOf(value, words)
	}
	if _, ok := parseFlag(value); !ok && slices.Contains(flags, name) {
		return notOneOf(value, []string{"true", "false"})
	}
	return nil
}

func notOneOf(value string, words []string) error {
	last := len(words) - 1
	return fmt.Errorf("%.100q is not one of its values; use %s or %s", value, strings.Join(words[:last], ", "), words[last])
}

func word(value string) string { return strings.ToLower(strings.TrimSpace(value)) }

func containsFold(words []string, value string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return strings.EqualFold(w, value) })
}

func isSeparator(r rune) bool { return r == ',' || r == ' ' }

func parseFlag(value string) (on, ok bool) {
	on = slices.Contains([]string{"true", "t", "1"}, word(value))
	return on, on || slices.Contains([]string{"false", "f", "0"}, word(value))
}

// Flag returns the value of a property that is true or false.
func Flag(p map[string]string, name string, fallback bool) bool {
	if on, ok := parseFlag(p[name]); ok {
		return on
	}
	return fallback
}

var debugParts = []string{
	"generic", "broker", "topic", "metadata", "feature", "queue", "msg", "protocol", "cgrp", "security", "fetch",
	"interceptor", "plugin", "consumer", "admin", "eos", "mock", "assignor", "conf", "telemetry", "all",
}

// checkMeaning finds values that would keep a client
// from starting or from keeping its promises.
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
	case "auto.offset.reset":
		_, err := offsetReset(value)
		return err
	case "debug":
		if value == "" {
			return notOneOf(value, debugParts)
		}
		for _, part := range strings.FieldsFunc(strings.ToLower(value), isSeparator) {
			if part = strings.TrimLeft(part, "+-"); !slices.Contains(debugParts, part) {
				return notOneOf(part, debugParts)
			}
		}
	case "ssl_key", "ssl_certificate", "ssl_ca":
		return fmt.Errorf("it is not settable as text; use %s.pem", strings.Replace(name, "_", ".", 1))
	case "sasl.mechanism":
		if !slices.Contains([]string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI"}, value) {
			return fmt.Errorf("%.100q is not one of its values; use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or GSSAPI", value)
		}
	case "partition.assignment.strategy":
		names := strings.FieldsFunc(value, isSeparator)
		eager := !slices.ContainsFunc(names, func(s string) bool { return s != "range" && s != "roundrobin" })
		if len(names) == 0 || !eager && value != "cooperative-sticky" {
			return fmt.Errorf("%.100q is not one of its values; use range, roundrobin or both, or cooperative-sticky alone", value)
		}
	}
	return nil
}

func groupConflicts(p map[string]string) []error {
	var errs []error
	if word(p["group.protocol"]) == "consumer" {
		for _, name := range []string{"group.protocol.type", "heartbeat.interval.ms", "partition.assignment.strategy", "session.timeout.ms"} {
			if _, ok := p[name]; ok {
				errs = append(errs, mistake(name, "with group.protocol=consumer the broker decides it; remove it"))
			}
		}
	} else if poll, session := number(p, "max.poll.interval.ms", 300_000), number(p, "session.timeout.ms", 45_000); poll < session {
		errs = append(errs, mistake("max.poll.interval.ms", "%d is below session.timeout.ms, which is %d; raise the one or lower the other", poll, session))
	}
	return errs
}

func missingCredentials(p map[string]string) []error {
	var errs []error
	need := func(name string, others ...string) {
		for _, other := range others {
			if p[other] == "" {
				errs = append(errs, mistake(name, "it needs %s; set that too", other))
			}
		}
	}
	if _, given := p["ssl.keystore.password"]; !given && p["ssl.keystore.location"] != "" && p["ssl.key.password"] == "" {
		need("ssl.keystore.location", "ssl.keystore.password")
	}
	if m := Mechanism(p); m == "PLAIN" || strings.HasPrefix(m, "SCRAM-") {
		need("sasl.mechanism", "sasl.username", "sasl.password")
	}
	if !UsesOIDC(p) || UsesCloudIdentity(p) {
		return errs
	}
	const method, endpoint = "sasl.oauthbearer.method", "sasl.oauthbearer.token.endpoint.url"
	switch u, err := url.Parse(strings.TrimSpace(p[endpoint])); {
	case p[endpoint] == "":
		need(method, endpoint)
	case err != nil || !slices.Contains([]string{"https", "http", "file"}, u.Scheme):
		errs = append(errs, mistake(endpoint, "it is not a URL; want one that begins with https://"))
	case u.Scheme == "file" || HasAssertion(p):
	case UsesJWTBearer(p):
		need("sasl.oauthbearer.grant.type", "sasl.oauthbearer.assertion.private.key.file")
	default:
		need(method, "sasl.oauthbearer.client.id", "sasl.oauthbearer.client.secret")
	}
	return errs
}

// RefuseKerberos is for a driver without Kerberos. It returns a mistake, with
// the driver's cure, if p asks for such a login.
func RefuseKerberos(p map[string]string, cure string) []error {
	if Mechanism(p) != "GSSAPI" {
		return nil
	}
	return []error{mistake("sasl.mechanism", "it is GSSAPI, which is also the default, but this Kafka client has no Kerberos; "+
		"set it to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER, or %s", cure)}
}
