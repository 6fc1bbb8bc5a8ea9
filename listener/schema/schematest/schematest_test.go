package schematest_test

import (
	"fmt"
	"testing"

	"go.uber.org/goleak"

	"github.com/harken/harken/internal/registry/registrytest"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener/schema/avro"
	"github.com/harken/harken/listener/schema/schematest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAnOutageLastsUntilEachHasBeenRestored(t *testing.T) {
	r := schematest.New(t)
	decode := avro.Decoder[int](r.Client())
	a, b := r.Register("s", schematest.Avro, `"int"`), r.Register("s", schematest.Avro, `"long"`)
	first, second := r.Outage(), r.Outage()
	first()
	first()
	_, err := decode(t.Context(), registrytest.Record(a, "\x02"))
	registrytest.Outage(t, err, "503")
	second()
	_, err = decode(t.Context(), registrytest.Record(b, "\x02"))
	expect.NoError(t, err)
	expect.Equal(t, "requests", r.Requests(), 2)
	r.Close() // and again when the test ends
}

func TestWithoutATestAMistakePanics(t *testing.T) {
	r := schematest.Start()
	defer r.Close()
	registrytest.Panics(t, "schematest: ", func() { r.Register("s", schematest.Avro, `"A"`, schematest.Reference{Name: "A", Subject: "absent"}) })
}

func ExampleRegistry_Register() {
	registry := schematest.Start() // in a test, schematest.New(t)
	defer registry.Close()
	registry.Register("money", schematest.JSONSchema, `{"type": "integer"}`)
	id := registry.Register("orders-value", schematest.JSONSchema, `{"properties": {"total": {"$ref": "money.json"}}}`,
		schematest.Reference{Name: "money.json", Subject: "money"})
	fmt.Println(id)
	// Output: 2
}
