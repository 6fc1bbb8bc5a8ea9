package listener_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"time"

	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/listenertest"
)

type Order struct {
	ID    string `json:"id"`
	Cents int    `json:"cents"`
}

func ExampleJSON() {
	h := listener.JSON(func(_ context.Context, o Order, _ *listener.Record) error {
		fmt.Println("charging", o.Cents, "for", o.ID)
		return nil
	})

	ctx := context.Background()
	fmt.Println(h.Handle(ctx, &listener.Record{Value: []byte(`{"id":"A7","cents":1250}`)}))
	fmt.Println(h.Handle(ctx, &listener.Record{Value: []byte(`{"id":"A8","cents":"many"}`)}))
	// Output:
	// charging 1250 for A7
	// <nil>
	// listener: cannot decode the record: a JSON string does not fit int at cents
}

func ExampleTyped() {
	decode := func(_ context.Context, r *listener.Record) (int, error) {
		return strconv.Atoi(string(r.Value))
	}
	h := listener.Typed(decode, func(_ context.Context, n int, _ *listener.Record) error {
		fmt.Println(n + 1)
		return nil
	})

	fmt.Println(h.Handle(context.Background(), &listener.Record{Value: []byte("41")}))
	// Output:
	// 42
	// <nil>
}

func ExampleFailedAt() {
	charge := func(o Order) error {
		if o.Cents <= 0 {
			return errors.New("nothing to charge")
		}
		return nil
	}
	h := listener.JSONBatch(func(_ context.Context, orders []Order, _ []*listener.Record) error {
		for i, o := range orders {
			if err := charge(o); err != nil {
				return listener.FailedAt(i, err) // those before i stay charged
			}
		}
		return nil
	})

	fmt.Println(h.HandleBatch(context.Background(), []*listener.Record{
		{Value: []byte(`{"cents":5}`)},
		{Value: []byte(`{"cents":0}`)},
	}))
	// Output: record 1 of the batch failed: nothing to charge
}

// A batch that is saved all or not at all returns a plain error, never FailedAt.
func ExampleJSONBatch() {
	saveInOneTransaction := func(_ context.Context, orders []Order) error {
		return fmt.Errorf("order %s is a duplicate; rolled back", orders[1].ID)
	}
	h := listener.JSONBatch(func(ctx context.Context, orders []Order, _ []*listener.Record) error {
		if err := saveInOneTransaction(ctx, orders); err != nil {
			return fmt.Errorf("saving: %w", err) // not FailedAt: nothing was saved
		}
		return nil
	})

	fmt.Println(h.HandleBatch(context.Background(), []*listener.Record{
		{Value: []byte(`{"id":"A7"}`)},
		{Value: []byte(`{"id":"A7"}`)},
	}))
	// Output: saving: order A7 is a duplicate; rolled back
}

// Use Nack with a breaker, as in errorhandler.Policy{Breaker: 10}. Otherwise every key
// that is waiting calls the bank again after its own five seconds.
func ExampleNack() {
	h := listener.HandlerFunc(func(context.Context, *listener.Record) error {
		return listener.Nack(5*time.Second, errors.New("the bank is offline"))
	})

	err := h.Handle(context.Background(), &listener.Record{})
	if nack, ok := errors.AsType[*listener.NackError](err); ok {
		fmt.Println("again in", nack.Delay, "because", nack.Cause)
	}
	// Output: again in 5s because the bank is offline
}

func ExampleRouteByHeader() {
	say := func(text string) listener.Handler {
		return listener.HandlerFunc(func(context.Context, *listener.Record) error {
			fmt.Println(text)
			return nil
		})
	}
	h := listener.RouteByHeader("type", map[string]listener.Handler{
		"placed":   say("charging"),
		"returned": say("refunding"),
	})

	r := &listener.Record{Headers: listener.Headers{{Key: "type", Value: []byte("returned")}}}
	fmt.Println(h.Handle(context.Background(), r))
	// Output:
	// refunding
	// <nil>
}

func ExampleFallback() {
	router := listener.RouteByHeader("type", map[string]listener.Handler{})
	ignore := listener.HandlerFunc(func(_ context.Context, r *listener.Record) error {
		fmt.Println("ignoring offset", r.Offset)
		return nil
	})
	handler := listener.Fallback(ignore)(router)

	r := &listener.Record{Offset: 7}
	fmt.Println(router.Handle(context.Background(), r))
	fmt.Println(handler.Handle(context.Background(), r))
	// Output:
	// listener: no route for a record without header "type"
	// ignoring offset 7
	// <nil>
}

func ExampleLogger() {
	h := listener.JSON(func(ctx context.Context, o Order, _ *listener.Record) error {
		listener.Logger(ctx).Info("charged", "order", o.ID)
		return nil
	})

	noTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	rec := listenertest.Recorder{Logger: slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: noTime}))}
	r := rec.Record(listener.Record{Topic: "orders", Offset: 7, Value: []byte(`{"id":"A7"}`)})
	fmt.Println(h.Handle(rec.ContextFor(context.Background(), r), r))
	// Output:
	// level=INFO msg=charged topic=orders partition=0 offset=7 attempt=1 order=A7
	// <nil>
}

func ExampleFilter() {
	noTombstones := listener.Filter(func(r *listener.Record) bool { return r.Value != nil })
	h := noTombstones(listener.JSON(func(_ context.Context, _ Order, r *listener.Record) error {
		return r.Ack()
	}))

	var rec listenertest.Recorder
	err := h.Handle(context.Background(), rec.Record(listener.Record{Offset: 3}))
	fmt.Println(err, "finished offset", rec.Acked()[0].Offset)
	// Output: <nil> finished offset 3
}

func ExampleSend() {
	h := listener.JSON(func(ctx context.Context, o Order, r *listener.Record) error {
		return listener.Send(ctx, listener.Message{Topic: "invoices", Key: r.Key, Value: []byte(o.ID)})
	})

	var rec listenertest.Recorder
	err := h.Handle(rec.Context(context.Background()), &listener.Record{Value: []byte(`{"id":"A7"}`)})
	fmt.Printf("%v %s %s\n", err, rec.Sent()[0].Topic, rec.Sent()[0].Value)
	// Output: <nil> invoices A7
}
