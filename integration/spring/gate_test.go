package spring_test

import (
	"context"
	"slices"
	"testing"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/listener"
)

// A gate fixes the order of a poll that spans partitions. It is one record on a
// topic of its own, which keeps the only worker busy while the container reads
// ahead. What has arrived when the gate opens is the next poll.
type gate struct {
	topic         string
	reached, open chan struct{}
}

func newGate(bed *testbed.Bed) *gate {
	g := &gate{topic: bed.Topic(1), reached: make(chan struct{}), open: make(chan struct{})}
	bed.Fill(g.topic, 0, 1)
	return g
}

func (g *gate) install(cfg *container.Config) {
	manual := cfg.AckMode == ackmode.Manual || cfg.AckMode == ackmode.ManualImmediate
	hold := func(ctx context.Context, r *listener.Record) error {
		close(g.reached)
		select {
		case <-g.open:
		case <-ctx.Done():
		}
		if manual {
			return r.Ack()
		}
		return nil
	}
	cfg.Topics = append(cfg.Topics, g.topic)
	if next := cfg.BatchHandler; next != nil {
		cfg.BatchHandler = listener.BatchHandlerFunc(func(ctx context.Context, rs []*listener.Record) error {
			if rs[0].Topic == g.topic {
				return hold(ctx, rs[0])
			}
			return next.HandleBatch(ctx, rs)
		})
		return
	}
	cfg.Handler = listener.RouteByTopic(map[string]listener.Handler{
		cfg.Topics[0]: cfg.Handler,
		g.topic:       listener.HandlerFunc(hold),
	})
}

// fillBehindGate has the partitions arrive one after the other, and opens the gate.
func (w *twin) fillBehindGate(c *container.ListenerContainer) {
	testbed.Receive(w.t, "the gate to be reached", w.gate.reached)
	for partition, n := range w.scenario.Records {
		w.fill(partition)
		awaitStatus(w.t, c, "the records to arrive", func(p container.PartitionStatus) bool {
			return p.Topic == w.topic && int(p.Partition) == partition && p.InFlight == n
		})
	}
	close(w.gate.open)
}

func awaitStatus(t *testing.T, c *container.ListenerContainer, what string, is func(container.PartitionStatus) bool) {
	t.Helper()
	testbed.Eventually(t, what, func() bool { return slices.ContainsFunc(c.Status().Partitions, is) })
}
