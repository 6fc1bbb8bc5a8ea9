package telemetry

import (
	"context"
	"slices"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"
)

// Names past these limits are reported as other.
const (
	maxTopics     = 256
	maxErrorTypes = 32
	other         = "_OTHER"
)

// An Event is something that happens to a record that its handler does not finish.
type Event uint8

// The events that are counted.
const (
	// Retried records are delivered again in place.
	Retried Event = iota
	// Forwarded records went to a retry topic.
	Forwarded
	// DeadLettered records went to a dead-letter topic.
	DeadLettered
	// Recovered records were taken by any other recoverer.
	Recovered
	// Skipped records were finished by an order to skip them.
	Skipped
)

// A Rebalance is a change to a member's assignment.
type Rebalance uint8

// The kinds of rebalance.
const (
	Assigned Rebalance = iota
	Revoked
	Lost
)

var rebalanceNames = [...]string{Assigned: "assigned", Revoked: "revoked", Lost: "lost"}

// Count adds n records of a topic to the counter for e.
func (t *Telemetry) Count(e Event, topic string, n int) {
	if m := t.metrics(); m != nil && n > 0 {
		m.events[e].Add(context.Background(), int64(n), m.attributes(series{topic: topic}))
	}
}

// Rebalanced counts one change to the assignment.
func (t *Telemetry) Rebalanced(r Rebalance) {
	if m := t.metrics(); m != nil {
		m.rebalances.Add(context.Background(), 1, m.with(attribute.String("harken.rebalance.kind", rebalanceNames[r])))
	}
}

// metrics are the instruments of one meter. Only gauges name a partition: a
// counter or histogram would go on reporting it after a revoke.
type metrics struct {
	meter  metric.Meter
	common []attribute.KeyValue

	processDuration, operationDuration metric.Float64Histogram
	consumed, sent                     metric.Int64Counter
	commitFailures, rebalances         metric.Int64Counter
	events                             [Skipped + 1]metric.Int64Counter
	paused, breakerOpen                metric.Int64ObservableGauge
	lag, inFlight, parked              metric.Int64ObservableGauge
	oldestAge                          metric.Float64ObservableGauge

	mu                 sync.RWMutex
	sets               map[series]metric.MeasurementOption
	topics, errorTypes vocabulary
}

func newMetrics(meter metric.Meter, common []attribute.KeyValue) *metrics {
	buckets := metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		if reported(c, err) == nil {
			return noop.Int64Counter{}
		}
		return c
	}
	gauge := func(name, unit, description string) metric.Int64ObservableGauge {
		return reported(meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description)))
	}
	return &metrics{
		meter:  meter,
		common: common,

		processDuration:   reported(messagingconv.NewProcessDuration(meter, buckets)).Inst(),
		operationDuration: reported(messagingconv.NewClientOperationDuration(meter, buckets)).Inst(),
		consumed:          reported(messagingconv.NewClientConsumedMessages(meter)).Inst(),
		sent:              reported(messagingconv.NewClientSentMessages(meter)).Inst(),

		commitFailures: counter("harken.commit.failures", "{commit}", "Offset commits that failed."),
		rebalances:     counter("harken.rebalances", "{rebalance}", "Changes to a member's assignment."),
		events: [...]metric.Int64Counter{
			Retried:      counter("harken.records.retried", "{message}", "Records delivered again in place."),
			Forwarded:    counter("harken.records.forwarded", "{message}", "Records sent to a retry topic."),
			DeadLettered: counter("harken.records.dead_lettered", "{message}", "Records sent to a dead-letter topic."),
			Recovered:    counter("harken.records.recovered", "{message}", "Records dropped by errorhandler.Skip, or taken by a custom recoverer."),
			Skipped:      counter("harken.records.skipped", "{message}", "Records finished by an order to skip them."),
		},

		lag:         gauge("harken.partition.lag", "{message}", "Records by which the group is behind the end of a partition."),
		inFlight:    gauge("harken.partition.in_flight", "{message}", "Records polled and not yet finished."),
		parked:      gauge("harken.partition.parked", "{message}", "Records that are parked until someone skips them."),
		paused:      gauge("harken.partition.paused", "{partition}", "1 while the partition is paused, and otherwise 0."),
		breakerOpen: gauge("harken.breaker.open", "{breaker}", "1 while the container's breaker is open, and otherwise 0."),
		oldestAge: reported(meter.Float64ObservableGauge("harken.partition.oldest_age", metric.WithUnit("s"),
			metric.WithDescription("How long the oldest unfinished record has waited."))),

		sets:       map[series]metric.MeasurementOption{},
		topics:     vocabulary{limit: maxTopics},
		errorTypes: vocabulary{limit: maxErrorTypes},
	}
}

// reported hands err to OpenTelemetry's error handler. A fault in telemetry
// never stops a consumer.
func reported[T any](v T, err error) T {
	if err != nil {
		otel.Handle(err)
	}
	return v
}

// A series is what varies between measurements. Zero fields are left out.
type series struct {
	operation *operation
	topic     string
	errorType string
}

// attributes returns the attribute set of s, building it only once.
func (m *metrics) attributes(s series) metric.MeasurementOption {
	m.mu.RLock()
	set, ok := m.sets[s]
	m.mu.RUnlock()
	if ok {
		return set
	}

	m.mu.Lock()
	s.topic, s.errorType = m.topics.admit(s.topic), m.errorTypes.admit(s.errorType)
	set, ok = m.sets[s]
	if !ok {
		set = m.with(s.attributes()...)
		m.sets[s] = set
	}
	m.mu.Unlock()
	if !ok {
		m.startAtZero(s)
	}
	return set
}

// startAtZero creates the failure counters that go with a new series. An alert
// on a counter's increase misses the first event unless it has seen a zero.
func (m *metrics) startAtZero(s series) {
	switch {
	case s.operation == commit:
		m.commitFailures.Add(context.Background(), 0, m.with())
	case s.operation == process && s.topic != "":
		for _, c := range m.events {
			c.Add(context.Background(), 0, m.attributes(series{topic: s.topic}))
		}
	}
}

func (m *metrics) with(attrs ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(slices.Concat(m.common, attrs)...))
}

func (s series) attributes() []attribute.KeyValue {
	var attrs []attribute.KeyValue
	if s.operation != nil {
		attrs = append(attrs, s.operation.attrs...)
	}
	if s.topic != "" {
		attrs = append(attrs, semconv.MessagingDestinationName(cleanText(s.topic)))
	}
	if s.errorType != "" {
		attrs = append(attrs, semconv.ErrorTypeKey.String(s.errorType))
	}
	return attrs
}

// A vocabulary bounds the values of an attribute: first come, first named.
type vocabulary struct {
	limit int
	words map[string]struct{}
}

func (v *vocabulary) admit(word string) string {
	if _, known := v.words[word]; known || word == "" {
		return word
	}
	if len(v.words) == v.limit {
		return other
	}
	if v.words == nil {
		v.words = map[string]struct{}{}
	}
	v.words[word] = struct{}{}
	return word
}
