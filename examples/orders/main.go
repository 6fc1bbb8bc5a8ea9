// Orders is the service of docs/getting-started.md. It charges the orders in a
// topic, and sends those that it cannot charge to a dead-letter topic.
//
//	go run ./examples/orders localhost:9092
//
// The topic "orders" must exist. The test needs no Kafka.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/listener"
)

type order struct {
	ID    string `json:"id"`
	Cents int    `json:"cents"`
}

func config(brokers []string, charge func(context.Context, order) error) container.Config {
	return container.Config{
		Brokers: brokers,
		Group:   "billing",
		Topics:  []string{"orders"},
		Handler: listener.JSON(func(ctx context.Context, o order, _ *listener.Record) error {
			if o.Cents <= 0 {
				return errorhandler.Permanent(errors.New("the amount is not positive"))
			}
			return charge(ctx, o)
		}),
		ErrorHandler: errorhandler.Policy{Attempts: 3, Recover: errorhandler.DeadLetter{}},
		CreateTopics: true, // orders-dlt
	}
}

func main() {
	c, err := container.New(config(os.Args[1:], func(_ context.Context, o order) error {
		log.Printf("charging %d cents for order %q", o.Cents, o.ID)
		return nil
	}))
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = c.Run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
