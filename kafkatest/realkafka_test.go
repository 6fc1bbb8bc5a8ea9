//go:build realkafka && cgo

package kafkatest_test

import (
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

// The other tests follow HARKEN_TEST_BROKERS. This one keeps a run that is meant
// for real Kafka from passing on the in-process broker, which has no offsets topic.
func TestClusterIsRealKafka(t *testing.T) {
	t.Parallel()
	brokers := os.Getenv(testbed.BrokersEnv)
	if brokers == "" {
		t.Fatalf("set %s to what scripts/kafka start prints", testbed.BrokersEnv)
	}
	_, m, _, _ := reading(t, kafkatest.Properties(kafkatest.Eager))
	meta, err := m.GetMetadata(nil, true, int(testbed.Patience.Milliseconds()))
	expect.NoError(t, err)
	if _, ok := meta.Topics["__consumer_offsets"]; !ok {
		t.Errorf("%s has no __consumer_offsets", brokers)
	}
	for _, broker := range meta.Brokers {
		if addr := net.JoinHostPort(broker.Host, strconv.Itoa(broker.Port)); slices.Contains(strings.Split(brokers, ","), addr) {
			t.Errorf("the client learnt of %s, which is a way around the proxy", addr)
		}
	}
}
