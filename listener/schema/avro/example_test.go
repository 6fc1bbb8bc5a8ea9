package avro_test

import (
	"context"
	"fmt"

	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/listenertest"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/avro"
	"github.com/harken/harken/listener/schema/schematest"
)

func ExampleDecoder() {
	registry := schematest.Start()
	defer registry.Close()
	registry.Register("orders-value", schematest.Avro, `{"type": "record", "name": "Order", "fields": [{"name": "order_id", "type": "string"}]}`)

	type Order struct {
		OrderID  string
		Currency string `avro:"currency,default=EUR"`
	}
	handler := listener.Typed(avro.Decoder[Order](registry.Client()), func(_ context.Context, o Order, _ *listener.Record) error {
		fmt.Println(o.OrderID, o.Currency)
		return nil
	})
	fmt.Println(handler.Handle(context.Background(), &listener.Record{Value: []byte("\x00\x00\x00\x00\x01\x04o1")}))
	// Output:
	// o1 EUR
	// <nil>
}

func ExampleEncoder() {
	registry := schematest.Start()
	defer registry.Close()

	type Order struct {
		ID string `avro:"id"`
	}
	encode := avro.Encoder[Order](registry.Client(), schema.Encoding{Register: true})
	m := listener.Message{Topic: "orders"}
	err := encode(context.Background(), &m, Order{ID: "o1"})
	fmt.Printf("%q %v\n", m.Value, err)
	// Output: "\x00\x00\x00\x00\x01\x04o1" <nil>
}

func ExampleEncoder_reply() {
	registry := schematest.Start()
	defer registry.Close()

	type Quote struct {
		Cents int64 `avro:"cents"`
	}
	encode := avro.Encoder[Quote](registry.Client(), schema.Encoding{Register: true})
	quote := func(ctx context.Context, r *listener.Record) error {
		m := listener.Message{Topic: "quote-replies"} // for the subject quote-replies-value
		if err := encode(ctx, &m, Quote{Cents: 350}); err != nil {
			return err
		}
		m.Topic = "" // the request says where the reply goes
		return listener.Reply(ctx, r, m)
	}

	var rec listenertest.Recorder
	request := &listener.Record{Headers: listener.Headers{{Key: "kafka_replyTopic", Value: []byte("shop-replies")}}}
	err := quote(rec.Context(context.Background()), request)
	fmt.Printf("%s %q %v\n", rec.Sent()[0].Topic, rec.Sent()[0].Value, err)
	// Output: shop-replies "\x00\x00\x00\x00\x01\xbc\x05" <nil>
}

func ExampleRouteByName() {
	registry := schematest.Start()
	defer registry.Close()
	registry.Register("shop.Refund", schematest.Avro, `{"type": "record", "name": "shop.Refund", "fields": [{"name": "id", "type": "string"}]}`)

	type Refund struct{ ID string }
	handler := avro.RouteByName(registry.Client(), map[string]listener.Handler{
		"shop.Refund": listener.Typed(avro.Decoder[Refund](registry.Client()), func(_ context.Context, r Refund, _ *listener.Record) error {
			fmt.Println("refund", r.ID)
			return nil
		}),
	})
	fmt.Println(handler.Handle(context.Background(), &listener.Record{Value: []byte("\x00\x00\x00\x00\x01\x04r1")}))
	// Output:
	// refund r1
	// <nil>
}
