//go:build realkafka && cgo

package spring_test

import (
	"context"
	"os"
	"slices"
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/franz"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/internal/testing/testdriver"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// drivers are those that this build has.
var drivers = map[string]container.Driver{"franz-go": franz.Driver(), "librdkafka": testdriver.Librdkafka()}

// A groupMember can be started and stopped any number of times.
type groupMember struct {
	name        string
	start, stop func()
	deliveries  *testbed.List[delivery]
}

// Each leaves and returns in turn, so that under the classic protocols each
// leads the group, and assigns partitions to the other two.
func TestBothDriversAndSpringShareAGroup(t *testing.T) {
	brokers := os.Getenv(testbed.BrokersEnv)
	if brokers == "" {
		t.Fatalf("set %s to a real cluster; scripts/kafka starts one", testbed.BrokersEnv)
	}
	spring := startService(t, brokers)
	for protocol, properties := range map[kafkatest.Protocol]map[string]string{
		kafkatest.Eager:       nil,
		kafkatest.Cooperative: {"partition.assignment.strategy": "org.apache.kafka.clients.consumer.CooperativeStickyAssignor"},
		kafkatest.Consumer:    {"group.protocol": "consumer"},
	} {
		t.Run(protocol.String(), func(t *testing.T) {
			bed := testbed.New(t)
			defer spring.stop(t)
			p := &pair{t: t, bed: bed, spring: spring, topic: bed.Topic(partitions), group: bed.Name()}
			p.takeTurns(
				p.harkenMember("franz-go", franz.Driver(), protocol),
				p.harkenMember("librdkafka", testdriver.Librdkafka(), protocol),
				&groupMember{"Spring", func() { p.startSpring(properties, "") }, func() { spring.stop(t) }, &spring.deliveries},
			)
		})
	}
}

func (p *pair) harkenMember(name string, d container.Driver, protocol kafkatest.Protocol) *groupMember {
	m := &groupMember{name: name, deliveries: new(testbed.List[delivery])}
	cfg := p.config()
	cfg.Driver, cfg.Properties = d, kafkatest.Properties(protocol)
	cfg.Handler = listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
		m.deliveries.Add(delivery{string(r.Value), r.Topic, r.Attempt})
		return nil
	})
	m.start = func() {
		_, stop := start(p.t, cfg)
		m.stop = func() { p.must(stop()) }
	}
	return m
}

func (p *pair) takeTurns(members ...*groupMember) {
	f := &feed{pair: p, partitions: partitions}
	lists := func(ms []*groupMember) (lists []*testbed.List[delivery]) {
		for _, m := range ms {
			lists = append(lists, m.deliveries)
		}
		return lists
	}
	together := func(what string) {
		f.flow(what, lists(members)...)
		f.flow(what+", and stay", lists(members)...)
	}
	for i, m := range members {
		m.start()
		f.flow(m.name+" to join", lists(members[:i+1])...)
	}
	for i, m := range members {
		m.stop()
		f.flow(m.name+" to be done without", lists(slices.Concat(members[:i], members[i+1:]))...)
		m.start()
		together(m.name + " to return")
	}
	f.wantAllHandled(lists(members)...)
}
