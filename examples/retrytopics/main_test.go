package main

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestWebhooksPassThroughTheRetryTopics(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var out strings.Builder
	if err := run(ctx, &out, slog.New(slog.NewTextHandler(t.Output(), nil))); err != nil || ctx.Err() != nil {
		t.Fatal(err, ctx.Err())
	}
	// Topics are read independently, so the lines are compared in sorted order.
	got := slices.Sorted(strings.Lines(out.String()))
	want := []string{
		"dead letter gone.example: connection refused\n",
		"webhooks-0@0 attempt 1 from webhooks: too many requests\n",
		"webhooks-0@0 attempt 2 from webhooks-retry-500: delivered\n",
		"webhooks-0@1 attempt 1 from webhooks: connection refused\n",
		"webhooks-0@1 attempt 2 from webhooks-retry-500: connection refused\n",
		"webhooks-0@1 attempt 3 from webhooks-retry-1000: connection refused\n",
		"webhooks-0@2 attempt 1 from webhooks: delivered\n",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
