// Package telemetrytest collects spans and metrics through the OpenTelemetry
// SDK, for tests. Nothing else may import it.
package telemetrytest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

// An SDK is a pair of providers that keep what they are given.
type SDK struct {
	Tracing    *sdktrace.TracerProvider
	Metering   *sdkmetric.MeterProvider
	Propagator propagation.TextMapPropagator // W3C trace context and baggage

	t      testing.TB
	spans  *tracetest.SpanRecorder
	reader *sdkmetric.ManualReader
}

// New returns an SDK that is shut down with the test.
func New(t testing.TB) *SDK {
	s := &SDK{t: t, spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	s.Tracing = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.spans))
	s.Metering = sdkmetric.NewMeterProvider(sdkmetric.WithReader(s.reader))
	s.Propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	t.Cleanup(func() {
		if err := errors.Join(s.Tracing.Shutdown(context.Background()), s.Metering.Shutdown(context.Background())); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Spans returns the ended spans of a name, or all if name is empty.
func (s *SDK) Spans(name string) []sdktrace.ReadOnlySpan {
	return slices.DeleteFunc(s.spans.Ended(), func(span sdktrace.ReadOnlySpan) bool { return name != "" && span.Name() != name })
}

// A Point is one series of a metric. The value of a histogram is its count.
type Point struct {
	Attributes map[string]string
	Value      float64
}

// Metrics collects every metric, by name.
func (s *SDK) Metrics() map[string][]Point {
	s.t.Helper()
	var collected metricdata.ResourceMetrics
	if err := s.reader.Collect(context.Background(), &collected); err != nil {
		s.t.Fatal(err)
	}
	all := map[string][]Point{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				all[m.Name] = append(all[m.Name], points(data.DataPoints)...)
			case metricdata.Gauge[int64]:
				all[m.Name] = append(all[m.Name], points(data.DataPoints)...)
			case metricdata.Gauge[float64]:
				all[m.Name] = append(all[m.Name], points(data.DataPoints)...)
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					all[m.Name] = append(all[m.Name], Point{Map(p.Attributes.ToSlice()), float64(p.Count)})
				}
			default:
				s.t.Fatalf("%s is a %T", m.Name, data)
			}
		}
	}
	return all
}

func points[N int64 | float64](data []metricdata.DataPoint[N]) []Point {
	var ps []Point
	for _, p := range data {
		ps = append(ps, Point{Map(p.Attributes.ToSlice()), float64(p.Value)})
	}
	return ps
}

// Points collects one metric, keeping the series that have every "key=value".
func (s *SDK) Points(name string, having ...string) []Point {
	s.t.Helper()
	return slices.DeleteFunc(s.Metrics()[name], func(p Point) bool {
		return slices.ContainsFunc(having, func(pair string) bool {
			key, value, _ := strings.Cut(pair, "=")
			return p.Attributes[key] != value
		})
	})
}

// Sum adds up what [SDK.Points] returns.
func (s *SDK) Sum(name string, having ...string) float64 {
	s.t.Helper()
	var sum float64
	for _, p := range s.Points(name, having...) {
		sum += p.Value
	}
	return sum
}

// Everything returns all the text of all spans and metrics.
func (s *SDK) Everything() string {
	var b strings.Builder
	for _, span := range s.Spans("") {
		fmt.Fprintln(&b, span.Name(), span.Status(), Map(span.Attributes()))
		for _, e := range span.Events() {
			fmt.Fprintln(&b, e.Name, Map(e.Attributes))
		}
		for _, l := range span.Links() {
			fmt.Fprintln(&b, Map(l.Attributes))
		}
	}
	fmt.Fprintln(&b, s.Metrics())
	return b.String()
}

// Map returns attributes as text.
func Map(attrs []attribute.KeyValue) map[string]string {
	m := map[string]string{}
	for _, a := range attrs {
		m[string(a.Key)] = fmt.Sprint(a.Value.AsInterface())
	}
	return m
}
