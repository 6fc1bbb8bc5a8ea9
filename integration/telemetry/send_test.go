package telemetry_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/codes"

	"github.com/harken/harken/internal/telemetry/telemetrytest"
	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/producer"
)

const sentMessages = "messaging.client.sent.messages"

func (s *service) producer() *producer.Producer {
	p, err := producer.New(producer.Config{
		Brokers: s.config.Brokers, Logger: s.config.Logger, TracerProvider: s.Tracing, MeterProvider: s.Metering, Propagator: s.Propagator,
		Properties: map[string]string{"client.id": "outbox"},
	})
	expect.NoError(s.t, err)
	s.t.Cleanup(p.Close)
	return p
}

func (s *service) attribute(span, key string) string {
	s.t.Helper()
	return telemetrytest.Map(s.only(span).Attributes())[key]
}

func TestOneRefusedTopicDoesNotFailTheOther(t *testing.T) {
	t.Parallel()
	s := newService(t, 1)
	s.kafka.Fill(s.topic, 0, 3)
	missing := s.kafka.Name()
	expect.Error(t, s.producer().Send(t.Context(), listener.Message{Topic: s.topic}, listener.Message{Topic: missing}), missing)

	expect.Equal(t, "status of the good send", s.only("send "+s.topic).Status().Code, codes.Unset)
	expect.Equal(t, "its partition", s.attribute("send "+s.topic, "messaging.destination.partition.id"), "0")
	expect.Equal(t, "its offset", s.attribute("send "+s.topic, "kafka.offset"), "3")
	expect.Equal(t, "its server", s.attribute("send "+s.topic, "server.address")+":"+s.attribute("send "+s.topic, "server.port"), s.config.Brokers[0])
	expect.Equal(t, "its client", s.attribute("send "+s.topic, "messaging.client.id"), "outbox")
	expect.Equal(t, "error of the other", s.attribute("send "+missing, "error.type"), "kafka.rejected")
	expect.Equal(t, "sent", s.Sum(sentMessages, "messaging.destination.name="+s.topic, "error.type="), 1)
	expect.Equal(t, "refused", s.Sum(sentMessages, "messaging.destination.name="+missing, "error.type=kafka.rejected"), 1)
}

func TestARelayKeepsTheOriginalTrace(t *testing.T) {
	t.Parallel()
	s := newService(t, 1)
	r, upstream := s.tracedRecord()
	expect.NoError(t, s.producer().Send(t.Context(), listener.Message{Topic: s.topic, Headers: r.Headers}))
	s.finish(1)

	expect.Equal(t, "parent of process", s.only("process "+s.topic).Parent().SpanID(), upstream.SpanID())
	if links := s.only("send " + s.topic).Links(); len(links) != 1 || links[0].SpanContext.SpanID() != upstream.SpanID() {
		t.Errorf("the send's links are %v; want one, to %v", links, upstream.SpanID())
	}
}

func TestOnlyWhatATransactionWroteIsCounted(t *testing.T) {
	t.Parallel()
	s := newService(t, 1)
	out, missing := s.kafka.Topic(1), s.kafka.Name()
	s.kafka.Produce(s.topic, plainRecord())
	s.config.TransactionalID, s.config.ErrorHandler.Attempts = s.kafka.Name(), 3
	s.config.Handler = listener.HandlerFunc(func(ctx context.Context, r *listener.Record) error {
		switch r.Attempt {
		case 1:
			return errors.Join(listener.Send(ctx, listener.Message{Topic: out}), errDeclined)
		case 2:
			return listener.Send(ctx, listener.Message{Topic: missing})
		}
		return listener.Send(ctx, listener.Message{Topic: out})
	})
	s.finish(1)

	expect.Equal(t, "sent", s.Sum(sentMessages, "messaging.destination.name="+out), 1)
	expect.Equal(t, "refused", s.Sum(sentMessages, "messaging.destination.name="+missing, "error.type=kafka.rejected"), 1)
	expect.Equal(t, "error of the refused send", s.attribute("send "+missing, "error.type"), "kafka.rejected")
	var results []string
	for _, span := range s.Spans("send " + out) {
		attrs := telemetrytest.Map(span.Attributes())
		results = append(results, attrs["error.type"]+attrs["messaging.destination.partition.id"]+"@"+attrs["kafka.offset"])
	}
	expect.Equal(t, "the other sends", strings.Join(results, " "), "dropped@ 0@0")
}

func TestAContainerNamesItsServerAndClients(t *testing.T) {
	t.Parallel()
	s := newService(t, 2)
	s.config.Concurrency, s.config.Properties["client.id"] = 2, "billing"
	s.start()
	clients := map[string]bool{}
	testbed.Eventually(t, "both members have spans", func() bool {
		s.kafka.Produce(s.topic, kafkatest.Record{Partition: 0}, kafkatest.Record{Partition: 1})
		for _, span := range s.Spans("") {
			attrs := telemetrytest.Map(span.Attributes())
			expect.Equal(t, "server of "+span.Name(), attrs["server.address"]+":"+attrs["server.port"], s.config.Brokers[0])
			clients[attrs["messaging.client.id"]] = true
		}
		return clients["billing-0"] && clients["billing-1"]
	})
	expect.Equal(t, "clients", len(clients), 2)
	for name, points := range s.Metrics() {
		for _, p := range points {
			expect.Equal(t, "server of "+name, p.Attributes["server.address"]+":"+p.Attributes["server.port"], s.config.Brokers[0])
		}
	}
}
