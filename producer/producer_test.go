package producer_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/producer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, c producer.Config) (*kafkatest.Broker, *producer.Producer) {
	t.Parallel()
	b := kafkatest.New(t)
	b.CreateTopic("orders", 4)
	c.Brokers, c.Logger = b.Addrs(), slog.New(slog.NewTextHandler(t.Output(), nil))
	p, err := producer.New(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return b, p
}

func TestNewReportsEveryMistake(t *testing.T) {
	_, err := producer.New(producer.Config{Properties: map[string]string{
		"lingr.ms": "5", "acks": "1", "transactional.id": "x", "ssl.truststore.location": "trust.jceks", "ssl.truststore.type": "JCEKS",
	}})
	for _, want := range []string{"Brokers", `"linger.ms"`, "acks=all", "transactional.id", "ssl.truststore.location"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v\ndoes not mention %s", err, want)
		}
	}
}

func TestSendFromManyGoroutines(t *testing.T) {
	b, p := start(t, producer.Config{Properties: map[string]string{
		"key.serializer": "org.apache.kafka.common.serialization.StringSerializer", "session.timeout.ms": "6000",
	}})
	var wg sync.WaitGroup
	for partition := range int32(4) {
		wg.Go(func() {
			for i := range 20 {
				if err := p.Send(t.Context(), listener.Message{Topic: "orders", Partition: &partition, Value: []byte(strconv.Itoa(i))}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	records := b.Read("orders")
	if len(records) != 80 {
		t.Fatalf("got %d records; want 80", len(records))
	}
	for i, r := range records {
		if int(r.Partition) != i/20 || string(r.Value) != strconv.Itoa(i%20) {
			t.Fatalf("record %d is %q in partition %d", i, r.Value, r.Partition)
		}
	}
}

func TestTraceTravelsInHeaders(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	b, p := start(t, producer.Config{
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)),
		Propagator:     propagation.TraceContext{},
	})
	if err := p.Send(t.Context(), listener.Message{Topic: "orders"}); err != nil {
		t.Fatal(err)
	}
	parent, _ := b.Read("orders")[0].Headers.Get("traceparent")
	if ended := spans.Ended(); len(ended) != 1 || !strings.Contains(string(parent), ended[0].SpanContext().SpanID().String()) {
		t.Errorf("%d spans, and traceparent %q", len(ended), parent)
	}
}

func TestEverySendTriesARefusedConnectionAgain(t *testing.T) {
	failures := make(chan error, 1)
	_, p := start(t, producer.Config{OAuthToken: func(ctx context.Context) (producer.OAuthToken, error) {
		select {
		case err := <-failures:
			return producer.OAuthToken{}, err
		case <-ctx.Done():
			return producer.OAuthToken{}, ctx.Err()
		}
	}})
	for _, want := range []error{errors.New("first"), errors.New("second")} {
		failures <- want
		if err := p.Send(t.Context(), listener.Message{Topic: "orders"}); !errors.Is(err, want) {
			t.Fatalf("got %v; want %v", err, want)
		}
	}
}

func TestClose(t *testing.T) {
	b, p := start(t, producer.Config{})
	held := b.Inject(kafkatest.Fault{On: kafkatest.OnProduce, Hold: true})
	done := make(chan error)
	go func() { done <- p.Send(t.Context(), listener.Message{Topic: "orders"}) }()
	held.Wait(1)
	p.Close()
	for _, err := range []error{<-done, p.Send(t.Context(), listener.Message{Topic: "orders"})} {
		if !errors.Is(err, producer.ErrClosed) {
			t.Errorf("got %v; want ErrClosed", err)
		}
	}
}
