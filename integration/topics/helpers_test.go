package topics

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

func TestMain(m *testing.M) { testbed.Main(m, 8) }

// fill produces n records to a partition, and returns their values: the prefix and a number.
func fill(r *rig.Rig, topic string, partition int32, prefix string, n int) (values []string) {
	for i := range n {
		values = append(values, prefix+strconv.Itoa(i))
	}
	r.Produce(topic, kafkatest.Values(partition, values...)...)
	return values
}

// recreate deletes the rig's topic and makes it again.
func recreate(r *rig.Rig, partitions int) {
	r.DeleteTopic(r.Source)
	r.CreateTopic(r.Source, partitions)
}

// delivered returns the values with a prefix that the handler was given, in order.
func delivered(r *rig.Rig, prefix string) (values []string) {
	for _, rec := range r.Delivered() {
		if v := string(rec.Value); strings.HasPrefix(v, prefix) {
			values = append(values, v)
		}
	}
	return values
}

// waitFor waits until the handler has been given the last of values.
func waitFor(t *testing.T, r *rig.Rig, values []string) {
	t.Helper()
	last := values[len(values)-1]
	testbed.Eventually(t, "the delivery of "+last, func() bool { return slices.Contains(delivered(r, last), last) })
}
