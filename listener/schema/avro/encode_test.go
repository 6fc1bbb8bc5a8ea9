package avro_test

import (
	"math/big"
	"testing"
	"time"

	"github.com/harken/harken/internal/registry/registrytest"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/avro"
	"github.com/harken/harken/listener/schema/schematest"
)

// encode returns the payload of v under a subject's latest schema, or without one under T's own.
func encode[T any](t *testing.T, latest string, v T) (string, error) {
	r, m := schematest.New(t), listener.Message{Topic: "t"}
	if latest != "" {
		r.Register("t-value", schematest.Avro, latest)
	}
	if err := avro.Encoder[T](r.Client(), schema.Encoding{Latest: latest != "", Register: latest == ""})(t.Context(), &m, v); err != nil {
		return "", err
	}
	return string(m.Value[5:]), nil
}

func writes[T any](t *testing.T, latest string, v T, want string) {
	t.Helper()
	if got, err := encode(t, latest, v); err != nil || got != want {
		t.Errorf("%T is written as %q, %v; want %q", v, got, err, want)
	}
}

func TestAnEncoderMakesItsSchemaFromTheType(t *testing.T) {
	writes(t, "", money{3}, long(3))
	writes(t, "", &money{3}, long(3))
	writes(t, "", node{"a", &node{Name: "b"}, "k"}, str("a")+long(1)+str("b")+long(0)+str("")+str("k"))
	writes(t, "", "a", str("a"))
	writes(t, "", new(int32(3)), long(3))
	writes(t, "", true, "\x01")
	writes(t, "", []byte("raw"), "raw")
	writes(t, "", []byte(nil), "")
	r := schematest.New(t).Client()
	registrytest.Panics(t, "no schema for []string", func() { avro.Encoder[[]string](r, schema.Encoding{}) })
	registrytest.Panics(t, "valid Encoding.Schema", func() { avro.Encoder[money](r, schema.Encoding{Schema: "{", Latest: true}) })
}

func TestAnEncoderFitsTheTypeToTheLatestSchema(t *testing.T) {
	type order struct {
		Extra    string
		Rate     *big.Rat
		PlacedAt time.Time
		State    string
		Tip      *money
	}
	writes(t, record("Order", "state:"+state, "placed_at:"+logical("long", "timestamp-micros"), "rate:"+decimal, `tip:["null",`+moneySchema+`]`),
		&order{"x", big.NewRat(1, 2), time.Unix(1, 0), "PAID", &money{2}}, long(1)+long(1e6)+str("\x32")+long(1)+long(2))
	writes(t, moneySchema, map[string]any{"cents": 2}, long(2))
	writes(t, `["null",`+moneySchema+`]`, money{2}, long(1)+long(2))
	writes(t, `["string",`+record("money", "cents:long")+`]`, money{2}, long(1)+long(2))
	writes(t, `["null","bytes"]`, []byte("a"), long(1)+str("a"))
	_, err := encode(t, `["string",`+moneySchema+`]`, node{})
	registrytest.Outage(t, err, "no one branch")
}

// Someone else may add a field to the subject at any time, and no record is to blame for that.
func TestTheLatestSchemaMayHaveFieldsThatTheTypeLacks(t *testing.T) {
	writes(t, `{"type":"record","name":"R","fields":[{"name":"note","type":["null","string"],"default":null},
		{"name":"cents","type":"long"},{"name":"currency","type":"string","default":"EUR"}]}`, money{2}, long(0)+long(2)+str("EUR"))
	// The field that the type lacks defines a record that it has, and every kind of value keeps its bytes.
	type order struct {
		Total *money
		At    time.Time
		Rate  *big.Rat
		State *string
		Code  any
	}
	writes(t, `{"type":"record","name":"R","fields":[{"name":"tip","default":null,"type":["null",
			{"type":"record","name":"Money","fields":[{"name":"cents","type":"long"},{"name":"scale","type":"int","default":2}]}]},
		{"name":"total","type":["null","Money"]},{"name":"at","type":`+logical("long", "timestamp-nanos")+`},{"name":"rate","type":["null",`+decimal+`]},
		{"name":"state","type":["null",`+state+`]},{"name":"code","type":["int","long","string"]}]}`,
		order{&money{3}, time.Unix(1, 1), big.NewRat(1, 2), new("PAID"), int64(4)},
		long(0)+long(1)+long(3)+long(2)+long(1e9+1)+long(1)+str("\x32")+long(1)+long(1)+long(1)+long(4))
	_, err := encode(t, record("R", "a:"+moneySchema, "b:Money"), struct {
		A money
		B struct{}
	}{})
	registrytest.Outage(t, err, "different fields")
	_, err = encode(t, record("R", "cents:long", "tax:long"), money{2})
	registrytest.Outage(t, err, `"tax"`)
}

func TestDefaultsThatAreRecordsKeepTheirValues(t *testing.T) {
	const m = `{"type":"record","name":"M","fields":[{"name":"cents","type":"long","default":0},{"name":"scale","type":"int","default":2}]}`
	writes(t, `{"type":"record","name":"O","fields":[{"name":"net","type":`+m+`,"default":{"cents":5,"scale":1}},
		{"name":"tip","type":["M","null"],"default":{"cents":7}},
		{"name":"fees","type":{"type":"map","values":{"type":"array","items":"M"}},"default":{"k":[{"cents":8,"scale":3}]}}]}`,
		struct{ Net money }{money{1}},
		long(1)+long(2)+long(0)+long(7)+long(2)+long(1)+str("k")+long(1)+long(8)+long(3)+long(0)+long(0))
	_, err := encode(t, record("O", "a:"+m, "b:M"), struct {
		A money
		B map[string]any
	}{B: map[string]any{"cents": 5, "scale": 3}})
	registrytest.Outage(t, err, "shop.M is both a struct and a map")
}

func TestAValueThatDoesNotFitIsAnOrdinaryErrorThatDoesNotQuoteIt(t *testing.T) {
	_, err := encode(t, record("R", "v:"+state), struct{ V string }{registrytest.Secret})
	registrytest.Ordinary(t, err, "cannot encode the value", "enum")
	_, err = encode(t, mapOf(state), map[string]string{registrytest.Secret: registrytest.Secret})
	registrytest.Ordinary(t, err)
	_, err = encode(t, record("R", "v:"+mapOf(moneySchema)), map[string]any{"v": map[string]any{registrytest.Secret: map[string]any{"cents": registrytest.Secret}}})
	registrytest.Ordinary(t, err)
	loop := &node{}
	loop.Next = loop
	_, err = encode(t, nodeSchema, loop)
	registrytest.Ordinary(t, err)
	if len(err.Error()) > 500 {
		t.Errorf("the error has %d bytes", len(err.Error()))
	}
}
