// Retrytopics delivers webhooks on an embedded broker. A failed one waits in a
// retry topic while those behind it go on, and at last becomes a dead letter,
// which a second container reads.
//
//	go run ./examples/retrytopics
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

var webhooks = kafkatest.Values(0, "busy.example", "gone.example", "up.example")

func call(host string, attempt int) error {
	switch {
	case host == "gone.example":
		return errors.New("connection refused")
	case host == "busy.example" && attempt == 1:
		return errors.New("too many requests")
	}
	return nil
}

// deliver is called from several goroutines: each retry topic has a worker of its own.
func deliver(_ context.Context, r *listener.Record) error {
	err := call(string(r.Value), r.Attempt)
	result := "delivered"
	if err != nil {
		result = err.Error()
	}
	origin, offset := r.Origin()
	fmt.Printf("%v@%d attempt %d from %s: %s\n", origin, offset, r.Attempt, r.Topic, result)
	return err
}

// giveUp reads the dead-letter topic, as a @DltHandler does in Spring.
func giveUp(_ context.Context, r *listener.Record) error {
	letter, _ := errorhandler.ReadLetter(r.Headers)
	fmt.Printf("%v@%d is given up after %d attempts: %s\n", letter.Origin, letter.Offset, letter.Attempts, letter.ErrorText)
	return nil
}

func main() {
	broker, err := kafkatest.Start()
	if err != nil {
		panic(err)
	}
	defer broker.Close()
	broker.CreateTopic("webhooks", 1)
	broker.CreateTopic("webhooks-dlt", 1)
	broker.Produce("webhooks", webhooks...)

	c, err := container.New(container.Config{
		Brokers: broker.Addrs(),
		Group:   "notify",
		Topics:  []string{"webhooks"},
		Handler: listener.HandlerFunc(deliver),
		ErrorHandler: errorhandler.Policy{
			RetryTopics: errorhandler.RetryTopics{Delays: []time.Duration{500 * time.Millisecond, time.Second}},
			Recover:     errorhandler.DeadLetter{},
		},
		CreateTopics: true,
	})
	if err != nil {
		panic(err)
	}

	deadLetters, err := container.New(container.Config{
		Brokers:      broker.Addrs(),
		Group:        "notify-dlt",
		Topics:       []string{"webhooks-dlt"},
		Handler:      listener.HandlerFunc(giveUp),
		ErrorHandler: errorhandler.Policy{Attempts: 1, Recover: errorhandler.Skip()},
	})
	if err != nil {
		panic(err)
	}

	// A service would call both Runs, as under an errgroup, and run on. This one
	// stops when the dead letter has been read.
	stop, stopDeadLetters := broker.Run(c.Run), broker.Run(deadLetters.Run)
	broker.WaitCommit("notify-dlt", "webhooks-dlt", 0, 1)
	stop()
	stopDeadLetters()
}
