package jsonschema_test

import (
	"context"
	"fmt"

	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/jsonschema"
	"github.com/harken/harken/listener/schema/schematest"
)

func Example() {
	ctx, registry := context.Background(), schematest.Start()
	defer registry.Close()
	registry.Register("orders-value", schematest.JSONSchema, `{"properties": {"cents": {"minimum": 1}}}`)

	type Order struct {
		Cents int `json:"cents"`
	}
	encode := jsonschema.Encoder[Order](registry.Client(), schema.Encoding{Latest: true})
	m := listener.Message{Topic: "orders"}
	fmt.Println(encode(ctx, &m, Order{Cents: 0}))
	fmt.Println(encode(ctx, &m, Order{Cents: 250}))

	decode := jsonschema.Decoder[Order](registry.Client(), jsonschema.Validate)
	fmt.Println(decode(ctx, &listener.Record{Value: m.Value}))
	// Output:
	// schema: cannot encode the value: it breaks the schema's rule #/properties/cents/minimum
	// <nil>
	// {250} <nil>
}
