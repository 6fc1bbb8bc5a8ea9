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
	"io"
	"log/slog"
	"os"
	"os/signal"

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
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, slog.Default())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "pipeline:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, logger *slog.Logger) error {
	broker, err := kafkatest.Start()
	if err != nil {
		return err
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
		fmt.Fprintf(out, "sent invoice %s on attempt %d\n", o.ID, r.Attempt)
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
		Logger:          logger,
	}

	// A service would run on. This one stops when every order is committed.
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	config.Hooks.OnCommit = func(offsets []container.Offset, err error) {
		if err == nil && offsets[0].Offset == int64(len(orders)) {
			stop()
		}
	}
	c, err := container.New(config)
	if err != nil {
		return err
	}
	if err := c.Run(ctx); err != nil {
		return err
	}

	fmt.Fprintln(out, "aborted transactions:", refusal.Hits())
	// Read sees what a consumer with isolation.level=read_committed does.
	for _, r := range broker.Read("invoices") {
		fmt.Fprintf(out, "invoice %s: %s\n", r.Key, r.Value)
	}
	for _, r := range broker.Read("orders-dlt") {
		fmt.Fprintf(out, "dead letter %s\n", r.Value)
	}
	return nil
}
