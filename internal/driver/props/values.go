package props

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// converters give librdkafka's spelling of a value. They are found by the name
// that the user wrote, or else by the name that it becomes. An error may quote
// the value, so no setting that holds a credential belongs here.
var converters = map[string]func(string) (string, error){
	"acks":                                  acks,
	"auto.offset.reset":                     offsetReset,
	"buffer.memory":                         kibibytes,
	"connections.max.idle.ms":               minusOneAsZero,
	"group.protocol":                        lower,
	"isolation.level":                       lower,
	"partition.assignment.strategy":         assignors,
	"receive.buffer.bytes":                  minusOneAsZero,
	"sasl.mechanism":                        mechanism,
	"security.protocol":                     lower,
	"send.buffer.bytes":                     minusOneAsZero,
	"ssl.endpoint.identification.algorithm": hostCheck,
}

func lower(v string) (string, error) { return strings.ToLower(v), nil }

func acks(v string) (string, error) {
	if v == "-1" {
		return "all", nil
	}
	return lower(v)
}

func offsetReset(v string) (string, error) {
	switch strings.ToLower(v) {
	case "earliest", "smallest", "beginning":
		return "earliest", nil
	case "latest", "largest", "end":
		return "latest", nil
	case "error", "none":
		return "error", nil
	}
	if _, ok := ByDuration(v); ok {
		return v, nil
	}
	return "", fmt.Errorf("%.100q is not supported; want earliest, latest, none, or a duration as in by_duration:PT1H", v)
}

var isoDuration = regexp.MustCompile(`^by_duration:(?i:P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d*)?)S)?)?)$`)

// ByDuration reads a value of auto.offset.reset such as by_duration:P1DT12H.
// A duration of more than a century counts as a century.
func ByDuration(value string) (d time.Duration, ok bool) {
	parts := isoDuration.FindStringSubmatch(value)
	if parts == nil {
		return 0, false
	}
	var seconds float64
	for i, unit := range []float64{86400, 3600, 60, 1} {
		n, _ := strconv.ParseFloat(parts[i+1], 64) // 0 for a part that is left out
		seconds += n * unit
		ok = ok || parts[i+1] != ""
	}
	return time.Duration(min(seconds, 100*365*86400) * float64(time.Second)), ok
}

var leadingNumber = regexp.MustCompile(`^[+-]?(0[xX][0-9a-fA-F]+|\d+)`)

// parseNumber reads a number as librdkafka does, which ignores what follows it.
func parseNumber(value string) (n int64, ok bool) {
	digits, base := leadingNumber.FindString(strings.TrimSpace(value)), 10
	if strings.ContainsAny(digits, "xX") {
		base = 0
	}
	n, _ = strconv.ParseInt(digits, base, 64) // the nearest int64, if it is too large
	return n, digits != ""
}

func number(p map[string]string, name string, fallback int64) int64 {
	if n, ok := parseNumber(p[name]); ok {
		return n
	}
	return fallback
}

// javaNumbers are the numbers of which Java takes more values than we do, each
// with the least value that works here.
var javaNumbers = map[string]int64{
	"auto.commit.interval.ms": 1, "batch.size": 1, "connections.max.idle.ms": 0, "fetch.max.bytes": 1000,
	"fetch.min.bytes": 1, "fetch.wait.max.ms": 0, "heartbeat.interval.ms": 1, "linger.ms": 0, "max.in.flight.requests.per.connection": 1,
	"max.partition.fetch.bytes": 1, "max.poll.interval.ms": 1, "message.max.bytes": 1000, "metadata.max.age.ms": 1,
	"metadata.recovery.rebootstrap.trigger.ms": 0, "queue.buffering.max.kbytes": 1, "reconnect.backoff.max.ms": 0,
	"reconnect.backoff.ms": 0, "request.timeout.ms": 1, "retry.backoff.max.ms": 1, "retry.backoff.ms": 1,
	"sasl.kerberos.min.time.before.relogin": 0, "sasl.oauthbearer.assertion.claim.exp.seconds": 1,
	"session.timeout.ms": 1, "socket.connection.setup.timeout.ms": 1000, "socket.receive.buffer.bytes": 0,
	"socket.send.buffer.bytes": 0, "transaction.timeout.ms": 1000,
}

// withinRange writes a number plainly, so that every driver reads it alike. One
// that only Java takes becomes the nearest that works. Other values stay.
func withinRange(name, value string) string {
	limits, isNumber := Numbers[name]
	n, ok := parseNumber(value)
	if !isNumber || !ok || name == "linger.ms" && strings.Contains(value, ".") {
		return value
	}
	if least, ok := javaNumbers[name]; ok && n >= 0 {
		n = min(max(n, least), limits.Max)
	}
	return strconv.FormatInt(n, 10)
}

// Brokers returns the addresses in a value of bootstrap.servers.
func Brokers(value string) []string { return strings.Fields(strings.ReplaceAll(value, ",", " ")) }

func kibibytes(v string) (string, error) {
	n, err := strconv.ParseUint(v, 10, 63)
	if err != nil {
		return "", fmt.Errorf("%.100q is not a number of bytes", v)
	}
	return strconv.FormatUint(max(1, (n+1023)/1024), 10), nil
}

// minusOneAsZero asks for the system's default or for no limit, Java's -1, in
// librdkafka's way.
func minusOneAsZero(v string) (string, error) {
	if v == "-1" {
		return "0", nil
	}
	return v, nil
}

func hostCheck(v string) (string, error) { return lower(cmp.Or(v, "none")) }

func mechanism(v string) (string, error) {
	v = strings.ToUpper(v)
	if v == "AWS_MSK_IAM" {
		return "", errors.New("AWS_MSK_IAM exists only in Java; set OAUTHBEARER and supply IAM tokens with Config.OAuthToken")
	}
	return v, nil
}

// assignors translates a list of assignors. librdkafka refuses to mix eager and
// cooperative ones, as Java's default list does. Java rebalances eagerly with
// such a list, so the eager ones are kept.
func assignors(v string) (string, error) {
	const pkg = "org.apache.kafka.clients.consumer."
	var eager []string
	cooperative := false
	for item := range strings.SplitSeq(v, ",") {
		item = strings.TrimSpace(item)
		switch strings.TrimPrefix(item, pkg) {
		case "RangeAssignor", "range":
			eager = append(eager, "range")
		case "RoundRobinAssignor", "roundrobin":
			eager = append(eager, "roundrobin")
		case "CooperativeStickyAssignor", "cooperative-sticky":
			cooperative = true
		case "":
		case "StickyAssignor":
			if strings.Contains(v, ",") {
				continue // the group can agree on one of the others
			}
			fallthrough
		default:
			return "", fmt.Errorf("there is no assignor %.100q here; use RangeAssignor, RoundRobinAssignor or CooperativeStickyAssignor, and one that the group's other members list too", item)
		}
	}
	switch {
	case len(eager) > 0:
		return strings.Join(slices.Compact(eager), ","), nil
	case cooperative:
		return "cooperative-sticky", nil
	}
	return "", errors.New("it names no assignor; remove it to use the default")
}
