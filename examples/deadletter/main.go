// Deadletter charges orders on an embedded broker. One order succeeds on its
// third attempt, and three end in the dead-letter topic, each for another reason.
//
//	go run ./examples/deadletter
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
	broker, err := kafkatest.Start()
	if err != nil {
		panic(err)
	}
	defer broker.Close()
	broker.CreateTopic("orders", 1)
	broker.Produce("orders", orders...)

	c, err := container.New(container.Config{
		Brokers: broker.Addrs(),
		Group:   "billing",
		Topics:  []string{"orders"},
		Handler: listener.JSON(func(_ context.Context, o order, r *listener.Record) error {
			if err := charge(o, r.Attempt); err != nil {
				return err
			}
			fmt.Printf("charged order %s on attempt %d\n", o.ID, r.Attempt)
			return nil
		}),
		ErrorHandler: errorhandler.Policy{
			Attempts: 3,
			Recover:  errorhandler.DeadLetter{},
		},
		CreateTopics: true,
	})
	if err != nil {
		panic(err)
	}

	// A service would call c.Run and run on. This one stops when every order is committed.
	stop := broker.Run(c.Run)
	broker.WaitCommit("billing", "orders", 0, int64(len(orders)))
	stop()

	for _, r := range broker.Read("orders-dlt") {
		letter, _ := errorhandler.ReadLetter(r.Headers)
		fmt.Printf("dead letter %s: %s\n", r.Value, letter.ErrorText)
	}
}
