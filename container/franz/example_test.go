package franz_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/franz"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

func ExampleDriver() {
	b, err := kafkatest.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
	b.CreateTopic("orders", 1)
	b.Produce("orders", kafkatest.Values(0, "tea")...)

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	cfg := container.Config{
		Brokers: b.Addrs(),
		Group:   "billing",
		Topics:  []string{"orders"},
		Logger:  slog.New(slog.DiscardHandler),
		Handler: listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
			fmt.Printf("handled %s\n", r.Value)
			stop()
			return nil
		}),
	}
	cfg.Driver = franz.Driver()
	c, err := container.New(cfg)
	if err == nil {
		err = c.Run(ctx)
	}
	fmt.Println("stopped:", err)
	// Output:
	// handled tea
	// stopped: <nil>
}
