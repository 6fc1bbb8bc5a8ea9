package props

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// converters give librdkafka's spelling of a value. They are found by the name
// that the user wrote, or else by the name that it becomes. An error may quote
// the value, so no setting that holds a credential belongs here.
var converters = map[string]func(string) (string, error){
	"acks":                                  acks,
	"auto.offset.reset":                     offsetReset,
	"buffer.memory":                         kibibytes,
	"group.protocol":                        lower,
	"isolation.level":                       lower,
	"partition.assignment.strategy":         assignors,
	"receive.buffer.bytes":                  socketBuffer,
	"sasl.mechanism":                        mechanism,
	"security.protocol":                     lower,
	"send.buffer.bytes":                     socketBuffer,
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
	return "", fmt.Errorf("%q is not supported; want earliest, latest or none", v)
}

func kibibytes(v string) (string, error) {
	n, err := strconv.ParseUint(v, 10, 63)
	if err != nil {
		return "", fmt.Errorf("%q is not a number of bytes", v)
	}
	return strconv.FormatUint(max(1, (n+1023)/1024), 10), nil
}

// socketBuffer asks for the system's default, Java's -1, in librdkafka's way.
func socketBuffer(v string) (string, error) {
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
		default:
			return "", fmt.Errorf("librdkafka has no assignor %q; use RangeAssignor, RoundRobinAssignor or CooperativeStickyAssignor, and one that the group's other members list too", item)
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
