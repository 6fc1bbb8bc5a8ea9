package main

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestFourSendsAndAnAbortLeaveThreeInvoices(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var out strings.Builder
	if err := run(ctx, &out, slog.New(slog.NewTextHandler(t.Output(), nil))); err != nil || ctx.Err() != nil {
		t.Fatal(err, ctx.Err())
	}
	const want = `sent invoice a on attempt 1
sent invoice b on attempt 1
sent invoice b on attempt 2
sent invoice d on attempt 1
aborted transactions: 1
invoice a: {"cents": 1200}
invoice b: {"cents": 450}
invoice d: {"cents": 300}
dead letter <order id="c"/>
`
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}
