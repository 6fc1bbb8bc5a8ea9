package schema_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"math/big"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/harken/harken/internal/registry/registrytest"
	"github.com/harken/harken/internal/registry/shoppb"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/avro"
	"github.com/harken/harken/listener/schema/jsonschema"
	"github.com/harken/harken/listener/schema/protobuf"
)

var python = flag.String("python", "", "make "+recordsFile+" again with this interpreter; see scripts/schema-records")

const recordsFile = "testdata/records.json"

// A recording is what Confluent's Python serializers wrote, and what their deserializers read.
type recording struct {
	Schemas       []sr.SubjectSchema
	Written, Read []stored
}

type stored struct {
	Topic      string
	Key, Value []byte
	Headers    listener.Headers
}

type money struct {
	Cents    int64  `json:"cents"`
	Currency string `json:"currency"`
}

type avroOrder struct {
	ID                    string
	Total                 money
	Tip                   *money
	Note                  *string
	Code                  any
	State, Channel        string
	PlacedAt, PaidAt, Due time.Time
	Opens                 time.Duration
	Rate                  *big.Rat
	SKUs                  []string
	Labels                map[string]int
}

type jsonOrder struct {
	ID    string `json:"id"`
	Total money  `json:"total"`
}

// Refund has the name of a branch of the union that it is written with.
type Refund struct{ ID string }

// A sample is one of the cases of testdata/confluent.py, whose key and value are the same.
type sample struct {
	topic  string
	check  func(*testing.T, *listener.Record)
	encode func(t *testing.T, inHeader bool) stored
}

type decoder[T any] = func(context.Context, *listener.Record) (T, error)

type encoderMaker[T any] = func(*schema.Registry, schema.Encoding) schema.Encoder[T]

func newSample[T any](r *schema.Registry, topic string, want T, e schema.Encoding, decoders []decoder[T], encoders ...encoderMaker[T]) sample {
	check := func(t *testing.T, record *listener.Record) {
		for _, decode := range decoders {
			got, err := decode(t.Context(), record)
			expect.NoError(t, err)
			gotJSON, _ := json.Marshal(got)
			wantJSON, _ := json.Marshal(want)
			expect.Equal(t, topic, string(gotJSON), string(wantJSON))
		}
	}
	return sample{topic, check, func(t *testing.T, inHeader bool) stored {
		m := listener.Message{Topic: topic}
		e.IDInHeader = inHeader
		for _, encoder := range encoders {
			expect.NoError(t, encoder(r, e)(t.Context(), &m, want))
		}
		return stored{topic, m.Key, m.Value, m.Headers}
	}}
}

func avroSample[T any](r *schema.Registry, topic string, want T, e schema.Encoding) sample {
	return newSample(r, topic, want, e, []decoder[T]{avro.KeyDecoder[T](r), avro.Decoder[T](r)}, avro.KeyEncoder[T], avro.Encoder[T])
}

func protobufSample[T proto.Message](r *schema.Registry, topic string, want T, e schema.Encoding) sample {
	return newSample(r, topic, want, e, []decoder[T]{protobuf.KeyDecoder[T](r), protobuf.Decoder[T](r)}, protobuf.KeyEncoder[T], protobuf.Encoder[T])
}

func samples(r *schema.Registry) []sample {
	placed := time.Date(2024, 2, 29, 12, 30, 45, 123e6, time.UTC)
	latest, register, line := schema.Encoding{Latest: true}, schema.Encoding{Register: true}, &shoppb.Order_Line{Sku: "green tea"}
	return []sample{
		avroSample(r, "avro-order", avroOrder{
			ID: "00000000-0000-0000-0000-000000000007", Total: money{1250, "EUR"}, Tip: &money{-1, "€"}, Code: "x", State: "PAID", Channel: "web",
			PlacedAt: placed, PaidAt: placed.Add(456 * time.Microsecond), Due: placed.Truncate(24 * time.Hour), Opens: 570 * time.Minute,
			Rate: big.NewRat(-1234, 100), SKUs: []string{"tea", "cup"}, Labels: map[string]int{"gift": 1},
		}, latest),
		avroSample(r, "avro-union", Refund{"refund-1"}, latest),
		avroSample(r, "avro-string", "key-001", register),
		avroSample(r, "avro-long", int64(-3<<40), register),
		avroSample(r, "avro-bytes", []byte("\x00\x01\xffbytes"), register),
		protobufSample(r, "protobuf-first", &shoppb.Order{
			Id: "o1", Total: &shoppb.Money{Cents: 1250}, Placed: timestamppb.New(placed), Labels: map[string]string{"gift": "yes"}, Lines: []*shoppb.Order_Line{line},
		}, register),
		protobufSample(r, "protobuf-second", &shoppb.Refund{Id: "refund-1"}, latest),
		protobufSample(r, "protobuf-nested", line, register),
		protobufSample(r, "protobuf-empty", &shoppb.Refund{}, latest),
		newSample(r, "json-order", jsonOrder{"o1", money{1250, "€"}}, latest,
			[]decoder[jsonOrder]{jsonschema.KeyDecoder[jsonOrder](r), jsonschema.Decoder[jsonOrder](r, jsonschema.Validate)},
			jsonschema.KeyEncoder[jsonOrder], jsonschema.Encoder[jsonOrder]),
	}
}

func encodeAll(t *testing.T, all []sample) (records []stored) {
	for _, s := range all {
		records = append(records, s.encode(t, false), s.encode(t, true))
	}
	return records
}

func connect(t *testing.T, c schema.Config) *schema.Registry {
	r, err := schema.NewRegistry(c)
	expect.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

func TestConfluentsSerializersAndOursReadEachOther(t *testing.T) {
	t.Parallel()
	if *python != "" {
		record(t)
	}
	data, err := os.ReadFile(recordsFile)
	expect.NoError(t, err)
	var kept recording
	expect.NoError(t, json.Unmarshal(data, &kept))
	server := srfake.New()
	defer server.Close()
	for _, s := range kept.Schemas {
		server.SeedSchema(s.Subject, s.Version, s.ID, s.Schema)
	}

	all := samples(connect(t, schema.Config{URL: server.URL()}))
	if len(kept.Written) != 2*len(all) || len(kept.Read) != 2*len(all) {
		t.Fatal("the samples have changed; run scripts/schema-records")
	}
	for i, r := range kept.Written {
		all[i/2].check(t, registrytest.Received(listener.Message{Key: r.Key, Value: r.Value, Headers: r.Headers}))
	}
	for i, r := range encodeAll(t, all) {
		if !reflect.DeepEqual(r, kept.Read[i]) {
			t.Errorf("the encoders write %q, but Python has read %q; run scripts/schema-records", r, kept.Read[i])
		}
	}
}

func record(t *testing.T) {
	server := srfake.New()
	defer server.Close()
	run := func(command string, input []byte) []byte {
		cmd := exec.CommandContext(t.Context(), *python, "testdata/confluent.py", command, server.URL())
		cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
		output, err := cmd.Output()
		expect.NoError(t, err)
		return output
	}
	var made recording
	expect.NoError(t, json.Unmarshal(run("write", nil), &made.Written))
	made.Read = encodeAll(t, samples(connect(t, schema.Config{URL: server.URL()})))
	ours, err := json.Marshal(made.Read)
	expect.NoError(t, err)
	run("read", ours)

	api, err := sr.NewClient(sr.URLs(server.URL()))
	expect.NoError(t, err)
	made.Schemas, err = api.AllSchemas(t.Context())
	expect.NoError(t, err)
	slices.SortStableFunc(made.Schemas, func(a, b sr.SubjectSchema) int { return a.ID - b.ID })
	data, err := json.MarshalIndent(made, "", "\t")
	expect.NoError(t, err)
	expect.NoError(t, os.WriteFile(recordsFile, append(data, '\n'), 0o644))
}
