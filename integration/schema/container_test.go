package schema_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/harken/harken/container"
	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/internal/registry/registrytest"
	"github.com/harken/harken/internal/registry/shoppb"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/schema"
	"github.com/harken/harken/listener/schema/avro"
	"github.com/harken/harken/listener/schema/protobuf"
	"github.com/harken/harken/listener/schema/schematest"
	"github.com/harken/harken/producer"
	"github.com/harken/harken/properties"
)

var outage = flag.Duration("outage", 300*time.Millisecond, "how long the registry is down at least")

func TestMain(m *testing.M) { testbed.Main(m, 8) }

// strict returns a Config that makes a dead letter of a record at its first failure, and those letters.
func strict(r *rig.Rig) (cfg container.Config, letters func() []kafkatest.Record) {
	dead := r.Topic(1)
	cfg = r.Config()
	cfg.ErrorHandler = errorhandler.Policy{Attempts: 1, Recover: errorhandler.DeadLetter{Topic: dead}}
	return cfg, func() []kafkatest.Record { return r.Read(dead) }
}

func quickly() backoff.BackOff { return backoff.NewConstantBackOff(20 * time.Millisecond) }

func TestATopicIsConsumedWhileItsSchemaChangesAndTheRegistryIsDown(t *testing.T) {
	t.Parallel()
	type order struct {
		ID       string
		Note     *string
		Currency string `avro:"currency,default=EUR"`
	}
	r, registry := rig.New(t, 1), schematest.New(t)
	produce := func(fields, payload string) {
		id := registry.Register(r.Source+"-value", schematest.Avro, `{"type":"record","name":"Order","fields":[{"name":"id","type":"string"}`+fields+`]}`)
		r.Produce(r.Source, kafkatest.Record{Value: registrytest.Record(id, payload).Value})
	}
	const note, currency, weight = `,{"name":"note","type":["null","string"]}`, `,{"name":"currency","type":"string"}`, `,{"name":"weight","type":"int"}`
	var got testbed.List[string]
	cfg, letters := strict(r)
	cfg.Handler = r.Handler(listener.Typed(avro.Decoder[order](registry.Client()), func(_ context.Context, o order, _ *listener.Record) error {
		got.Add(fmt.Sprint(o.ID, " ", o.Note != nil, " ", o.Currency))
		return nil
	}).Handle)
	run := r.Start(cfg)
	produce(note, "\x02a\x02\x02n")
	produce(note+weight+currency, "\x02b\x00\x08\x06USD")
	r.WaitOffset(0, 2)

	restore := registry.Outage()
	produce(note, "\x02c\x00") // its schema is in the cache
	produce(currency, "\x02d\x06GBP")
	produce("", "\x02e")
	r.WaitLog("503 Service Unavailable")
	requests, deliveries := registry.Requests(), r.Count()
	<-time.After(*outage)
	testbed.Eventually(t, "a further delivery", func() bool { return r.Count() > deliveries })
	expect.Equal(t, "records handled during the outage", len(got.All()), 3)
	expect.NoError(t, run.Live())
	restore()
	restored := time.Now()
	t.Logf("the outage saw %d more deliveries and %d more requests", r.Count()-deliveries, registry.Requests()-requests)

	r.WaitOffset(0, 5)
	t.Logf("the topic was finished %v after it", time.Since(restored))
	run.Stop()
	expect.List(t, "orders", got.All(), "a true EUR", "b false USD", "c false EUR", "d false GBP", "e false EUR")
	expect.Equal(t, "dead letters", len(letters()), 0)
}

func TestARegistryThatIsSlowOrRefusesTheLoginUsesNoAttempt(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"no answer yet", "401 Unauthorized"} {
		for _, batch := range []bool{false, true} {
			t.Run(fmt.Sprint(fault, ", batch ", batch), func(t *testing.T) {
				t.Parallel()
				r, server := rig.New(t, 1), srfake.New()
				t.Cleanup(server.Close)
				server.SeedSchema("s", 1, 1, sr.Schema{Schema: `"string"`})
				var mended atomic.Bool
				gate := testbed.NewGate(t)
				server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
					if fault == "no answer yet" {
						gate.Pass()
					} else if !mended.Load() {
						w.WriteHeader(http.StatusUnauthorized)
						return true
					}
					return false
				})
				decode := avro.Decoder[string](connect(t, schema.Config{URL: server.URL(), Timeout: time.Hour}))
				var got testbed.List[string]
				cfg, letters := strict(r)
				if cfg.ErrorHandler.BackOff = quickly; fault == "no answer yet" {
					cfg.HandlerTimeout = 30 * time.Millisecond
				}
				if batch {
					cfg.BatchHandler = r.BatchHandler(listener.TypedBatch(decode, func(_ context.Context, vs []string, _ []*listener.Record) error {
						got.Add(vs[0])
						return nil
					}).HandleBatch)
				} else {
					cfg.Handler = r.Handler(listener.Typed(decode, func(_ context.Context, v string, _ *listener.Record) error {
						got.Add(v)
						return nil
					}).Handle)
				}
				r.Produce(r.Source, kafkatest.Record{Value: registrytest.Record(1, "\x02a").Value})
				run := r.Start(cfg)
				r.WaitDelivered(4)
				r.WaitLog(fault)
				mended.Store(true)
				gate.Open()
				r.WaitOffset(0, 1)
				run.Stop()
				expect.List(t, "values", got.All(), "a")
				expect.Equal(t, "dead letters", len(letters()), 0)
			})
		}
	}
}

func TestAPipelineSendsWhatAProducerEncodedAndDropsOnlyBadRecords(t *testing.T) {
	t.Parallel()
	r, registry := rig.New(t, 1), schematest.New(t)
	client, out := registry.Client(), r.Topic(1)
	p, err := producer.New(producer.Config{Brokers: r.Addrs()})
	expect.NoError(t, err)
	defer p.Close()
	// With its id in a header, an empty message has no bytes, and must not turn into a tombstone.
	encodeRefund := protobuf.Encoder[*shoppb.Refund](client, schema.Encoding{Register: true, IDInHeader: true})
	for _, refund := range []*shoppb.Refund{{Id: "r1"}, {}, nil} {
		m := listener.Message{Topic: r.Source}
		expect.NoError(t, encodeRefund(t.Context(), &m, refund))
		expect.NoError(t, p.Send(t.Context(), m))
	}
	r.Produce(r.Source, kafkatest.Record{Value: []byte("plain")}, kafkatest.Record{Value: registrytest.Record(99, "\x00").Value})

	encode := avro.Encoder[Refund](client, schema.Encoding{Register: true})
	cfg, letters := strict(r)
	cfg.ErrorHandler.Attempts = errorhandler.Forever // which a bad record does not wait for
	cfg.Handler = listener.Typed(protobuf.Decoder[*shoppb.Refund](client), func(ctx context.Context, in *shoppb.Refund, rec *listener.Record) error {
		m := listener.Message{Topic: out, Headers: rec.Headers}
		if err := encode(ctx, &m, Refund{fmt.Sprint(in != nil, " ", in.GetId())}); err != nil {
			return err
		}
		return listener.Send(ctx, m)
	})
	run := r.Start(cfg)
	r.WaitOffset(0, 5)
	run.Stop()
	var ids []string
	for _, rec := range r.WaitRecords(out, 3) {
		v, err := avro.Decoder[Refund](client)(t.Context(), &listener.Record{Value: rec.Value, Headers: rec.Headers})
		expect.NoError(t, err)
		ids = append(ids, v.ID)
	}
	expect.List(t, "sent", ids, "true r1", "true ", "false ")
	expect.Equal(t, "dead letters", len(letters()), 2)
}

func TestOneFileOfPropertiesServesTheRegistryAContainerAndAProducer(t *testing.T) {
	t.Parallel()
	settings, err := properties.Load("testdata/client.properties")
	expect.NoError(t, err)
	connect(t, schema.Config{Properties: settings})
	quiet := slog.New(slog.DiscardHandler)
	_, err = container.New(container.Config{
		Properties: settings, Logger: quiet, Topics: []string{"orders"},
		Handler: listener.HandlerFunc(func(context.Context, *listener.Record) error { return nil }),
	})
	expect.NoError(t, err)
	p, err := producer.New(producer.Config{Properties: settings, Logger: quiet})
	expect.NoError(t, err)
	p.Close()
}
