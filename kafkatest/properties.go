package kafkatest

import "fmt"

// A Protocol is a way in which a group rebalances. The zero value is Eager.
type Protocol int

// The rebalance protocols.
const (
	Eager       Protocol = iota // the default assignors, range and roundrobin
	Cooperative                 // partition.assignment.strategy=cooperative-sticky
	Consumer                    // group.protocol=consumer
)

// String returns "eager", "cooperative" or "consumer".
func (p Protocol) String() string {
	switch p {
	case Eager:
		return "eager"
	case Cooperative:
		return "cooperative"
	case Consumer:
		return "consumer"
	}
	return fmt.Sprintf("Protocol(%d)", int(p))
}

// Properties returns a new map of settings, for either driver, that select a protocol and
// shorten the client's waits, so that rebalances and reconnections take
// milliseconds. A container works without them, only more slowly. It panics if p
// is not one of the three protocols.
func Properties(p Protocol) map[string]string {
	props := map[string]string{
		"fetch.wait.max.ms":        "50",
		"fetch.error.backoff.ms":   "20",
		"reconnect.backoff.ms":     "20",
		"reconnect.backoff.max.ms": "200",
	}
	switch p {
	case Consumer:
		props["group.protocol"] = "consumer" // the broker sets its heartbeat and session
		return props
	case Cooperative:
		props["partition.assignment.strategy"] = "cooperative-sticky"
	case Eager:
	default:
		panic(fmt.Sprintf("kafkatest: unknown %v: use Eager, Cooperative or Consumer", p))
	}
	props["heartbeat.interval.ms"] = "100"
	props["session.timeout.ms"] = "6000" // the least that a broker allows by default
	return props
}
