// Package demo is the small shop that "harken ui --demo" shows: an embedded broker and
// registry, a steady flow of orders, and real containers in every state worth looking at.
package demo

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/harken/harken/container"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener/schema/schematest"
)

// A Demo runs until it is closed. It keeps nothing on disk.
type Demo struct {
	broker   *kafkatest.Broker
	registry *schematest.Registry
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Start starts a demo. If a part of it fails later, that goes to log.
func Start(log *slog.Logger) (*Demo, error) {
	broker, err := kafkatest.Start()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	d := &Demo{broker: broker, registry: schematest.Start(), stop: stop}
	run := func(part string, f func(context.Context) error) {
		d.running.Go(func() {
			if err := f(ctx); err != nil && ctx.Err() == nil {
				log.Error("a part of the demo has ended", "part", part, "error", err)
			}
		})
	}
	shop := newShop(broker, d.registry)
	if err := shop.stock(ctx); err != nil {
		d.Close()
		return nil, fmt.Errorf("starting the demo: %w", err)
	}
	run("orders", shop.trade)
	for _, config := range services(broker.Addrs(), d.registry.Client()) {
		c, err := container.New(config)
		if err != nil {
			d.Close()
			return nil, fmt.Errorf("starting the demo: %w", err)
		}
		run(config.Group, c.Run)
	}
	return d, nil
}

// Brokers returns the broker's address.
func (d *Demo) Brokers() []string { return d.broker.Addrs() }

// RegistryURL returns the schema registry's.
func (d *Demo) RegistryURL() string { return d.registry.URL() }

// Close stops the containers, and then the broker.
func (d *Demo) Close() {
	d.stop()
	d.running.Wait()
	d.registry.Close()
	d.broker.Close()
}
