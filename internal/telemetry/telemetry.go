// Package telemetry turns what a container or producer does into
// OpenTelemetry spans and metrics, by version 1.45.0 of the messaging
// conventions. It uses the API alone, and never records a key or a value.
package telemetry

import (
	"cmp"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/harken/harken/internal/driver/shared"
)

const scope = "github.com/harken/harken"

// Config says where telemetry goes. A nil field means OpenTelemetry's global.
type Config struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	Propagator     propagation.TextMapPropagator
	// Listener is the container's Name, if it has one.
	Listener string
	// Group is the consumer group, or empty for a producer and with NoGroup.
	Group string
	// Brokers are the client's bootstrap addresses. The first stands for the
	// cluster, since one operation may involve any number of brokers.
	Brokers []string
}

// A Telemetry reports on one producer, or on one client of a consumer group. Any
// goroutine may use it.
type Telemetry struct {
	*reporter
	client attribute.KeyValue // on every span
}

// A reporter is what the clients of a group share.
type reporter struct {
	config Config
	common []attribute.KeyValue // on every span and measurement
	sinks  atomic.Pointer[sinks]
	failed failedRecords

	mu             sync.Mutex // guards what follows, and changes to sinks
	tracerProvider trace.TracerProvider
	meterProvider  metric.MeterProvider
	observers      map[*observer]struct{}
}

// sinks are the destinations in use at one moment. Either may be nil; when
// both would be, there are no sinks.
type sinks struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator // nil: the global one
	metrics    *metrics
}

// New returns a Telemetry that reports to c's providers.
func New(c Config) *Telemetry {
	t := &Telemetry{reporter: &reporter{
		config:    c,
		common:    []attribute.KeyValue{semconv.MessagingSystemNameKafka},
		observers: map[*observer]struct{}{},
	}}
	if c.Listener != "" {
		t.common = append(t.common, attribute.String("harken.listener.name", cleanText(c.Listener)))
	}
	if c.Group != "" {
		t.common = append(t.common, semconv.MessagingConsumerGroupName(cleanText(c.Group)))
	}
	if len(c.Brokers) > 0 {
		t.common = append(t.common, serverAttributes(c.Brokers[0])...)
	}
	t.Refresh()
	return t.ForClient("")
}

// ForClient returns t for the client with a client.id, or with the default if id
// is empty.
func (t *Telemetry) ForClient(id string) *Telemetry {
	return &Telemetry{t.reporter, semconv.MessagingClientID(cleanText(cmp.Or(id, shared.DefaultClientID())))}
}

// serverAttributes describes the first address of a list such as
// "SSL://a:9093,b:9093". Only a host and a port get through.
func serverAttributes(list string) []attribute.KeyValue {
	address, _, _ := strings.Cut(list, ",")
	if _, rest, ok := strings.Cut(address, "://"); ok {
		address = rest
	}
	u, err := url.Parse("//" + strings.TrimSpace(address))
	if err != nil || u.Hostname() == "" {
		return nil
	}
	attrs := []attribute.KeyValue{semconv.ServerAddress(cleanText(u.Hostname()))}
	if port, err := strconv.Atoi(u.Port()); err == nil {
		attrs = append(attrs, semconv.ServerPort(port))
	}
	return attrs
}

// Active reports whether spans or metrics go anywhere. It is one atomic load.
func (t *Telemetry) Active() bool { return t.sinks.Load() != nil }

// Refresh takes up global providers that were installed or replaced since the
// last call.
func (t *Telemetry) Refresh() {
	t.mu.Lock()
	defer t.mu.Unlock()

	tp := resolve(t.config.TracerProvider, otel.GetTracerProvider())
	mp := resolve(t.config.MeterProvider, otel.GetMeterProvider())
	newTracer, newMeter := !same(tp, t.tracerProvider), !same(mp, t.meterProvider)
	if !newTracer && !newMeter {
		return
	}
	t.tracerProvider, t.meterProvider = tp, mp

	next := &sinks{propagator: t.config.Propagator}
	if old := t.sinks.Load(); old != nil {
		*next = *old
	}
	if newTracer {
		next.tracer = nil
		if tp != nil {
			next.tracer = tp.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL))
		}
	}
	if newMeter {
		next.metrics = nil
		if mp != nil {
			next.metrics = newMetrics(mp.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL)), t.common)
		}
		for o := range t.observers {
			o.moveTo(next.metrics)
		}
	}
	if next.tracer == nil && next.metrics == nil {
		next = nil
	}
	t.sinks.Store(next)
}

// metrics returns the instruments in use, or nil.
func (t *Telemetry) metrics() *metrics {
	if s := t.sinks.Load(); s != nil {
		return s.metrics
	}
	return nil
}

// carrierFormat returns what reads and writes trace headers.
func (s *sinks) carrierFormat() propagation.TextMapPropagator {
	if s.propagator != nil {
		return s.propagator
	}
	return otel.GetTextMapPropagator()
}

// The packages whose providers record nothing. Some of their types are
// unexported, so they can be known only by where they are declared.
const (
	placeholderPackage = "go.opentelemetry.io/otel/internal/global"
	traceAPIPackage    = "go.opentelemetry.io/otel/trace"
	traceNoopPackage   = "go.opentelemetry.io/otel/trace/noop"
	metricNoopPackage  = "go.opentelemetry.io/otel/metric/noop"
)

// resolve returns the provider to report to, or nil if it would record nothing.
// The placeholder that stands in before a global is installed means the global.
func resolve[P any](configured, global P) P {
	p := configured
	if any(p) == nil || packageOf(p) == placeholderPackage {
		p = global
	}
	switch packageOf(p) {
	case placeholderPackage, traceAPIPackage, traceNoopPackage, metricNoopPackage:
		var none P
		return none
	}
	return p
}

func packageOf(v any) string {
	t := reflect.TypeOf(v)
	if t == nil {
		return ""
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath()
}

// same is == without its panic: providers of one type that cannot be compared
// count as the same.
func same(a, b any) bool {
	if reflect.TypeOf(a) != reflect.TypeOf(b) {
		return false
	}
	return a == nil || !reflect.ValueOf(a).Comparable() || a == b
}
