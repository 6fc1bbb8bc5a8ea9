//go:build cgo

package errorhandler_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// A record that keeps failing is delivered twice on its topic and twice on a
// retry topic, and is then recovered.
func ExamplePolicy() {
	broker, err := kafkatest.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Close()
	broker.CreateTopic("orders", 1)
	broker.Produce("orders", kafkatest.Values(0, "tea")...)

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	c, err := container.New(container.Config{
		Brokers: broker.Addrs(),
		Group:   "billing",
		Topics:  []string{"orders"},
		Handler: listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
			fmt.Println("attempt", r.Attempt, "on", r.Topic)
			return errors.New("card declined")
		}),
		ErrorHandler: errorhandler.Policy{
			Attempts:    2,
			BackOff:     func() backoff.BackOff { return backoff.NewConstantBackOff(10 * time.Millisecond) },
			RetryTopics: errorhandler.RetryTopics{Delays: []time.Duration{50 * time.Millisecond}},
			Recover: errorhandler.RecovererFunc(func(_ context.Context, f errorhandler.Failure) error {
				fmt.Println("recovered:", f.Err)
				stop()
				return nil
			}),
		},
		CreateTopics: true,
		Logger:       slog.New(slog.DiscardHandler),
	})
	if err == nil {
		err = c.Run(ctx)
	}
	fmt.Println(err)
	// Output:
	// attempt 1 on orders
	// attempt 2 on orders
	// attempt 3 on orders-retry
	// attempt 4 on orders-retry
	// recovered: card declined
	// <nil>
}
