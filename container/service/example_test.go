package service_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/harken/harken/container"
	"github.com/harken/harken/container/service"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

// serve charges orders, once it has read every price.
func serve(ctx context.Context, brokers []string, mux *http.ServeMux) error {
	var cache sync.Map
	prices := container.Config{
		Name: "prices", Brokers: brokers, Topics: []string{"prices"}, GroupType: container.NoGroup,
		Handler: listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
			if r.Value == nil {
				cache.Delete(string(r.Key))
			} else {
				cache.Store(string(r.Key), string(r.Value))
			}
			return nil
		}),
		ErrorHandler: errorhandler.Policy{Recover: errorhandler.Skip()}, // or one bad price stops every pod
	}
	orders := container.Config{
		Name: "orders", Brokers: brokers, Topics: []string{"orders"}, Group: "billing",
		Handler: listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
			price, _ := cache.Load(string(r.Value))
			fmt.Printf("%s costs %v\n", r.Value, price)
			return nil
		}),
	}
	svc, err := service.New(
		service.Listener{Config: prices},
		service.Listener{Config: orders, After: []string{"prices"}},
	)
	if err != nil {
		return err
	}
	mux.Handle("/health/", svc.HealthHandler())
	return svc.Run(ctx)
}

func Example() {
	b, err := kafkatest.Start()
	if err != nil {
		panic(err)
	}
	defer b.Close()
	b.CreateTopic("prices", 1, "cleanup.policy=compact")
	b.CreateTopic("orders", 1)
	b.Produce("prices", kafkatest.Record{Key: []byte("tea"), Value: []byte("350")})
	b.Produce("orders", kafkatest.Record{Value: []byte("tea")})

	stop := b.Run(func(ctx context.Context) error { return serve(ctx, b.Addrs(), http.NewServeMux()) })
	defer stop()
	b.WaitCommit("billing", "orders", 0, 1)
	// Output: tea costs 350
}
