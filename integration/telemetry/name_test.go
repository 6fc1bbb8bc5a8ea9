package telemetry_test

import (
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
)

func TestNamesTellApartContainersWithoutAGroup(t *testing.T) {
	t.Parallel()
	s := newService(t, 1)
	s.kafka.Produce(s.topic, plainRecord())
	s.config.Group, s.config.GroupType = "", container.NoGroup
	for _, name := range []string{"prices", "audit", ""} {
		s.config.Name = name
		s.start()
		label := "harken.listener.name=" + name
		testbed.Eventually(t, "the metrics with "+label, func() bool {
			return s.Sum("messaging.client.consumed.messages", label) == 1 && len(s.Points("harken.partition.in_flight", label)) == 1
		})
	}
	expect.Equal(t, "series", len(s.Points("harken.partition.in_flight")), 3)
}
