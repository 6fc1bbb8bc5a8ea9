package container_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"syscall"

	"github.com/harken/harken/ackmode"
	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
)

type Order struct {
	ID    string `json:"id"`
	Cents int    `json:"cents"`
}

func charge(_ context.Context, o Order) error {
	if o.Cents <= 0 {
		return errorhandler.Permanent(errors.New("nothing to charge"))
	}
	fmt.Println("charged", o.ID)
	return nil
}

// serve charges orders until it is told to stop. An order that still fails after
// ten attempts goes to the topic orders-dlt.
func serve(ctx context.Context, brokers []string) error {
	c, err := container.New(container.Config{
		Brokers: brokers,
		Group:   "billing",
		Topics:  []string{"orders"},
		Handler: listener.JSON(func(ctx context.Context, o Order, _ *listener.Record) error {
			return charge(ctx, o)
		}),
		ErrorHandler: errorhandler.Policy{Recover: errorhandler.DeadLetter{}},
	})
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	return c.Run(ctx)
}

func Example() {
	b := startBroker(`{"id": "a", "cents": 350}`)
	defer b.Close()
	b.CreateTopic("orders-dlt", 1)

	stop := b.Run(func(ctx context.Context) error { return serve(ctx, b.Addrs()) })
	defer stop()
	b.WaitCommit("billing", "orders", 0, 1)
	// Output: charged a
}

// startBroker returns an embedded broker with values in the topic "orders".
func startBroker(values ...string) *kafkatest.Broker {
	b, err := kafkatest.Start()
	if err != nil {
		panic(err)
	}
	b.CreateTopic("orders", 1)
	b.Produce("orders", kafkatest.Values(0, values...)...)
	return b
}

// runUntil runs c until the group "billing" has committed offset.
func runUntil(c *container.ListenerContainer, b *kafkatest.Broker, offset int64) {
	stop := b.Run(c.Run)
	defer stop()
	b.WaitCommit("billing", "orders", 0, offset)
}

func ExampleNew() {
	_, err := container.New(container.Config{Brokers: []string{"localhost:9092"}, Topics: []string{"orders"}, AckCount: 100})
	fmt.Println(err)
	// Output:
	// container: Group is empty; name the consumer group that shares this work and its offsets
	// container: Handler is nil; set it (see listener.HandlerFunc), or set BatchHandler
	// container: AckCount is set, but AckMode BATCH ignores it; use ackmode.Count or CountTime, or remove it
}

func ExampleListenerContainer_Run() {
	b := startBroker(`{"id": "a", "cents": 350}`, `{"id": "b"}`, `{"id": "c", "cents": 180}`)
	defer b.Close()

	c, err := container.New(container.Config{
		Brokers:      b.Addrs(),
		Group:        "billing",
		Topics:       []string{"orders"},
		Handler:      listener.JSON(func(ctx context.Context, o Order, _ *listener.Record) error { return charge(ctx, o) }),
		ErrorHandler: errorhandler.Policy{Recover: errorhandler.DeadLetter{}},
		CreateTopics: true,
	})
	if err != nil {
		panic(err)
	}
	runUntil(c, b, 3)
	fmt.Printf("dead letter %s\n", b.Read("orders-dlt")[0].Value)
	// Output:
	// charged a
	// charged c
	// dead letter {"id": "b"}
}

func Example_count() {
	b := startBroker("a", "b", "c", "d", "e")
	defer b.Close()
	cfg := container.Config{Brokers: b.Addrs(), Group: "billing", Topics: []string{"orders"}}
	cfg.Handler = listener.HandlerFunc(func(context.Context, *listener.Record) error { return nil })

	cfg.AckMode, cfg.AckCount = ackmode.Count, 2
	cfg.Hooks.OnCommit = func(offsets []container.Offset, err error) {
		fmt.Println(offsets, err)
	}

	c, err := container.New(cfg)
	if err != nil {
		panic(err)
	}
	runUntil(c, b, 5)
	// Output:
	// [orders-0@2] <nil>
	// [orders-0@4] <nil>
	// [orders-0@5] <nil>
}

func Example_manualAcks() {
	b := startBroker("a", "b")
	defer b.Close()
	cfg := container.Config{Brokers: b.Addrs(), Group: "billing", Topics: []string{"orders"}}
	store := func(_ context.Context, value []byte) error {
		_, err := fmt.Printf("stored %s\n", value)
		return err
	}

	cfg.AckMode = ackmode.ManualImmediate
	cfg.Handler = listener.HandlerFunc(func(ctx context.Context, r *listener.Record) error {
		if err := store(ctx, r.Value); err != nil {
			return err
		}
		return r.Ack()
	})

	cfg.Hooks.OnCommit = func(offsets []container.Offset, _ error) { fmt.Println("committed", offsets) }
	c, err := container.New(cfg)
	if err != nil {
		panic(err)
	}
	runUntil(c, b, 2)
	// Output:
	// stored a
	// committed [orders-0@1]
	// stored b
	// committed [orders-0@2]
}

func ExampleListenerContainer_Seek() {
	b := startBroker("a", "b", "c", "d")
	defer b.Close()
	cfg := container.Config{Brokers: b.Addrs(), Group: "billing", Topics: []string{"orders"}}
	cfg.Handler = listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
		fmt.Printf("%d %s\n", r.Offset, r.Value)
		return nil
	})

	var c *container.ListenerContainer
	cfg.Hooks.OnAssigned = func(ctx context.Context, ps []container.TopicPartition) error {
		return c.Seek(ctx, container.AtOffset(2), ps...)
	}
	c, err := container.New(cfg)
	if err != nil {
		panic(err)
	}
	runUntil(c, b, 4)
	// Output:
	// 2 c
	// 3 d
}

func ExampleListenerContainer_HealthHandler() {
	b := startBroker("a")
	defer b.Close()
	mux := http.NewServeMux()
	probe := func(path string) {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Print(path, " ", w.Code, " ", w.Body)
	}
	c, err := container.New(container.Config{
		Brokers: b.Addrs(),
		Group:   "billing",
		Topics:  []string{"orders"},
		Handler: listener.HandlerFunc(func(context.Context, *listener.Record) error {
			probe("/health/ready")
			return nil
		}),
	})
	if err != nil {
		panic(err)
	}
	mux.Handle("/health/", c.HealthHandler())

	probe("/health/live")
	probe("/health/ready")
	runUntil(c, b, 1)
	// Output:
	// /health/live 200 ok
	// /health/ready 503 container: not running, but created
	// /health/ready 200 ok
}
