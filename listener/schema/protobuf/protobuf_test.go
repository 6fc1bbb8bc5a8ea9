package protobuf_test

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/harken/harken/internal/registry/registrytest"
	"github.com/harken/harken/internal/registry/shoppb"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/protobuf"
	"github.com/harken/harken/listener/schema/schematest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// shop has the messages of shoppb in another order, so that Refund is [0] and Order is [1].
const shop = `syntax = "proto3"; package shop; import "money.proto";
	enum State { NEW = 0; }
	message Refund { string id = 1; string reason = 9; }
	message Order { string id = 1; Money total = 2; message Line { string sku = 1; } }`

// The indexes of the messages of shop, and a payload that fits each.
const refund, order, line, idA = "\x00", "\x02\x02", "\x04\x02\x00", "\x0a\x01a"

func TestADecoderTakesOnlyItsOwnMessage(t *testing.T) {
	r := schematest.New(t)
	id, decode := r.Register("s", schematest.Protobuf, shop), protobuf.Decoder[*shoppb.Refund](r.Client())
	for _, indexes := range []string{refund, "\x02\x00"} {
		v, err := decode(t.Context(), registrytest.Record(id, indexes+idA+"\x4a\x01r"))
		expect.NoError(t, err)
		expect.Equal(t, "the id", v.GetId(), "a")
	}
	for payload, want := range map[string]string{
		order + idA:          "it is a shop.Order, not a shop.Refund",
		line + idA:           "it is a shop.Order.Line, not",
		"\x02\x04" + idA:     "name no message",
		"\x04\x00\x00" + idA: "name no message",
		"":                   "indexes are malformed",
		refund + "\x0a\x07" + registrytest.Secret + "\xff": "UTF-8",
	} {
		_, err := decode(t.Context(), registrytest.Record(id, payload))
		registrytest.Bad(t, err, want)
	}
	for text, want := range map[string]string{
		strings.Replace(shop, "shop", "bank", 1): "it is a bank.Refund",
		"message {":                              "the schema is not valid",
		"AAAA":                                   "the schema is not valid",
	} {
		_, err := decode(t.Context(), registrytest.Record(r.Register("other", schematest.Protobuf, text), refund+idA))
		registrytest.Bad(t, err, want)
	}
	_, err := decode(t.Context(), registrytest.Record(r.Register("avro", schematest.Avro, `"string"`), refund))
	registrytest.Bad(t, err, "the schema is Avro, not Protobuf")
	v, err := decode(t.Context(), &listener.Record{})
	expect.NoError(t, err)
	expect.Equal(t, "a tombstone", v, nil)
}

// Java's serializer counts the messages that the text declares.
func TestTheEntryOfAMapHasAnIndexOnlyWhereItIsWrittenOut(t *testing.T) {
	for labels, indexes := range map[string]string{
		`map<string, string> labels = 4;`: "\x04\x00\x00",
		`repeated LabelsEntry labels = 4; message LabelsEntry { option map_entry = true; string key = 1; string value = 2; }`: "\x04\x00\x02",
	} {
		r, m := schematest.New(t), listener.Message{Topic: "t"}
		id := r.Register("t-value", schematest.Protobuf, `syntax = "proto3"; package shop; message Order { `+labels+` message Line { string sku = 1; } }`)
		v, err := protobuf.Decoder[*shoppb.Order_Line](r.Client())(t.Context(), registrytest.Record(id, indexes+idA))
		expect.NoError(t, err)
		expect.NoError(t, protobuf.Encoder[*shoppb.Order_Line](r.Client(), schema.Encoding{Latest: true})(t.Context(), &m, v))
		expect.Equal(t, "the value", string(m.Value[5:]), indexes+idA)
	}
}

func TestAnEncoderRegistersItsImportsOnlyIfAsked(t *testing.T) {
	r, m, v := schematest.New(t), listener.Message{Topic: "t"}, &shoppb.Order{Id: "a"}
	registrytest.Outage(t, protobuf.Encoder[*shoppb.Order](r.Client(), schema.Encoding{})(t.Context(), &m, v), `"money.proto"`, "Encoding.Register")
	expect.NoError(t, protobuf.Encoder[*shoppb.Order](r.Client(), schema.Encoding{Register: true, Subject: schema.RecordName})(t.Context(), &m, v))
	expect.Equal(t, "the value", string(m.Value), "\x00\x00\x00\x00\x02\x00"+idA)

	other, err := schema.NewRegistry(schema.Config{URL: r.URL()})
	expect.NoError(t, err)
	defer other.Close()
	expect.NoError(t, protobuf.KeyEncoder[*shoppb.Order](other, schema.Encoding{Subject: schema.RecordName})(t.Context(), &m, v))
	expect.Equal(t, "the key", string(m.Key), string(m.Value))
}

func TestAnEncoderFindsItsMessageInTheLatestSchema(t *testing.T) {
	r, m, latest := schematest.New(t), listener.Message{Topic: "t"}, schema.Encoding{Latest: true}
	r.Register("t-value", schematest.Protobuf, shop)
	encode := protobuf.Encoder[*shoppb.Order](r.Client(), latest)
	expect.NoError(t, encode(t.Context(), &m, &shoppb.Order{Id: "a"}))
	expect.Equal(t, "the value", string(m.Value[5:]), order+idA)
	registrytest.Ordinary(t, encode(t.Context(), &m, &shoppb.Order{Labels: map[string]string{registrytest.Secret: registrytest.Secret + "\xff"}}), "UTF-8")
	registrytest.Outage(t, protobuf.Encoder[*shoppb.Money](r.Client(), latest)(t.Context(), &m, &shoppb.Money{}), "no message shop.Money")
	registrytest.Panics(t, "leave it out", func() { protobuf.Encoder[*shoppb.Order](r.Client(), schema.Encoding{Schema: shop}) })
}

func TestRouteByName(t *testing.T) {
	r := schematest.New(t)
	id := r.Register("s", schematest.Protobuf, shop)
	var got []string
	named := func(name string) listener.Handler {
		return listener.HandlerFunc(func(context.Context, *listener.Record) error {
			got = append(got, name)
			return nil
		})
	}
	h := listener.Fallback(named("other"))(protobuf.RouteByName(r.Client(), map[string]listener.Handler{"shop.Refund": named("refund"), "shop.Order.Line": named("line")}))
	for _, rec := range []*listener.Record{registrytest.Record(id, refund), registrytest.Record(id, line), registrytest.Record(id, order), {}} {
		expect.NoError(t, h.Handle(t.Context(), rec))
	}
	expect.List(t, "calls", got, "refund", "line", "other", "other")
	registrytest.Bad(t, h.Handle(t.Context(), registrytest.Record(id, "\x02\x7e")), "name no message")
}

func TestHugeClaimsFailUnderACapOnMemory(t *testing.T) {
	r := schematest.New(t)
	id, decode := r.Register("s", schematest.Protobuf, shop), protobuf.Decoder[*shoppb.Order_Line](r.Client())
	var nested []byte // built from the inside, and so backwards
	for range 50_000 {
		head := binary.AppendUvarint([]byte{0x12}, uint64(len(nested)))
		slices.Reverse(head)
		nested = append(nested, head...)
	}
	slices.Reverse(nested)
	for _, payload := range []string{
		string(binary.AppendVarint(nil, 1<<40)) + idA,
		line + string(binary.AppendUvarint([]byte{0x0a}, 1<<40)) + "a",
		line + string(nested),
		line + strings.Repeat("\x7b", 200_000), // groups of an unknown field
	} {
		registrytest.Within(t, 16, func() {
			_, err := decode(t.Context(), registrytest.Record(id, payload))
			registrytest.Bad(t, err)
		})
	}
}

func FuzzDecoder(f *testing.F) {
	r := schematest.New(f)
	id, decode := r.Register("s", schematest.Protobuf, shop), protobuf.Decoder[*shoppb.Order](r.Client())
	f.Add([]byte(order + idA + "\x12\x02\x08\x01\x22\x06\x0a\x01k\x12\x01v\x2a\x02\x12\x00"))
	f.Add([]byte(line + "\x0a\x06" + registrytest.Secret))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if _, err := decode(t.Context(), registrytest.Record(id, payload)); err != nil {
			registrytest.Bad(t, err)
		}
	})
}
