package protobuf_test

import (
	"context"
	"fmt"

	"github.com/harken/harken/internal/registry/shoppb"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/protobuf"
	"github.com/harken/harken/listener/schema/schematest"
)

func Example() {
	ctx, registry := context.Background(), schematest.Start()
	defer registry.Close()

	encode := protobuf.Encoder[*shoppb.Order](registry.Client(), schema.Encoding{Register: true})
	m := listener.Message{Topic: "orders"}
	if err := encode(ctx, &m, &shoppb.Order{Id: "o1"}); err != nil {
		panic(err)
	}

	handler := listener.Typed(protobuf.Decoder[*shoppb.Order](registry.Client()), func(_ context.Context, o *shoppb.Order, _ *listener.Record) error {
		fmt.Println(o.GetId())
		return nil
	})
	fmt.Println(handler.Handle(ctx, &listener.Record{Value: m.Value}))
	// Output:
	// o1
	// <nil>
}
