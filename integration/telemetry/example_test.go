package telemetry_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/harken/harken/container"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func Example() {
	broker, err := kafkatest.Start()
	if err != nil {
		log.Fatal(err)
	}
	broker.CreateTopic("orders", 1)
	broker.Produce("orders", kafkatest.Values(0, "paid")...)

	spans := tracetest.NewSpanRecorder()
	tracing, metering := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), sdkmetric.NewMeterProvider()
	ctx, stop := context.WithCancel(context.Background())
	config := container.Config{
		Brokers: broker.Addrs(),
		Group:   "billing",
		Topics:  []string{"orders"},
		Handler: listener.HandlerFunc(func(context.Context, *listener.Record) error {
			stop()
			return nil
		}),
	}
	config.TracerProvider = tracing
	config.MeterProvider = metering
	config.Propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})

	c, err := container.New(config)
	if err == nil {
		err = c.Run(ctx)
	}
	broker.Close()
	if err != nil {
		log.Fatal(err)
	}
	for _, span := range spans.Ended() {
		fmt.Println(span.Name())
	}
	// Output:
	// process orders
	// commit orders
}
