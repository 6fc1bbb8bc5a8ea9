package main

import (
	"context"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"
)

// startTelemetry installs OpenTelemetry's global providers, which containers use.
// metrics is Prometheus's endpoint, and flush exports the last spans.
func startTelemetry(ctx context.Context) (metrics http.Handler, flush func(), err error) {
	self, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "billing")), resource.WithFromEnv())
	if err != nil {
		return nil, nil, err
	}
	reader, err := prometheus.New()
	if err != nil {
		return nil, nil, err
	}
	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithResource(self), metric.WithReader(reader)))

	tracing := trace.NewTracerProvider(trace.WithResource(self))
	if exportsTraces(os.Getenv) {
		exporter, err := otlptracehttp.New(ctx)
		if err != nil {
			return nil, nil, err
		}
		tracing.RegisterSpanProcessor(trace.NewBatchSpanProcessor(exporter))
	}
	otel.SetTracerProvider(tracing)
	otel.SetTextMapPropagator(propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}))

	return promhttp.Handler(), func() {
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		defer cancel()
		if err := tracing.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}, nil
}

// exportsTraces reports whether a collector is named. Left to itself, the
// exporter would send to whatever listens on a default port.
func exportsTraces(getenv func(string) string) bool {
	named := getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" || getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") != ""
	return named && getenv("OTEL_TRACES_EXPORTER") != "none"
}
