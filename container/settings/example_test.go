package settings_test

import (
	"context"
	"fmt"
	"log"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/settings"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/avro"
)

func Example() {
	prices := container.Config{Name: "prices", Topics: []string{"prices"}, GroupType: container.NoGroup}
	orders := container.Config{Name: "orders", Topics: []string{"orders"}, Workers: 8}

	s, err := settings.Load("testdata/application.yml")
	if err != nil {
		log.Fatal(err)
	}
	if err := s.Apply(&prices, &orders); err != nil {
		log.Fatal(err)
	}

	fmt.Printf("%v %q\n", prices.Brokers, prices.Group)
	fmt.Printf("%v %q %d %v\n", orders.Brokers, orders.Group, orders.Workers, orders.ErrorHandler.RetryTopics.Delays)
	// Output:
	// [one:9092 two:9092] ""
	// [one:9092 two:9092] "billing" 32 [500ms 1s 2s]
}

// The registry's URL and login are among the properties that Apply fills in, so the handler is set after it.
func Example_schemaRegistry() {
	type Order struct{ ID string }
	charge := func(context.Context, Order, *listener.Record) error { return nil }
	s, err := settings.Load("testdata/avro.yml")
	if err != nil {
		log.Fatal(err)
	}

	orders := container.Config{Name: "orders"}
	if err := s.Apply(&orders); err != nil {
		log.Fatal(err)
	}
	registry, err := schema.NewRegistry(schema.Config{Properties: orders.Properties})
	if err != nil {
		log.Fatal(err)
	}
	defer registry.Close()
	orders.Handler = listener.Typed(avro.Decoder[Order](registry), charge)

	_, err = container.New(orders)
	fmt.Println(orders.Topics, orders.Properties["schema.registry.url"], err)
	// Output: [shop.orders] https://registry.example.com <nil>
}
