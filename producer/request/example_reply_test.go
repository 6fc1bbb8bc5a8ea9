package request_test

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/harken/harken/container"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/producer/request"
)

func quote(ctx context.Context, r *listener.Record) error {
	return listener.Reply(ctx, r, listener.Message{Value: fmt.Appendf(nil, "%s costs 3.50", r.Value)})
}

func ask(ctx context.Context, brokers []string) error {
	requester, err := request.New(request.Config{Brokers: brokers, ReplyTopic: "quote-replies"})
	if err != nil {
		return err
	}
	defer requester.Close()

	reply, err := requester.Do(ctx, listener.Message{Topic: "quotes", Value: []byte("tea")})
	if err != nil {
		return err
	}
	fmt.Printf("%s\n", reply.Value)
	return nil
}

// A listener answers a request with listener.Reply.
func Example_bothSides() {
	broker, err := kafkatest.Start()
	if err != nil {
		panic(err)
	}
	defer broker.Close()
	broker.CreateTopic("quotes", 1)
	broker.CreateTopic("quote-replies", 1)

	c, err := container.New(container.Config{
		Brokers: broker.Addrs(), Group: "pricing", Topics: []string{"quotes"},
		Handler: listener.HandlerFunc(quote), SendsTo: []string{"quote-replies"},
		Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		panic(err)
	}
	stop := broker.Run(c.Run)
	defer stop()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := ask(ctx, broker.Addrs()); err != nil {
		panic(err)
	}
	// Output: tea costs 3.50
}
