package main

import (
	"context"

	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/avro"
	"github.com/harken/harken/listener/schema/schematest"
	"github.com/harken/harken/producer"
)

// Version 2 has lost the field fax, and gained currency.
const (
	version1 = `{"type": "record", "name": "Order", "namespace": "shop", "fields": [
		{"name": "id", "type": "string"},
		{"name": "fax", "type": "string", "default": ""},
		{"name": "cents", "type": "long"}]}`
	version2 = `{"type": "record", "name": "Order", "namespace": "shop", "fields": [
		{"name": "id", "type": "string"},
		{"name": "cents", "type": "long"},
		{"name": "currency", "type": "string", "default": "EUR"}]}`
)

type oldOrder struct {
	ID, Fax string
	Cents   int64
}

// placeOrders stands in for the shop, which sends one order before an upgrade and one after.
func placeOrders(ctx context.Context, brokers []string, server *schematest.Registry) {
	server.Register("orders-value", schematest.Avro, version1)
	server.Register("orders-value", schematest.Avro, version2)
	encodeOld := avro.Encoder[oldOrder](server.Client(), schema.Encoding{Schema: version1})
	encodeNew := avro.Encoder[Order](server.Client(), schema.Encoding{Schema: version2})

	before, after := listener.Message{Topic: "orders"}, listener.Message{Topic: "orders"}
	check(encodeOld(ctx, &before, oldOrder{ID: "a", Fax: "555-0100", Cents: 1200}))
	check(encodeNew(ctx, &after, Order{ID: "b", Cents: 450, Currency: "CHF"}))

	p, err := producer.New(producer.Config{Brokers: brokers})
	check(err)
	defer p.Close()
	check(p.Send(ctx, before, after))
}
