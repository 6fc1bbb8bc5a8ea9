package main

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/listenertest"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/avro"
	"github.com/harken/harken/listener/schema/schematest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	main()
	// Output:
	// invoice for order a: 12.00 EUR
	// invoice for order b: 4.50 CHF
	// dead letter {"id": "c"}
}

func TestAnOrderIsInvoicedWithoutABroker(t *testing.T) {
	server := schematest.New(t)
	server.Register("orders-value", schematest.Avro, version2)
	encode := avro.Encoder[Order](server.Client(), schema.Encoding{Latest: true})
	m := listener.Message{Topic: "orders"}
	if err := encode(t.Context(), &m, Order{ID: "a", Cents: 1200, Currency: "EUR"}); err != nil {
		t.Fatal(err)
	}

	var rec listenertest.Recorder
	err := invoicing(server.Client()).Handle(rec.Context(t.Context()), rec.Record(listener.Record{Value: m.Value}))
	if sent := rec.Sent(); err != nil || len(sent) != 1 || string(sent[0].Key) != "a" {
		t.Errorf("it sent %v, with the error %v", sent, err)
	}
}
