// Deadletter charges orders on an embedded broker. One order succeeds on its
// third attempt, and three end in the dead-letter topic, each for another reason.
//
//	go run ./examples/deadletter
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
	ID    string `json:"id"`
	Card  string `json:"card"`
	Cents int    `json:"cents"`
}

var orders = kafkatest.Values(0,
	`{"id": "a", "card": "good", "cents": 1200}`,
	`{"id": "b", "card": "flaky", "cents": 450}`,
	`{"id": "c", "card": "declined", "cents": 9900}`,
	`{"id": "d", "card": "good", "cents": -5}`,
	`<order id="e"/>`,
	`{"id": "f", "card": "good", "cents": 300}`,
)

func charge(o order, attempt int) error {
	switch {
	case o.Cents <= 0:
		return errorhandler.Permanent(errors.New("the amount is not positive"))
	case o.Card == "declined":
		return errors.New("the card was declined")
	case o.Card == "flaky" && attempt < 3:
		return errors.New("the bank did not answer")
	}
	return nil
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, slog.Default())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "deadletter:", err)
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
	broker.Produce("orders", orders...)

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c, err := container.New(container.Config{
		Brokers: broker.Addrs(),
		Group:   "billing",
		Topics:  []string{"orders"},
		Handler: listener.JSON(func(_ context.Context, o order, r *listener.Record) error {
			if err := charge(o, r.Attempt); err != nil {
				return err
			}
			fmt.Fprintf(out, "charged order %s on attempt %d\n", o.ID, r.Attempt)
			return nil
		}),
		ErrorHandler: errorhandler.Policy{
			Attempts: 3,
			Recover:  errorhandler.DeadLetter{},
		},
		CreateTopics: true,
		Logger:       logger,
		// A service would run on. This one stops when every order is committed.
		Hooks: container.Hooks{OnCommit: func(offsets []container.Offset, err error) {
			if err == nil && offsets[0].Offset == int64(len(orders)) {
				stop()
			}
		}},
	})
	if err != nil {
		return err
	}
	if err := c.Run(ctx); err != nil {
		return err
	}

	for _, letter := range broker.Read("orders-dlt") {
		why, _ := letter.Headers.Get("kafka_dlt-exception-message")
		fmt.Fprintf(out, "dead letter %s: %s\n", letter.Value, why)
	}
	return nil
}
