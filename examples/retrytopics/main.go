// Retrytopics delivers webhooks on an embedded broker. A failed one waits in a
// retry topic while those behind it go on, and at last becomes a dead letter.
//
//	go run ./examples/retrytopics
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync"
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

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, slog.Default())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "retrytopics:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, logger *slog.Logger) error {
	broker, err := kafkatest.Start()
	if err != nil {
		return err
	}
	defer broker.Close()
	broker.CreateTopic("webhooks", 1)
	broker.Produce("webhooks", webhooks...)

	var printing sync.Mutex // each retry topic has a member, and so a worker, of its own
	deliver := func(_ context.Context, r *listener.Record) error {
		err := call(string(r.Value), r.Attempt)
		result := "delivered"
		if err != nil {
			result = err.Error()
		}
		origin, offset := r.Origin()
		printing.Lock()
		defer printing.Unlock()
		fmt.Fprintf(out, "%v@%d attempt %d from %s: %s\n", origin, offset, r.Attempt, r.Topic, result)
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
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
		Logger:       logger,
		// A service would run on. This one stops when the last retry topic has done its part.
		Hooks: container.Hooks{OnCommit: func(offsets []container.Offset, err error) {
			if err == nil && offsets[0].Topic == "webhooks-retry-1000" && offsets[0].Offset > 0 {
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

	for _, letter := range broker.Read("webhooks-dlt") {
		why, _ := letter.Headers.Get("kafka_exception-message")
		fmt.Fprintf(out, "dead letter %s: %s\n", letter.Value, why)
	}
	return nil
}
