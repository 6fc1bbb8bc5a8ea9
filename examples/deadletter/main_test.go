package main

import (
	"context"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestThreeOrdersAreChargedAndThreeAreDeadLetters(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var out strings.Builder
	if err := run(ctx, &out, slog.New(slog.NewTextHandler(t.Output(), nil))); err != nil || ctx.Err() != nil {
		t.Fatal(err, ctx.Err())
	}
	want := regexp.MustCompile(`^charged order a on attempt 1
charged order b on attempt 3
charged order f on attempt 1
dead letter {"id": "c", .*}: the card was declined
dead letter {"id": "d", .*}: the amount is not positive
dead letter <order id="e"/>: .*JSON.*
$`)
	if !want.MatchString(out.String()) {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}
