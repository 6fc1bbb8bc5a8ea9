package jsonschema_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/harken/harken/internal/registry/registrytest"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/jsonschema"
	"github.com/harken/harken/listener/schema/schematest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const orderSchema = `{"title":"Order","required":["id"],"additionalProperties":false,"properties":{
	"id":{"type":"string","pattern":"^o"}, "state":{"enum":["NEW"]}, "at":{}, "cents":{"type":"integer","minimum":0,"multipleOf":5},
	"fees":{"additionalProperties":{"type":"integer"}}, "parts":{"uniqueItems":true,"items":{"$ref":"#"}}}}`

type order struct {
	ID    string         `json:"id"`
	At    time.Time      `json:"at,omitzero"`
	Fees  map[string]int `json:"fees,omitempty"`
	Parts []order        `json:"parts,omitempty"`
}

// validate decodes a payload with a new schema, whose references are subjects of their own names.
func validate(t *testing.T, r *schematest.Registry, text, payload string, names ...string) error {
	var references []schematest.Reference
	for _, name := range names {
		references = append(references, schematest.Reference{Name: name, Subject: name})
	}
	id := r.Register("s", schematest.JSONSchema, text, references...)
	_, err := jsonschema.Decoder[any](r.Client(), jsonschema.Validate)(t.Context(), registrytest.Record(id, payload))
	return err
}

func TestOnlyValidateRefusesWhatBreaksTheSchema(t *testing.T) {
	r := schematest.New(t)
	id := r.Register("s", schematest.JSONSchema, orderSchema)
	expect.NoError(t, validate(t, r, orderSchema, `{"id":"o1","cents":10}`))
	for payload, rule := range map[string]string{
		`{}`:                          "#/required",
		`{"id":"s3cret"}`:             "#/properties/id/pattern",
		`{"id":"o","state":"s3cret"}`: "#/properties/state/enum",
		`{"id":"o","s3cret":1}`:       "#/additionalProperties",
	} {
		registrytest.Bad(t, validate(t, r, orderSchema, payload), "rule "+rule)
		_, err := jsonschema.Decoder[order](r.Client())(t.Context(), registrytest.Record(id, payload))
		expect.NoError(t, err)
	}
	registrytest.Bad(t, validate(t, r, `{"type":7}`, `1`), "the schema is not valid")
}

func TestErrorsQuoteNoPayload(t *testing.T) {
	r := schematest.New(t)
	id := r.Register("s", schematest.JSONSchema, orderSchema)
	for _, payload := range []string{``, `s3cret`, `{"id":"o"} s3cret`, `{"id":"o","fees":{"s3cret":"s3cret"}}`, `{"id":"o","at":"s3cret"}`} {
		for _, options := range [][]jsonschema.Option{nil, {jsonschema.Validate}} {
			_, err := jsonschema.Decoder[order](r.Client(), options...)(t.Context(), registrytest.Record(id, payload))
			registrytest.Bad(t, err)
		}
	}
	registrytest.Bad(t, validate(t, r, `{"propertyNames":{"maxLength":1}}`, `{"s3cret":1}`))
	registrytest.Bad(t, validate(t, r, `{"additionalProperties":{"not":{}}}`, `{"s3cret":1}`))
}

func TestTombstonesAndNull(t *testing.T) {
	r := schematest.New(t)
	for _, rec := range []*listener.Record{{}, registrytest.Record(r.Register("s", schematest.JSONSchema, `{}`), " null ")} {
		v, err := jsonschema.Decoder[*order](r.Client(), jsonschema.Validate)(t.Context(), rec)
		expect.NoError(t, err)
		expect.Equal(t, "the value", v, nil)
		_, err = jsonschema.Decoder[order](r.Client())(t.Context(), rec)
		expect.Is(t, err, listener.ErrTombstone)
	}
}

func TestARefFindsItsOwnReference(t *testing.T) {
	r := schematest.New(t)
	names := []string{"id.json", "bank/id.json", "schema.json", "../up.json", "https://shop.invalid/other.json", "shop.Money"}
	for i, name := range names {
		r.Register(name, schematest.JSONSchema, fmt.Sprintf(`{"const":%d}`, i))
	}
	for _, head := range []string{``, `"$id":"https://shop.invalid/schemas/order.json",`} {
		for i, name := range names {
			text := fmt.Sprintf(`{%s"items":{"$ref":%q}}`, head, name)
			if err := validate(t, r, text, fmt.Sprintf("[%d]", i), names...); err != nil {
				t.Errorf("%s: %v", text, err)
			}
			registrytest.Bad(t, validate(t, r, text, "[-1]", names...), "const")
		}
	}
}

func TestARefReadsNoFileAndCallsNoHost(t *testing.T) {
	file := filepath.Join(t.TempDir(), "anything.json")
	expect.NoError(t, os.WriteFile(file, []byte(`{}`), 0o600))
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the host was called") }))
	defer server.Close()
	r := schematest.New(t)
	for _, text := range []string{
		`{"$ref":"` + file + `"}`, `{"$ref":"file://` + file + `"}`, `{"$ref":"` + server.URL + `/a.json"}`,
		`{"$schema":"` + server.URL + `/a.json"}`, `{"$id":"` + server.URL + `/a.json","items":{"$ref":"b.json"}}`,
	} {
		registrytest.Bad(t, validate(t, r, text, `1`), "not one of the schema's references")
	}
}

func TestHugeClaimsFailUnderACapOnMemory(t *testing.T) {
	r := schematest.New(t)
	nested := func(depth int) string { return strings.Repeat(`{"parts":[`, depth) + strings.Repeat(`]}`, depth) }
	for _, payload := range []string{
		strings.Repeat("[", 200_000), nested(20_000), nested(4_000),
		`{"id":"o","cents":1e999999999}`, `{"id":"o","cents":1e-999999}`,
		`{"id":"o","parts":[` + strings.Repeat(`1e999999,`, 100) + `1]}`, `{"id":"o","cents":5` + strings.Repeat("0", 100_000) + `}`,
	} {
		t.Run(payload[:24], func(t *testing.T) {
			registrytest.Within(t, 16, func() { registrytest.Bad(t, validate(t, r, orderSchema, payload)) })
		})
	}
	expect.NoError(t, validate(t, r, `{"items":{"minimum":0}}`, `[1.7976931348623157e308,5E-324,"1e999999\"`+strings.Repeat("[", 1000)+`"]`))
	registrytest.Bad(t, validate(t, r, `{"minimum":0}`, `1e99999999999999999999`), "over 1000 digits")
	registrytest.Bad(t, validate(t, r, `{"$ref":"#"}`, `1`))
	_, err := jsonschema.Decoder[order](r.Client())(t.Context(), registrytest.Record(1, nested(20_000)))
	registrytest.Bad(t, err)
}

type unwilling struct{}

func (unwilling) MarshalJSON() ([]byte, error) { return nil, errors.New(registrytest.Secret) }

func TestAnEncoderValidates(t *testing.T) {
	r, m := schematest.New(t), listener.Message{Topic: "t"}
	id := r.Register("t-Order", schematest.JSONSchema, orderSchema)
	e := schema.Encoding{Schema: "\uFEFF" + orderSchema, Subject: schema.TopicRecordName}
	encode := jsonschema.Encoder[*order](r.Client(), e)
	expect.NoError(t, encode(t.Context(), &m, &order{ID: "o1"}))
	registrytest.Ordinary(t, encode(t.Context(), &m, &order{ID: registrytest.Secret}), "pattern")
	registrytest.Ordinary(t, jsonschema.Encoder[unwilling](r.Client(), e)(t.Context(), &m, unwilling{}), "unwilling")
	expect.Equal(t, "the value", string(m.Value), string(registrytest.Record(id, `{"id":"o1"}`).Value))

	r.Register("t-key", schematest.JSONSchema, `{"type":7}`)
	registrytest.Outage(t, jsonschema.KeyEncoder[int](r.Client(), schema.Encoding{Latest: true})(t.Context(), &m, 1), "the schema is not valid")
	registrytest.Panics(t, "has no schema", func() { jsonschema.Encoder[order](r.Client(), schema.Encoding{}) })
	registrytest.Panics(t, "needs the schema's name", func() {
		jsonschema.Encoder[order](r.Client(), schema.Encoding{Schema: `{}`, Subject: schema.RecordName})
	})
}

func TestRouteByName(t *testing.T) {
	r := schematest.New(t)
	titled, untitled := r.Register("a", schematest.JSONSchema, orderSchema), r.Register("b", schematest.JSONSchema, `true`)
	errOrder, errOther := errors.New("an order"), errors.New("another")
	returning := func(err error) listener.Handler {
		return listener.HandlerFunc(func(context.Context, *listener.Record) error { return err })
	}
	h := listener.Fallback(returning(errOther))(jsonschema.RouteByName(r.Client(), map[string]listener.Handler{"Order": returning(errOrder)}))
	expect.Is(t, h.Handle(t.Context(), registrytest.Record(titled, `{}`)), errOrder)
	expect.Is(t, h.Handle(t.Context(), registrytest.Record(untitled, `{}`)), errOther)
	expect.Is(t, h.Handle(t.Context(), &listener.Record{}), errOther)
	registrytest.Bad(t, h.Handle(t.Context(), &listener.Record{Value: []byte(`{}`)}), "without a registry")
}

func FuzzDecoder(f *testing.F) {
	r := schematest.New(f)
	id := r.Register("s", schematest.JSONSchema, orderSchema)
	plain, validating := jsonschema.Decoder[order](r.Client()), jsonschema.Decoder[order](r.Client(), jsonschema.Validate)
	f.Add([]byte(`{"id":"o1","cents":1.5e3,"at":"2024-02-29T00:00:00Z","fees":{"s3cret":1},"parts":[{"id":"o\"s3cret"},{"id":"o"}]}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		_, plainErr := plain(t.Context(), registrytest.Record(id, payload))
		if plainErr != nil {
			registrytest.Bad(t, plainErr)
		}
		if _, err := validating(t.Context(), registrytest.Record(id, payload)); err != nil || plainErr != nil {
			registrytest.Bad(t, err)
		}
	})
}
