package main

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	codec "github.com/twmb/avro"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/harken/harken/bench/decoding/orderpb"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/avro"
	"github.com/harken/harken/listener/schema/jsonschema"
	"github.com/harken/harken/listener/schema/protobuf"
)

type order struct {
	ID       string    `avro:"id" json:"id"`
	Customer int64     `avro:"customer" json:"customer"`
	Email    string    `avro:"email" json:"email"`
	Placed   time.Time `avro:"placed" json:"placed"`
	Status   string    `avro:"status" json:"status"`
	Currency string    `avro:"currency" json:"currency"`
	Cents    int64     `avro:"cents" json:"cents"`
	Gift     bool      `avro:"gift" json:"gift"`
	Coupon   *string   `avro:"coupon" json:"coupon"`
	Lines    []line    `avro:"lines" json:"lines"`
}

type line struct {
	SKU      string `avro:"sku" json:"sku"`
	Quantity int32  `avro:"quantity" json:"quantity"`
	Cents    int64  `avro:"cents" json:"cents"`
}

// An untaggedOrder's fields are matched by their names.
type untaggedOrder struct {
	ID       string
	Customer int64
	Email    string
	Placed   time.Time
	Status   string
	Currency string
	Cents    int64
	Gift     bool
	Coupon   *string
	Lines    []line
}

// A laterOrder has a field that the writer lacked.
type laterOrder struct {
	order
	Channel string `avro:"channel,default=web"`
}

var sample = order{
	ID: "7f9c2ba4-e88f-4a3d-9b1e-52c6d0a81f37", Customer: 48_211_907, Email: "ann.example@example.com",
	Placed: time.Date(2026, 3, 1, 14, 30, 2, 118e6, time.UTC), Status: "PAID", Currency: "EUR", Cents: 10_347, Gift: true, Coupon: new("SPRING-10"),
	Lines: []line{{"SKU-10442", 2, 1_299}, {"SKU-77310", 1, 5_499}, {"SKU-00918", 3, 750}},
}

func sampleMessage() *orderpb.Order {
	s := sample
	m := &orderpb.Order{
		Id: s.ID, Customer: s.Customer, Email: s.Email, Placed: timestamppb.New(s.Placed), Status: s.Status,
		Currency: s.Currency, Cents: s.Cents, Gift: s.Gift, Coupon: s.Coupon,
	}
	for _, l := range s.Lines {
		m.Lines = append(m.Lines, &orderpb.Line{Sku: l.SKU, Quantity: l.Quantity, Cents: l.Cents})
	}
	return m
}

// A contest is two ways to decode one order, each into a new value.
type contest struct {
	name         string
	bytes        int
	bare, harken func() error
}

// contests checks that each side reads the sample, which also fills the decoders' caches.
func contests(ctx context.Context, r *schema.Registry) (all []contest, err error) {
	// The payload follows five bytes of id and, with Protobuf, one of indexes.
	const id, indexes = 5, 1
	avroRecord, err := encoded(ctx, "avro", avro.Encoder[order](r, schema.Encoding{Register: true}), sample)
	if err != nil {
		return nil, err
	}
	protoRecord, err := encoded(ctx, "protobuf", protobuf.Encoder[*orderpb.Order](r, schema.Encoding{Register: true}), sampleMessage())
	if err != nil {
		return nil, err
	}
	jsonRecord, err := encoded(ctx, "json", jsonschema.Encoder[order](r, schema.Encoding{Register: true, Schema: `{"type": "object"}`}), sample)
	if err != nil {
		return nil, err
	}
	avroPayload, protoPayload, jsonPayload := avroRecord.Value[id:], protoRecord.Value[id+indexes:], jsonRecord.Value[id:]
	avroSchema := codec.MustSchemaFor[order]()
	decodeAvro, decodeUntagged, decodeLater := avro.Decoder[order](r), avro.Decoder[untaggedOrder](r), avro.Decoder[laterOrder](r)
	decodeProto, decodeJSON := protobuf.Decoder[*orderpb.Order](r), jsonschema.Decoder[order](r)

	var got order
	var gotMessage *orderpb.Order
	bareAvro := func() error {
		var v order
		_, err := avroSchema.Decode(avroPayload, &v)
		got = v
		return err
	}
	all = []contest{
		{"Avro", len(avroPayload), bareAvro, func() (err error) {
			got, err = decodeAvro(ctx, avroRecord)
			return err
		}},
		{"Avro, a struct without tags", len(avroPayload), bareAvro, func() error {
			v, err := decodeUntagged(ctx, avroRecord)
			got = order(v)
			return err
		}},
		{"Avro, a field from its default", len(avroPayload), bareAvro, func() error {
			v, err := decodeLater(ctx, avroRecord)
			got = v.order
			return err
		}},
		{"Protobuf", len(protoPayload), func() error {
			gotMessage = new(orderpb.Order)
			return proto.Unmarshal(protoPayload, gotMessage)
		}, func() (err error) {
			gotMessage, err = decodeProto(ctx, protoRecord)
			return err
		}},
		{"JSON Schema", len(jsonPayload), func() error {
			var v order
			err := json.Unmarshal(jsonPayload, &v)
			got = v
			return err
		}, func() (err error) {
			got, err = decodeJSON(ctx, jsonRecord)
			return err
		}},
	}
	for _, c := range all {
		for _, decode := range []func() error{c.bare, c.harken} {
			got, gotMessage = order{}, nil
			if err := decode(); err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			if !reflect.DeepEqual(got, sample) && !proto.Equal(gotMessage, sampleMessage()) {
				return nil, fmt.Errorf("%s does not read the order that was written", c.name)
			}
		}
	}
	return all, nil
}

func encoded[T any](ctx context.Context, topic string, encode schema.Encoder[T], v T) (*listener.Record, error) {
	m := listener.Message{Topic: topic}
	err := encode(ctx, &m, v)
	return &listener.Record{Topic: topic, Value: m.Value}, err
}
