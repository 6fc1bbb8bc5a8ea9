package avro_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/big"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/harken/harken/internal/registry/registrytest"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema/avro"
	"github.com/harken/harken/listener/schema/schematest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// record returns the schema of a record in the namespace shop. Each field is name:type.
func record(name string, fields ...string) string {
	var list []string
	for _, field := range fields {
		name, kind, _ := strings.Cut(field, ":")
		if !strings.ContainsAny(kind[:1], `{["`) {
			kind = `"` + kind + `"`
		}
		list = append(list, fmt.Sprintf(`{"name":%q,"type":%s}`, name, kind))
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"namespace":"shop","fields":[%s]}`, name, strings.Join(list, ","))
}

func logical(base, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, base, name)
}

func arrayOf(items string) string { return `{"type":"array","items":` + items + `}` }

func mapOf(values string) string { return `{"type":"map","values":` + values + `}` }

// long and str are Avro's encodings, written out so that the tests do not rest on the codec.
func long(n int64) string { return string(binary.AppendVarint(nil, n)) }

func str(s string) string { return long(int64(len(s))) + s }

const (
	state   = `{"type":"enum","name":"State","symbols":["NEW","PAID"]}`
	decimal = `{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}`
)

func decode[T any](t *testing.T, schema, payload string) (T, error) {
	r := schematest.New(t)
	return avro.Decoder[T](r.Client())(t.Context(), registrytest.Record(r.Register("s", schematest.Avro, schema), payload))
}

// reads checks that a payload decodes to the T whose JSON is want.
func reads[T any](t *testing.T, schema, payload, want string) {
	t.Helper()
	v, err := decode[T](t, schema, payload)
	if err != nil {
		t.Errorf("want %s: %v", want, err)
		return
	}
	got, _ := json.Marshal(v)
	expect.Equal(t, "the value", string(got), want)
}

func refuses[T any](t *testing.T, schema, payload string, parts ...string) {
	t.Helper()
	_, err := decode[T](t, schema, payload)
	registrytest.Bad(t, err, parts...)
}

type (
	money struct{ Cents int64 }
	node  struct {
		Name string
		Next *node
		Kind string `avro:"kind,default=leaf"`
	}
)

var (
	moneySchema = record("Money", "cents:long")
	nodeSchema  = record("Node", "name:string", `next:["null","Node"]`)
)

func TestFieldsAreFoundByName(t *testing.T) {
	order, payload := record("Order", "order_id:string", "skus:"+arrayOf(`"string"`), "amount:int"), str("a")+long(1)+str("x")+long(0)+long(7)
	reads[struct{ Amount, OrderID any }](t, order, payload, `{"Amount":7,"OrderID":"a"}`)
	reads[*struct{ Amount int64 }](t, order, payload, `{"Amount":7}`)
	reads[struct {
		N int `avro:"amount"`
	}](t, order, payload, `{"N":7}`)
	reads[struct {
		ID     string `avro:"id,alias=[key,order_id]"`
		Total  int    `avro:"total,alias=amount,default=1"`
		Amount int    `avro:"-"`
		hidden int
	}](t, order, payload, `{"ID":"a","Total":7,"Amount":0}`)
	reads[map[string]any](t, order, payload, `{"amount":7,"order_id":"a","skus":["x"]}`)
	type base struct{ OrderID string }
	reads[struct {
		base
		Amount int
	}](t, order, payload, `{"OrderID":"a","Amount":7}`)
	reads[struct{ ID string }](t, record("R", "id:string", "ID:string"), str("loose")+str("exact"), `{"ID":"exact"}`)
	refuses[struct {
		ID string `avro:"orderid"`
	}](t, order, payload, `no field "orderid"`)
}

func TestAWritersOwnAliasesAndDefaultsChangeNothing(t *testing.T) {
	const renamed = `{"type":"record","name":"R","fields":[
		{"name":"total","type":"long","aliases":["amount","Old"],"default":9},{"name":"amount_due","type":"long"}]}`
	reads[struct {
		Total     int `avro:"total"`
		AmountDue int
		Amount    int `avro:"amount,default=5"`
	}](t, renamed, long(1)+long(2), `{"Total":1,"AmountDue":2,"Amount":5}`)
}

func TestFieldsThatTheWriterLacks(t *testing.T) {
	reads[struct {
		S string   `avro:"s,default=a,b"`
		E string   `avro:"e,default="`
		Q *string  `avro:"q,default=\"null\""`
		N *int     `avro:"n,default=null"`
		I int32    `avro:"i,default=-3"`
		U uint8    `avro:"u,default=3"`
		F float32  `avro:"f,default=1.5"`
		B bool     `avro:"b,default=true"`
		P *money   `json:",omitempty"`
		L []string `json:",omitempty"`
	}](t, moneySchema, long(1), `{"S":"a,b","E":"","Q":"null","N":null,"I":-3,"U":3,"F":1.5,"B":true}`)
	reads[struct {
		Cents int64 `avro:"cents"`
		Note  *string
	}](t, moneySchema, long(1), `{"Cents":1,"Note":null}`)
	refuses[struct{ Cents, Tax int }](t, moneySchema, long(1), `shop.Money has no field "Tax"`, "pointer", "default=")
	refuses[struct {
		N int `avro:"n,default=many"`
	}](t, moneySchema, long(1), "the default in the tag of N")
	refuses[struct {
		N uint8 `avro:"n,default=300"`
	}](t, moneySchema, long(1), `"300" is not a uint8`)
	type currency string
	type cents int32
	reads[struct {
		C currency `avro:"c,default=EUR"`
		P *cents   `avro:"p,default=5"`
	}](t, moneySchema, long(1), `{"C":"EUR","P":5}`)
}

type upper string

func (u *upper) UnmarshalText(text []byte) error {
	*u = upper(strings.ToUpper(string(text)))
	return nil
}

func TestADefaultIsReadAsAWrittenValueWouldBeOrRefused(t *testing.T) {
	reads[struct {
		U upper             `avro:"u,default=x"`
		L slog.Level        `avro:"l,default=WARN"`
		S []string          `avro:"s,default=[]"`
		M map[string]string `avro:"m,default={}"`
		A any               `avro:"a,default=null"`
	}](t, moneySchema, long(1), `{"U":"X","L":"WARN","S":null,"M":null,"A":null}`)
	refuses[struct {
		N int64 `avro:"n,default=null"`
	}](t, moneySchema, long(1), `"null" is not a int64`)
	refuses[struct {
		D time.Duration `avro:"d,time-millis,default=5000"`
	}](t, moneySchema, long(1), "take a pointer")
	refuses[struct {
		N string `avro:"n,default=x,alias=cents"`
	}](t, moneySchema, long(1), "put alias= before it")
}

func TestAWritersDefaultThatIsARecordFitsAnyStruct(t *testing.T) {
	schema := `{"type":"record","name":"O","fields":[{"name":"net","type":` + moneySchema + `,"default":{"cents":7}}]}`
	reads[struct {
		Net struct {
			Cents    int64
			Currency string `avro:"currency,default=EUR"`
		}
	}](t, schema, long(1), `{"Net":{"Cents":1,"Currency":"EUR"}}`)
}

func TestOnlyTheBranchThatAValueHoldsMustFit(t *testing.T) {
	type order struct{ V *money }
	schema := record("Order", `v:["null",`+moneySchema+`,`+record("Other", "n:int")+`]`)
	reads[order](t, schema, long(1)+long(5), `{"V":{"Cents":5}}`)
	reads[order](t, schema, long(0), `{"V":null}`)
	refuses[order](t, schema, long(2)+long(5), `shop.Other has no field "Cents"`)
}

func TestAMapNeverShowsTheNamesOfAStruct(t *testing.T) {
	twice, payload := record("Order", "net:"+moneySchema, "tax:"+arrayOf(`"Money"`)), long(1)+long(1)+long(2)+long(0)
	refuses[struct {
		Net money
		Tax any
	}](t, twice, payload, "shop.Money is both a struct and a map")
	refuses[struct {
		Net money
		Tax []map[string]int64
	}](t, twice, payload, "shop.Money is both a struct and a map")
	reads[struct {
		Net struct {
			N int `avro:"cents"`
		}
		Tax any
	}](t, twice, payload, `{"Net":{"N":1},"Tax":[{"cents":2}]}`)
}

func TestArraysOfItemsThatTakeNoBytesAreRefused(t *testing.T) {
	payload := long(2000) + strings.Repeat(long(4000)+long(0), 2000) + long(0)
	for _, items := range []string{`"null"`, `"Empty"`, `"shop.Empty"`, record("Holder", "e:Empty"), `{"type":"fixed","name":"F","size":0}`} {
		registrytest.Within(t, 16, func() {
			refuses[any](t, record("R", "e:"+record("Empty"), "v:"+arrayOf(arrayOf(items))), payload, "take no bytes")
		})
	}
	reads[any](t, record("R", "e:"+record("Empty"), "v:"+arrayOf(`["null","Empty"]`)), long(1)+long(0)+long(0), `{"e":{},"v":[null]}`)
}

func TestRecordsWithinRecords(t *testing.T) {
	reads[node](t, nodeSchema, str("a")+long(1)+str("b")+long(0), `{"Name":"a","Next":{"Name":"b","Next":null,"Kind":"leaf"},"Kind":"leaf"}`)
	// Inner has the namespace of the record around it, and shadows the one that has none.
	reads[struct{ B, C money }](t, record("R", `a:{"type":"record","name":"Inner","namespace":"","fields":[]}`,
		`b:{"type":"record","name":"Inner","fields":[{"name":"cents","type":"long"}]}`, "c:Inner"), long(1)+long(2), `{"B":{"Cents":1},"C":{"Cents":2}}`)
	twice := record("Order", "net:"+moneySchema, "tax:Money", "tips:"+arrayOf(`"shop.Money"`), "fees:"+mapOf(`["null","Money"]`))
	payload := long(1) + long(2) + long(1) + long(3) + long(0) + long(1) + str("k") + long(1) + long(4) + long(0)
	reads[struct {
		Tax  money
		Tips []*money
		Fees map[string]*money
	}](t, twice, payload, `{"Tax":{"Cents":2},"Tips":[{"Cents":3}],"Fees":{"k":{"Cents":4}}}`)
	type priced struct {
		Cents    int
		Currency string `avro:"currency,default=EUR"`
	}
	reads[struct {
		Net money
		Tax priced
	}](t, twice, payload, `{"Net":{"Cents":1},"Tax":{"Cents":2,"Currency":"EUR"}}`)
	type tagged struct {
		N int `avro:"cents"`
	}
	refuses[struct {
		Net money
		Tax tagged
	}](t, twice, payload, "give both the tag")
	type dollars struct {
		Currency string `avro:"currency,default=USD"`
	}
	refuses[struct {
		Net priced
		Tax dollars
	}](t, twice, payload, "two defaults")
	type optional struct {
		Currency *string `avro:"currency"`
	}
	refuses[struct {
		Net optional
		Tax priced
	}](t, twice, payload, "two defaults")
}

func TestEnumsUnionsAndLogicalTypes(t *testing.T) {
	type one[T any] = struct{ V T }
	field := func(kind string) string { return record("R", "v:"+kind) }
	reads[one[string]](t, field(state), long(1), `{"V":"PAID"}`)
	refuses[one[string]](t, field(state), long(2))
	reads[one[*string]](t, field(`["null",`+state+`]`), long(1)+long(0), `{"V":"NEW"}`)
	reads[one[*int]](t, field(`["long","null"]`), long(1), `{"V":null}`)
	reads[one[*int]](t, field("long"), long(4), `{"V":4}`)
	reads[one[int]](t, field(`["null","long"]`), long(1)+long(4), `{"V":4}`)
	reads[one[int]](t, field(`["null","long"]`), long(0), `{"V":0}`)
	reads[one[any]](t, field(`["null","long","string"]`), long(2)+str("x"), `{"V":"x"}`)
	reads[one[any]](t, field(`["int",`+moneySchema+`]`), long(1)+long(3), `{"V":{"cents":3}}`)
	reads[one[float64]](t, field("float"), "\x00\x00\xc0\x3f", `{"V":1.5}`)
	reads[one[float64]](t, field("long"), long(3), `{"V":3}`)
	refuses[one[int8]](t, field("long"), long(300), "int8")
	refuses[one[int]](t, field("string"), str(registrytest.Secret), "string", "int")
	refuses[one[time.Time]](t, field(moneySchema), long(1), "time.Time")

	at := time.Date(2024, 2, 29, 0, 0, 1, 0, time.UTC)
	for unit, n := range map[string]int64{"millis": at.UnixMilli(), "micros": at.UnixMicro(), "nanos": at.UnixNano()} {
		reads[one[time.Time]](t, field(logical("long", "timestamp-"+unit)), long(n), `{"V":"2024-02-29T00:00:01Z"}`)
		reads[one[*time.Time]](t, field(`["null",`+logical("long", "local-timestamp-"+unit)+`]`), long(1)+long(n), `{"V":"2024-02-29T00:00:01Z"}`)
	}
	reads[one[time.Time]](t, field(logical("int", "date")), long(1), `{"V":"1970-01-02T00:00:00Z"}`)
	reads[one[time.Duration]](t, field(logical("long", "time-micros")), long(2), `{"V":2000}`)
	reads[one[*big.Rat]](t, field(decimal), str("\xfb\x2e"), `{"V":"-617/50"}`)
	reads[one[*big.Rat]](t, field(`{"type":"fixed","name":"D","size":2,"logicalType":"decimal","precision":4,"scale":1}`), "\x00\x0f", `{"V":"3/2"}`)
}

func TestSchemasThatAreNoRecords(t *testing.T) {
	reads[string](t, `"string"`, str("a"), `"a"`)
	reads[*int](t, `{"type":"long"}`, long(-3), `-3`)
	reads[string](t, `"bytes"`, "raw", `"raw"`)
	reads[[]money](t, arrayOf(moneySchema), long(1)+long(2)+long(0), `[{"Cents":2}]`)
	union := `["null",` + moneySchema + `,` + record("Refund", "id:string", "sum:Money") + `]`
	reads[money](t, union, long(1)+long(2), `{"Cents":2}`)
	reads[struct{ Sum money }](t, union, long(2)+str("a")+long(2), `{"Sum":{"Cents":2}}`)
	reads[*money](t, union, long(0), `null`)
	refuses[money](t, union, long(0), listener.ErrTombstone.Error())
	refuses[*money](t, union, long(0)+"more", "left over")
	refuses[money](t, union, long(2)+str("a")+long(2), `shop.Refund has no field "Cents"`)
	refuses[money](t, union, long(3), "no branch")
}

func TestTombstonesAskTheRegistryNothing(t *testing.T) {
	r := schematest.New(t)
	v, err := avro.Decoder[*money](r.Client())(t.Context(), &listener.Record{})
	expect.NoError(t, err)
	expect.Equal(t, "the value", v, nil)
	_, err = avro.KeyDecoder[string](r.Client())(t.Context(), &listener.Record{Value: []byte{}})
	registrytest.Bad(t, err)
	expect.Is(t, err, listener.ErrTombstone)
	expect.Equal(t, "requests", r.Requests(), 0)
}

type picky struct{}

func (*picky) UnmarshalText(text []byte) error { return fmt.Errorf("%s is unknown", text) }

func TestErrorsQuoteNoPayload(t *testing.T) {
	secret := str(registrytest.Secret)
	refuses[money](t, moneySchema, long(1)+secret, "7 bytes are left over")
	refuses[string](t, `"string"`, long(20)+registrytest.Secret, "ends in the middle")
	refuses[struct{ M map[string]int }](t, record("R", "m:"+mapOf(`"string"`)), long(1)+secret+secret+long(0))
	refuses[struct{ M map[string]money }](t, record("R", "m:"+mapOf(record("I", "cents:string"))), long(1)+secret+secret+long(0))
	refuses[struct{ V picky }](t, record("R", "v:string"), secret)
	refuses[struct{ V [16]byte }](t, record("R", "v:"+logical("string", "uuid")), secret)
	refuses[money](t, record("R", "cents:Nowhere"), secret, "the schema is not valid")
}

func TestHugeClaimsFailUnderACapOnMemory(t *testing.T) {
	const huge = 1 << 30
	for kind, payload := range map[string]string{
		`"string"`:                     long(huge) + "a",
		`"bytes"`:                      long(1<<62) + "a",
		decimal:                        long(huge) + "a",
		arrayOf(`"long"`):              long(huge) + "a",
		arrayOf(`"int"`):               long(-huge) + long(huge) + "a",
		arrayOf(`"null"`):              long(1<<62) + long(0),
		arrayOf(record("Empty")):       long(huge) + long(0),
		mapOf(`"null"`):                long(huge) + str("a"),
		nodeSchema:                     strings.Repeat(str("")+long(1), 200_000) + str("") + long(0),
		record("Endless", "e:Endless"): "",
	} {
		t.Run(kind, func(t *testing.T) {
			schema := record("R", "v:"+kind, "n:int")
			registrytest.Within(t, 16, func() {
				refuses[struct{ V any }](t, schema, payload)
				refuses[struct{ N int }](t, schema, payload) // which skips it
			})
		})
	}
	registrytest.Within(t, 16, func() {
		refuses[[]money](t, arrayOf(moneySchema), long(huge)+"a")
		refuses[node](t, nodeSchema, strings.Repeat(str("")+long(1), 200_000)+str("")+long(0))
	})
}

func TestRouteByName(t *testing.T) {
	r := schematest.New(t)
	plain := r.Register("shop.Money", schematest.Avro, moneySchema)
	union := r.Register("events", schematest.Avro, `[`+record("Refund")+`,"shop.Money"]`, schematest.Reference{Name: "shop.Money", Subject: "shop.Money"})
	var got []int64
	router := avro.RouteByName(r.Client(), map[string]listener.Handler{
		"shop.Money": listener.Typed(avro.Decoder[money](r.Client()), func(_ context.Context, m money, _ *listener.Record) error {
			got = append(got, m.Cents)
			return nil
		}),
	})
	h := listener.Fallback(listener.HandlerFunc(func(context.Context, *listener.Record) error {
		got = append(got, -1)
		return nil
	}))(router)
	for _, rec := range []*listener.Record{registrytest.Record(plain, long(1)), registrytest.Record(union, long(1)+long(2)), registrytest.Record(union, long(0)), {}} {
		expect.NoError(t, h.Handle(t.Context(), rec))
	}
	expect.List(t, "calls", got, 1, 2, -1, -1)
	registrytest.Ordinary(t, router.Handle(t.Context(), registrytest.Record(union, long(0))), `no route for the name "shop.Refund"`)
	registrytest.Bad(t, h.Handle(t.Context(), registrytest.Record(union, long(2))), "no branch")
	r.Outage()
	registrytest.Outage(t, h.Handle(t.Context(), registrytest.Record(9, "")))
	registrytest.Panics(t, `"a" is nil`, func() { avro.RouteByName(r.Client(), map[string]listener.Handler{"a": nil}) })
}

func FuzzDecoder(f *testing.F) {
	type order struct {
		State string
		Rate  *big.Rat
		At    time.Time
		Tree  node
		Fees  map[string][]money
	}
	r := schematest.New(f)
	id := r.Register("s", schematest.Avro, `["null",`+record("Order", "state:"+state, "rate:"+decimal, "at:"+logical("long", "timestamp-micros"),
		`skipped:["null","double",`+arrayOf(`"bytes"`)+`]`, "tree:"+nodeSchema, "fees:"+mapOf(arrayOf(moneySchema)))+`]`)
	typed, untyped := avro.Decoder[order](r.Client()), avro.Decoder[any](r.Client())
	seed := long(1) + long(1) + str("\x01") + long(5) + long(2) + long(1) + str("b") + long(0) + str("n") + long(0) + long(1) + str("k") + long(1) + long(3) + long(0) + long(0)
	_, err := typed(f.Context(), registrytest.Record(id, seed))
	expect.NoError(f, err)
	f.Add([]byte(seed))
	f.Add([]byte(long(1) + long(0) + str(registrytest.Secret)))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if _, err := typed(t.Context(), registrytest.Record(id, payload)); err != nil {
			registrytest.Bad(t, err)
		}
		if _, err := untyped(t.Context(), registrytest.Record(id, payload)); err != nil {
			registrytest.Bad(t, err)
		}
	})
}
