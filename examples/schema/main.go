// Schema turns Avro orders into Avro invoices, on an embedded broker and schema registry.
// The orders come in two versions of their schema, and one Go type reads both.
//
//	go run ./examples/schema
package main

import (
	"context"
	"fmt"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/avro"
	"github.com/harken/harken/listener/schema/schematest"
)

type Order struct {
	ID       string `avro:"id"`
	Cents    int64  `avro:"cents"`
	Currency string `avro:"currency,default=EUR"` // version 1 lacks it
}

type Invoice struct {
	Order  string `avro:"order"`
	Amount string `avro:"amount"`
}

// invoicing returns a handler that sends an invoice for each order.
func invoicing(registry *schema.Registry) listener.Handler {
	encode := avro.Encoder[Invoice](registry, schema.Encoding{Register: true})
	return listener.Typed(avro.Decoder[Order](registry), func(ctx context.Context, o Order, _ *listener.Record) error {
		m := listener.Message{Topic: "invoices", Key: []byte(o.ID)}
		if err := encode(ctx, &m, invoiceFor(o)); err != nil {
			return err
		}
		return listener.Send(ctx, m)
	})
}

func invoiceFor(o Order) Invoice {
	return Invoice{Order: o.ID, Amount: fmt.Sprintf("%d.%02d %s", o.Cents/100, o.Cents%100, o.Currency)}
}

func main() {
	ctx := context.Background()
	broker, err := kafkatest.Start()
	check(err)
	defer broker.Close()
	broker.CreateTopic("orders", 1)
	broker.CreateTopic("invoices", 1)
	server := schematest.Start()
	defer server.Close()

	placeOrders(ctx, broker.Addrs(), server)
	broker.Produce("orders", kafkatest.Values(0, `{"id": "c"}`)...)

	registry, err := schema.NewRegistry(schema.Config{URL: server.URL()})
	check(err)
	defer registry.Close()
	c, err := container.New(container.Config{
		Brokers: broker.Addrs(),
		Group:   "invoicing",
		Topics:  []string{"orders"},
		Handler: invoicing(registry),
		// While the registry is down, records wait, and the breaker lets one at a time try.
		ErrorHandler: errorhandler.Policy{Breaker: 5, Recover: errorhandler.DeadLetter{}},
		CreateTopics: true,
	})
	check(err)

	// A service would call c.Run and run on. This one stops when every order is committed.
	stop := broker.Run(c.Run)
	broker.WaitCommit("invoicing", "orders", 0, 3)
	stop()

	decode := avro.Decoder[Invoice](registry)
	for _, r := range broker.Read("invoices") {
		invoice, err := decode(ctx, &listener.Record{Value: r.Value, Headers: r.Headers})
		check(err)
		fmt.Printf("invoice for order %s: %s\n", invoice.Order, invoice.Amount)
	}
	for _, r := range broker.Read("orders-dlt") {
		fmt.Printf("dead letter %s\n", r.Value)
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
