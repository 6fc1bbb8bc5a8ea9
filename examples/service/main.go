// Service is a whole microservice. It loads a compacted topic of prices into a
// cache, and then charges orders, with retry topics and dead letters. It serves
// probes and Prometheus metrics, and can export traces.
//
//	go -C examples/service run .                    # on an embedded broker
//	go -C examples/service run . application.yml    # on the cluster that the file names
//
// It runs until it is interrupted. README.md describes its endpoints and variables.
package main

import (
	"cmp"
	"context"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/harken/harken/container/service"
	"github.com/harken/harken/container/settings"
	"github.com/harken/harken/kafkatest"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	metrics, flush, err := startTelemetry(ctx)
	check(err)

	prices, orders := configs()
	if len(os.Args) == 1 { // a real service leaves this out
		broker, err := kafkatest.Start()
		check(err)
		defer broker.Close()
		broker.CreateTopic("prices", 1, "cleanup.policy=compact")
		broker.CreateTopic("orders", 1)
		broker.Produce("prices", kafkatest.Record{Key: []byte("tea"), Value: []byte(`{"cents":350}`)})
		broker.Produce("orders", kafkatest.Values(0, `{"id":"1","item":"cake","count":1}`, `{"id":"2","item":"tea","count":2}`)...)
		prices.Brokers, orders.Brokers, orders.CreateTopics = broker.Addrs(), broker.Addrs(), true
	}
	s, err := settings.Load(os.Args[1:]...)
	check(err)
	check(s.Apply(&prices, &orders))

	svc, err := service.New(service.Listener{Config: prices}, service.Listener{Config: orders, After: []string{"prices"}})
	check(err)

	port, err := net.Listen("tcp", cmp.Or(os.Getenv("HTTP_ADDR"), "localhost:8080"))
	check(err)
	http.Handle("/health/", svc.HealthHandler())
	http.Handle("/metrics", metrics)
	go func() { check(http.Serve(port, nil)) }()
	log.Printf("serving /health/live, /health/ready and /metrics at http://%v", port.Addr())

	err = svc.Run(ctx)
	flush()
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
