// Pipeline turns orders into invoices, Kafka to Kafka and exactly once, on an
// embedded broker. One order fails after it has sent its invoice, one is not an
// order at all, and the first transaction is aborted. Each invoice still appears once.
//
//	go run ./examples/pipeline
package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

type order struct {
	ID       string `json:"id"`
	Quantity int    `json:"quantity"`
	Cents    int    `json:"cents"`
}

var orders = kafkatest.Values(0,
	`{"id": "a", "quantity": 2, "cents": 600}`,
	`{"id": "b", "quantity": 1, "cents": 450}`,
	`<order id="c"/>`,
	`{"id": "d", "quantity": 3, "cents": 100}`,
)

func invoice(ctx context.Context, o order) error {
	return listener.Send(ctx, listener.Message{
		Topic: "invoices",
		Key:   []byte(o.ID),
		Value: fmt.Appendf(nil, `{"cents": %d}`, o.Quantity*o.Cents),
	})
}

func main() {
	broker, err := kafkatest.Start()
	if err != nil {
		panic(err)
	}
	defer broker.Close()
	broker.CreateTopic("orders", 1)
	broker.CreateTopic("invoices", 1)
	broker.Produce("orders", orders...)
	refusal := broker.Inject(kafkatest.Fault{On: kafkatest.OnCommit, Code: kafkatest.IllegalGeneration, Times: 1})

	handle := func(ctx context.Context, o order, r *listener.Record) error {
		if err := invoice(ctx, o); err != nil {
			return err
		}
		fmt.Printf("sent invoice %s on attempt %d\n", o.ID, r.Attempt)
		if o.ID == "b" && r.Attempt == 1 {
			return errors.New("the warehouse did not answer")
		}
		return nil
	}
	config := container.Config{
		Brokers:         broker.Addrs(),
		Group:           "invoicing",
		Topics:          []string{"orders"},
		TransactionalID: "shop",
		Handler:         listener.JSON(handle),
		ErrorHandler:    errorhandler.Policy{Recover: errorhandler.DeadLetter{}},
		CreateTopics:    true,
	}

	c, err := container.New(config)
	if err != nil {
		panic(err)
	}

	// A service would call c.Run and run on. This one stops when every order is committed.
	stop := broker.Run(c.Run)
	broker.WaitCommit("invoicing", "orders", 0, int64(len(orders)))
	stop()

	fmt.Println("aborted transactions:", refusal.Hits())
	// Read sees what a consumer with isolation.level=read_committed does.
	for _, r := range broker.Read("invoices") {
		fmt.Printf("invoice %s: %s\n", r.Key, r.Value)
	}
	for _, r := range broker.Read("orders-dlt") {
		fmt.Printf("dead letter %s\n", r.Value)
	}
}
