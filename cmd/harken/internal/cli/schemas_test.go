package cli_test

import (
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"github.com/harken/harken/internal/registry/registrytest"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/avro"
	"github.com/harken/harken/listener/schema/schematest"
)

func framed(id int, payload string) []byte {
	return registrytest.Record(id, payload).Value
}

func withOrders(t *testing.T, records ...kafkatest.Record) *kafkatest.Broker {
	b := kafkatest.New(t)
	b.CreateTopic("orders", 1)
	b.Produce("orders", records...)
	return b
}

type decodedRecord struct {
	Value       json.RawMessage `json:"value"`
	KeyJSON     json.RawMessage `json:"key_json"`
	ValueJSON   json.RawMessage `json:"value_json"`
	ValueSchema json.RawMessage `json:"value_schema"`
	ValueError  string          `json:"value_decode_error"`
}

func (c *command) warns(times int) *command {
	c.t.Helper()
	if n := strings.Count(c.stderr.String(), "raw bytes"); n != times {
		c.t.Errorf("%d warnings, want %d:\n%s", n, times, &c.stderr)
	}
	return c
}

func TestRecordsAreShownAsJSONWithARegistry(t *testing.T) {
	t.Parallel()
	r := schematest.New(t)
	r.Register("money", schematest.Avro, `{"type":"record","name":"shop.Money","fields":[
		{"name":"amount","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}}]}`)
	order := r.Register("order", schematest.Avro, `{"type":"record","name":"shop.Order","fields":[
		{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
		{"name":"note","type":["null","string"]},
		{"name":"ratios","type":{"type":"array","items":"float"}},
		{"name":"total","type":"shop.Money"}]}`, schematest.Reference{Name: "shop.Money", Subject: "money"})
	r.Register("line", schematest.Protobuf, `syntax = "proto3"; package shop; message Line { string sku = 1; }`)
	events := r.Register("events", schematest.Protobuf, `syntax = "proto3"; package shop;
		import "line.proto"; import "google/protobuf/timestamp.proto"; import "google/protobuf/any.proto";
		import "confluent/meta.proto"; import "google/type/date.proto";
		message Placed { Line first_line = 1; google.protobuf.Timestamp at = 2; int32 cents = 3 [(confluent.field_meta) = {doc: "net"}]; }
		message Outer {
			map<string, string> has_no_index = 1;
			message Tagged {
				repeated TagsEntry tags = 1;
				message TagsEntry { option map_entry = true; string key = 1; string value = 2; }
			}
			message Due { google.type.Date on = 1; google.protobuf.Any what = 2; }
		}`, schematest.Reference{Name: "line.proto", Subject: "line"})
	document, key := r.Register("document", schematest.JSONSchema, `{}`), r.Register("key", schematest.Avro, `"string"`)
	inHeader := listener.Message{Topic: "orders"}
	expect.NoError(t, avro.Encoder[int64](r.Client(), schema.Encoding{Register: true, IDInHeader: true})(t.Context(), &inHeader, 42))

	cases := []struct {
		value   []byte
		headers listener.Headers
		want    string
	}{
		{framed(order, "\xd0\x0f"+"\x02\x06a<b"+"\x04\x00\x00\xc0\x7f\xcd\xcc\xcc\x3d\x00"+"\x04\x04\xe3"), nil,
			`{"at":"1970-01-01T00:00:01Z","note":"a<b","ratios":["NaN",0.1],"total":{"amount":12.51}}`},
		{framed(r.Register("bytes", schematest.Avro, `"bytes"`), "abc"), nil, `"YWJj"`},
		{inHeader.Value, inHeader.Headers, `42`},
		{framed(events, "\x00"+"\x0a\x03\x0a\x01x\x12\x02\x08\x01"), nil, `{"first_line":{"sku":"x"},"at":"1970-01-01T00:00:01Z","cents":0}`},
		{framed(events, "\x04\x02\x00"+"\x0a\x06\x0a\x01k\x12\x01v"), nil, `{"tags":{"k":"v"}}`},
		{[]byte("\x0a\x02\x10\x03" + "\x12\x12\x0a\x0bt/shop.Line\x12\x03\x0a\x01x"), listener.Headers{{Key: "__value_schema_id", Value: framed(events, "\x04\x02\x02")}},
			`{"on":{"year":0,"month":3,"day":0},"what":{"@type":"t/shop.Line","sku":"x"}}`},
		{framed(document, "{\n  \"id\": 12345678901234567890\n}"), nil, `{"id":12345678901234567890}`},
	}
	var records []kafkatest.Record
	for _, c := range cases {
		records = append(records, kafkatest.Record{Key: framed(key, "\x02k"), Value: c.value, Headers: c.headers})
	}
	b := withOrders(t, records...)
	for line, text := range map[string]string{"tail": "value=%s\n", "dlt show": "Key: \"k\"\nValue: %s\n"} {
		line += " --topic orders"
		asText := start(t, b, line, "--schema-registry", r.URL())
		asJSON := start(t, b, line, "--json", "--config", configFile(t, "schema.registry.url="+r.URL()))
		raw := objects[decodedRecord](start(t, b, line, "--json").exits(0))
		got := objects[decodedRecord](asJSON.exits(0).warns(0).doesNotTell("passing over"))
		expect.Equal(t, "the records", len(got), len(cases))
		expect.Text(t, asText.exits(0).table(), `"k"`)
		expect.Equal(t, "the schema", string(got[0].ValueSchema), fmt.Sprintf(`{"id":%d,"format":"avro"}`, order))
		expect.Text(t, string(got[2].ValueSchema), `{"guid":"`)
		for i, c := range cases {
			expect.Text(t, asText.table(), fmt.Sprintf(text, c.want))
			expect.Equal(t, "value_json", string(got[i].ValueJSON), c.want)
			expect.Equal(t, "key_json", string(got[i].KeyJSON), `"k"`)
			expect.Equal(t, "value", string(got[i].Value), string(raw[i].Value))
		}
	}
}

func TestRecordsOutsideTheFormatAreShownAsWithoutARegistry(t *testing.T) {
	t.Parallel()
	r := schematest.New(t)
	b := withOrders(t, kafkatest.Record{Key: binary.BigEndian.AppendUint64(nil, 7), Value: []byte(`{"id": 1}`)},
		kafkatest.Record{Key: []byte{0, 0, 0, 1}}, kafkatest.Record{Value: []byte{}})
	for _, line := range []string{"tail --topic orders", tail} {
		start(t, b, line, "--schema-registry", r.URL()).exits(0).warns(0).prints(start(t, b, line).exits(0).table())
	}
	expect.Equal(t, "the requests", r.Requests(), 0)
}

func TestWithoutARegistryFramedValuesGetOneHint(t *testing.T) {
	t.Parallel()
	const hint = "give --schema-registry URL"
	r := schematest.New(t)
	value := framed(r.Register("text", schematest.Avro, `"string"`), "\x04ok")
	b := withOrders(t, kafkatest.Record{Key: value, Value: binary.BigEndian.AppendUint64(nil, 7)}, kafkatest.Record{Value: value}, kafkatest.Record{Value: value})
	for _, line := range []string{"tail", "tail --json", "dlt show"} {
		c := start(t, b, line+" --topic orders").exits(0)
		expect.Equal(t, "the hints of "+line, strings.Count(c.stderr.String(), hint), 1)
		expect.Equal(t, "a hint among the results", strings.Contains(c.stdout.String(), hint), false)
	}
	start(t, b, "tail --topic orders --partition 0 --offset 0 -n 1").exits(0).doesNotTell(hint)
	start(t, b, "tail --topic orders --schema-registry", r.URL()).exits(0).doesNotTell(hint)
	start(t, b, "tail --topic orders --config", configFile(t, "schema.registry.url=no URL")).exits(0).warns(1).doesNotTell(hint)
}

func TestWhatCannotBeDecodedIsShownRawWithOneWarning(t *testing.T) {
	t.Parallel()
	r := schematest.New(t)
	const huge = "\xfe\xff\xff\xff\xff\xff\xff\xff\x7f"
	text, message := r.Register("text", schematest.Avro, `"string"`), r.Register("m", schematest.Protobuf, `message M { optional string s = 1; }`)
	for name, c := range map[string]struct {
		value []byte
		want  string
	}{
		"unknown id":     {framed(999, "x"), "no such schema"},
		"huge length":    {framed(text, huge), "does not fit schema"},
		"huge count":     {framed(r.Register("longs", schematest.Avro, `{"type":"array","items":"long"}`), huge), "does not fit schema"},
		"array of nulls": {framed(r.Register("nulls", schematest.Avro, `{"type":"array","items":"null"}`), huge), "take no bytes"},
		"left over":      {framed(text, "\x02abc"), "2 bytes are left over"},
		"no message":     {framed(message, "\x02\x08"), "no message at the indexes [4]"},
		"short message":  {framed(message, "\x00\x0a\x09"), "does not fit schema"},
		"missing import": {framed(r.Register("i", schematest.Protobuf, `import "gone.proto"; message M {}`), "\x00"), `imports "gone.proto"`},
		"not JSON":       {framed(r.Register("j", schematest.JSONSchema, `{}`), "{"), "not JSON"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := withOrders(t, kafkatest.Record{Value: c.value}, kafkatest.Record{Value: c.value}, kafkatest.Record{Value: framed(text, "\x04ok")})
			got := objects[decodedRecord](start(t, b, tail, "--schema-registry", r.URL()).exits(0, "the value of orders[0]@0", c.want).warns(1))
			expect.Text(t, got[1].ValueError, c.want)
			expect.Equal(t, "a bad value's JSON", string(got[1].ValueJSON), "")
			expect.Equal(t, "a good value's JSON", string(got[2].ValueJSON), `"ok"`)
		})
	}
}

func TestKeysThatOnlyLookFramedLeaveValuesDecoded(t *testing.T) {
	t.Parallel()
	r := schematest.New(t)
	var records []kafkatest.Record
	for i := range 100 {
		records = append(records, kafkatest.Record{Key: framed(1000+i, "key")})
	}
	records[99].Value = framed(r.Register("text", schematest.Avro, `"string"`), "\x04ok")
	c := start(t, withOrders(t, records...), "tail --topic orders -n 100 --schema-registry", r.URL()).exits(0, "the key of").warns(1)
	expect.Text(t, c.table(), `value="ok"`)
}

func TestARegistryThatIsDownCostsOneWarning(t *testing.T) {
	t.Parallel()
	r := schematest.New(t)
	r.Outage()
	var records []kafkatest.Record
	for i := range 100 {
		records = append(records, kafkatest.Record{Key: framed(1, "k"), Value: framed(2+i, "v")})
	}
	b := withOrders(t, records...)
	const line = "tail --topic orders -n 100"
	start(t, b, line, "--schema-registry", r.URL()).exits(0, "raw bytes: schema registry: ", "503").warns(1).prints(start(t, b, line).exits(0).table())
}

func TestAWaitForTheRegistryCanBeInterrupted(t *testing.T) {
	t.Parallel()
	var asked atomic.Bool
	silent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		asked.Store(true)
		<-t.Context().Done()
	}))
	t.Cleanup(silent.Close)
	c := start(t, withOrders(t, kafkatest.Record{Value: framed(1, "")}), tail, "--schema-registry", silent.URL)
	testbed.Eventually(t, "a request", asked.Load)
	c.interrupt()
	c.exits(130).warns(0).prints("")
}

func TestTheRegistrysLoginAndTLSComeFromTheFile(t *testing.T) {
	t.Parallel()
	r := schematest.New(t)
	target, err := url.Parse(r.URL())
	expect.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	guarded := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if user, password, _ := request.BasicAuth(); user != "ann" || password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, request)
	}))
	t.Cleanup(guarded.Close)
	authority := configFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: guarded.Certificate().Raw})))
	trust := "schema.registry.ssl.truststore.type=PEM\nschema.registry.ssl.truststore.location=" + filepath.ToSlash(authority) + "\n"
	b := withOrders(t, kafkatest.Record{Value: framed(r.Register("text", schematest.Avro, `"string"`), "\x04ok")})
	run := func(file string, more ...string) *command {
		return start(t, b, "tail --topic orders --config", slices.Concat([]string{configFile(t, file)}, more)...)
	}
	// The flag wins over the file's URL.
	c := run(trust+"basic.auth.user.info=ann:hunter2\nschema.registry.url=overridden", "--schema-registry", guarded.URL)
	expect.Text(t, c.exits(0).doesNotTell("harken:").table(), `value="ok"`)
	run(trust+"basic.auth.user.info=bob:hunter2\nschema.registry.url="+guarded.URL).exits(0, "check the login").warns(1).doesNotTell("hunter2")
	run("basic.auth.user.info=hunter2\nschema.registry.url="+guarded.URL).exits(0, "user:password").warns(1).doesNotTell("hunter2")
	withLogin := strings.Replace(guarded.URL, "//", "//ann:hunter2@", 1)
	run("schema.registry.url="+withLogin).exits(0, "certificate").warns(1).doesNotTell("hunter2")
	run("", "--schema-registry", withLogin).exits(1, "credentials belong in").doesNotTell("hunter2")
	run("", "--schema-registry", "no URL").exits(1, "https://host:port")
}

func TestDecodedRecordsStayText(t *testing.T) {
	t.Parallel()
	r := schematest.New(t)
	const text = "\x1b[2J\u009b\r\n\u202e\x7f\xff"
	value := framed(r.Register("text", schematest.Avro, `"string"`), string(binary.AppendVarint(nil, int64(len(text))))+text)
	b := withOrders(t, kafkatest.Record{Key: value, Value: value},
		kafkatest.Record{Value: framed(r.Register("j", schematest.JSONSchema, `{}`), "\r\"\u009b\u202e\x7f\"")})
	for _, line := range []string{"tail", "tail --json", "dlt show", "dlt show --json"} {
		out := start(t, b, line+" --topic orders --schema-registry", r.URL()).exits(0).warns(0).stdout.String()
		expect.Text(t, out, `"\u001b[2J\u009b\r\n\u202e\u007f`, `"\u009b\u202e\u007f"`)
		if strings.ContainsAny(out, "\x1b\u009b\r\u202e\x7f") || !utf8.ValidString(out) {
			t.Errorf("%s printed %q", line, out)
		}
	}
}
