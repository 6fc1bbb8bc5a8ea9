// Package testbed gives the project's tests a broker: one in process by default,
// or the cluster named in HARKEN_TEST_BROKERS. A test runs unchanged on either.
package testbed

import (
	"crypto/rand"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/harken/harken/kafkatest"
)

// BrokersEnv names the variable that holds a real cluster's comma-separated addresses.
const BrokersEnv = "HARKEN_TEST_BROKERS"

// Patience is how long a test waits for anything, generous for a loaded machine.
const Patience = time.Minute

// A Bed is one test's view of the cluster. Its faults and its list of commits
// concern only the clients that use its Addrs, so tests may run in parallel.
type Bed struct {
	*kafkatest.Broker
	t      testing.TB
	shared bool
}

// New returns a Bed that is closed when the test ends.
func New(t testing.TB) *Bed {
	t.Helper()
	brokers := strings.Fields(strings.ReplaceAll(os.Getenv(BrokersEnv), ",", " "))
	if len(brokers) == 0 {
		return InProcess(t)
	}
	b := Attach(t, brokers...)
	b.shared = true
	return b
}

// Attach is [New] for a test that has started a cluster of its own.
func Attach(t testing.TB, brokers ...string) *Bed {
	t.Helper()
	return &Bed{Broker: kafkatest.Attach(t, brokers...), t: t}
}

// InProcess is [New] for a test that needs what only the in-process broker can do.
func InProcess(t testing.TB) *Bed {
	t.Helper()
	return &Bed{Broker: kafkatest.New(t), t: t}
}

var notAlphanumeric = regexp.MustCompile(`[^A-Za-z0-9]+`)

// Name returns a new name for a topic, group or transactional id, which no other
// test or run uses. It has only letters, digits and hyphens.
func (b *Bed) Name() string {
	name := notAlphanumeric.ReplaceAllString(b.t.Name(), "-")
	return name[:min(len(name), 60)] + "-" + rand.Text()[:10]
}

// Topic creates a topic with a new name, which is deleted when the test ends.
func (b *Bed) Topic(partitions int, configs ...string) string {
	b.t.Helper()
	topic := b.Name()
	b.CreateTopic(topic, partitions, configs...)
	if b.shared {
		b.t.Cleanup(func() { b.DeleteTopic(topic) })
	}
	return topic
}

// Fill produces n records without keys to one partition, with the values "0" to n-1.
func (b *Bed) Fill(topic string, partition int32, n int) {
	b.t.Helper()
	values := make([]string, n)
	for i := range values {
		values[i] = strconv.Itoa(i)
	}
	b.Produce(topic, kafkatest.Values(partition, values...)...)
}

// EachProtocol runs test as a parallel subtest under each rebalance protocol.
func EachProtocol(t *testing.T, test func(*testing.T, kafkatest.Protocol)) {
	t.Helper()
	for _, p := range []kafkatest.Protocol{kafkatest.Eager, kafkatest.Cooperative, kafkatest.Consumer} {
		t.Run(p.String(), func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// Eventually waits until cond holds, and fails the test after Patience.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !cond(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %v waiting for: %s", Patience, what)
		}
	}
}

// Receive returns the next value of ch, and fails the test after Patience.
func Receive[T any](t testing.TB, what string, ch <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-ch:
	case <-time.After(Patience):
		t.Fatalf("gave up after %v waiting for: %s", Patience, what)
	}
	return v
}
