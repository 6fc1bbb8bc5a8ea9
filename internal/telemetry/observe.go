package telemetry

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/harken/harken/internal/engine/status"
)

// Gauges are the state of one member.
type Gauges struct {
	Partitions              []status.Partition
	HasBreaker, BreakerOpen bool
}

// Observe reports what read returns as gauges, at each collection until stop
// is called. A partition that read omits stops reporting.
//
// Observe, stop and Refresh may wait for a call of read that is under way, so
// read must not wait for a goroutine that calls them.
func (t *Telemetry) Observe(read func() Gauges) (stop func()) {
	o := &observer{read: read}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.observers[o] = struct{}{}
	o.moveTo(t.metrics())
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.observers, o)
		o.moveTo(nil)
	}
}

type observer struct {
	read         func() Gauges
	registration metric.Registration
}

// moveTo makes the observer report to m alone, or nowhere if m is nil.
func (o *observer) moveTo(m *metrics) {
	if o.registration != nil {
		if err := o.registration.Unregister(); err != nil {
			otel.Handle(err)
		}
		o.registration = nil
	}
	if m == nil {
		return
	}
	o.registration = reported(m.meter.RegisterCallback(func(_ context.Context, to metric.Observer) error {
		g := o.read()
		if g.HasBreaker {
			to.ObserveInt64(m.breakerOpen, oneIf(g.BreakerOpen), m.with())
		}
		for _, p := range g.Partitions {
			attrs := m.with(semconv.MessagingDestinationName(p.Topic), partitionID(p.Partition))
			if p.Lag >= 0 {
				to.ObserveInt64(m.lag, p.Lag, attrs)
			}
			to.ObserveInt64(m.inFlight, int64(p.InFlight), attrs)
			to.ObserveFloat64(m.oldestAge, p.OldestAge.Seconds(), attrs)
			to.ObserveInt64(m.paused, oneIf(p.Paused), attrs)
			to.ObserveInt64(m.parked, int64(p.Parked), attrs)
		}
		return nil
	}, m.lag, m.inFlight, m.oldestAge, m.paused, m.parked, m.breakerOpen))
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
