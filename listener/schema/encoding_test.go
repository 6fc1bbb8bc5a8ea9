package schema_test

import (
	"net/http"
	"testing"

	"github.com/harken/harken/internal/registry/registrytest"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/avro"
	"github.com/harken/harken/listener/schema/schematest"
)

const orderSchema = `{"type":"record","name":"Order","namespace":"shop","fields":[{"name":"id","type":"string"}]}`

type order struct{ ID string }

func TestEachStrategyFindsItsSubjectAndRegistersNothing(t *testing.T) {
	t.Parallel()
	for subject, strategy := range map[string]schema.Strategy{"t-value": schema.TopicName, "t-key": schema.TopicName, "shop.Order": schema.RecordName, "t-shop.Order": schema.TopicRecordName} {
		r, m := schematest.New(t), listener.Message{Topic: "t"}
		encoder, part, e := avro.Encoder[order], &m.Value, schema.Encoding{Subject: strategy, Schema: orderSchema}
		if subject == "t-key" {
			encoder, part = avro.KeyEncoder[order], &m.Key
		}
		registrytest.Outage(t, encoder(connect(t, schema.Config{URL: r.URL()}), e)(t.Context(), &m, order{"a"}), `"`+subject+`"`, "Encoding.Register")
		expect.Equal(t, "the id of the first schema", r.Register(subject, schematest.Avro, `"int"`), 1)
		id, encode := r.Register(subject, schematest.Avro, orderSchema), encoder(r.Client(), e)
		r.Register(subject, schematest.Avro, `"long"`)
		for range 3 {
			expect.NoError(t, encode(t.Context(), &m, order{"a"}))
		}
		expect.Equal(t, subject, string(*part), string(registrytest.Record(id, "\x02a").Value))
		expect.Equal(t, "requests", r.Requests(), 2)
	}
}

func TestLatestIsEachTopicsAtItsFirstUse(t *testing.T) {
	t.Parallel()
	r := schematest.New(t)
	encode := avro.Encoder[int](r.Client(), schema.Encoding{Latest: true})
	idFor := func(topic string) int {
		m := listener.Message{Topic: topic}
		expect.NoError(t, encode(t.Context(), &m, 1))
		return int(m.Value[4])
	}
	r.Register("a-value", schematest.Avro, `"string"`)
	a, b := r.Register("a-value", schematest.Avro, `"int"`), r.Register("b-value", schematest.Avro, `"long"`)
	expect.List(t, "ids", []int{idFor("a"), idFor("b")}, a, b)
	r.Register("a-value", schematest.Avro, `"long"`)
	expect.Equal(t, "the id", idFor("a"), a)
	registrytest.Outage(t, encode(t.Context(), &listener.Message{Topic: "c"}, 1), `"c-value"`)
	r.Register("d-value", schematest.JSONSchema, `{}`)
	registrytest.Outage(t, encode(t.Context(), &listener.Message{Topic: "d"}, 1), "JSON Schema, not Avro")
	registrytest.Ordinary(t, encode(t.Context(), &listener.Message{}, 1), "no Topic", "listener.Reply")
}

func TestAnEncoderReplacesOnlyItsOwnHeaderAndInACopy(t *testing.T) {
	t.Parallel()
	r := schematest.New(t).Client()
	original := listener.Headers{{Key: "__value_schema_id", Value: []byte("old")}, {Key: "__key_schema_id"}}
	m := listener.Message{Topic: "t", Headers: original}
	encode := avro.Encoder[*order](r, schema.Encoding{Register: true, IDInHeader: true})
	expect.NoError(t, encode(t.Context(), &m, &order{"a"}))
	expect.Equal(t, "the value", string(m.Value), "\x02a")
	expect.Equal(t, "headers", len(m.Headers), 2)
	expect.Equal(t, "the original header", string(original[0].Value), "old")
	v, err := avro.Decoder[order](r)(t.Context(), registrytest.Received(m))
	expect.NoError(t, err)
	expect.Equal(t, "the order", v, order{"a"})

	expect.NoError(t, encode(t.Context(), &m, nil))
	if m.Value != nil || len(m.Headers) != 1 || m.Headers[0].Key != "__key_schema_id" {
		t.Errorf("a tombstone is %+v", m)
	}
}

func TestWhatARegistryRefusesAnEncoderIsAnOutage(t *testing.T) {
	t.Parallel()
	encode := func(h http.HandlerFunc, e schema.Encoding) error {
		return avro.Encoder[string](connect(t, schema.Config{URL: serve(t, h).URL}), e)(t.Context(), &listener.Message{Topic: "t"}, "a")
	}
	registrytest.Outage(t, encode(answer(http.StatusConflict, `{"error_code":409,"message":"incompatible"}`), schema.Encoding{Register: true}), "incompatible")
	registrytest.Outage(t, encode(answer(http.StatusOK, `{"id":1,"schema":"\"string\""}`), schema.Encoding{IDInHeader: true}), "no GUID")
	// Records with the id 0 could never be read.
	registrytest.Outage(t, encode(answer(http.StatusOK, `{}`), schema.Encoding{}), "no id")
}

func TestMistakesInTheProgramPanicAtOnce(t *testing.T) {
	t.Parallel()
	r := schematest.New(t).Client()
	registrytest.Panics(t, "both Register and Latest", func() { avro.Encoder[order](r, schema.Encoding{Register: true, Latest: true}) })
	registrytest.Panics(t, "Encoding.Subject", func() { avro.Encoder[order](r, schema.Encoding{Subject: 3}) })
	for _, r := range []*schema.Registry{nil, {}} {
		registrytest.Panics(t, "NewRegistry", func() { avro.Decoder[order](r) })
		registrytest.Panics(t, "NewRegistry", func() { avro.Encoder[order](r, schema.Encoding{}) })
	}
}
