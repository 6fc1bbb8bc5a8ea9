//go:build postgres

package pgstore_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/codes"

	"github.com/harken/harken/internal/telemetry/telemetrytest"
	"github.com/harken/harken/listener"
)

func TestTheProcessSpanCoversTheCommit(t *testing.T) {
	s := newService(t, 1)
	sdk := telemetrytest.New(t)
	s.config.TracerProvider, s.config.MeterProvider, s.config.ErrorHandler.Attempts = sdk.Tracing, sdk.Metering, 2
	s.exec("alter table writes add constraint once unique (n) deferrable initially deferred")
	s.handle(func(ctx context.Context, r *listener.Record) error {
		if r.Attempt == 1 {
			return write(ctx, id(r)) // a repeat, which only the commit notices
		}
		return nil
	})
	s.kafka.Fill(s.topic, 0, 1)
	_, stop := s.start()
	s.awaitRows(1)
	stop()
	s.wantWrites([]int64{0})

	var got []codes.Code
	spans := sdk.Spans("process " + s.topic)
	for _, span := range spans {
		got = append(got, span.Status().Code)
	}
	if !slices.Equal(got, []codes.Code{codes.Error, codes.Unset}) {
		t.Fatalf("the spans ended as %v, want a failure and a success", got)
	}
	if text := spans[0].Status().Description; !strings.Contains(text, `"once"`) {
		t.Errorf("%q does not name the constraint", text)
	}
	if n := sdk.Sum("messaging.client.consumed.messages"); n != 1 {
		t.Errorf("%v records count as consumed, want 1", n)
	}
}
